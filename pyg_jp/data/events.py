"""The rows of a table, or the edges of a PyG graph, before repeats are merged."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyg_jp.data.nodes import Nodes
from pyg_jp.ops.keys import take

if TYPE_CHECKING:
    from torch_geometric.data import Data, HeteroData
    from torch_geometric.typing import EdgeType

Kind = Literal["bipartite", "undirected", "directed"]


@dataclass(frozen=True, eq=False)
class Events:
    """Pairs of nodes in any order, each with its own weight and time. A pair may repeat.

    `index` is [2, E] and counts rows within each node type. `src` and `dst` are the same
    object unless the graph is bipartite. A negative `weight` is a dislike.
    """

    kind: Kind
    src: Nodes
    dst: Nodes
    index: Tensor
    weight: Tensor | None = None
    time: Tensor | None = None
    #: The columns that a directed graph was read from. Nothing else tells its two ends apart.
    ends: tuple[str, ...] = ()
    #: Marks the weights as ratings, less this value. A later rating replaces an earlier one.
    neutral: float | None = None

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Events.__dataclass_fields__}

    def select(self, mask: Tensor) -> Self:
        """The chosen columns, in the same order and over the same nodes."""
        weight, time = take(self.weight, mask), take(self.time, mask)
        return replace(self, index=self.index[:, mask], weight=weight, time=time)

    @property
    def loops(self) -> Tensor:
        """A mask of the pairs that join a node to itself."""
        return (self.index[0] == self.index[1]) & (self.kind != "bipartite")

    def followed_by(self, other: Events) -> Events:
        """These events, then others over the same nodes or more. Times need both sides."""
        if other.index.size(1) == 0:
            return replace(Events(**self.fields()), src=other.src, dst=other.dst)
        weight = time = None
        if self.weight is not None or other.weight is not None:
            ones = (
                torch.ones(s.index.size(1)) if s.weight is None else s.weight for s in (self, other)
            )
            weight = torch.cat(list(ones)).float()
        if self.time is not None and other.time is not None:
            time = torch.cat([self.time, other.time])
        index = torch.cat([self.index, other.index], 1)
        return Events(self.kind, other.src, other.dst, index, weight, time, self.ends, self.neutral)

    def centred(self, neutral: float | None = None) -> Self:
        """With ratings counted from `neutral`, by default the middle of their scale."""
        if self.neutral is None or self.weight is None or len(self.weight) == 0:
            return self
        stars = self.weight + self.neutral
        neutral = _middle(stars) if neutral is None else neutral
        return replace(self, weight=stars - neutral, neutral=neutral)

    def columns(self) -> dict[str, Tensor]:
        """Those of `weight`, `rating` and `time` that the events have."""
        values = {"weight": self.weight, "time": self.time}
        if self.neutral is not None and self.weight is not None:
            values = {"rating": self.weight + self.neutral, "time": self.time}
        return {name: column for name, column in values.items() if column is not None}

    def edge_attrs(self) -> dict[str, Tensor]:
        """The attributes of a PyG edge store, with both directions when undirected."""
        index = self.index
        attrs = {k if k == "time" else f"edge_{k}": v for k, v in self.columns().items()}
        if self.kind == "undirected":
            back = ~self.loops
            index = torch.cat([index, index[:, back].flip(0)], dim=1)
            attrs = {key: torch.cat([values, values[back]]) for key, values in attrs.items()}
        return {"edge_index": index, **attrs}

    def to_data(self, edge_type: EdgeType | None = None) -> Data | HeteroData:
        """A Data, or a HeteroData with `edge_type`: by default `to`, if there are two types."""
        from torch_geometric.data import Data, HeteroData

        attrs = {key: values.clone() for key, values in self.edge_attrs().items()}
        if self.kind != "bipartite" and edge_type is None:
            # One string, because PyG takes a list as long as the edges for an attribute of theirs.
            ends = {"ends": "\n".join(self.ends)} if self.ends else {}
            return Data(**attrs, **_node_attrs(self.src), **ends)
        data, (src, name, dst) = HeteroData(), edge_type or (self.src.name, "to", self.dst.name)
        data[src].update(_node_attrs(self.src))
        data[dst].update(_node_attrs(self.dst))
        data[src, name, dst].update(attrs)
        if self.kind == "bipartite":
            data[dst, f"rev_{name}", src].update(attrs | {"edge_index": self.index.flip(0)})
        return data

    def to_frame(self) -> pd.DataFrame:
        """A table of `src` and `dst` ids, with any `weight`, `rating` and `time`."""
        table = {"src": self.src.labels(self.index[0]), "dst": self.dst.labels(self.index[1])}
        return pd.DataFrame(table | {name: v.numpy() for name, v in self.columns().items()})


def _middle(stars: Tensor) -> float:
    """The middle of the scale, which starts at 1 or below even if no one has rated so low."""
    low, rare, usual, high = np.quantile(
        stars.numpy(), [0, 0.01, 0.99, 1], method="nearest"
    ).tolist()
    start = 1 if high > 1 else 0
    bottom = min(rare, start)
    # One code for "no rating", such as 99 or -1, would turn every other rating's sign.
    far = max(high - usual, bottom - low) >= (usual - bottom) / 2
    if usual > 1 and (far or (low == -1 and rare > 0)):
        raise ValueError(
            f"Nearly all ratings lie between {rare:g} and {usual:g}, but they reach from {low:g} "
            f"to {high:g}. Correct those rows, or give the scale's middle as `neutral_rating`."
        )
    return (min(low, start) + high) / 2


def _node_attrs(nodes: Nodes) -> dict[str, Any]:
    ids = {} if nodes.ids is None else {"ids": nodes.ids.tolist()}
    return {"num_nodes": nodes.size, **ids}
