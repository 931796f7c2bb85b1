"""The best few columns of each row of a dense matrix, which is read twice and never sorted."""

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from pyg_jp.ops.dense import flat
from pyg_jp.ops.jit import Floats, Int, OutFloats, OutLongs, kernel
from pyg_jp.ops.selection import BINS, NOTHING, key_of, ordered, select, unpacked
from pyg_jp.ops.simd import lanes_above, load, zeros

#: Buckets for each place in a list. With this many, few scores pass the floor in vain.
BUCKETS = 3
#: Scores that are compared at once.
LANES = 16


def best(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """``scores.topk(k)``, several times faster. The column of a score of -inf is arbitrary."""
    height, width = scores.shape
    if not (scores.is_cpu and scores.dtype == torch.float32 and height and 0 < k <= width):
        return scores.topk(k)
    scores = scores.detach()
    by_column = height > 1 and scores.stride(0) == 1
    cells = scores.T if by_column else scores
    keys = np.full((height, 2 * k), NOTHING)
    lists = keys.ravel(), np.zeros(height, np.int64), _floors(scores, k, by_column)
    space = np.empty(k, np.int64), np.empty(BINS, np.int64)
    _collect(flat(cells), *cells.shape, by_column, *lists, *space)
    keys.sort()
    values, columns = unpacked(keys[:, : -k - 1 : -1])
    return torch.from_numpy(values), torch.from_numpy(columns)


def _floors(scores: Tensor, k: int, by_column: bool) -> np.ndarray:
    """For each row, a number that at least `k` scores are above: just below k buckets' maxima."""
    width = scores.size(1)
    count = min(max(BUCKETS * k, 64), width)
    dealt = scores[:, : width // count * count].unflatten(1, (-1, count))
    # The maximum is fast only if its result lies in memory as the scores do.
    maxima = dealt.permute(1, 2, 0).amax(0).T if by_column else dealt.amax(1)
    maxima = np.ascontiguousarray(maxima.numpy())
    maxima.partition(count - k)
    return np.nextafter(maxima[:, count - k], np.float32(-np.inf))


@kernel
def _collect(
    cells: Floats,
    lines: Int,
    length: Int,
    by_column: Int,
    keys: OutLongs,
    sizes: OutLongs,
    floors: OutFloats,
    kept: OutLongs,
    bins: OutLongs,
) -> None:
    """Lists the keys of the scores above their row's floor, which rises when its list is full.

    The cells lie in lines, which are the rows or else the columns.
    """
    k = len(kept)
    bits = cells.view(np.int32)
    for line in range(lines):
        for first in range(0, length, LANES):
            at = line * length + first
            if first + LANES > length:
                hits = (1 << length - first) - 1
            else:
                floor = load(floors, first, LANES) if by_column else zeros(LANES) + floors[line]
                hits = lanes_above(load(cells, at, LANES), floor)
            while hits:
                lane = trailing_zeros(hits)
                hits &= hits - 1
                row, column = (first + lane, line) if by_column else (line, first + lane)
                if not cells[at + lane] > floors[row]:
                    continue
                own = keys[2 * k * row : 2 * k * (row + 1)]
                own[sizes[row]] = key_of(bits[at + lane], column)
                sizes[row] += 1
                if sizes[row] == 2 * k:
                    sizes[row] = select(own, 2 * k, k, kept, bins)
                    least = kept[0]
                    for place in range(k):
                        own[place], own[k + place] = kept[place], NOTHING
                        least = min(least, kept[place])
                    floors.view(np.int32)[row] = ordered(least >> 31)
