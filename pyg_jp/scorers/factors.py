"""Scores that are the dot product of two rows."""

from collections.abc import Callable
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_jp.nn.score import AllReduce, alone
from pyg_jp.ops.pairs import gathered, scores_at
from pyg_jp.ops.topk import score_rows, top_k
from pyg_jp.scorers.base import Newcomer, Scorer
from pyg_jp.scorers.mask import Mask

#: Of sources, for proposing candidates.
CLUSTERS = 256
#: With at most this many destinations for each candidate, a source's own best are worth their cost.
SCAN = 300


class Factors(Scorer):
    """``score(u, v) = src[u] @ dst[v]``. ``start`` gives a newcomer's row, or else it scores 0."""

    def __init__(
        self,
        src: Tensor,
        dst: Tensor,
        all_reduce: AllReduce = alone,
        start: Callable[[Newcomer], Tensor] | None = None,
    ) -> None:
        self.src, self.dst, self.device = src, dst, src.device
        self.all_reduce, self.start = all_reduce, start
        self._best_of_clusters: Tensor | None = None

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        src, dst = src.to(self.device), dst.to(self.device)
        return self.all_reduce(gathered(self.src, self.dst, src, dst))

    def rows(self, src: Tensor) -> Tensor:
        return self.all_reduce(score_rows(self.src[src], self.dst))

    def at(self, src: Tensor, columns: Tensor) -> Tensor:
        return self.all_reduce(scores_at(self.src, self.dst, src, columns))

    def candidates(self, src: Tensor, count: int, mask: Mask) -> Tensor:
        """The best of the source's cluster, which all of its sources share, or else its own."""
        if len(self.src) < 16 * CLUSTERS or len(self.dst) <= SCAN * count:
            return super().candidates(src, count, mask)
        centres, cluster = self._clusters
        best = self._best_of_clusters
        if best is None or best.size(1) < min(count, len(self.dst)):
            everyone, width = torch.arange(len(centres)), len(self.dst)
            # With some to spare, since a search asks for more until it has enough.
            best = top_k(Factors(centres, self.dst).rows, everyone, width, 3 * count)[1]
            self._best_of_clusters = best
        return best[:, :count][cluster[src]]

    @cached_property
    def _clusters(self) -> tuple[Tensor, Tensor]:
        """One round of k-means on the sources' directions: the centres, and each one's cluster."""
        seeds = torch.randperm(len(self.src), generator=torch.Generator().manual_seed(0))[:CLUSTERS]
        # A column that moves all of a source's scores alike says nothing of its list.
        spread = (self.dst - self.dst.mean(0)).square_().mean(0).sqrt_()  # `std` is far slower.
        directions = F.normalize(self.src * spread, dim=1)
        everyone = torch.arange(len(directions))
        cluster = top_k(Factors(directions, directions[seeds]).rows, everyone, CLUSTERS, 1)[1][:, 0]
        centres = self.src.new_zeros(CLUSTERS, self.src.size(1))
        return centres.index_add_(0, cluster.to(self.device), self.src), cluster

    def factors(self) -> tuple[Tensor, Tensor]:
        return self.src, self.dst

    def row_for(self, newcomer: Newcomer) -> Tensor:
        return self.dst @ (self.start(newcomer) if self.start else self.dst[0] * 0)

    def finite(self) -> bool:
        """Whether every score is finite, by Cauchy-Schwarz."""
        bound = self.src.norm(dim=1).max() * self.dst.norm(dim=1).max()
        return bool(self.all_reduce(bound).isfinite())


def mean_direction(rows: Tensor, newcomer: Newcomer) -> Tensor:
    """The direction of the sum of the rows that a newcomer links to."""
    return F.normalize(newcomer.confidence.to(rows.device) @ rows[newcomer.dst], dim=0)
