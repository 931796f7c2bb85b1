"""Decayed sums over the events in each cell of a sparse matrix, as they stood at any moment."""

import math

import numpy as np
import scipy.sparse as sp

from pyg_jp.ops.csr_kernels import Csr, parts
from pyg_jp.ops.jit import (
    Doubles,
    Floats,
    Int,
    Ints,
    Longs,
    OutDoubles,
    OutFloats,
    helper,
    in_parts,
    kernel,
)


class Timeline:
    """Each event adds its `amounts` to a cell, and each column of them fades at its own rate.

    Args:
        cells: The events' rows and columns, in the order of their stamps.
        stamps: Each event's place in `times`, which rise.
    """

    def __init__(
        self,
        cells: tuple[np.ndarray, np.ndarray],
        stamps: np.ndarray,
        amounts: np.ndarray,
        times: np.ndarray,
        rates: np.ndarray,
    ) -> None:
        keys = cells[0].astype(np.int64) << 32 | cells[1]
        order = keys.argsort(kind="stable")
        keys = keys[order]
        first = np.flatnonzero(np.diff(keys, prepend=-1))
        self.starts = np.append(first, len(keys))
        rows = keys[first] >> 32
        self.ptr = rows.searchsorted(np.arange(rows.max(initial=-1) + 2))
        self.columns = keys[first].astype(np.int32)
        self.stamps = stamps.astype(np.int32)[order]
        self.times, self.rates = times, rates.astype(np.float64)
        self.sums = amounts.astype(np.float32, copy=False).take(order, axis=0)
        _accumulate(self.starts, self.stamps, self.times, self.rates, self.sums.ravel())

    def add_to(
        self,
        out: np.ndarray,
        latest: np.ndarray,
        rows: sp.csr_array,
        columns: np.ndarray,
        now: np.ndarray,
        cut: np.ndarray,
    ) -> None:
        """Adds ``(rows @ sums)[q, columns[q, c]]`` to ``out[:, q, c]``, as it stood `now`.

        Only stamps below a query's `cut` count. `latest` is raised to the time of the last one.
        """
        count, width = columns.shape
        own = self.ptr, self.columns, self.starts, self.stamps, self.times, self.rates
        asked = parts(rows), np.ascontiguousarray(columns, np.int64).ravel(), width, now, cut
        given = *own, self.sums.ravel(), *asked, out.ravel(), latest.ravel()
        cost = 32 * width * (rows.nnz // max(count, 1) + 1)
        in_parts(lambda start, stop: _read(*given, start, stop), count, cost)

    def totals(self, weights: np.ndarray, size: tuple[int, int]) -> sp.csr_array:
        """Each cell's last sums, joined by these weights."""
        ptr = np.pad(self.ptr, (0, size[0] + 1 - len(self.ptr)), "edge")
        values = self.sums[self.starts[1:] - 1] @ weights.astype(np.float32)
        return sp.csr_array((values, self.columns, ptr.astype(np.int32)), size)


@kernel
def _accumulate(
    starts: Longs, stamps: Ints, times: Doubles, rates: Doubles, sums: OutFloats
) -> None:
    depth = len(rates)
    for cell in range(len(starts) - 1):
        for event in range(starts[cell] + 1, starts[cell + 1]):
            gap = times[stamps[event]] - times[stamps[event - 1]]
            for k in range(depth):
                sums[event * depth + k] += sums[(event - 1) * depth + k] * _fading(rates[k] * gap)


@helper
def _fading(age: float) -> float:
    if age == 0:
        return 1.0
    return math.exp(-age) if age < 30 else 0.0


@helper
def _last_below(values: Ints, start: int, stop: int, bound: int) -> int:
    """The last place in a rising run whose value is below the bound, or else its first."""
    size = stop - start
    while size > 1:
        half = size >> 1
        start += half * (values[np.uint64(start + half)] < bound)
        size -= half
    return start


@kernel
def _read(
    ptr: Longs,
    cell_columns: Ints,
    starts: Longs,
    stamps: Ints,
    times: Doubles,
    rates: Doubles,
    sums: Floats,
    rows: Csr,
    columns: Longs,
    width: Int,
    now: Doubles,
    cut: Longs,
    out: OutFloats,
    latest: OutDoubles,
    start: Int,
    stop: Int,
) -> None:
    row_ptr, row_numbers, weights = rows
    depth = len(rates)
    for query in range(start, stop):
        for entry in range(np.int64(row_ptr[query, 0]), np.int64(row_ptr[query + 1, 0])):
            row = np.int64(row_numbers[entry, 0])
            if row + 1 >= len(ptr) or ptr[row] == ptr[row + 1]:
                continue
            for place in range(query * width, (query + 1) * width):
                cell = _last_below(cell_columns, ptr[row], ptr[row + 1], columns[place] + 1)
                if cell_columns[cell] != columns[place]:
                    continue
                event = _last_below(stamps, starts[cell], starts[cell + 1], cut[query])
                if stamps[event] >= cut[query]:
                    continue
                time = times[stamps[event]]
                latest[place] = max(latest[place], time)
                for k in range(depth):
                    faded = sums[event * depth + k] * _fading(rates[k] * (now[query] - time))
                    out[k * len(columns) + place] += weights[entry] * faded
