"""Scores each group's sources against its destinations, and pushes them apart, in one kernel.

A few sources at a time fill the lanes of a vector. So their scores stay in the cache from the
first product to the last, and a softmax needs no sum across lanes.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
import torch
from numba.core import types
from torch import Tensor

from pyg_jp.ops import memory
from pyg_jp.ops.dense import flat
from pyg_jp.ops.jit import Floats, Int, Ints, Longs, OutFloats, helper, in_parts, kernel
from pyg_jp.ops.simd import (
    NARROW,
    PAIRS,
    WIDE,
    exp_difference,
    item,
    load,
    maximum,
    minimum,
    store,
    where_negative,
    zeros,
)
from pyg_jp.ops.sparse import Pattern
from pyg_jp.ops.tiles import clear, copy, multiply_add, request

#: Few groups are cut into about this many blocks, so that threads can share them. The cut is the
#: same for any number of threads, and so is the result.
BLOCKS = 16
#: The fewest sources in a block that is cut from a group.
LEAST_HEIGHT = 512
#: Numbers that wait to be added to the destinations' messages.
WAITING = 2**22
#: Destinations whose scores fit the first cache together.
RUN = 64


class Shape(NamedTuple):
    #: Of a group: its sources and destinations, with their padding.
    height: int
    breadth: int
    #: The blocks in a group, and the sources in each.
    parts: int
    tall: int
    #: Of a row: its length, and that rounded up to whole vectors.
    width: int
    padded: int


Sizes = Annotated[tuple, types.UniTuple(types.int64, len(Shape._fields))]


def push(
    right: Tensor,
    signs: Tensor,
    src: Tensor,
    dst: Tensor,
    sizes: Tensor,
    excluded: Pattern | None,
    weight: Tensor,
    rival: Tensor | None,
    messages: Tensor,
    half: bool = False,
) -> Tensor:
    """Subtracts ``(K + Kᵀ) right`` from ``messages``, for ``K = weight * σ(S)`` within groups.

    Returns each source's ``Σ softplus(S)``. With a ``rival`` score for each source, a softmax
    over that and S takes the place of σ, and the result is each source's ``log Σ exp(S)``.

    Args:
        right, signs: The rows that make S, as in ``dense.pair_scores``.
        src, dst: A group in each row. No node is in one of them twice, except as padding.
        sizes: Each group's destinations before its padding. Sources that pad have weight 0.
        excluded: The pairs to leave out.
        half: Multiplies in bfloat16, if the processor can.
    """
    count, height = src.shape
    parts = max(min(-(-BLOCKS // count), height // LEAST_HEIGHT), 1)
    tall = _round_up(-(-height // parts), WIDE)
    padded = _round_up(right.size(1), NARROW)
    shape = Shape(height, dst.size(1), parts, tall, right.size(1), padded)
    groups = flat(src), flat(dst), flat(sizes)
    masks = _masks(excluded, dst, sizes, len(right))
    rivals = flat(weight[:0] if rival is None else rival)
    results = torch.empty_like(weight)
    given = flat(right), flat(signs), *groups, *masks, flat(weight), rivals, tuple(shape)
    out = flat(messages), flat(results)

    # Destinations get their pushes afterwards, as another thread may hold them too.
    area = shape.breadth * padded
    at_once = min(max(WAITING // area, BLOCKS), count * parts)
    waiting = flat(memory.empty(at_once, area, right.dtype))

    def run(first: int, number: int) -> None:
        def some(start: int, stop: int) -> None:
            blocks = first + start, first + stop
            _push(*given, *blocks, *out, waiting[start * area :], *_scratch(shape, half))

        in_parts(some, number, cost=tall * area // 64)
        _deliver(waiting, *groups[1:], tuple(shape), first, first + number, out[0])

    for first in range(0, count * parts, at_once):
        run(first, min(at_once, count * parts - first))
    return results


def _masks(excluded: Pattern | None, dst: Tensor, sizes: Tensor, nodes: int) -> list[np.ndarray]:
    """The excluded pairs, and each destination's place in the flattened ``dst``."""
    if excluded is None:
        return [np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.int64)]
    places = np.flatnonzero(np.arange(dst.size(1)) < sizes.numpy()[:, None])
    place_of = np.full(nodes, -1)
    place_of[flat(dst)[places]] = places
    return [flat(excluded.ptr.long()), flat(excluded.col.int()), place_of]


def _scratch(shape: Shape, half: bool) -> list[np.ndarray]:
    """The last arguments of ``_push``, each beginning on a cache line."""
    sizes = [shape.breadth * shape.padded, shape.breadth * WIDE, *[shape.padded * WIDE] * 3]
    sizes += [WIDE] * 3
    sizes.append(RUN * max(shape.padded, RUN) if half and PAIRS else 0)
    space = flat(memory.empty(1, sum(sizes), torch.float32))
    space.fill(0)
    return np.split(space, np.cumsum(sizes[:-1]))


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


@helper
def _exponentiate(scores: OutFloats, size: int, highest: OutFloats, sums: OutFloats) -> None:
    """Replaces each score by the exponential of its distance from the highest, and sums them."""
    best = load(scores, 0, WIDE)
    for j in range(size):
        best = maximum(best, load(scores, j * WIDE, WIDE))
    total = zeros(WIDE)
    for j in range(size):
        value = exp_difference(load(scores, j * WIDE, WIDE), best)
        store(scores, j * WIDE, value)
        total = total + value
    store(highest, 0, best)
    store(sums, 0, total)


