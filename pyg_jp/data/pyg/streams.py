"""A `TemporalData` as a graph with one kind of node, or with users and items."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData, TemporalData

from pyg_jp.data.events import Events

_TYPES = ("src", "dst")


def node_types_of(stream: TemporalData, directed: bool) -> Sequence[str]:
    """Two types, or none for one kind of node.

    Streams such as JODIE's number users and items in one range, and no node is at both ends.
    """
    src, dst = _index(stream)
    if directed:
        return ()
    if not torch.isin(src, dst).any():
        return _TYPES
    if _numbered_apart(src, dst):
        raise ValueError(
            f"The stream's `src` reaches {int(src.max())} and its `dst` {int(dst.max())}, so they "
            "may be two kinds of node that are each numbered from the start. For users and items, "
            "add `src.max() + 1` to `dst`. For one kind of node, pass `directed=True`, or a `Data` "
            "with `edge_index` and `time`."
        )
    return ()


def graph_of_stream(stream: TemporalData, node_types: Sequence[str]) -> Data | HeteroData:
    index = _index(stream)
    # In a batch of events, `src` and `dst` are global already, and `n_id` only lists them.
    attrs = {k: value for k, value in stream.to_dict().items() if k not in ("src", "dst", "n_id")}
    attrs["edge_time"] = attrs.pop("t", None)
    if not node_types:
        return Data(edge_index=index, **attrs)
    data = HeteroData()
    x = attrs.get("x")
    of_nodes = x is not None and index.numel() > 0 and len(x) > index.max()
    for end, name in enumerate(node_types):
        ids, index[end] = index[end].unique(return_inverse=True)
        data[name].update({"ids": ids.tolist(), "num_nodes": len(ids)})
        if of_nodes:
            data[name].x = attrs["x"].index_select(0, ids)
    if of_nodes:
        del attrs["x"]
    data[node_types[0], "to", node_types[1]].update(attrs | {"edge_index": index})
    return data


def check_still_two_kinds(stream: TemporalData, known: Events) -> None:
    if (known.src.name, known.dst.name) != _TYPES:
        return
    src, dst = ({*getattr(known, end).vocabulary, *stream[end].tolist()} for end in _TYPES)
    if src & dst:
        raise ValueError(
            "The first events were read as users and items, since no node was at both ends, "
            "but now some are. Fit on more events, or use `LinkPredictor(directed=True)`."
        )


def _index(stream: TemporalData) -> Tensor:
    if "src" not in stream or "dst" not in stream:
        raise ValueError("The TemporalData lacks `src` or `dst`. Set both.")
    return torch.stack([stream.src, stream.dst])


def _numbered_apart(src: Tensor, dst: Tensor) -> bool:
    """Whether the two ends span clearly different ranges that look like two numberings.

    Two numberings give self-loops by chance, or each count from the start without a gap.
    """
    shorter, longer = sorted((int(src.max()), int(dst.max())))
    if longer < 1.25 * shorter + 5:
        return False
    gapless = all(len(end.unique()) >= end.max() for end in (src, dst))
    return gapless or bool((src == dst).any())
