"""Refuses PyG's wrappers for several relations where they would count a node's own row twice."""

import inspect
from collections import Counter

from torch_geometric.nn import HeteroConv
from torch_geometric.nn.to_hetero_transformer import ToHeteroTransformer
from torch_geometric.typing import EdgeType


def check_wrapper() -> None:
    """Looks for a wrapper among the callers, since PyG tells a layer nothing about it."""
    frame = inspect.currentframe()
    while frame:
        if frame.f_code is ToHeteroTransformer.init_submodule.__code__:
            wrapper = frame.f_locals["self"]
            _check(wrapper.aggr, wrapper.metadata[1])
        elif frame.f_code is HeteroConv.forward.__code__:
            wrapper = frame.f_locals["self"]
            # Beside other layers, one step is like any layer that adds its input.
            steps = [key for key, conv in wrapper.convs.items() if hasattr(conv, "smooth")]
            _check(wrapper.aggr, steps)
        frame = frame.f_back


def _check(aggr: str | None, relations: list[EdgeType]) -> None:
    for node_type, count in Counter(relation[-1] for relation in relations).items():
        if count > 1 and aggr in ("sum", "add", "mul"):
            raise ValueError(
                f"{count} relations end at {node_type!r}, and each one's PropagationConv returns "
                f"x plus its step, so aggr={aggr!r} would count x {count} times; pass aggr='mean'"
            )
