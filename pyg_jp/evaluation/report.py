"""A scorer's quality on held-out links, alone or beside baselines."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pyg_jp.data.hold_out import HeldOut
from pyg_jp.data.links import Links
from pyg_jp.data.neighbours import Neighbours
from pyg_jp.evaluation.metrics import RANKING, catalogue_metrics, pair_metrics, ranking_metrics
from pyg_jp.scorers.base import Scorer
from pyg_jp.scorers.ranking import rank

#: What is reported for known and for new sources apart.
APART = ["recall", "ndcg"]


@dataclass
class Report:
    """Measures scorers on the same links and sources. ``trained`` are the links that they know."""

    held: HeldOut
    trained: Links
    ks: Sequence[int]
    max_sources: int | None = None

    def __post_init__(self) -> None:
        self.likes, self.dislikes = self.held.links.likes(), self.held.links.dislikes()
        self.truth, self.known = Neighbours(self.likes), Neighbours(self.held.known)
        self.sources = self.truth.sources(self.max_sources, torch.Generator().manual_seed(0))
        self.degree = self.trained.likes().in_degree()

    def __call__(self, scorer: Scorer) -> dict[str, float]:
        """Every metric that the held-out links allow, and the counts behind them."""
        held, result = self.held, dict[str, float]()
        seen_src, seen_dst = self.trained.linked()
        new, strangers = ~seen_src[self.sources], len(held.of_unknown_sources[0].unique())
        predicted = rank(scorer, self.sources, self.known, max(self.ks))[1]
        for k in self.ks if self.likes.num_links else ():
            lists = predicted[:, :k]
            result |= self._ranking(lists, self.truth.of(self.sources), k, list(RANKING))
            result |= catalogue_metrics(lists, self.degree, k)
            if new.any() or strangers:
                result |= self._apart(lists, new, k)
        result |= self._pairs(scorer) if self.likes.num_links else {}
        src, dst = held.links.index
        return result | {
            "sources": len(self.sources),
            "known_sources": int((~new).sum()),
            "new_sources": int(new.sum()) + strangers,
            "cold_links": int((~seen_src[src] | ~seen_dst[dst]).sum()),
            "links": held.links.num_links,
            "unknown_links": held.unknown,
        }

    def _apart(self, lists: Tensor, new: Tensor, k: int) -> dict[str, float]:
        """A source without a training link is new. One without an id gets the popular list."""
        strangers, number = self.held.of_unknown_sources[0].unique(return_inverse=True)
        popular = self.degree.topk(lists.size(1)).indices.expand(len(strangers), -1)
        theirs = torch.stack([number + int(new.sum()), self.held.of_unknown_sources[1]])
        groups = {
            "known": (lists[~new], self.truth.of(self.sources[~new])),
            "new": (
                torch.cat([lists[new], popular]),
                torch.cat([self.truth.of(self.sources[new]), theirs], dim=1),
            ),
        }
        return {
            f"{group}_{name}": value
            for group, (rows, truth) in groups.items()
            for name, value in (self._ranking(rows, truth, k, APART) if len(rows) else {}).items()
        }

    def _ranking(self, lists: Tensor, truth: Tensor, k: int, names: list[str]) -> dict[str, float]:
        return ranking_metrics(lists, truth, self.truth.width, k, names)

    def _pairs(self, scorer: Scorer) -> dict[str, float]:
        result, negatives = dict[str, float](), self.held.negatives
        if negatives is None and self.dislikes.num_links == 0:
            return result
        liked = scorer.pairs(*self.likes.index)
        if negatives is not None:
            others = scorer.pairs(*negatives)
            for k in self.ks:
                result |= pair_metrics(liked, others, k)
        if self.dislikes.num_links:
            result["sign_auc"] = pair_metrics(liked, scorer.pairs(*self.dislikes.index), 1)["auc"]
        return result
