"""The link kernel of one step. It is applied piece by piece and never held whole."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from pyg_jp.nn.sparse import Matrix, Pairs

Sign = Literal["+", "-"]


class Observer:
    """Sees the real step as it runs. Subclasses keep what they need, and change nothing."""

    def substep(self, number: int, value: Tensor) -> None:
        """Z, M, G and X', numbered 1 to 4."""

    def entries(self, sign: Sign, row: Tensor, col: Tensor, value: Tensor) -> None:
        """Entries of C, where the symmetrised K+ or K- is ``C + Cᵀ``. Repeats add up."""

    def block(self, sign: Sign, rows: Tensor, cols: Tensor, value: Tensor) -> None:
        """A dense block of C. Its zeros are not entries."""


class Kernel:
    """Gathers ``M = ½(K + Kᵀ) right`` for the scores ``S = left rightᵀ``.

    ``left`` and ``right`` are both Z, unless signs or a bias are folded in. A loss reads scores
    here and sends the entries of K+ (``pull``) and K- (``push``) back.

    Args:
        multiply: The layer's propagation, a sparse matrix times a dense one.
        total: Sums partial scores over processes, when each holds some of the columns.
    """

    def __init__(
        self,
        left: Tensor,
        right: Tensor,
        multiply: Callable[[Matrix, Tensor], Tensor],
        total: Callable[[Tensor], Tensor] | None = None,
        observer: Observer | None = None,
    ) -> None:
        self.left, self.right, self.multiply = left, right, multiply
        self.total = total or (lambda scores: scores)
        self.observer = observer
        self._messages: Tensor | None = None

    @property
    def messages(self) -> Tensor:
        """M so far."""
        if self._messages is None:
            self._messages = torch.zeros_like(self.right)
        return self._messages

    def scores(self, pairs: Pairs) -> Tensor:
        return self.total(pairs.scores(self.left, self.right))

    def pull(self, pairs: Pairs, value: Tensor) -> None:
        self._send("+", pairs, value, 1.0)

    def push(self, pairs: Pairs, value: Tensor, neg_weight: float = 1.0) -> None:
        self._send("-", pairs, value, -neg_weight)

    def pull_matrix(self, matrix: Matrix) -> Tensor:
        """Pulls by a symmetric matrix, and returns ``Σ matrix ⊙ S`` at no further cost."""
        pulled = self.multiply(matrix, self.right)
        weighted = self.total(torch.dot(self.left.flatten(), pulled.flatten()))
        self._add(pulled)
        if self.observer:
            self.observer.entries("+", matrix.pattern.row, matrix.pattern.col, matrix.value / 2)
        return weighted

    def _send(self, sign: Sign, pairs: Pairs, value: Tensor, factor: float) -> None:
        for half in pairs.halves(value * factor):
            self._add(self.multiply(half, self.right))
        if self.observer:
            self.observer.entries(sign, pairs.src, pairs.dst, value)

    def _add(self, messages: Tensor) -> None:
        self._messages = messages if self._messages is None else self._messages.add_(messages)


class Block:
    """The dense scores of some sources and destinations, and the way to push them apart."""

    #: Scores in one block. At 4 MB they stay in the processor's cache between passes.
    SCORES = 2**20

    def __init__(self, kernel: Kernel, rows: Tensor, cols: Tensor, right: Tensor) -> None:
        self.kernel, self.rows, self.cols, self.right = kernel, rows, cols, right
        self.left = kernel.left.index_select(0, rows)
        self.scores = kernel.total(self.left @ right.T)

    def push(self, value: Tensor, scale: Tensor, neg_weight: float = 1.0) -> None:
        """Pushes by ``scale * value``. A scale for each row is applied to the narrow matrices."""
        kernel = self.kernel
        own = self.left if kernel.left is kernel.right else kernel.right.index_select(0, self.rows)
        factor = scale * -neg_weight
        kernel.messages.index_add_(0, self.rows, (value @ self.right).mul_(factor))
        kernel.messages.index_add_(0, self.cols, ((own * factor).T @ value).T)
        if kernel.observer:
            kernel.observer.block("-", self.rows, self.cols, value * scale)
