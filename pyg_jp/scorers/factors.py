"""Scores that are the dot product of two rows."""

from collections.abc import Callable

from torch import Tensor

from pyg_jp.nn.score import AllReduce, alone
from pyg_jp.ops.pairs import gathered
from pyg_jp.ops.topk import score_rows
from pyg_jp.scorers.base import Newcomer, Scorer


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

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        src, dst = src.to(self.device), dst.to(self.device)
        return self.all_reduce(gathered(self.src, self.dst, src, dst))

    def rows(self, src: Tensor) -> Tensor:
        return self.all_reduce(score_rows(self.src[src], self.dst))

    def factors(self) -> tuple[Tensor, Tensor]:
        return self.src, self.dst

    def row_for(self, newcomer: Newcomer) -> Tensor:
        return self.dst @ (self.start(newcomer) if self.start else self.dst[0] * 0)

    def finite(self) -> bool:
        """Whether every score is finite, by Cauchy-Schwarz."""
        bound = self.src.norm(dim=1).max() * self.dst.norm(dim=1).max()
        return bool(self.all_reduce(bound).isfinite())
