"""The link kernel of one step. It is applied piece by piece and never held whole."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.typing import OptTensor

from pyg_jp.nn.graph import Graph
from pyg_jp.nn.score import Score, alone
from pyg_jp.ops import dense, memory
from pyg_jp.ops.pairs import Pairs
from pyg_jp.ops.sparse import Matrix
from pyg_jp.ops.topk import dense_scores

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


class Kernel:
    """Gathers ``messages = ½(K + Kᵀ) Z``.

    A loss reads scores here, and sends the entries of K+ (``pull``) and K- (``push``) back.

    Args:
        hop: The layer's propagation, a sparse matrix times a dense one.
    """

    def __init__(
        self,
        z: Tensor,
        hop: Callable[[Matrix, Tensor], Tensor],
        score: Score,
        observer: Observer | None = None,
    ) -> None:
        #: Z, unless signs or a bias are folded in.
        self.right = score.right(z)
        self.signs = z.new_ones(z.size(1)) if score.signs is None else score.signs
        self.hop = hop
        self.score = score
        self.all_reduce = score.all_reduce
        self.observer = observer
        #: Whether compiled loops may score and push. They need whole rows, and never ``left``.
        self.compiled = dense.is_compiled(z) and score.all_reduce is alone

    @cached_property
    def left(self) -> Tensor:
        return self.score.left(self.right)

    @cached_property
    def messages(self) -> Tensor:
        if torch.is_grad_enabled():
            return torch.zeros_like(self.right)
        return memory.zeros(self.right.shape, self.right)

    def for_observer(self) -> "Kernel":
        """A copy whose messages go nowhere, for blocks that a compiled loop never holds whole."""
        shown = copy.copy(self)
        shown.messages = torch.zeros_like(self.right)
        return shown

    def scores(self, pairs: Pairs) -> Tensor:
        if self.compiled:
            return dense.pair_scores(self.right, self.right, pairs.src, pairs.dst, self.signs)
        return self.all_reduce(pairs.scores(self.left, self.right))

    def pull(self, pairs: Pairs, value: Tensor) -> None:
        self._send("+", pairs, value, 1.0)

    def push(self, pairs: Pairs, value: Tensor, neg_weight: float = 1.0, sign: Sign = "-") -> None:
        self._send(sign, pairs, value, -neg_weight)

    def _send(self, sign: Sign, pairs: Pairs, value: Tensor, factor: float) -> None:
        for half in pairs.halves(value * factor):
            self.messages.add_(self.hop(half, self.right))
        if self.observer:
            self.observer.entries(sign, pairs.src, pairs.dst, value)


class Neighbourhoods:
    """Each source's sum of ``A ⊙ S``, and the way to pull by A with a scale for each source.

    The two together cost one hop to the sources and one back, and no score of a link.
    """

    def __init__(self, kernel: Kernel, graph: Graph) -> None:
        self.kernel = kernel
        self.first = graph.destinations.start
        self.there, self.back = graph.targets
        self.received = kernel.hop(self.there, kernel.right[self.first :])
        own = kernel.left[: len(self.received)]
        self.sums = kernel.all_reduce(torch.einsum("ud,ud->u", own, self.received))

    def pull(self, scale: Tensor) -> None:
        kernel, count = self.kernel, len(scale)
        kernel.messages[:count].addcmul_(self.received, scale[:, None])
        sent = torch.mul(kernel.right[:count], scale[:, None], out=self.received)
        kernel.messages[self.first :] += kernel.hop(self.back, sent)
        if kernel.observer:
            row, col = self.there.pattern.row, self.there.pattern.col
            kernel.observer.entries("+", row, col + self.first, self.there.value * scale[row])


class Block:
    """The dense scores of some sources and destinations, and the way to push them apart.

    ``rows`` and ``cols`` list nodes, or are stacks of such lists for a stack of blocks, whose
    scores go to ``space`` and have its type. Each thread then works on a block of its own, which
    is a tenth faster.
    """

    #: Scores at once. Up to 16 MB they stay in the processor's cache between passes.
    SCORES = 2**22
    #: Blocks in one stack.
    STACK = 4

    def __init__(
        self, kernel: Kernel, rows: Tensor, cols: Tensor, unit: float = 1.0, space: OptTensor = None
    ) -> None:
        self.kernel, self.rows, self.cols = kernel, rows, cols
        dtype = kernel.left.dtype if space is None else space.dtype
        self.left = F.embedding(rows, kernel.left).to(dtype)
        self.right = F.embedding(cols, kernel.right).to(dtype)
        if space is None:
            scores = dense_scores(self.left / unit, self.right)
        else:
            scores = space[: rows.numel() * cols.size(1)].view(*rows.shape, -1)
            scores.baddbmm_(self.left, self.right.mT, beta=0, alpha=1 / unit)
        self.scores = kernel.all_reduce(scores)

    def push(self, value: Tensor, scale: Tensor, neg_weight: float = 1.0) -> None:
        """Pushes by ``scale * value``. A scale for each row is applied to the narrow matrices."""
        kernel, rows, cols = self.kernel, self.rows, self.cols
        factor = scale * -neg_weight
        own = self.left if kernel.left is kernel.right else F.embedding(rows, kernel.right)
        to_rows = (value @ self.right).to(factor.dtype).mul_(factor)
        to_cols = (value.mT @ own.mul_(factor).to(value.dtype)).to(factor.dtype)
        for nodes, sent in ((rows, to_rows), (cols, to_cols)):
            kernel.messages.index_add_(0, nodes.flatten(), sent.flatten(0, -2))
        if kernel.observer:
            kernel.observer.block("-", rows, cols, value * scale)
