"""A weighted sum of scorers."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_jp.scorers.base import Newcomer, Scorer, Share
from pyg_jp.scorers.candidates import top_from_candidates
from pyg_jp.scorers.factors import Factors
from pyg_jp.scorers.mask import Mask
from pyg_jp.scorers.overlap import Overlap


class Weighted(NamedTuple):
    signal: str
    scorer: Scorer
    weight: float


class Blend(Scorer):
    """The sum of its ``terms``, for ``width`` destinations."""

    def __init__(self, terms: list[Weighted], width: int, device: torch.device) -> None:
        self.terms, self.width, self.device = terms, width, device

    def plus(self, term: Weighted) -> "Blend":
        return Blend([*self.terms, term], self.width, self.device)

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        src, dst, out = src.cpu(), dst.cpu(), self._zeros(len(src))
        for _, scorer, weight in self.terms:
            out.add_(scorer.pairs(src, dst).to(self.device), alpha=weight)
        return out

    def rows(self, src: Tensor) -> Tensor:
        dense, others = self._joined
        out = dense.rows(src) if dense else self._zeros(len(src), self.width)
        for _, scorer, weight in others:
            scorer.add_rows(out, src, weight)
        return out

    def at(self, src: Tensor, columns: Tensor) -> Tensor:
        dense, others = self._joined
        out = dense.at(src, columns) if dense else self._zeros(*columns.shape)
        for _, scorer, weight in others:
            out.add_(scorer.at(src, columns).to(self.device), alpha=weight)
        return out

    def top(self, src: Tensor, k: int, mask: Mask) -> tuple[Tensor, Tensor]:
        match self.terms:
            case [Weighted(_, Overlap() as only, weight)] if weight > 0:
                scores, columns = only.top(src, k, mask)
                return weight * scores, columns
        return top_from_candidates(self, src, k, mask)

    def candidates(self, src: Tensor, count: int, mask: Mask) -> Tensor:
        """`count` from each sparse term, and half as many from all dense ones together."""
        dense, others = self._joined
        proposed = [term.scorer.candidates(src, count, mask) for term in others if term.weight > 0]
        if dense:
            proposed.append(dense.candidates(src, count // 2 if proposed else count, mask))
        else:  # Any destinations will do to fill a short list, since they all score 0.
            proposed.append(torch.arange(min(count // 2, self.width)).expand(len(src), -1))
        return torch.cat(proposed, dim=1)

    def row_for(self, newcomer: Newcomer) -> Tensor:
        out = self._zeros(self.width)
        for _, scorer, weight in self.terms:
            out.add_(scorer.row_for(newcomer).to(self.device), alpha=weight)
        return out

    def shares(self, src: int, dst: int) -> list[Share]:
        return [
            share._replace(value=weight * share.value, signal=share.signal or signal)
            for signal, scorer, weight in self.terms
            for share in scorer.shares(src, dst)
        ]

    @cached_property
    def _joined(self) -> tuple[Factors | None, list[Weighted]]:
        """The terms that have factors as one product, which saves a pass for each, and the rest."""
        lefts, rights, others = [], [], []
        for term in self.terms:
            if factors := term.scorer.factors():
                lefts.append(term.weight * factors[0].to(self.device))
                rights.append(factors[1].to(self.device))
            else:
                others.append(term)
        return Factors(torch.cat(lefts, 1), torch.cat(rights, 1)) if lefts else None, others

    def _zeros(self, *shape: int) -> Tensor:
        return torch.zeros(shape, dtype=torch.float32, device=self.device)
