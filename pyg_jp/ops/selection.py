"""Picks the largest few of many floats, for kernels. A key holds a float and its place."""

import numpy as np

from pyg_jp.ops.jit import helper, routine

#: The lower 31 bits, which hold a place, or the size of a float.
LOW = 2**31 - 1
#: The bins of the histogram that finds the cut.
BINS = 256
#: The key of -inf, whose bits are -2²³, at place 0.
NOTHING = (-(2**23) ^ LOW) << 31 | LOW


@helper
def ordered(bits: int) -> int:
    """A float's bits as an integer that sorts as the float does. It is its own inverse."""
    return bits ^ ((bits >> 31) & LOW)


@helper
def key_of(bits: int, place: int) -> int:
    """Sorts by a float, and among equal ones puts the lower place higher."""
    return (ordered(np.int64(bits)) << 31) | (LOW - np.int64(place))


def unpacked(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The floats and the places in an array of keys."""
    return ordered.py_func((keys >> 31).astype(np.int32)).view(np.float32), ~keys & LOW


@routine
def select(keys: np.ndarray, size: int, count: int, best: np.ndarray, bins: np.ndarray) -> int:
    """Moves the ``count`` largest of ``size`` distinct keys to ``best``; returns how many.

    A histogram shows the bin in which the cut lies. Only that bin's keys go to the next round.
    """
    taken = 0
    while taken + size > count > taken:
        low = high = keys[0]
        for k in range(size):
            low = min(low, keys[k])
            high = max(high, keys[k])
        shift = 0
        while (high - low) >> shift >= BINS:
            shift += 1
        for k in range(BINS):
            bins[k] = 0
        for k in range(size):
            bins[np.uint64((high - keys[k]) >> shift)] += 1
        cut = 0
        reached = taken + bins[0]
        while reached < count:
            cut += 1
            reached += bins[cut]
        undecided = 0
        for k in range(size):
            key = keys[k]
            place = (high - key) >> shift
            best[np.uint64(taken)] = key
            taken += place < cut
            keys[np.uint64(undecided)] = key
            undecided += place == cut
        size = undecided
    size = min(size, count - taken)
    for k in range(size):
        best[taken + k] = keys[k]
    return taken + size
