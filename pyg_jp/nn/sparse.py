"""Square sparse matrices, and the two primitives that every step is made of."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric import EdgeIndex

from pyg_jp.nn.method import Norm

#: Numbers in one piece of a product that is written into a given matrix.
PIECE = 2**21


class Pattern:
    """The positions of a matrix's entries, in the order of their rows. Repeats add up."""

    def __init__(self, row: Tensor, col: Tensor, size: int) -> None:
        # int32 halves the memory of a large graph, and sorts faster.
        dtype = torch.int32 if max(size, len(row)) < 2**31 else torch.int64
        index = torch.stack([col.to(dtype), row.to(dtype)])
        self.col, self.row = index
        self.size = size
        # Messages flow from columns to rows. PyG fuses only an index sorted by its targets.
        self.edge_index = EdgeIndex(index, sparse_size=(size, size), sort_order="col")
        self.ptr = self.edge_index.get_indptr()
        self._spans: dict[range, tuple[Tensor, slice]] = {}

    @staticmethod
    def sorting(row: Tensor, col: Tensor, size: int) -> tuple["Pattern", Tensor]:
        """The pattern of entries in any order, and the order that sorts them."""
        row, order = row.int().sort(stable=True)
        return Pattern(row, col[order], size), order

    def span(self, rows: range) -> tuple[Tensor, slice]:
        """The ``ptr`` of some rows, and their entries. Kept, so that no step waits on a GPU."""
        if rows not in self._spans:
            ptr = self.ptr[rows.start : rows.stop + 1]
            self._spans[rows] = ptr - ptr[0], slice(int(ptr[0]), int(ptr[-1]))
        return self._spans[rows]

    def keys(self) -> Tensor:
        """Each entry's position in the flattened matrix."""
        return self.row.long().mul_(self.size).add_(self.col)


@dataclass(frozen=True, eq=False)
class Matrix:
    pattern: Pattern
    value: Tensor

    @staticmethod
    def coalescing(row: Tensor, col: Tensor, value: Tensor, size: int) -> "Matrix":
        """The matrix of entries in any order, sorted by row and column, with repeats summed."""
        keys, order = (row.long() * size).add_(col).sort()
        value = value[order]
        del order
        if (keys[1:] == keys[:-1]).any():
            keys, slot = keys.unique_consecutive(return_inverse=True)
            value = value.new_zeros(len(keys)).index_add(0, slot, value)
        return Matrix(Pattern((keys // size).int(), (keys % size).int(), size), value)

    def rows_times(self, rows: range, x: Tensor, into: "Into | None") -> Tensor:
        """Some rows of the product with ``x``, as a new matrix or ``into`` one that exists."""
        ptr, entries = self.pattern.span(rows)
        col, value = self.pattern.col[entries], self.value[entries]
        return (into.product if into else product)(ptr, col, value, x)

    def row_sums(self) -> Tensor:
        # In float64, or a hub's sum would stop growing at 2²⁴ times its links' weight.
        sums = self.value.new_zeros(self.pattern.size, dtype=torch.float64)
        return sums.index_add(0, self.pattern.row, self.value.double()).to(self.value.dtype)

    def to_dense(self) -> Tensor:
        size = self.pattern.size
        flat = self.value.new_zeros(size * size).index_add(0, self.pattern.keys(), self.value)
        return flat.view(size, size)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Weighted, unordered pairs of nodes: the matrix ``C + Cᵀ``, with one entry of C a pair."""

    src: Tensor
    dst: Tensor
    weight: Tensor
    size: int

    @cached_property
    def by_src(self) -> tuple[Pattern, Tensor]:
        return Pattern.sorting(self.src, self.dst, self.size)

    @cached_property
    def by_dst(self) -> tuple[Pattern, Tensor]:
        return Pattern.sorting(self.dst, self.src, self.size)

    def halves(self, value: Tensor) -> list[Matrix]:
        """C and Cᵀ, holding ``value`` in place of the weights."""
        return [Matrix(pattern, value[order]) for pattern, order in (self.by_src, self.by_dst)]

    def scores(self, left: Tensor, right: Tensor) -> Tensor:
        """``left[src] · right[dst]``, without a row for each pair in memory."""
        if len(self.src) > self.size**2:  # sampled_addmm refuses more entries than cells.
            return (left @ right.T)[self.src, self.dst]
        return _PairScores.apply(left, right, self)


def normalizer(degree: Tensor, row: Tensor, col: Tensor, norm: Norm) -> Tensor:
    """The factor that normalises each entry. A node without weight keeps its zero row."""
    power = {"symmetric": -0.5, "row": -1.0, "none": 0.0}[norm]
    linked = degree > 0
    # Masking before the power too keeps its gradient finite.
    scale = degree.where(linked, 1).pow(power) * linked
    return scale[row] * scale[col] if norm == "symmetric" else scale[row]


def product(ptr: Tensor, col: Tensor, value: Tensor, x: Tensor) -> Tensor:
    """A CSR matrix times ``x``.

    On a CPU ``embedding_bag`` is twice as fast as a sparse tensor's ``@``, and its gradient in
    ``value`` takes memory for the entries only.
    """
    if not torch.is_grad_enabled():
        x = x.detach()  # Or it takes the slower path that prepares for a backward pass.
    return F.embedding_bag(
        col, x.contiguous(), ptr, mode="sum", per_sample_weights=value, include_last_offset=True
    )


class Into(NamedTuple):
    """A product's destination: ``out = gain * product + scale * base``."""

    out: Tensor
    base: Tensor | None = None
    scale: Tensor | None = None
    gain: Tensor | None = None

    def write(self, rows: slice, piece: Tensor) -> None:
        if self.gain is not None:
            piece.mul_(self.gain)
        if self.base is None or self.scale is None:
            self.out[rows] = piece
        else:
            torch.addcmul(piece, self.base[rows], self.scale, out=self.out[rows])

    def product(self, ptr: Tensor, col: Tensor, value: Tensor, x: Tensor) -> Tensor:
        """``embedding_bag`` only makes new tensors. Small ones are recycled, and stay in cache."""
        x, height, ptr = x.contiguous(), PIECE // x.size(1) + 1, ptr[: len(self.out) + 1]
        for start in range(0, len(self.out), height):
            rows = ptr[start : start + height + 1]
            low, high = int(rows[0]), int(rows[-1])
            piece = product(rows - low, col[low:high], value[low:high], x)
            self.write(slice(start, start + height), piece)
        return self.out


class _PairScores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, pairs: Pairs) -> Tensor:
        ctx.save_for_backward(left, right)
        ctx.pairs = pairs
        pattern, order = pairs.by_src
        zeros = left.new_zeros(len(order))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
            mask = torch.sparse_csr_tensor(
                pattern.ptr, pattern.col, zeros, (pairs.size, pairs.size), check_invariants=False
            )
        scores = torch.sparse.sampled_addmm(mask, left, right.T, beta=0).values()
        return zeros.index_copy(0, order, scores)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        left, right = ctx.saved_tensors
        rows, cols = ctx.pairs.halves(grad)
        return (
            product(rows.pattern.ptr, rows.pattern.col, rows.value, right),
            product(cols.pattern.ptr, cols.pattern.col, cols.value, left),
            None,
        )