@helper
def _squash(scores: OutFloats, size: int, products: OutFloats, sums: OutFloats) -> None:
    """Replaces each score by its sigmoid, and sums their softplus.

    That is ``max(s, 0) + log(1 + exp(-|s|))``. A product spares all logarithms of a run but one.
    """
    store(sums, 0, zeros(WIDE))
    for first in range(0, size, RUN):
        total = load(sums, 0, WIDE)
        product = zeros(WIDE) + 1
        for j in range(first, min(first + RUN, size)):
            score = load(scores, j * WIDE, WIDE)
            positive = maximum(0, score)
            small = exp_difference(minimum(0, score), positive)
            store(scores, j * WIDE, where_negative(score, small) / (small + 1))
            total = total + positive
            product = product * (small + 1)
        store(sums, 0, total)
        store(products, 0, product)
        for lane in range(WIDE):
            sums[lane] += math.log(products[lane])


@kernel
def _push(
    right: Floats,
    signs: Floats,
    src: Longs,
    dst: Longs,
    sizes: Longs,
    excluded_ptr: Longs,
    excluded_col: Ints,
    place_of: Longs,
    weight: Floats,
    rival: Floats,
    shape: Sizes,
    start: Int,
    stop: Int,
    messages: OutFloats,
    results: OutFloats,
    to_dst: OutFloats,
    dst_rows: OutFloats,
    scores: OutFloats,
    src_rows: OutFloats,
    src_columns: OutFloats,
    to_src: OutFloats,
    highest: OutFloats,
    sums: OutFloats,
    scale: OutFloats,
    packed: OutFloats,
) -> None:
    """``scores``, ``src_columns`` and ``to_src`` have a lane for each source."""
    height, breadth, parts, tall, width, padded = shape
    zero, one, lanes = np.int64(0), np.int64(1), np.int64(WIDE)  # Constants would each recompile.
    for block in range(start, stop):
        group = block // parts
        size = sizes[group]
        area = (block - start) * breadth * padded
        clear(to_dst, area, breadth * padded)
        for j in range(size):
            copy(right, dst[group * breadth + j] * width, dst_rows, j * padded, width)
        clear(dst_rows, size * padded, size % 2 * padded)

        top = group * height + block % parts * tall
        bottom = min(top + tall, (group + 1) * height)
        for first in range(top, bottom, WIDE):
            count = min(WIDE, bottom - first)
            for lane in range(count):
                copy(right, src[first + lane] * width, src_rows, lane * padded, width)
                for k in range(len(signs)):
                    value = item(src_rows, lane * padded + k) * item(signs, k)
                    src_columns[np.uint64(k * WIDE + lane)] = value
                if width > len(signs):  # (1, b) on the right meets (b, 1) on the left.
                    src_columns[(width - 2) * WIDE + lane] = src_rows[lane * padded + width - 1]
                    src_columns[(width - 1) * WIDE + lane] = 1

            clear(src_rows, count * padded, count % 2 * padded)
            for lane in range(count):
                request(messages, src[first + lane] * width, width)

            for j in range(0, size, RUN):
                run = min(RUN, size - j)
                clear(scores, j * WIDE, (run + 3) // 4 * 4 * WIDE)
                factors = (dst_rows, j * padded, padded, one), (src_columns, zero, lanes)
                multiply_add((scores, j * WIDE, lanes), *factors, run, width, count, packed)
            for lane in range(count if len(place_of) else 0):
                node = src[first + lane]
                for entry in range(excluded_ptr[node], excluded_ptr[node + 1]):
                    place = np.uint64(item(place_of, item(excluded_col, entry)) - group * breadth)
                    if place < np.uint64(size):
                        scores[np.int64(place) * WIDE + lane] = -np.inf

            if len(rival):
                _exponentiate(scores, size, highest, sums)
                for lane in range(count):
                    results[first + lane] = highest[lane] + math.log(sums[lane])
                    everyone = sums[lane] + math.exp(rival[first + lane] - highest[lane])
                    scale[lane] = -weight[first + lane] / everyone
            else:
                _squash(scores, size, highest, sums)
                for lane in range(count):
                    results[first + lane] = sums[lane]
                    scale[lane] = -weight[first + lane]

            for lane in range(count):
                for at in range(lane * padded, (lane + 1) * padded, NARROW):
                    store(src_rows, at, load(src_rows, at, NARROW) * scale[lane])
            clear(to_src, zero, padded * WIDE)
            for j in range(0, size, RUN):
                run = min(RUN, size - j)
                pushed = (dst_rows, j * padded, one, padded), (scores, j * WIDE, lanes)
                multiply_add((to_src, zero, lanes), *pushed, width, run, count, packed)
                transposed = (scores, j * WIDE, lanes, one), (src_rows, zero, padded)
                target = to_dst, area + j * padded, padded
                multiply_add(target, *transposed, run, count, width, packed)
            for lane in range(count):
                if weight[first + lane] != 0:  # Padding names a node that another thread may hold.
                    row = src[first + lane] * width
                    for k in range(width):
                        messages[np.uint64(row + k)] += scale[lane] * item(to_src, k * WIDE + lane)


@kernel
def _deliver(
    to_dst: Floats, dst: Longs, sizes: Longs, shape: Sizes, start: Int, stop: Int, out: OutFloats
) -> None:
    _, breadth, parts, _, width, padded = shape
    for block in range(start, stop):
        group = block // parts
        for j in range(sizes[group]):
            request(out, dst[min(group * breadth + j + 8, len(dst) - 1)] * width, width)
            row = dst[group * breadth + j] * width
            at = ((block - start) * breadth + j) * padded
            for k in range(width):
                out[np.uint64(row + k)] += item(to_dst, at + k)
