"""Operations on SciPy's sparse matrices whose cost stays linear around hubs.

Products are float32. They are computed on ``device``, and always returned in main memory. No
result depends on the number of threads.
"""

import threading

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.ops import csr_kernels, csr_torch
from pyg_jp.ops.csr_kernels import parts, words
from pyg_jp.ops.jit import in_parts, in_pieces
from pyg_jp.ops.selection import BINS, LOW
from pyg_jp.ops.sparse import product

CPU = torch.device("cpu")

_NOTHING = words(np.empty(0, np.int32))
_scratch = threading.local()


def strongest_products(
    a: sp.csr_array,
    b: sp.csr_array,
    count: int,
    hidden: sp.csr_array | None = None,
    device: torch.device = CPU,
) -> sp.csr_array:
    """The ``count`` largest entries in each row of ``a @ b``, which is never held whole.

    Zeros are no entries, and of equal entries the lower column wins. A row is in no order.

    Args:
        hidden: Its stored cells are left out before the cut, whatever their values.
    """
    a, b = a.tocsr(), b.tocsr()
    shape = a.shape[0], b.shape[1]
    count = min(count, shape[1])
    work = _work(a, b)
    hidden_index = _NOTHING, _NOTHING
    if hidden is not None:
        if hidden.shape != shape:
            raise ValueError(f"hidden must have the product's shape {shape}, not {hidden.shape}")
        hidden = hidden.tocsr()
        hidden_index = words(hidden.indptr), words(hidden.indices)
    if not _compiled_for(device):
        return _from_rows(*csr_torch.strongest_products(a, b, count, hidden, work, device), shape)

    given = parts(a), parts(b), *hidden_index, count
    room = np.minimum(work, count)
    lengths = np.empty(shape[0], np.int64)
    columns = np.empty(room.sum(), np.int32)
    values = np.empty(len(columns), np.int32)

    def fill(start: int, stop: int) -> slice:
        first = room[:start].sum()
        space = _zeros(shape[1]), *_selection_space(work[start:stop], count)
        out = lengths, columns[first:], values[first:]
        filled = csr_kernels.strongest_products(*given, start, stop, *space, *out)
        return slice(first, first + filled)

    first, *others = in_pieces(fill, work)
    end = first.stop
    for piece in others:  # Closing the gaps in place spares a second copy of the result.
        target = slice(end, end + piece.stop - piece.start)
        columns[target] = columns[piece]
        values[target] = values[piece]
        end = target.stop
    return _from_rows(lengths, columns[:end], values[:end].view(np.float32), shape)


def strongest_columns(
    a: sp.csr_array, b: sp.csr_array, count: int, hidden: sp.csr_array | None = None
) -> np.ndarray:
    """The columns of ``strongest_products`` as dense rows, which -1 fills."""
    return padded_rows(strongest_products(a, b, count, hidden), count)[1]


