"""A graph as a checked, sorted list of distinct links."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.typing import EdgeType

from pyg_jp.data.nodes import Nodes
from pyg_jp.data.pairs import decode, encode, locate, merge, ordered, take
from pyg_jp.data.stores import Relation, relation_of

Kind = Literal["bipartite", "undirected", "directed"]


@dataclass(frozen=True, eq=False)
class Links:
    """Distinct links, sorted by (src, dst). An undirected link appears once, with src <= dst.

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

    @classmethod
    def merged(
        cls,
        kind: Kind,
        src: Nodes,
        dst: Nodes,
        index: Tensor,
        weight: Tensor | None = None,
        time: Tensor | None = None,
    ) -> Links:
        """Links from valid pairs in any order. Undirected, (u, v) and (v, u) are repeats."""
        pairs = ordered(index) if kind == "undirected" else index
        keys, weight, time = merge(encode(pairs, dst.size), weight, time)
        return cls(kind, src, dst, decode(keys, dst.size), weight, time)

    @property
    def num_links(self) -> int:
        return self.index.size(1)

    @property
    def signed(self) -> bool:
        """Whether any link is a dislike."""
        return self.weight is not None and bool((self.weight < 0).any())

    def degrees(self) -> tuple[Tensor, Tensor]:
        """How many columns of `index` each node is the source of, and the destination of."""
        src, dst = self.index
        return src.bincount(minlength=self.src.size), dst.bincount(minlength=self.dst.size)

    def select(self, mask_or_index: Tensor) -> Links:
        """The chosen links, still sorted and distinct, over the same nodes."""
        mask = torch.zeros(self.num_links, dtype=torch.bool)
        mask[mask_or_index] = True
        weight, time = take(self.weight, mask), take(self.time, mask)
        return replace(self, index=self.index[:, mask], weight=weight, time=time)

    def find(self, pairs: Tensor) -> Tensor:
        """The position of each column of `pairs` among the links, or -1."""
        pairs = pairs.cpu().long()
        if self.kind == "undirected":
            pairs = ordered(pairs)
        width = self.dst.size
        position = locate(encode(self.index, width), encode(pairs, width))
        # A target out of range would share its key with another pair.
        return position.masked_fill_((pairs[1] < 0) | (pairs[1] >= width), -1)

    def contains(self, pairs: Tensor) -> Tensor:
        """Whether each column of `pairs` is a link, in either order when undirected."""
        return self.find(pairs) >= 0

    def union(self, other: Links) -> Links:
        """Both sets of links, with nodes joined by id and repeats merged.

        Where only one side has weights, the other's links weigh 1. Times need both sides.
        """
        self.check_alike(other)
        src, src_rows = self.src.union(other.src)
        dst, dst_rows = self.dst.union(other.dst) if self.kind == "bipartite" else (src, src_rows)
        if other.num_links == 0:
            return replace(self, src=src, dst=dst)
        added = torch.stack([src_rows[other.index[0]], dst_rows[other.index[1]]])
        weight = time = None
        if self.weight is not None or other.weight is not None:
            weight = torch.cat(
                [torch.ones(s.num_links) if s.weight is None else s.weight for s in (self, other)]
            ).float()
        if self.time is not None and other.time is not None:
            time = torch.cat([self.time, other.time])
        index = torch.cat([self.index, added], 1)
        return replace(Links.merged(self.kind, src, dst, index, weight, time), ends=self.ends)

    def check_alike(self, other: Links) -> None:
        """Refuse links of another kind, or between other node types."""
        ours, theirs = (
            f"{s.src.name!r} to {s.dst.name!r}" if s.kind == "bipartite" else s.kind
            for s in (self, other)
        )
        if ours != theirs:
            raise ValueError(
                f"Expected {ours} links, got {theirs} links. Build both graphs the same way, "
                "with the same node types in the same order."
            )
        if self.ends and self.ends == other.ends[::-1] != other.ends:
            raise ValueError(
                f"Expected links from {self.ends[0]!r} to {self.ends[1]!r}, got the reverse. "
                "Swap `src` and `dst`."
            )

    def edge_attrs(self) -> dict[str, Tensor]:
        """The attributes of a PyG edge store, with both directions when undirected."""
        index, columns = self.index, {"edge_weight": self.weight, "time": self.time}
        attrs = {key: values for key, values in columns.items() if values is not None}
        if self.kind == "undirected":
            back = index[0] != index[1]
            index = torch.cat([index, index[:, back].flip(0)], dim=1)
            attrs = {key: torch.cat([values, values[back]]) for key, values in attrs.items()}
        return {"edge_index": index, **attrs}

    def to_data(self) -> Data | HeteroData:
        """A HeteroData with relations `to` and `rev_to` if bipartite, or else a Data."""
        attrs = {key: values.clone() for key, values in self.edge_attrs().items()}
        if self.kind != "bipartite":
            ends = {"ends": "\n".join(self.ends)} if self.ends else {}
            return Data(**attrs, **_node_attrs(self.src), **ends)
        data = HeteroData()
        for nodes in (self.src, self.dst):
            data[nodes.name].update(_node_attrs(nodes))
        data[self.src.name, "to", self.dst.name].update(attrs)
        data[self.dst.name, "rev_to", self.src.name].update(
            attrs | {"edge_index": self.index.flip(0)}
        )
        return data


