"""Scores that are the dot product of two rows."""

from torch import Tensor

from pyg_jp.nn.score import AllReduce, alone
from pyg_jp.ops.pairs import gathered
from pyg_jp.ops.topk import dense_scores
from pyg_jp.scorers.base import Scorer


class Factors(Scorer):
    """``score(u, v) = src[u] @ dst[v]``."""

    def __init__(self, src: Tensor, dst: Tensor, all_reduce: AllReduce = alone) -> None:
        self.src, self.dst, self.all_reduce, self.device = src, dst, all_reduce, src.device

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        src, dst = src.to(self.device), dst.to(self.device)
        return self.all_reduce(gathered(self.src, self.dst, src, dst))

    def rows(self, src: Tensor) -> Tensor:
        return self.all_reduce(dense_scores(self.src[src], self.dst))

    def finite(self) -> bool:
        """Whether every score is finite, by Cauchy-Schwarz."""
        bound = self.src.norm(dim=1).max() * self.dst.norm(dim=1).max()
        return bool(self.all_reduce(bound).isfinite())
