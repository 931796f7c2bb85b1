"""A sum of scorers."""

from torch import Tensor

from pyg_jp.scorers.base import Newcomer, Scorer, Share


class Blend(Scorer):
    def __init__(self, parts: dict[str, Scorer]) -> None:
        self.parts, self.device = parts, next(iter(parts.values())).device

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        return self._sum([part.pairs(src, dst) for part in self.parts.values()])

    def rows(self, src: Tensor) -> Tensor:
        return self._sum([part.rows(src) for part in self.parts.values()])

    def row_for(self, newcomer: Newcomer) -> Tensor:
        return self._sum([part.row_for(newcomer) for part in self.parts.values()])

    def shares(self, src: int, dst: int) -> list[Share]:
        return [share for part in self.parts.values() for share in part.shares(src, dst)]

    def state(self) -> dict[str, Tensor]:
        return {name: value for part in self.parts.values() for name, value in part.state().items()}

    def _sum(self, scores: list[Tensor]) -> Tensor:
        return sum((part.to(self.device) for part in scores[1:]), scores[0])
