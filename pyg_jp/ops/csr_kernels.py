"""The compiled loops behind ``csr``. Each handles the rows from ``start`` to ``stop``."""

from typing import Annotated

import numpy as np
import scipy.sparse as sp
from numba.core import types

from pyg_jp.ops.jit import Floats, Int, Longs, OutFloats, OutInts, OutLongs, helper, kernel, reads
from pyg_jp.ops.selection import LOW, key_of, ordered, select
from pyg_jp.ops.simd import prefetch
from pyg_jp.ops.tiles import request

_WORDS = reads(types.uint32, 2)
Csr = Annotated[tuple, types.Tuple([_WORDS, _WORDS, reads(types.float32)])]
Words = Annotated[np.ndarray, _WORDS]

#: A row that is picked by index is requested this many rows before its use, up to this length.
LEAD, REQUESTED = 3, 80
#: A row that is this many times as long as another is quicker to search than to read.
HUB = 24


def parts(x: sp.csr_array) -> Csr:
    """A matrix as kernels read it, without a copy if it holds float32."""
    return words(x.indptr), words(x.indices), np.ascontiguousarray(x.data, np.float32)


def words(index: np.ndarray) -> Words:
    """Each integer as a row of one or two 32-bit words, so one kernel reads int32 and int64."""
    return np.ascontiguousarray(index)[:, None].view(np.uint32)


@helper
def _offset(ptr: Words, row: int) -> int:
    offset = np.int64(ptr[row, 0])
    if ptr.shape[1] == 2:
        offset += np.int64(ptr[row, 1]) << 32
    return offset  # type: ignore[return-value]


@helper
def _entries(ptr: Words, row: int) -> range:
    # An unsigned index spares numba its test for a negative one.
    return range(np.uint64(_offset(ptr, row)), np.uint64(_offset(ptr, np.int64(row) + 1)))


@helper
def _length(ptr: Words, row: int) -> int:
    return _offset(ptr, np.int64(row) + 1) - _offset(ptr, row)


@helper
def _request_row(x: Csr, row: int) -> None:
    ptr, col, value = x
    first = _offset(ptr, row)
    request(col, first * col.shape[1], REQUESTED)
    request(value, first, REQUESTED)


@helper
def _accumulate(a: Csr, b: Csr, row: int, sums: np.ndarray, touched: np.ndarray) -> int:
    """Adds a row of ``a @ b`` to ``sums``, lists its columns, and returns their number.

    A column whose sum passes through 0 is listed again.
    """
    a_ptr, a_col, a_value = a
    b_ptr, b_col, b_value = b
    count, last = np.uint64(0), _offset(a_ptr, len(a_ptr) - 1) - 1
    for entry in _entries(a_ptr, row):
        factor = a_value[entry]
        prefetch(b_ptr, a_col[min(np.int64(entry) + 3 * LEAD, last), 0] * b_ptr.shape[1])
        _request_row(b, a_col[min(np.int64(entry) + LEAD, last), 0])
        for other in _entries(b_ptr, a_col[entry, 0]):
            column = b_col[other, 0]
            before = sums[column]
            sums[column] = before + factor * b_value[other]
            touched[count] = column
            count += np.uint64(before == 0)  # A branch here would be mispredicted half the time.
    return np.int64(count)  # type: ignore[return-value]


@kernel
def count_products(a: Csr, b_ptr: Words, out: OutLongs) -> None:
    """The multiplications in each row of ``a @ b``."""
    a_ptr, a_col, _ = a
    for row in range(len(out)):
        total = 0
        for entry in _entries(a_ptr, row):
            total += _length(b_ptr, a_col[entry, 0])
        out[row] = total


@kernel
def strongest_products(
    a: Csr,
    b: Csr,
    hidden_ptr: Words,
    hidden_col: Words,
    count: Int,
    start: Int,
    stop: Int,
    sums: OutFloats,
    keys: OutLongs,
    best: OutLongs,
    bins: OutLongs,
    lengths: OutLongs,
    columns: OutInts,
    values: OutInts,
) -> int:
    """Fills ``columns`` and the bits of ``values`` row after row, and returns their number."""
    bits = sums.view(np.int32)
    filled = 0
    for row in range(start, stop):
        touched = _accumulate(a, b, row, sums, keys)
        if len(hidden_col):
            for entry in _entries(hidden_ptr, row):
                sums[hidden_col[entry, 0]] = 0
        size = 0
        for k in range(touched):
            column = np.uint64(keys[k])
            value = bits[column]
            bits[column] = 0
            keys[np.uint64(size)] = key_of(value, column)
            size += (value & LOW) != 0
        size = select(keys, size, count, best, bins)
        for k in range(size):
            columns[np.uint64(filled + k)] = LOW - (best[k] & LOW)
            values[np.uint64(filled + k)] = ordered(best[k] >> 31)
        lengths[row] = size
        filled += size
    return filled


