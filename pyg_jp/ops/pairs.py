"""Pairs of nodes, and their scores without a row for each pair in memory."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_jp.ops import dense
from pyg_jp.ops.precision import lasting
from pyg_jp.ops.sparse import Matrix, Pattern, product

#: Numbers gathered at once. On a CPU they stay in the cache; a GPU needs more to be busy.
CHUNK = {"cpu": 2**19, "cuda": 2**25}


@dataclass(frozen=True, eq=False)
class Pairs:
    """Weighted, unordered pairs of nodes: the matrix ``C + Cᵀ``, with one entry of C a pair."""

    src: Tensor
    dst: Tensor
    weight: Tensor
    size: int

    def halves(self, value: Tensor) -> list[Matrix]:
        """C and Cᵀ, holding ``value`` in place of the weights."""
        return [Matrix(pattern, value[order]) for pattern, order in (self._by_src, self._by_dst)]

    def scores(self, left: Tensor, right: Tensor) -> Tensor:
        """``left[src] · right[dst]``."""
        return _PairScores.apply(left, right, self)

    @cached_property
    @lasting()
    def _by_src(self) -> tuple[Pattern, Tensor]:
        order = (self.src.long() * self.size + self.dst).argsort()
        return Pattern(self.src[order], self.dst[order], (self.size, self.size)), order

    @cached_property
    @lasting()
    def _by_dst(self) -> tuple[Pattern, Tensor]:
        row, order = self.dst.int().sort(stable=True)
        return Pattern(row, self.src[order], (self.size, self.size)), order


def gathered(left: Tensor, right: Tensor, src: Tensor, dst: Tensor) -> Tensor:
    """``left[src] · right[dst]``, for pairs that are scored once."""
    size = CHUNK[left.device.type] // max(left.size(1), 1) + 1
    scores = left.new_empty(len(src))
    for u, v, out in zip(src.split(size), dst.split(size), scores.split(size), strict=True):
        torch.sum(F.embedding(u, left).mul_(F.embedding(v, right)), dim=1, out=out)
    return scores


def scores_at(left: Tensor, right: Tensor, src: Tensor, columns: Tensor) -> Tensor:
    """``left[src[r]] · right[columns[r, c]]`` for each r and c."""
    every, dst = src.int().repeat_interleave(columns.size(1)), columns.flatten()
    with torch.no_grad():
        if dense.is_compiled(left):
            scores = dense.pair_scores(left, right, every, dst, left.new_ones(left.size(1)))
        else:
            scores = gathered(left, right, every.to(left.device), dst.to(left.device))
    return scores.view(columns.shape)


class _PairScores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, pairs: Pairs) -> Tensor:
        ctx.save_for_backward(left, right)
        ctx.pairs = pairs
        if dense.is_compiled(left):
            return dense.pair_scores(left, right, pairs.src, pairs.dst, left.new_ones(left.size(1)))
        return gathered(left, right, pairs.src, pairs.dst)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        left, right = ctx.saved_tensors
        rows, cols = ctx.pairs.halves(grad)
        return (
            product(rows.pattern.ptr, rows.pattern.col, rows.value, right),
            product(cols.pattern.ptr, cols.pattern.col, cols.value, left),
            None,
        )
