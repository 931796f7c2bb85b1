"""The events of one relation: the rows of a table, or the edges of a PyG graph, as they came."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import pandas as pd
import torch
from torch import Tensor

from pyg_jp.data.nodes import Ids, Nodes
from pyg_jp.ops.keys import take

if TYPE_CHECKING:
    from torch_geometric.data import Data, HeteroData

Kind = Literal["bipartite", "undirected", "directed"]
#: As in PyG: the sources' node type, the relation's name, and the destinations' node type.
EdgeType = tuple[str, str, str]
#: Five relations or their inverses, which is a rule with its path, must fit in 63 bits.
MAX_RELATIONS = 3000


@dataclass(frozen=True, eq=False)
class Events:
    """Pairs of nodes in any order, each with its own value and time. A pair may repeat.

    `index` is [2, E] and counts rows within each node type. `src` and `dst` are the same
    object unless the graph is bipartite. An undirected event is listed once, in either order.
    """

    kind: Kind
    src: Nodes
    dst: Nodes
    index: Tensor
    #: Weights, or ratings as they were given.
    value: Tensor | None = None
    time: Tensor | None = None
    #: The columns that a directed graph was read from. Nothing else tells its two ends apart.
    ends: tuple[str, ...] = ()
    #: Marks the values as ratings, of which this one is neither a like nor a dislike.
    neutral: float | None = None

    @property
    def count(self) -> int:
        return self.index.size(1)

    @property
    def rated(self) -> bool:
        return self.neutral is not None

    @cached_property
    def weight(self) -> Tensor | None:
        """The values, so that a like is positive and a dislike negative."""
        if self.value is None or self.neutral is None:
            return self.value
        return self.value - self.neutral

    @property
    def loops(self) -> Tensor:
        """A mask of the pairs that join a node to itself."""
        return (self.index[0] == self.index[1]) & (self.kind != "bipartite")

    def fields(self, **changed: Any) -> dict[str, Any]:
        """As keywords. Unlike `replace`, they can make events of links, or links of events."""
        return {field.name: getattr(self, field.name) for field in fields(Events)} | changed

    def select(self, which: Tensor) -> Self:
        """The chosen events, over the same nodes."""
        if which.dtype == torch.bool:  # Converted once, and not for each column.
            which = torch.from_numpy(which.numpy().nonzero()[0])
        index = torch.from_numpy(self.index.numpy().take(which.numpy(), axis=1))
        value, time = take(self.value, which), take(self.time, which)
        return replace(self, index=index, value=value, time=time)

    def followed_by(self, other: Events) -> Events:
        """These events, then others over the same nodes. A column needs to be on both sides."""
        joined = Events(**self.fields())
        if other.count == 0:
            return joined
        if self.count == 0:
            return replace(joined, index=other.index, value=other.value, time=other.time)
        value = time = None
        if self.value is not None and other.value is not None:
            value = torch.cat([self.value, other.value])
        if self.time is not None and other.time is not None:
            time = torch.cat(common_type(self.time, other.time))
        index = torch.cat([self.index, other.index], dim=1)
        return replace(joined, index=index, value=value, time=time)

    def columns(self) -> dict[str, Tensor]:
        """Those of `weight`, `rating` and `time` that the events have."""
        columns = {"rating" if self.rated else "weight": self.value, "time": self.time}
        return {name: column for name, column in columns.items() if column is not None}

    def both_ways(self) -> Events:
        """With each undirected event listed at both of its ends."""
        if self.kind != "undirected":
            return self
        reverse = self.select(~self.loops)
        return self.followed_by(replace(reverse, index=reverse.index.flip(0)))

    def edge_attrs(self) -> dict[str, Tensor]:
        """The attributes of a PyG edge store, with both directions when undirected."""
        edges = self.both_ways()
        names = {"weight": "edge_weight", "rating": "edge_rating", "time": "time"}
        attrs = {names[name]: column for name, column in edges.columns().items()}
        return {"edge_index": edges.index, **attrs}

    def to_data(self, edge_type: EdgeType | None = None) -> Data | HeteroData:
        """A Data, or a HeteroData with `edge_type`: by default `to`, if there are two types."""
        from torch_geometric.data import Data, HeteroData

        attrs = {key: values.clone() for key, values in self.edge_attrs().items()}
        if self.kind != "bipartite" and edge_type is None:
            graph = Data(**attrs, **_node_attrs(self.src))
            if self.ends:
                # One string, because PyG takes a list as long as the edges for theirs.
                graph.ends = "\n".join(self.ends)
            return graph
        src, name, dst = edge_type or (self.src.name, "to", self.dst.name)
        data = HeteroData()
        data[src].update(_node_attrs(self.src))
        data[dst].update(_node_attrs(self.dst))
        data[src, name, dst].update(attrs)
        if self.kind == "bipartite":
            data[dst, f"rev_{name}", src].update(attrs | {"edge_index": self.index.flip(0)})
        return data

    def to_frame(self) -> pd.DataFrame:
        """A table of `src` and `dst` ids, with any `weight`, `rating` and `time`."""
        table = {"src": self.src.labels(self.index[0]), "dst": self.dst.labels(self.index[1])}
        columns = {name: column.numpy() for name, column in self.columns().items()}
        return pd.DataFrame(table | columns)

    def check_same_way(self, known: Events) -> None:
        """Refuses a later table whose two columns of one kind of node are swapped."""
        if known.ends and known.ends == self.ends[::-1] != self.ends:
            raise ValueError(
                f"Expected links from {known.ends[0]!r} to {known.ends[1]!r}, got the reverse. "
                "Swap `src` and `dst`."
            )

    def first_pair(self) -> tuple[Any, Any]:
        """The ids of the first event, as an example in a message."""
        src, dst = self.index[:, :1]
        return self.src.labels(src).tolist()[0], self.dst.labels(dst).tolist()[0]


def common_type(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Two columns of times in a type that keeps the order of both, which torch's choice may not."""
    if first.dtype == second.dtype:
        return first, second
    whole = all(time.equal(time.long().to(time.dtype)) for time in (first, second))
    dtype = torch.int64 if whole else torch.float64
    return first.to(dtype), second.to(dtype)


def _node_attrs(nodes: Nodes) -> dict[str, Any]:
    if nodes.ids is None:
        return {"num_nodes": nodes.size}
    return {"num_nodes": nodes.size, "ids": Ids(nodes.ids.tolist())}