def links_of(
    data: Data | HeteroData, *, directed: bool = False, edge_type: EdgeType | None = None
) -> Links:
    """The links in `edge_index`, with `edge_weight` and `time` (or `edge_time`) if present."""
    return links_in(relation_of(data, edge_type), directed)


def links_in(relation: Relation, directed: bool) -> Links:
    """`links_of`, for a relation that has been found already."""
    src, dst = relation.src, relation.dst
    index, weight, time = relation.edges()
    if src is not dst or directed:
        kind: Kind = "directed" if src is dst else "bipartite"
        # One string, because PyG takes a list as long as the edges for an attribute of theirs.
        ends = relation.store.get("ends")
        ends = tuple(ends.split("\n")) if isinstance(ends, str) else ()
        return replace(Links.merged(kind, src, dst, index, weight, time), ends=ends)

    def half(rows: Tensor, cols: Tensor) -> Links:
        which = (rows <= cols).nonzero().squeeze(1)
        keys = torch.add(cols, rows, alpha=src.size)[which]
        keys, weights, times = merge(keys, take(weight, which), take(time, which))
        return Links("undirected", src, dst, decode(keys, src.size), weights, times)

    up, down = half(index[0], index[1]), half(index[1], index[0])
    _check_symmetric(up, down, relation.labelled)
    if up.time is not None and down.time is not None:
        return replace(up, time=torch.minimum(up.time, down.time))
    return up


def _check_symmetric(up: Links, down: Links, is_split: bool) -> None:
    if not up.index.equal(down.index):
        one_way = torch.cat(
            [
                up.index[:, ~down.contains(up.index)],
                down.index[:, ~up.contains(down.index)].flip(0),
            ],
            dim=1,
        )
        leak = (
            " Splitting an undirected graph as if it were directed also does this, and leaks "
            "held-out links: use `LinkSplit`, or `RandomLinkSplit(is_undirected=True)`."
        )
        raise ValueError(
            f"The graph is not symmetric: {one_way.size(1)} of its edges have no reverse, such as "
            f"{tuple(up.src.labels(one_way[:, 0]).tolist())}. Add the reverse edges with "
            f"`to_undirected`, or pass `directed=True`.{leak if is_split else ''}"
        )
    if up.weight is not None and down.weight is not None:
        differs = ~torch.isclose(up.weight, down.weight, atol=0.0)
        if differs.any():
            pair = tuple(up.src.labels(up.index[:, differs][:, 0]).tolist())
            raise ValueError(
                f"The two directions of the link {pair} have different weights. Combine them "
                "with `to_undirected`, or pass `directed=True`."
            )


def _node_attrs(nodes: Nodes) -> dict[str, Any]:
    ids = {} if nodes.ids is None else {"ids": nodes.ids.tolist()}
    return {"num_nodes": nodes.size, **ids}
