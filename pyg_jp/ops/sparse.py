"""Sparse matrices, and their product with a dense one."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_jp.ops import dense, memory
from pyg_jp.ops.precision import lasting

#: Numbers in one piece of a large product. The allocator recycles up to 24 times as many bytes.
PIECE = 2**20


class Pattern:
    """The positions of a matrix's entries, in the order of their rows. Repeats add up."""

    def __init__(self, row: Tensor, col: Tensor, shape: tuple[int, int]) -> None:
        from torch_geometric import EdgeIndex

        # int32 halves the memory of a large graph, and sorts faster.
        dtype = torch.int32 if max(*shape, len(row)) < 2**31 else torch.int64
        index = torch.stack([col.to(dtype), row.to(dtype)])
        self.col, self.row = index
        self.shape = shape
        # Messages flow from columns to rows. PyG fuses only an index sorted by its targets.
        self.edge_index = EdgeIndex(index, sparse_size=shape[::-1], sort_order="col")
        self.ptr = self.edge_index.get_indptr()
        self._blocks: dict[tuple[range, range], tuple[Pattern, slice]] = {}

    def block(self, rows: range, cols: range) -> tuple["Pattern", slice]:
        """Some rows as a pattern of their own, and the entries that they have here."""
        if (rows, cols) not in self._blocks:
            entries = slice(int(self.ptr[rows.start]), int(self.ptr[rows.stop]))
            with lasting():
                row = self.row[entries] - rows.start
                col = self.col[entries] - cols.start
                self._blocks[rows, cols] = Pattern(row, col, (len(rows), len(cols))), entries
        return self._blocks[rows, cols]

    def keys(self) -> Tensor:
        """Each entry's position in the flattened matrix."""
        return self.row.long().mul_(self.shape[1]).add_(self.col)


@dataclass(frozen=True, eq=False)
class Matrix:
    pattern: Pattern
    value: Tensor

    @staticmethod
    def coalescing(row: Tensor, col: Tensor, value: Tensor, size: int) -> "Matrix":
        """The square matrix of entries in any order, sorted, with repeats summed."""
        keys, order = (row.long() * size).add_(col).sort()
        value = value[order]
        del order
        if (keys[1:] == keys[:-1]).any():
            keys, slot = keys.unique_consecutive(return_inverse=True)
            value = value.new_zeros(len(keys)).index_add(0, slot, value)
        return Matrix(Pattern((keys // size).int(), (keys % size).int(), (size, size)), value)

    def block(self, rows: range, cols: range) -> "Matrix":
        """Some rows as a matrix of their own. All of their entries must lie in ``cols``."""
        if (len(rows), len(cols)) == self.pattern.shape:
            return self
        pattern, entries = self.pattern.block(rows, cols)
        return Matrix(pattern, self.value[entries])

    def row_sums(self) -> Tensor:
        # In float64, or a hub's sum would stop growing at 2²⁴ times its links' weight.
        sums = self.value.new_zeros(self.pattern.shape[0], dtype=torch.float64)
        for row, value in zip(self.pattern.row.split(PIECE), self.value.split(PIECE), strict=True):
            sums.index_add_(0, row, value.double())
        return sums.to(self.value.dtype)

    def to_dense(self) -> Tensor:
        height, width = self.pattern.shape
        flat = self.value.new_zeros(height * width).index_add(0, self.pattern.keys(), self.value)
        return flat.view(height, width)


def product(ptr: Tensor, col: Tensor, value: Tensor, x: Tensor) -> Tensor:
    """A CSR matrix times ``x``."""
    if torch.is_grad_enabled():
        return _bags(ptr, col, value, x)
    if dense.is_compiled(x) and value.dtype == x.dtype:
        return dense.product(ptr, col, value, x)
    x = x.detach().contiguous()  # Or it takes the slower path that prepares for a backward pass.
    count, width = len(ptr) - 1, x.size(1)
    if count * width * x.itemsize <= 24 * PIECE or not x.is_cpu:
        return _bags(ptr, col, value, x)
    out = memory.empty(count, width, x.dtype)
    height = PIECE // width + 1
    for start in range(0, count, height):
        rows = ptr[start : start + height + 1]
        low, high = int(rows[0]), int(rows[-1])
        out[start : start + height] = _bags(rows - low, col[low:high], value[low:high], x)
    return out


def _bags(ptr: Tensor, col: Tensor, value: Tensor, x: Tensor) -> Tensor:
    # On a CPU this is twice as fast as a sparse tensor's `@`, and its gradient in `value` takes
    # memory for the entries only.
    return F.embedding_bag(
        col, x.contiguous(), ptr, mode="sum", per_sample_weights=value, include_last_offset=True
    )
