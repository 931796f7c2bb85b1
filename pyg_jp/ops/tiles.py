"""Rows, and products of matrices that fit the first cache, for kernels to call.

A matrix is a tuple of a flat array, its first entry, and the step from a row to the next. Rows are
read and written in whole vectors, and in fours.
"""

from typing import Any

import numpy as np

from pyg_jp.ops.jit import Floats, OutFloats, helper, routine
from pyg_jp.ops.simd import (
    NARROW,
    PAIRS,
    WIDE,
    add_pair_products,
    add_product,
    item,
    load,
    pack,
    pack_neighbours,
    prefetch,
    store,
    zeros,
)


def aligned(size: int) -> np.ndarray:
    """Zeros that begin on a cache line."""
    space = np.zeros(size + 16, np.float32)
    return space[-space.ctypes.data % 64 // 4 :][:size]


def folded(vectors: np.ndarray) -> np.ndarray:
    """The sum of each narrow vector's lanes."""
    return vectors.reshape(-1, NARROW) @ np.ones(NARROW, np.float32)


@routine
def read(x: Floats, start: int, count: int, block: OutFloats, at: int) -> None:
    """Up to a vector of `count` numbers, which zeros fill."""
    if count >= WIDE:
        store(block, at, load(x, start, WIDE))
        return
    store(block, at, zeros(WIDE))
    for lane in range(count):
        block[at + lane] = x[start + lane]


@helper
def add_products(factor: OutFloats, block: OutFloats, out: OutFloats, place: int) -> None:
    """Adds each wide vector of `block` times `factor` to a narrow one of `out`, from `place` on."""
    factor0, factor1 = load(factor, 0, NARROW), load(factor, NARROW, NARROW)
    factor2, factor3 = load(factor, 2 * NARROW, NARROW), load(factor, 3 * NARROW, NARROW)
    for at in range(0, len(block), WIDE):
        total = load(out, place * NARROW, NARROW) + factor0 * load(block, at, NARROW)
        total = total + factor1 * load(block, at + NARROW, NARROW)
        total = total + factor2 * load(block, at + 2 * NARROW, NARROW)
        store(out, place * NARROW, total + factor3 * load(block, at + 3 * NARROW, NARROW))
        place += 1


@routine
def clear(array: OutFloats, start: int, length: int) -> None:
    for at in range(start, start + length, NARROW):
        store(array, at, zeros(NARROW))


@helper
def request(array: Floats, start: int, length: int) -> None:
    """Starts to bring a row into the cache. Rows picked by index would each be waited for."""
    for at in range(start, start + length, 16):
        prefetch(array, at)


@helper
def copy(source: Floats, start: int, target: OutFloats, at: int, length: int) -> None:
    for k in range(0, length, NARROW):
        k = min(k, length - NARROW)  # The last vector may overlap the one before.
        store(target, at + k, load(source, start + k, NARROW))


def _four_rows(lanes: int, add: Any) -> Any:
    @helper
    def multiply(c: tuple, a: tuple, b: tuple, row: int, column: int, depth: int) -> None:
        out, at, step = c
        left, first, down, across = a
        right, second, stride = b
        at += row * step + column
        first += row * down
        second += column
        sum0 = load(out, at, lanes)
        sum1 = load(out, at + step, lanes)
        sum2 = load(out, at + 2 * step, lanes)
        sum3 = load(out, at + 3 * step, lanes)
        for _ in range(depth):
            vector = load(right, second, lanes)
            sum0 = add(sum0, item(left, first), vector)
            sum1 = add(sum1, item(left, first + down), vector)
            sum2 = add(sum2, item(left, first + 2 * down), vector)
            sum3 = add(sum3, item(left, first + 3 * down), vector)
            first += across
            second += stride
        store(out, at, sum0)
        store(out, at + step, sum1)
        store(out, at + 2 * step, sum2)
        store(out, at + 3 * step, sum3)

    return multiply


def _all_rows(add: Any) -> Any:
    wide_rows = _four_rows(WIDE, add)
    narrow_rows = _four_rows(NARROW, add)

    @helper
    def multiply(c: tuple, a: tuple, b: tuple, height: int, depth: int, width: int) -> None:
        wide = width // WIDE * WIDE
        for row in range(0, height, 4):
            for column in range(0, wide, WIDE):
                wide_rows(c, a, b, row, column, depth)
            for column in range(wide, width, NARROW):
                narrow_rows(c, a, b, row, column, depth)

    return multiply


_multiply = _all_rows(add_product)
_multiply_pairs = _all_rows(add_pair_products) if PAIRS else _multiply


@helper
def _pack_rows(x: Floats, start: int, step: int, count: int, out: OutFloats, at: int) -> None:
    for first in range(start, start + count * step, 2 * step):
        for k in range(first, first + step, NARROW):
            store(out, at, pack(load(x, k, NARROW), load(x, k + step, NARROW)))
            at += NARROW


@routine
def multiply_add(
    c: tuple, a: tuple, b: tuple, height: int, depth: int, width: int, packed: OutFloats
) -> None:
    """``C += A B``. A has a fourth part, its step along a row, and one of its steps is 1.

    Args:
        packed: If it is not empty, room for A and B in bfloat16, which only ``PAIRS`` allows. An
            odd ``depth`` is then rounded up, so what follows in A or B must be zeros.
    """
    if len(packed) == 0:
        _multiply(c, a, b, height, depth, width)
        return
    left, first, down, across = a
    right, second, stride = b
    middle = len(packed) // 2
    if across == 1:
        for at in range(0, (height + 3) // 4 * 2 * down, NARROW):
            k = first + 2 * at
            store(
                packed, at, pack_neighbours(load(left, k, NARROW), load(left, k + NARROW, NARROW))
            )
        down //= 2
    else:
        _pack_rows(left, first, across, depth, packed, 0)
    _pack_rows(right, second, stride, depth, packed, middle)
    pairs = (depth + 1) // 2
    _multiply_pairs(c, (packed, 0, down, across), (packed, middle, stride), height, pairs, width)
