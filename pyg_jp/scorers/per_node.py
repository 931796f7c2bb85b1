"""Scores that add a value of each end."""

import numpy as np
import torch
from torch import Tensor

from pyg_jp.scorers.base import Newcomer, Scorer


class PerNode(Scorer):
    """``score(u, v) = src[u] + dst[v]``."""

    def __init__(self, src: np.ndarray, dst: np.ndarray) -> None:
        self.src, self.dst = (torch.tensor(side, dtype=torch.float32) for side in (src, dst))
        self.uses_src, self.uses_dst = bool(src.any()), bool(dst.any())

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        return self.src[src] + self.dst[dst]

    def rows(self, src: Tensor) -> Tensor:
        return self.src[src, None] + self.dst

    def add_rows(self, out: Tensor, src: Tensor, weight: float) -> None:
        if self.uses_src:
            out.add_(self.src[src, None].to(out.device), alpha=weight)
        if self.uses_dst:
            out.add_(self.dst.to(out.device), alpha=weight)

    def row_for(self, newcomer: Newcomer) -> Tensor:
        return self.src.mean() + self.dst
