"""Links are events merged by pair, under one rule: weights add up, and the latest rating stands."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.data.events import Events
from pyg_jp.ops.checks import counted
from pyg_jp.ops.keys import decode, encode, locate, ordered, unique


@dataclass(frozen=True, eq=False)
class Links(Events):
    """Events without repeats, sorted by (src, dst). An undirected link has src <= dst.

    A link has the time of its first event. One of weight 0 is known, but is neither a like nor a
    dislike.
    """

    @classmethod
    def of(cls, events: Events) -> Links:
        """Merges the repeats. Undirected, (u, v) and (v, u) are repeats."""
        pairs = ordered(events.index) if events.kind == "undirected" else events.index
        keys = encode(pairs, events.dst.size).numpy()
        if (keys[1:] > keys[:-1]).all():
            return cls(**events.fields(index=pairs))
        keys, value, time = _merge(keys, events)
        index = decode(torch.from_numpy(keys), events.dst.size)
        return cls(**events.fields(index=index, value=value, time=time))

    @classmethod
    def merged(cls, *fields: Any) -> Links:
        """`of`, for the fields of `Events`."""
        return cls.of(Events(*fields))

    @property
    def num_links(self) -> int:
        return self.count

    @property
    def signed(self) -> bool:
        """Whether any link is a dislike."""
        return self.weight is not None and bool((self.weight < 0).any())

    def degrees(self) -> tuple[Tensor, Tensor]:
        """How many columns of `index` each node is the source of, and the destination of."""
        return self._degrees

    def in_degree(self) -> Tensor:
        """The number of links that reach each destination."""
        src, dst = self.degrees()
        return src + dst if self.kind == "undirected" else dst

    def linked(self) -> tuple[Tensor, Tensor]:
        """Masks of the sources and of the destinations that have a link, in any role."""
        src, dst = (degree > 0 for degree in self.degrees())
        if self.kind == "bipartite":
            return src, dst
        return src | dst, src | dst

    def confidences(self, weight: Tensor | None = None) -> Tensor:
        """The links' weights, or others in their unit, as signed values of mean size 1.

        So one decay suits all graphs. A logarithm keeps a few huge counts from drowning the rest.
        """
        if weight is None:
            return self._confidences
        if self.weight is None:
            median, mean = _scale(weight, rated=False)
        else:
            median, mean = self._scale
        return (weight.sign() * _size(weight, median, self.rated) / mean).float()

    @cached_property
    def like_matrix(self) -> sp.csr_array:
        """The confidences of the likes, sources by destinations."""
        return self._matrix(1)

    @cached_property
    def dislike_matrix(self) -> sp.csr_array:
        return self._matrix(-1)

    def unweighted(self) -> Links:
        return replace(self, value=None, time=None, neutral=None)

    def likes(self) -> Links:
        if self.weight is None or (self.weight > 0).all():
            return self
        return self._likes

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
        """The pairs of both sets of links, which are over the same nodes."""
        return Links.of(self.unweighted().followed_by(other.unweighted()))

    def __str__(self) -> str:
        if self.kind != "bipartite":
            return f"{counted(self.num_links, self.kind + ' link')} among {self.src.size:,} nodes"
        src, dst = (f"{nodes.size:,} {nodes.name!r}" for nodes in (self.src, self.dst))
        return f"{counted(self.num_links, 'link')} between {src} and {dst} ids"

    def _matrix(self, sign: int) -> sp.csr_array:
        value = sign * self.confidences().numpy()
        chosen = value > 0
        src, dst = self.index.numpy()
        if not chosen.all():
            src, dst, value = src[chosen], dst[chosen], value[chosen]
        starts = np.searchsorted(src, np.arange(self.src.size + 1))
        parts = value, dst.astype(np.int32), starts.astype(np.int32)
        matrix = sp.csr_array(parts, (self.src.size, self.dst.size))
        return (matrix + matrix.T).tocsr() if self.kind == "undirected" else matrix

    @cached_property
    def _degrees(self) -> tuple[Tensor, Tensor]:
        src, dst = self.index
        return src.bincount(minlength=self.src.size), dst.bincount(minlength=self.dst.size)

    @cached_property
    def _likes(self) -> Links:
        assert self.weight is not None
        return self.select(self.weight > 0)

    @cached_property
    def _confidences(self) -> Tensor:
        if self.weight is None:
            return torch.ones(self.num_links, dtype=torch.float32)
        return self.confidences(self.weight)

    @cached_property
    def _scale(self) -> tuple[float, float]:
        assert self.weight is not None
        return _scale(self.weight, self.rated)


def _merge(keys: np.ndarray, events: Events) -> tuple[np.ndarray, Tensor | None, Tensor | None]:
    """The distinct keys in order, with each one's value and first time."""
    if events.value is None and events.time is None:
        return unique(torch.from_numpy(keys)).numpy(), None, None
    order = np.argsort(keys)
    keys = keys[order]
    first = np.r_[True, keys[1:] != keys[:-1]]
    starts = np.flatnonzero(first)

    value = time = None
    if events.time is not None:
        time = torch.from_numpy(np.minimum.reduceat(events.time.numpy()[order], starts))
    if events.value is not None and events.rated:
        value = events.value[torch.from_numpy(_latest(order, first, events.time))]
    elif events.value is not None:
        total = np.add.reduceat(events.value.numpy()[order], starts, dtype=np.float64)
        value = torch.from_numpy(total).float()
        if value.isinf().any():
            raise ValueError("The weights of a repeated pair overflow float32. Scale them down.")
    return keys[starts], value, time


def _latest(order: np.ndarray, first: np.ndarray, time: Tensor | None) -> np.ndarray:
    """The position of each pair's latest event. Of equal times, that is the last in the log."""
    starts = np.flatnonzero(first)
    if time is not None:
        times = time.numpy()[order]
        latest = np.maximum.reduceat(times, starts)
        order = np.where(times == latest[first.cumsum() - 1], order, -1)
    return np.maximum.reduceat(order, starts)


def _scale(weight: Tensor, rated: bool) -> tuple[float, float]:
    """The median of the weights that are not 0, and the mean of their sizes."""
    weight = weight[weight != 0] if weight.any() else weight.new_ones(1)
    median = float(weight.abs().median())
    return median, float(_size(weight, median, rated).mean())


def _size(weight: Tensor, median: float, rated: bool) -> Tensor:
    size = weight.double().abs() / median
    return size if rated else 1 + size.log1p()