@kernel
def products_at(
    a: Csr,
    b: Csr,
    columns: Longs,
    width: Int,
    start: Int,
    stop: Int,
    sums: OutFloats,
    touched: OutLongs,
    out: OutFloats,
) -> None:
    """``columns`` and ``out`` are flattened matrices of this ``width``."""
    for row in range(start, stop):
        count = _accumulate(a, b, row, sums, touched)
        for cell in range(row * width, (row + 1) * width):
            if columns[cell] >= 0:
                out[cell] = sums[columns[cell]]
        for k in range(count):
            sums[np.uint64(touched[k])] = 0


@kernel
def row_products(
    a: Csr, b: Csr, i: Longs, j: Longs, start: Int, stop: Int, row: OutFloats, out: OutFloats
) -> None:
    for pair in range(start, stop):
        short, u, long, v = a, i[pair], b, j[pair]
        if _length(a[0], u) > _length(b[0], v):
            short, u, long, v = long, v, short, u
        if _length(long[0], v) <= HUB * _length(short[0], u):
            out[pair] = _spread_dot(short, u, long, v, row)
        else:
            out[pair] = _sought_dot(short, u, long, v)


@helper
def _spread_dot(short: Csr, i: int, long: Csr, j: int, row: np.ndarray) -> float:
    """Spreads the short row out, and reads it along the long one."""
    short_ptr, short_col, short_value = short
    long_ptr, long_col, long_value = long
    for entry in _entries(short_ptr, i):
        row[short_col[entry, 0]] = short_value[entry]
    total = 0.0
    for entry in _entries(long_ptr, j):
        total += row[long_col[entry, 0]] * long_value[entry]
    for entry in _entries(short_ptr, i):
        row[short_col[entry, 0]] = 0
    return total


@helper
def _sought_dot(short: Csr, i: int, long: Csr, j: int) -> float:
    """Seeks each entry of the short row in the long one, by bisection without a branch."""
    short_ptr, short_col, short_value = short
    long_ptr, long_col, long_value = long
    first = _offset(long_ptr, j)
    length = _length(long_ptr, j)
    total = 0.0
    for entry in _entries(short_ptr, i):
        column = short_col[entry, 0]
        place = first
        size = length
        while size > 1:
            half = size >> 1
            place += half * (long_col[np.uint64(place + half), 0] <= column)
            size -= half
        if long_col[place, 0] == column:
            total += short_value[entry] * long_value[place]
    return total


@kernel
def mark_strongest(
    ptr: Words,
    sizes: Floats,
    count: Int,
    keys: OutLongs,
    best: OutLongs,
    bins: OutLongs,
    kept: Annotated[np.ndarray, types.boolean[::1]],
) -> None:
    bits = sizes.view(np.int32)
    for row in range(len(ptr) - 1):
        first = _offset(ptr, row)
        length = _length(ptr, row)
        for k in range(length):
            keys[k] = key_of(bits[first + k], k)
        for k in range(select(keys, length, count, best, bins)):
            kept[first + LOW - (best[k] & LOW)] = True


@kernel
def row_overlaps(
    a: Csr, b: Csr, i: Longs, j: Longs, start: Int, stop: Int, row: OutFloats, out: OutFloats
) -> None:
    """A run of pairs with one row of ``a`` spreads it out once. ``out`` has three rows."""
    a_ptr, a_col, a_value = a
    b_ptr, b_col, b_value = b
    for pair in range(start, stop):
        if pair == start or i[pair] != i[pair - 1]:
            for entry in _entries(a_ptr, i[pair]):
                row[a_col[entry, 0]] = a_value[entry]
        prefetch(b_ptr, j[min(pair + 3 * LEAD, stop - 1)] * b_ptr.shape[1])
        _request_row(b, j[min(pair + LEAD, stop - 1)])
        count = 0
        total = largest = np.float32(0)
        for entry in _entries(b_ptr, j[pair]):
            product = row[b_col[entry, 0]] * b_value[entry]
            count += product > 0
            total += product
            largest = max(largest, product)
        out[pair] = count
        out[len(i) + pair] = total
        out[2 * len(i) + pair] = largest
        if pair + 1 == stop or i[pair] != i[pair + 1]:
            for entry in _entries(a_ptr, i[pair]):
                row[a_col[entry, 0]] = 0


@kernel
def scale(
    x: Csr, rows: Floats, columns: Floats, extra: Int, out_col: OutInts, out: OutFloats
) -> None:
    """With `extra` 1, each row begins with an entry on the diagonal, whose value is left unset."""
    ptr, col, value = x
    filled = np.uint64(0)
    for row in range(len(rows)):
        if extra:
            out_col[filled] = row
            filled += np.uint64(1)
        for entry in _entries(ptr, row):
            out_col[filled] = col[entry, 0]
            out[filled] = value[entry] * rows[row] * columns[col[entry, 0]]
            filled += np.uint64(1)
