"""A scorer with its two ends swapped, which ranks the sources of a destination."""

import torch
from torch import Tensor

from pyg_jp.scorers.base import Scorer

#: From this many destinations on, reading each source's whole row beats seeking each pair.
MANY = 32


class Transposed(Scorer):
    """Of a scorer with `height` sources."""

    def __init__(self, scorer: Scorer, height: int) -> None:
        self.scorer, self.height, self.device = scorer, height, scorer.device

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        return self.scorer.pairs(dst, src)

    def rows(self, src: Tensor) -> Tensor:
        everyone = torch.arange(self.height)
        if len(src) < MANY:
            return self.at(src, everyone.expand(len(src), -1))
        return self.scorer.at(everyone, src.expand(self.height, -1)).T