def padded_rows(x: sp.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The values and columns of rows with at most ``count`` entries, filled with 0 and -1."""
    filled = np.arange(count) < np.diff(x.indptr)[:, None]
    values, columns = np.zeros(filled.shape, np.float32), np.full(filled.shape, -1)
    values[filled], columns[filled] = x.data, x.indices
    return values, columns


def products_at(
    a: sp.csr_array, b: sp.csr_array, columns: np.ndarray, device: torch.device = CPU
) -> np.ndarray:
    """``(a @ b)[r, columns[r, c]]`` for each r and c, or 0 where the column is -1."""
    a, b = a.tocsr(), b.tocsr()
    work = _work(a, b)
    columns = _checked(columns, -1, b.shape[1])
    if columns.ndim != 2 or len(columns) != a.shape[0]:
        raise ValueError(f"columns must have {a.shape[0]} rows, not the shape {columns.shape}")
    if not _compiled_for(device):
        return csr_torch.products_at(a, b, columns, work, device)

    given = parts(a), parts(b), columns.ravel(), columns.shape[1]
    out = np.zeros(columns.shape, np.float32)

    def fill(start: int, stop: int) -> None:
        touched = np.empty(work[start:stop].max(initial=0), np.int64)
        csr_kernels.products_at(*given, start, stop, _zeros(b.shape[1]), touched, out.ravel())

    in_pieces(fill, work)
    return out


def row_products(
    a: sp.csr_array, b: sp.csr_array, i: np.ndarray, j: np.ndarray, device: torch.device = CPU
) -> np.ndarray:
    """``a[i[k]] · b[j[k]]`` for each k. The columns of both must be sorted and distinct.

    A short row's entries are sought in a far longer one, so a hub costs only its logarithm.
    """
    a, b = a.tocsr(), b.tocsr()
    i = _checked(i, 0, a.shape[0])
    j = _checked(j, 0, b.shape[0])
    if i.shape != j.shape or a.shape[1] != b.shape[1]:
        raise ValueError("i and j must have one shape, and a and b the same columns")
    if not _compiled_for(device):
        return csr_torch.row_products(a, b, i, j, device)

    given = parts(a), parts(b), i, j
    out = np.empty(len(i), np.float32)

    def fill(start: int, stop: int) -> None:
        csr_kernels.row_products(*given, start, stop, _zeros(a.shape[1]), out)

    in_parts(fill, len(i), cost=128)  # About that many multiplications take as long as one pair.
    return out


def row_overlaps(a: sp.csr_array, b: sp.csr_array, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """The number, the sum and the largest of the entries of ``a[i[k]] * b[j[k]]``, as three rows.

    Entries must be positive. A pair costs the length of its row of ``b``, and also that of its row
    of ``a`` unless the pair before has the same.
    """
    i = _checked(i, 0, a.shape[0])
    j = _checked(j, 0, b.shape[0])
    if i.shape != j.shape or a.shape[1] != b.shape[1]:
        raise ValueError("i and j must have one shape, and a and b the same columns")
    given = parts(a), parts(b), i, j
    out = np.empty((3, len(i)), np.float32)

    def fill(start: int, stop: int) -> None:
        csr_kernels.row_overlaps(*given, start, stop, _zeros(a.shape[1]), out.ravel())

    in_parts(fill, len(i), cost=b.nnz // max(b.shape[0], 1) + 8)
    return out


def strongest(x: sp.csr_array, count: int) -> sp.csr_array:
    """The ``count`` entries of each row that are largest in size."""
    x = x.tocsr(copy=True)
    lengths = np.diff(x.indptr)
    if lengths.max(initial=0) > count:
        kept = np.zeros(len(x.data), bool)
        sizes = np.abs(x.data).astype(np.float32, copy=False)
        space = _selection_space(lengths, count)
        csr_kernels.mark_strongest(words(x.indptr), sizes, count, *space, kept)
        x.data[~kept] = 0
    x.eliminate_zeros()
    return x


@torch.no_grad()
def times_dense(a: sp.csr_array, x: np.ndarray) -> Tensor:
    """``a @ x`` on all cores."""
    return product(*map(torch.from_numpy, (a.indptr, a.indices, a.data, x)))


def one_row(columns: np.ndarray, values: np.ndarray, width: int) -> sp.csr_array:
    lengths = np.array([len(columns)])
    return _from_rows(lengths, columns.astype(np.int32), values.astype(np.float32), (1, width))


def _compiled_for(device: torch.device) -> bool:
    return device.type == "cpu"


def _from_rows(
    lengths: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
) -> sp.csr_array:
    ptr = np.zeros(len(lengths) + 1, np.int32 if len(columns) <= LOW else np.int64)
    lengths.cumsum(out=ptr[1:])
    return sp.csr_array((values, columns, ptr), shape)


def _work(a: sp.csr_array, b: sp.csr_array) -> np.ndarray:
    """The multiplications in each row of ``a @ b``."""
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"matrices of the shapes {a.shape} and {b.shape} have no product")
    if max(b.shape) > LOW:
        raise ValueError(f"a sparse product can have at most {LOW:,} columns; use fewer nodes")
    work = np.empty(a.shape[0], np.int64)
    csr_kernels.count_products(parts(a), words(b.indptr), work)
    return work


def _checked(index: np.ndarray, least: int, size: int) -> np.ndarray:
    index = np.ascontiguousarray(index, np.int64)
    if index.size and not least <= index.min() <= index.max() < size:
        raise IndexError(f"indices must run from {least} to {size - 1}")
    return index


def _zeros(width: int) -> np.ndarray:
    """This thread's dense row. Kernels leave it as zeros, so a call touches only what it needs."""
    if len(getattr(_scratch, "row", ())) <= width:
        _scratch.row = np.zeros(width + 1, np.float32)
    return _scratch.row


def _selection_space(lengths: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """Room for the keys of the longest row, the best of them, and a histogram."""
    return tuple(np.empty(size, np.int64) for size in (lengths.max(initial=0), count, BINS))
