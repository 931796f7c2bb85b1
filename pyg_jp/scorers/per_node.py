"""Scores that add a value of each end."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_jp.scorers.base import Newcomer, Scorer, Share
from pyg_jp.scorers.mask import Mask
from pyg_jp.scorers.ranking import best_among, completed


class PerNode(Scorer):
    """``score(u, v) = src[u] + dst[v]``."""

    def __init__(self, src: np.ndarray, dst: np.ndarray) -> None:
        self.src, self.dst = (torch.tensor(side, dtype=torch.float32) for side in (src, dst))

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        return self.src[src] + self.dst[dst]

    def rows(self, src: Tensor) -> Tensor:
        return self.src[src, None] + self.dst

    def at(self, src: Tensor, columns: Tensor) -> Tensor:
        of_dst = self.dst.numpy().take(columns.numpy())  # Several times as fast as torch's.
        return torch.from_numpy(of_dst).add_(self.src[src, None])

    def top(self, src: Tensor, k: int, mask: Mask) -> tuple[Tensor, Tensor]:
        """All sources share one order, so a list lies among its first few that are not hidden."""
        values = self.dst if mask.allowed is None else self.dst.where(mask.allowed, -torch.inf)
        first = values.topk(min(2 * k + 64, len(values))).indices.expand(len(src), -1)
        return completed(self, src, k, mask, best_among(self, src, first, k, mask))

    def factors(self) -> tuple[Tensor, Tensor]:
        return F.pad(self.src[:, None], (0, 1), value=1), F.pad(self.dst[:, None], (1, 0), value=1)

    def row_for(self, newcomer: Newcomer) -> Tensor:
        return self.src.mean() + self.dst

    def shares(self, src: int, dst: int) -> list[Share]:
        """The source's own part changes none of its lists, so it has a name of its own."""
        shares = [Share("whole", self.dst[dst]), Share("whole", self.src[src], signal="activity")]
        return [share for share in shares if share.value]
