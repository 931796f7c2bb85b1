"""Compiled walks over a graph with relations, which count paths by their sequence of relations.

A path's *type* is that sequence as one number, with a digit in some base for each relation.
"""

from typing import Annotated

import numpy as np
from numba.core import types

from pyg_jp.ops.jit import Floats, Int, Longs, OutFloats, OutLongs, helper, kernel, reads, routine

_LONGS = reads(types.int64)
#: Where each node's groups begin, each group's digit, where its ends begin, and the ends.
Groups = Annotated[tuple, types.UniTuple(_LONGS, 4)]
#: The base, the most links in a path, and the budget of `walk`.
Limits = Annotated[tuple, types.UniTuple(types.int64, 3)]
#: A row for each path, with these columns.
Paths = Annotated[np.ndarray, types.int64[:, ::1]]
END, TYPE, LENGTH, ROOM, PARENT, GRANDPARENT = range(6)
#: For each length: the best confidence of a path, their sum, and the number of paths.
STATISTICS = 3


@routine
def _walk(groups: Groups, limits: Limits, head: int, paths: Paths) -> int:
    """Lists the paths from `head` that visit no node twice, shortest first, from row 1 on.

    A walk that draws a relation and then a link must take a path with a chance of at least one in
    the budget. So hubs are crossed only along their rare relations.
    """
    node_ptr, digits, group_ptr, ends = groups
    base, longest, budget = limits
    paths[0, END] = paths[0, PARENT] = paths[0, GRANDPARENT] = head
    paths[0, TYPE] = paths[0, LENGTH] = 0
    paths[0, ROOM] = budget
    count, source = 1, 0
    while source < count and paths[source, LENGTH] < longest:
        node, parent, grandparent = (
            paths[source, END],
            paths[source, PARENT],
            paths[source, GRANDPARENT],
        )
        relations = node_ptr[node + 1] - node_ptr[node]
        room = paths[source, ROOM] // max(relations, 1)
        for group in range(node_ptr[node], node_ptr[node + 1] if room else 0):
            size = group_ptr[group + 1] - group_ptr[group]
            if size > room or count + size > len(paths):
                continue
            for entry in range(group_ptr[group], group_ptr[group + 1]):
                end = ends[entry]
                paths[count, END] = end
                paths[count, TYPE] = paths[source, TYPE] * base + digits[group]
                paths[count, LENGTH] = paths[source, LENGTH] + 1
                paths[count, ROOM] = room // size
                paths[count, PARENT] = node
                paths[count, GRANDPARENT] = parent
                count += (end != head) & (end != node) & (end != parent) & (end != grandparent)
        source += 1
    return count


@kernel
def walk(groups: Groups, limits: Limits, head: Int, paths: Paths) -> int:
    return _walk(groups, limits, head, paths)


@helper
def _slot(keys: Longs, key: int) -> int:
    """A key's place in a table whose size is a power of two, or the empty place for it."""
    mask = len(keys) - 1
    slot = ((key * 6364136223846793005) >> 37) & mask
    while keys[slot] != key and keys[slot] != 0:
        slot = (slot + 1) & mask
    return slot


@kernel
def fill_table(given: Longs, values: Floats, keys: OutLongs, table: OutFloats) -> None:
    for place in range(len(given)):
        slot = _slot(keys, given[place])
        keys[slot] = given[place]
        table[slot] = values[place]


@kernel
def count_closing(
    groups: Groups,
    limits: Limits,
    heads: Longs,
    digit: Int,
    paths: Paths,
    is_tail: OutLongs,
    keys: OutLongs,
    counts: Paths,
    used: OutLongs,
) -> int:
    """Counts each type's paths from these heads, and those that end at a tail of this relation.

    It lists the places that it fills in `used`, and returns their number.
    """
    node_ptr, digits, group_ptr, ends = groups
    filled = 0
    for head in heads:
        own = node_ptr[head]
        while digits[own] != digit:
            own += 1
        for entry in range(group_ptr[own], group_ptr[own + 1]):
            is_tail[ends[entry]] = 1
        slot = 0
        for path in range(1, _walk(groups, limits, head, paths)):
            key = paths[path, TYPE]
            if keys[slot] != key:
                slot = _slot(keys, key)
                if keys[slot] == 0:
                    if filled == len(used):
                        continue
                    keys[slot] = key
                    used[filled] = slot
                    filled += 1
            counts[slot, 0] += 1
            counts[slot, 1] += is_tail[paths[path, END]]
        for entry in range(group_ptr[own], group_ptr[own + 1]):
            is_tail[ends[entry]] = 0
    return filled


@kernel
def read_rules(
    groups: Groups,
    limits: Limits,
    keys: Longs,
    confidences: Floats,
    heads: Longs,
    digits: Longs,
    columns: Longs,
    start: Int,
    stop: Int,
    paths: Paths,
    sums: OutFloats,
    out: OutFloats,
) -> None:
    """Fills `out`, as [statistics of each length, queries, columns]. `sums` stays zeros.

    Without columns, `out` is [queries, nodes] and gets each node's sum of squared confidences.
    """
    base, longest, _ = limits
    depth, width, nodes = STATISTICS * longest, len(columns) // len(heads), len(groups[0]) - 1
    for query in range(start, stop):
        count = _walk(groups, limits, heads[query], paths)
        confidence = np.float32(0)
        for path in range(1, count):
            if paths[path, TYPE] != paths[path - 1, TYPE]:
                confidence = confidences[_slot(keys, paths[path, TYPE] * base + digits[query])]
            if width == 0:
                out[query * nodes + paths[path, END]] += confidence * confidence
                continue
            at = paths[path, END] * depth + STATISTICS * (paths[path, LENGTH] - 1)
            sums[at] = max(sums[at], confidence)
            sums[at + 1] += confidence
            sums[at + 2] += 1
        for k in range(depth):
            for place in range(query * width, (query + 1) * width):
                out[k * len(columns) + place] = sums[columns[place] * depth + k]
        for path in range(1, count if width else 0):
            at = paths[path, END] * depth + STATISTICS * (paths[path, LENGTH] - 1)
            sums[at] = sums[at + 1] = sums[at + 2] = 0
