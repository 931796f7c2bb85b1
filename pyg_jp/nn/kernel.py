"""The link kernel of one step. It is applied piece by piece and never held whole."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.typing import OptTensor

from pyg_jp.nn.sparse import Into, Matrix, Pairs
from pyg_jp.nn.topk import dense_scores

#: K+, K-, or the part of K- that comes from observed dislikes.
Sign = Literal["+", "-", "dislike"]


class Observer:
    """Sees the real step as it runs. Subclasses keep what they need, and change nothing."""

    def substep(self, number: int, value: Tensor) -> None:
        """Z, M, G and X', numbered 1 to 4."""

    def entries(self, sign: Sign, row: Tensor, col: Tensor, value: Tensor) -> None:
        """Entries of C, where the symmetrised K+ or K- is ``C + Cᵀ``. Repeats add up."""

    def block(self, sign: Sign, rows: Tensor, cols: Tensor, value: Tensor) -> None:
        """A dense block of C, or a stack of them. Zeros are not entries."""


def on_huge_pages(like: Tensor) -> Tensor:
    """An empty CPU matrix that hops read 5% faster. NumPy asks for huge pages; torch does not."""
    size = like.numel() * like.element_size()
    raw = torch.from_numpy(np.empty(size + 64, np.uint8))
    start = -raw.data_ptr() % 64  # So that rows begin on a cache line.
    return raw[start : start + size].view(like.dtype).view(like.shape)


class Workspace:
    """Matrices that one step hands to the next.

    The system clears the pages of each large new matrix, which took a sixth of a step on a CPU.
    A GPU's allocator recycles memory by itself, so there this keeps nothing.
    """

    def __init__(self) -> None:
        self._kept: dict[str, Tensor] = {}

    def like(self, name: str, x: Tensor) -> Tensor | None:
        if x.device.type != "cpu":
            return None
        kept = self._kept.get(name)
        if kept is None or (kept.shape, kept.dtype) != (x.shape, x.dtype):
            kept = self._kept[name] = on_huge_pages(x)
        return kept

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Workspace, ()  # Scratch is not worth copying or pickling.


class Kernel:
    """Gathers ``M = ½(K + Kᵀ) right`` for the scores ``S = left rightᵀ``.

    ``left`` and ``right`` are both Z, unless signs or a bias are folded in. A loss reads scores
    here and sends the entries of K+ (``pull``) and K- (``push``) back.

    Args:
        multiply: The layer's propagation, a sparse matrix times a dense one.
        total: Sums partial scores over processes, when each holds some of the columns.
        into, spare: Where M may be written, and another such matrix.
    """

    def __init__(
        self,
        left: Tensor,
        right: Tensor,
        multiply: Callable[[Matrix, Tensor, Into | None], Tensor],
        total: Callable[[Tensor], Tensor] | None = None,
        observer: Observer | None = None,
        into: Tensor | None = None,
        spare: Tensor | None = None,
    ) -> None:
        self.left, self.right, self.multiply = left, right, multiply
        self.total = total or (lambda scores: scores)
        self.observer, self.into, self.spare = observer, into, spare
        #: M so far. Every loss begins with a pull, which makes it.
        self.messages: Tensor

    def scores(self, pairs: Pairs) -> Tensor:
        return self.total(pairs.scores(self.left, self.right))

    def pull(self, pairs: Pairs, value: Tensor) -> None:
        self._send("+", pairs, value, 1.0)

    def push(self, pairs: Pairs, value: Tensor, neg_weight: float = 1.0, sign: Sign = "-") -> None:
        self._send(sign, pairs, value, -neg_weight)

    def _send(self, sign: Sign, pairs: Pairs, value: Tensor, factor: float) -> None:
        for half in pairs.halves(value * factor):
            self._propagate(half)
        if self.observer:
            self.observer.entries(sign, pairs.src, pairs.dst, value)

    def _propagate(self, matrix: Matrix) -> None:
        first = not hasattr(self, "messages")
        into = Into(self.into) if first and self.into is not None else None
        messages = self.multiply(matrix, self.right, into)
        self.messages = messages if first else self.messages.add_(messages)


class Pull:
    """Each source's sum of ``A ⊙ S``, and the way to pull by A with a scale for each source.

    On a bipartite graph the two together cost one product with A, and no score of a link.
    """

    def __init__(self, kernel: Kernel, matrix: Matrix, sources: range) -> None:
        self.kernel, self.matrix, self.sources = kernel, matrix, sources
        right, count = kernel.right, len(sources)
        into = None if kernel.spare is None else Into(kernel.spare[:count])
        self.pulled = matrix.rows_times(sources, right, into)
        self.sums = kernel.total(torch.einsum("ud,ud->u", kernel.left[:count], self.pulled))
        kernel.messages = torch.zeros_like(right) if kernel.into is None else kernel.into.zero_()

    def pull(self, scale: Tensor, destinations: range) -> None:
        kernel, matrix, count = self.kernel, self.matrix, len(scale)
        kernel.messages[:count].addcmul_(self.pulled, scale[:, None])
        sent = torch.mul(kernel.right[:count], scale[:, None], out=self.pulled)
        received = kernel.messages[destinations.start :]
        if kernel.into is None:
            received += matrix.rows_times(destinations, sent, None)
        else:
            matrix.rows_times(destinations, sent, Into(received, received, sent.new_ones(())))
        if kernel.observer:
            entries = matrix.pattern.span(self.sources)[1]
            row, col = matrix.pattern.row[entries], matrix.pattern.col[entries]
            kernel.observer.entries("+", row, col, matrix.value[entries] * scale[row])


class Block:
    """The dense scores of some sources and destinations, and the way to push them apart.

    ``rows`` and ``cols`` list nodes, or are stacks of such lists for a stack of blocks, whose
    scores go to ``space``. Each thread then works on a block of its own, which is a tenth faster.
    """

    #: Scores at once. Up to 16 MB they stay in the processor's cache between passes.
    SCORES = 2**22
    #: Blocks in one stack.
    STACK = 4

    def __init__(
        self, kernel: Kernel, rows: Tensor, cols: Tensor, unit: float = 1.0, space: OptTensor = None
    ) -> None:
        self.kernel, self.rows, self.cols = kernel, rows, cols
        self.left, self.right = F.embedding(rows, kernel.left), F.embedding(cols, kernel.right)
        if space is None:
            scores = dense_scores(self.left / unit, self.right)
        else:
            scores = space[: rows.numel() * cols.size(1)].view(*rows.shape, -1)
            scores.baddbmm_(self.left, self.right.mT, beta=0, alpha=1 / unit)
        self.scores = kernel.total(scores)

    def push(self, value: Tensor, scale: Tensor, neg_weight: float = 1.0) -> None:
        """Pushes by ``scale * value``. A scale for each row is applied to the narrow matrices."""
        kernel, rows, cols, factor = self.kernel, self.rows, self.cols, scale * -neg_weight
        own = self.left if kernel.left is kernel.right else F.embedding(rows, kernel.right)
        for nodes, sent in (
            (rows, (value @ self.right).mul_(factor)),
            (cols, value.mT @ own.mul_(factor)),
        ):
            kernel.messages.index_add_(0, nodes.flatten(), sent.flatten(0, -2))
        if kernel.observer:
            kernel.observer.block("-", rows, cols, value * scale)
