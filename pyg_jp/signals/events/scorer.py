"""Scores for the next event, at the end of the log or at any other moment."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor

from pyg_jp.scorers.base import Newcomer, Scorer, Share
from pyg_jp.scorers.blend import Weighted
from pyg_jp.scorers.mask import Mask
from pyg_jp.scorers.ranking import best_among, completed
from pyg_jp.signals.events.counts import Terms, one_hot
from pyg_jp.signals.events.segment import Moments
from pyg_jp.signals.events.terms import EventTerms

#: Pairs whose terms are held at once.
CHUNK = 2**16
#: Up to this many destinations, lists come from scoring them all.
FEW = 1000


class Combining(Protocol):
    def combined(self, terms: Terms, shape: tuple[int, ...]) -> Tensor: ...

    def shares(self, terms: Terms) -> dict[str, float]: ...


@dataclass(eq=False)
class InTime(Scorer):
    """Its sources are scored just after the last event."""

    terms: EventTerms

    @abstractmethod
    def _scores(self, moments: Moments, columns: np.ndarray) -> Tensor: ...

    def scores(self, moments: Moments, columns: np.ndarray) -> Tensor:
        """Of each moment's own row of destinations."""
        height = CHUNK // max(columns.shape[1], 1) + 1
        out = torch.empty(columns.shape, dtype=torch.float32)
        for start in range(0, len(columns) if columns.size else 0, height):
            part = slice(start, start + height)
            out[part] = self._scores(moments.select(part), np.ascontiguousarray(columns[part]))
        return out

    def at(self, src: Tensor, columns: Tensor) -> Tensor:
        return self.scores(Moments.at(src.numpy(), self.terms.end), columns.numpy())

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        return self.at(src, dst[:, None])[:, 0]

    def rows(self, src: Tensor) -> Tensor:
        return self.at(src, torch.arange(self.terms.counts.width).expand(len(src), -1))


@dataclass(eq=False)
class NextEvent(InTime):
    """A weighted sum of the terms, and a network's correction."""

    combiner: Combining
    #: What `novelty` adds, which is the same for all sources.
    added: Weighted | None = None

    def plus(self, term: Weighted) -> Self:
        return replace(self, added=term)

    def top(self, src: Tensor, k: int, mask: Mask) -> tuple[Tensor, Tensor]:
        count = max(3 * k, 60)
        if mask.width <= FEW + 8 * count or mask.allowed is not None or self.added or not len(src):
            return self.exact_top(src, k, mask)
        found = []
        for part in torch.arange(len(src)).split(4096):
            moments = Moments.at(src[part].numpy(), self.terms.end)
            columns = self.terms.candidates(moments, count, mask[part])
            found.append(best_among(self, src[part], columns, k, mask[part]))
        scores, columns = map(torch.cat, zip(*found, strict=True))
        return completed(self, src, k, mask, (scores, columns))

    def with_newcomer(self, newcomer: Newcomer) -> tuple[Self, Tensor]:
        """A scorer that has the history as the latest events of one more source, and its row."""
        terms = self.terms.with_history(newcomer.dst[newcomer.confidence > 0].numpy())
        for name, dst in newcomer.kinds.items():
            terms = terms.with_history(dst.numpy(), name)
        return replace(self, terms=terms), torch.tensor([terms.newcomer])

    def row_for(self, newcomer: Newcomer) -> Tensor:
        scorer, src = self.with_newcomer(newcomer)
        return scorer.rows(src)[0]

    def shares(self, src: int, dst: int) -> list[Share]:
        parts = self.mean_shares(torch.tensor([src]), torch.tensor([dst])).items()
        return [Share("whole", torch.tensor(value), signal=signal) for signal, value in parts]

    def mean_shares(self, src: Tensor, dst: Tensor) -> dict[str, float]:
        """Each signal's part of the pairs' mean score."""
        moments = Moments.at(src.numpy(), self.terms.end)
        return self.combiner.shares(self.terms.at(moments, dst.numpy()[:, None]))

    def _scores(self, moments: Moments, columns: np.ndarray) -> Tensor:
        scores = self.combiner.combined(self.terms.at(moments, columns), columns.shape)
        if self.added:
            asked = torch.zeros(len(columns), dtype=torch.long), torch.from_numpy(columns)
            scores += self.added.weight * self.added.scorer.at(*asked)
        return scores


#: What a user would try first. Each but EdgeBank orders its ties by what is popular lately.
RULES = ("edgebank", "latest", "frequent", "trending")


@dataclass(eq=False)
class Rule(InTime):
    """One of `RULES`, or "transitions" from the source's last step.

    Args:
        scale: The number of the time scale that "lately" means, or 0 for all time.
    """

    name: str
    scale: int = 3

    def _scores(self, moments: Moments, columns: np.ndarray) -> Tensor:
        counts = self.terms.counts
        sums, latest = counts.sums("pairs", one_hot(moments.src), moments, columns)
        if self.name == "edgebank":
            return torch.from_numpy(np.sign(sums[0]))
        everyone = one_hot(np.zeros_like(moments.src))
        received = counts.sums("received", everyone, moments, columns)[0]
        lately = np.log1p(received[min(self.scale, len(received) - 1)])
        if self.name == "trending":
            return torch.from_numpy(lately)
        if self.name == "frequent":
            return torch.from_numpy(sums[0] + lately / 32)
        if self.name == "transitions":
            last = counts.faded(counts.history(moments), 0)
            follows = counts.sums("transitions", last, moments, columns)[0][0]
            return torch.from_numpy(follows + lately / 32)
        # By the order of the pauses, which float32 keeps better than that of the times.
        last = latest.max(1, keepdims=True).clip(min=0)
        recency = 50 - np.log1p((last - latest) / counts.clock.scales[0])
        return torch.from_numpy(
            np.where(sums[0] > 0, recency + lately / 2**12, lately / 32)
        ).float()
