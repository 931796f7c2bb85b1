"""How many links each end has."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from pyg_jp.scorers.per_node import PerNode
from pyg_jp.signals.base import Signal, Term
from pyg_jp.signals.evidence import Evidence, Side


@dataclass(frozen=True, eq=False, kw_only=True)
class Popularity(Signal):
    name = "popularity"

    #: Added to a count before its logarithm is taken.
    smoothing: float = 1.0
    prior: float = 0.1
    #: The likes always keep this weight, to order what no other signal tells apart.
    least_weight: float = 0.01

    def terms(self, evidence: Evidence) -> Iterator[Term]:
        yield from self._both_ends(evidence, "likes", self._log_odds, self.least_weight)
        if evidence.links.signed:
            # They may also count for a destination, by showing that it gets seen.
            yield from self._both_ends(evidence, "dislikes", self._dislikes, None)

    def _both_ends(
        self,
        evidence: Evidence,
        name: str,
        value: Callable[[Evidence, Side], np.ndarray],
        least: float | None,
    ) -> Iterator[Term]:
        def build(of_src: bool, of_dst: bool) -> PerNode:
            links = evidence.links
            src = value(evidence, "src") if of_src else np.zeros(links.src.size)
            dst = value(evidence, "dst") if of_dst else np.zeros(links.dst.size)
            return PerNode(src, dst)

        if evidence.links.kind == "undirected":
            yield Term(name, partial(build, True, True), self.prior, least)
        else:
            yield Term(name, partial(build, False, True), self.prior, least)
            yield Term(f"{name} of src", partial(build, True, False), ranks=False)

    def _log_odds(self, evidence: Evidence, side: Side) -> np.ndarray:
        """Each node's odds of a like. A cold node counts as an ordinary one."""
        likes = evidence.links.like_matrix
        if side == "src":
            axis, count = 1, np.diff(likes.indptr)
        else:
            axis, count = 0, evidence.links.likes().in_degree().numpy()
        share = count / (likes.shape[axis] + 1)
        value = np.log(self.smoothing + likes.sum(axis)) - np.log1p(-share)
        ordinary = value[count > 0].sum() / max(np.count_nonzero(count), 1)
        return np.where(evidence.is_cold(side), ordinary, value)

    def _dislikes(self, evidence: Evidence, side: Side) -> np.ndarray:
        dislikes = evidence.links.dislike_matrix.sum(1 if side == "src" else 0)
        return -np.log(self.smoothing + dislikes)
