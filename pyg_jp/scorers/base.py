"""The protocol of a scorer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_jp.scorers.mask import Mask


class Newcomer(NamedTuple):
    """A source that was not in training: its distinct destinations, the oldest first."""

    dst: Tensor
    #: Near 1 for a like, and negative for a dislike.
    confidence: Tensor
    #: Its destinations in other kinds of event, by the relation's name.
    kinds: Mapping[str, Tensor] = MappingProxyType({})


class Share(NamedTuple):
    """A part of a score. With ``via``, it has a value for each of those destinations."""

    part: str
    value: Tensor
    via: Tensor | None = None
    signal: str = ""


class PairTerms(ABC):
    """Terms that exist only for given pairs. A network reads them, and no sum holds them."""

    names: tuple[str, ...]
    #: The share of a network's corrections that holds for a newcomer.
    newcomer_trust: float = 1.0
    #: A list looks deeper while a correction this far above those at its depth could enter it.
    slack: float = -math.inf

    @abstractmethod
    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        """``[pairs, terms]``, on the CPU."""

    @abstractmethod
    def row_for(self, newcomer: Newcomer) -> Tensor:
        """``[destinations, terms]``, for a source that was not in training."""


class Scorer(ABC):
    """Scores by row numbers within each node type. The rows are given on the CPU."""

    device = torch.device("cpu")

    @abstractmethod
    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        """One score for each pair."""

    @abstractmethod
    def rows(self, src: Tensor) -> Tensor:
        """A new matrix of each source's scores for all destinations."""

    def at(self, src: Tensor, columns: Tensor) -> Tensor:
        """Each source's scores for its own row of destinations."""
        every = src.repeat_interleave(columns.size(1))
        return self.pairs(every, columns.flatten()).view(columns.shape)

    def at_best(self, src: Tensor, columns: Tensor, wasted: Tensor, count: int) -> Tensor:
        """`at`, which may give -inf beyond each row's likely `count` best that are not `wasted`."""
        return self.at(src, columns)

    def top(self, src: Tensor, k: int, mask: Mask) -> tuple[Tensor, Tensor]:
        """Each source's `k` best scores and destinations, best first. -1 fills a short list."""
        return self.exact_top(src, k, mask)

    def exact_top(self, src: Tensor, k: int, mask: Mask) -> tuple[Tensor, Tensor]:
        """`top`, from the scores of all destinations."""
        return mask.top_k(self.rows, src, k)

    def candidates(self, src: Tensor, count: int, mask: Mask) -> Tensor:
        """Up to `count` destinations for each source that are likely its best, or else -1.

        They may be in any order, and may include some that the mask rules out.
        """
        return mask.top_k(self.rows, src, count)[1]

    def factors(self) -> tuple[Tensor, Tensor] | None:
        """Two dense matrices with ``left[u] @ right[v]`` as the score, if it has that form."""
        return None

    def add_rows(self, out: Tensor, src: Tensor, weight: float) -> None:
        """Adds ``weight * rows(src)`` to ``out``, which has no gaps in memory."""
        out.add_(self.rows(src).to(out.device), alpha=weight)

    def row_for(self, newcomer: Newcomer) -> Tensor:
        """The scores of all destinations, for a source that was not in training."""
        raise ValueError(f"{type(self).__name__} scores only the sources that it was fitted on")

    def shares(self, src: int, dst: int) -> list[Share]:
        """Parts that add up to the pair's score."""
        return [Share("whole", self.pairs(torch.tensor([src]), torch.tensor([dst])))]
