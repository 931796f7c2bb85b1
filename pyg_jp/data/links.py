"""A graph as a checked, sorted list of distinct links."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from pyg_jp.data.events import Events, Kind
from pyg_jp.ops.checks import counted
from pyg_jp.ops.keys import decode, encode, locate, merge, ordered

if TYPE_CHECKING:
    from torch_geometric.data import Data, HeteroData
    from torch_geometric.typing import EdgeType

    from pyg_jp.data.relation import Relation


@dataclass(frozen=True, eq=False)
class Links(Events):
    """Events without repeats, sorted by (src, dst). An undirected link has src <= dst.

    A link of weight 0 is known, but is neither a like nor a dislike.
    """

    @classmethod
    def of(cls, events: Events) -> Links:
        """Merges the repeats. Undirected, (u, v) and (v, u) are repeats."""
        pairs = ordered(events.index) if events.kind == "undirected" else events.index
        width, rated = events.dst.size, events.neutral is not None
        keys, weight, time = merge(encode(pairs, width), events.weight, events.time, rated)
        merged = replace(events, index=decode(keys, width), weight=weight, time=time)
        return cls(**merged.fields())

    @classmethod
    def merged(cls, *fields: Any) -> Links:
        """`of`, for the fields of `Events`."""
        return cls.of(Events(*fields))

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

    def in_degree(self) -> Tensor:
        """The number of links that reach each destination."""
        src, dst = self.degrees()
        return src + dst if self.kind == "undirected" else dst

    def linked(self) -> tuple[Tensor, Tensor]:
        """Masks of the sources and of the destinations that have a link, in any role."""
        src, dst = (degree > 0 for degree in self.degrees())
        return (src, dst) if self.kind == "bipartite" else (src | dst, src | dst)

    def confidences(self, weight: Tensor | None = None) -> Tensor:
        """The links' weights, or others in their unit, as signed values of mean size 1.

        So one decay suits all graphs. A logarithm keeps a few huge counts from drowning the rest.
        """
        weight = self.weight if weight is None else weight
        if weight is None:
            return torch.ones(self.num_links, dtype=torch.float32)
        median, mean = _scale(weight, False) if self.weight is None else self._scale
        return (weight.sign() * _size(weight, median, self.neutral is not None) / mean).float()

    @cached_property
    def _scale(self) -> tuple[float, float]:
        assert self.weight is not None
        return _scale(self.weight, self.neutral is not None)

    def unweighted(self) -> Links:
        return replace(self, weight=None, time=None, neutral=None)

    def likes(self) -> Links:
        return self if self.weight is None else self.select(self.weight > 0)

    def dislikes(self) -> Links:
        return self.select(torch.arange(0) if self.weight is None else self.weight < 0)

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
        return Links.of(self.followed_by(self.aligned(other)))

    def aligned(self, other: Events) -> Events:
        """The other events over these nodes, which any new nodes follow, and on this scale."""
        self.check_alike(other)
        src, src_rows = self.src.union(other.src)
        dst, dst_rows = self.dst.union(other.dst) if self.kind == "bipartite" else (src, src_rows)
        index = torch.stack([src_rows[other.index[0]], dst_rows[other.index[1]]])
        centred = Events(**other.centred(self.neutral).fields())
        return replace(centred, src=src, dst=dst, index=index, ends=self.ends)

    def check_alike(self, other: Events) -> None:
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
        if (self.neutral is None) != (other.neutral is None) and other.index.numel():
            raise ValueError(
                "Only one of the two graphs has ratings. Read both with `rating`, or neither."
            )
        if self.ends and self.ends == other.ends[::-1] != other.ends:
            raise ValueError(
                f"Expected links from {self.ends[0]!r} to {self.ends[1]!r}, got the reverse. "
                "Swap `src` and `dst`."
            )

    def __str__(self) -> str:
        if self.kind != "bipartite":
            return f"{counted(self.num_links, self.kind + ' link')} among {self.src.size:,} nodes"
        src, dst = (f"{nodes.size:,} {nodes.name!r}" for nodes in (self.src, self.dst))
        return f"{counted(self.num_links, 'link')} between {src} and {dst} ids"


def _scale(weight: Tensor, rated: bool) -> tuple[float, float]:
    """The median of the weights that are not 0, and the mean of their sizes."""
    weight = weight[weight != 0] if weight.any() else weight.new_ones(1)
    median = float(weight.abs().median())
    return median, float(_size(weight, median, rated).mean())


def _size(weight: Tensor, median: float, rated: bool) -> Tensor:
    size = weight.double().abs() / median
    return size if rated else 1 + size.log1p()


def links_of(
    data: Data | HeteroData, *, directed: bool = False, edge_type: EdgeType | None = None
) -> Links:
    """The links in `edge_index`, with `edge_weight` and `time` (or `edge_time`) if present."""
    from pyg_jp.data.relation import relation_of

    return Links.of(events_in(relation_of(data, edge_type), directed))


def events_in(relation: Relation, directed: bool) -> Events:
    """The relation's edges as they are stored. An undirected graph must be symmetric."""
    src, dst, ends = relation.src, relation.dst, relation.store.get("ends")
    kind: Kind = "bipartite" if src is not dst else "directed" if directed else "undirected"
    ends = tuple(ends.split("\n")) if kind == "directed" and isinstance(ends, str) else ()
    events = Events(kind, src, dst, *relation.edges(), ends, relation.neutral)
    if kind != "undirected":
        return events
    first, second = events.index
    up, down = events.select(first <= second), events.select(first >= second)
    _check_symmetric(Links.of(up), Links.of(down), relation.labelled)
    if events.time is None:
        return up
    # The two directions may have different times, so both stay, and share a weight.
    if events.weight is None or events.neutral is not None:
        return events
    return replace(events, weight=events.weight * torch.where(events.loops, 1, 0.5))


def _check_symmetric(up: Links, down: Links, is_split: bool) -> None:
    if not up.index.equal(down.index):
        one_way = torch.cat(
            [
                up.index[:, ~down.contains(up.index)],
                down.index[:, ~up.contains(down.index)].flip(0),
            ],
            dim=1,
        )
        cure = "Add the reverse edges with `to_undirected`, or pass `directed=True`."
        if is_split:
            cure = (
                "If the whole graph is undirected, this split leaks held-out links: use "
                "`LinkSplit`, or `RandomLinkSplit(is_undirected=True)`. Only if its links have a "
                "direction, pass `directed=True`."
            )
        raise ValueError(
            f"The graph is not symmetric: {one_way.size(1)} of its edges have no reverse, such as "
            f"{tuple(up.src.labels(one_way[:, 0]).tolist())}. {cure}"
        )
    if up.weight is not None and down.weight is not None:
        differs = ~torch.isclose(up.weight, down.weight, atol=0.0)
        if differs.any():
            pair = tuple(up.src.labels(up.index[:, differs][:, 0]).tolist())
            raise ValueError(
                f"The two directions of the link {pair} have different weights. Combine them "
                "with `to_undirected`, or pass `directed=True`."
            )
