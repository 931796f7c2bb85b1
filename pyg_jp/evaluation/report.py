"""A scorer's quality on held-out links, alone or beside baselines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_jp.data.hold_out import HeldOut
from pyg_jp.data.links import Links
from pyg_jp.data.neighbours import Neighbours
from pyg_jp.evaluation.intervals import Measure, Sample, everything
from pyg_jp.evaluation.metrics import (
    RANKING,
    catalogue_metrics,
    pair_metrics,
    rank_metrics,
    ranking_metrics,
    ranks_among,
)
from pyg_jp.scorers.base import Scorer
from pyg_jp.scorers.mask import Mask
from pyg_jp.scorers.ranking import search

#: What is reported for known and for new sources apart.
APART = ["recall", "ndcg"]


class _PairScores(NamedTuple):
    likes: Tensor
    non_links: Tensor
    dislikes: Tensor
    #: Each link's rank among its own negatives, if it has some.
    ranks: Tensor | None


@dataclass
class Report:
    """Measures scorers on the same links and sources. ``trained`` are the links that they know."""

    held: HeldOut
    trained: Links
    ks: Sequence[int]
    max_sources: int | None = None
    #: Gives the mask of some sources' lists, from the cells that are hidden in any case.
    filters: Callable[[Tensor, Tensor], Mask] | None = None

    def __post_init__(self) -> None:
        self.likes, self.dislikes = self.held.links.likes(), self.held.links.dislikes()
        self.truth = Neighbours(self.likes)
        self.sources = self.truth.sources(self.max_sources, torch.Generator().manual_seed(0))
        self.degree = self.trained.likes().in_degree()
        self.is_new = ~self.trained.linked()[0][self.sources]
        hidden = Neighbours(self.held.known).of(self.sources, own=True)
        if self.filters:
            self.mask = self.filters(hidden, self.sources)
        else:
            self.mask = Mask.of(hidden, (len(self.sources), self.truth.width))

    def __call__(self, scorer: Scorer) -> dict[str, float]:
        """Every metric that the held-out links allow, and the counts behind them."""
        return self.measure(scorer)(everything) | self.counts()

    def lists(self, scorer: Scorer) -> Tensor:
        """A row of destinations for each of the `sources`."""
        return search(scorer, self.sources, max(self.ks), self.mask)[1]

    def measure(self, scorer: Scorer) -> Measure:
        """Scores once, and gives the metrics of any sample of the sources and pairs."""
        if self.likes.num_links == 0:
            return lambda _: {}
        lists, scores = self.lists(scorer), self._pair_scores(scorer)
        return lambda sample: self._of_lists(lists, sample) | self._of_pairs(scores, sample)

    def counts(self) -> dict[str, float]:
        seen_src, seen_dst = self.trained.linked()
        src, dst = self.held.links.index
        return {
            "sources": len(self.sources),
            "known_sources": int((~self.is_new).sum()),
            "new_sources": int(self.is_new.sum()) + len(self.held.of_unknown_sources[0].unique()),
            "cold_links": int((~seen_src[src] | ~seen_dst[dst]).sum()),
            "links": self.held.links.num_links,
            "unknown_links": self.held.unknown,
        }

    def _of_lists(self, lists: Tensor, sample: Sample) -> dict[str, float]:
        lists, sources, is_new = sample(lists), sample(self.sources), sample(self.is_new)
        result: dict[str, float] = {}
        for k in self.ks if len(sources) else ():
            result |= self._ranking(lists[:, :k], self.truth.of(sources), k, list(RANKING))
            result |= catalogue_metrics(lists[:, :k], self.degree, k)
            if self.is_new.any() or self.held.of_unknown_sources.numel():
                result |= self._apart(lists[:, :k], sources, is_new, k, sample)
        return result

    def _apart(
        self, lists: Tensor, sources: Tensor, is_new: Tensor, k: int, sample: Sample
    ) -> dict[str, float]:
        """A source without a training link is new. One without an id gets the popular list."""
        src, dst = self.held.of_unknown_sources
        unknown = sample(src.unique())
        chosen = torch.isin(src, unknown)
        place = torch.searchsorted(unknown, src[chosen]) + int(is_new.sum())
        popular = self.degree.topk(lists.size(1)).indices.expand(len(unknown), -1)
        groups = {
            "known": (lists[~is_new], self.truth.of(sources[~is_new])),
            "new": (
                torch.cat([lists[is_new], popular]),
                torch.cat([self.truth.of(sources[is_new]), torch.stack([place, dst[chosen]])], 1),
            ),
        }
        return {
            f"{group}_{name}": value
            for group, (rows, truth) in groups.items()
            for name, value in (self._ranking(rows, truth, k, APART) if len(rows) else {}).items()
        }

    def _ranking(self, lists: Tensor, truth: Tensor, k: int, names: list[str]) -> dict[str, float]:
        return ranking_metrics(lists, truth, self.truth.width, k, names)

    def _pair_scores(self, scorer: Scorer) -> _PairScores | None:
        negatives, own = self.held.negatives, self.held.own_negatives
        if negatives is None and self.dislikes.num_links == 0:
            return None
        non_links = torch.empty(0) if negatives is None else scorer.pairs(*negatives)
        ranks = None
        if own is not None:
            liked = self.likes.contains(own.links)
            ranks = ranks_among(scorer.pairs(*own.links), non_links.view_as(own.dst)).cpu()[liked]
        likes, dislikes = (scorer.pairs(*part.index) for part in (self.likes, self.dislikes))
        return _PairScores(likes, non_links, dislikes, ranks)

    def _of_pairs(self, scores: _PairScores | None, sample: Sample) -> dict[str, float]:
        result: dict[str, float] = {}
        if scores is None:
            return result
        likes, non_links, dislikes = map(sample, scores[:3])
        for k in self.ks if len(likes) and len(non_links) else ():
            result |= pair_metrics(likes, non_links, k)
        if scores.ranks is not None:
            result |= rank_metrics(sample(scores.ranks), self.ks)
        if len(likes) and len(dislikes):
            result["sign_auc"] = pair_metrics(likes, dislikes, 1)["auc"]
        return result
