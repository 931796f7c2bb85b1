"""Compiled loops over the rows of dense matrices, picked by index. They record no gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_jp.ops import memory
from pyg_jp.ops.jit import Floats, Int, Ints, Longs, OutDoubles, OutFloats, helper, in_parts, kernel
from pyg_jp.ops.simd import (
    NARROW,
    WIDE,
    exp_difference,
    item,
    load,
    maximum,
    minimum,
    store,
    total,
    where_negative,
    zeros,
)
from pyg_jp.ops.tiles import request

#: Entries between the request for a row and its use.
AHEAD = 96


def is_compiled(x: Tensor) -> bool:
    """Whether kernels can take this matrix now. All others are left to torch."""
    plain = x.is_cpu and x.dtype == torch.float32 and not torch.is_grad_enabled()
    return plain and x.size(1) >= 16 and len(x) < 2**31


def flat(x: Tensor) -> np.ndarray:
    """The entries in order. For a contiguous tensor, that is its own memory."""
    return x.detach().contiguous().numpy().reshape(-1)


def product(ptr: Tensor, col: Tensor, value: Tensor, x: Tensor) -> Tensor:
    """A CSR matrix times ``x``, which may be the leading columns of a wider matrix."""
    out = memory.empty(len(ptr) - 1, x.size(1), x.dtype)
    if len(x) == 0:
        return out.zero_()
    if x.stride(1) != 1:
        x = x.contiguous()
    width = x.size(1)
    span = (len(x) - 1) * x.stride(0) + width
    rows = flat(x.detach().as_strided((span,), (1,)))
    offsets = flat(ptr.long())
    given = offsets, flat(col.int()), flat(value), rows, x.stride(0), width, flat(out)
    _by_rows(lambda start, stop: _product(*given, start, stop), offsets, cost=width // 16)
    return out


def pull(
    ptr: Tensor, row: Tensor, col: Tensor, value: Tensor, right: Tensor, signs: Tensor, out: Tensor
) -> Tensor:
    """Adds ``(W ⊙ σ(-S)) right`` to ``out`` for a sparse W, and returns ``-Σ W log σ(S)``.

    S has the ``pair_scores`` of ``right`` with itself.
    """
    losses = right.new_zeros(len(right), dtype=torch.float64)
    offsets = flat(ptr.long())
    width = right.size(1)
    given = flat(row.int()), flat(col.int()), flat(value), flat(right), width, flat(signs)
    results = flat(out), flat(losses)

    def some(start: int, stop: int) -> None:
        space = np.zeros((2, WIDE), np.float32)
        _pull(*given, offsets[start], offsets[stop], *results, *space)

    _by_rows(some, offsets, cost=width // 4)
    return losses.sum().float()


def pair_scores(left: Tensor, right: Tensor, src: Tensor, dst: Tensor, signs: Tensor) -> Tensor:
    """``(left[src] * signs) · right[dst]``. Rows longer than ``signs`` end in a bias, to add."""
    out = left.new_empty(len(src))
    width = left.size(1)
    given = flat(left), flat(right), width, flat(signs), flat(src.int()), flat(dst.int()), flat(out)
    in_parts(lambda start, stop: _pair_scores(*given, start, stop), len(src), cost=width // 16)
    return out


def _by_rows(work: Callable[[int, int], None], ptr: np.ndarray, cost: int) -> None:
    """``work(start, stop)`` for runs of rows that have about equally many entries."""

    def some(first: int, last: int) -> None:
        start, stop = np.minimum(ptr.searchsorted([first, last]), len(ptr) - 1)
        work(start, stop)

    in_parts(some, int(ptr[-1]) + 1, cost)  # One more takes in any empty rows at the end.


@helper
def _later(col: Ints, entry: int) -> int:
    return item(col, min(entry + AHEAD, len(col) - 1))


def _summing(lanes: int) -> Any:
    @helper
    def weighted_sum(
        col: Ints, value: Floats, entries: range, x: Floats, stride: int, at: int
    ) -> Any:
        result = zeros(lanes)
        for entry in entries:
            request(x, _later(col, entry) * stride + at, lanes)
            result = result + item(value, entry) * load(x, item(col, entry) * stride + at, lanes)
        return result

    return weighted_sum


_wide_sum, _narrow_sum = _summing(WIDE), _summing(NARROW)


@kernel
def _product(
    ptr: Longs,
    col: Ints,
    value: Floats,
    x: Floats,
    stride: Int,
    width: Int,
    out: OutFloats,
    start: Int,
    stop: Int,
) -> None:
    for row in range(start, stop):
        entries = range(item(ptr, row), item(ptr, row + 1))
        done = 0
        while done + WIDE <= width:
            store(out, row * width + done, _wide_sum(col, value, entries, x, stride, done))
            done += WIDE
        while done < width:
            at = min(done, width - NARROW)  # The last vector may overlap the one before.
            store(out, row * width + at, _narrow_sum(col, value, entries, x, stride, at))
            done += NARROW


@kernel
def _pair_scores(
    left: Floats,
    right: Floats,
    width: Int,
    signs: Floats,
    src: Ints,
    dst: Ints,
    out: OutFloats,
    start: Int,
    stop: Int,
) -> None:
    for pair in range(start, stop):
        request(right, _later(dst, pair) * width, width)
        out[pair] = _score(
            left, item(src, pair) * width, right, item(dst, pair) * width, width, signs
        )


@helper
def _score(left: Floats, u: int, right: Floats, v: int, width: int, signs: Floats) -> float:
    """Of the rows that begin at u and v."""
    whole = len(signs) // NARROW * NARROW
    sums = zeros(NARROW)
    for k in range(0, whole, NARROW):
        signed = load(left, u + k, NARROW) * load(signs, k, NARROW)
        sums = sums + signed * load(right, v + k, NARROW)
    score = total(sums)
    for k in range(whole, len(signs)):
        score += item(left, u + k) * item(signs, k) * item(right, v + k)
    if width > len(signs):
        score += item(left, u + width - 1) + item(right, v + width - 1)
    return score


@helper
def _log1p(x: Any) -> Any:
    """For a vector from 0 to 1, by the series of ``2 artanh(x / (2 + x))``."""
    ratio = x / (x + 2)
    square = ratio * ratio
    series = square * (2 / 13) + 2 / 11
    for power in range(9, 0, -2):
        series = series * square + 2 / power
    return series * ratio


@kernel
def _pull(
    row: Ints,
    col: Ints,
    value: Floats,
    right: Floats,
    width: Int,
    signs: Floats,
    start: Int,
    stop: Int,
    out: OutFloats,
    losses: OutDoubles,
    pulls: OutFloats,
    costs: OutFloats,
) -> None:
    """Takes a vector of entries at a time, whose rows then stay in the cache."""
    whole = width // NARROW * NARROW
    for first in range(start, stop, WIDE):
        count = min(WIDE, stop - first)
        for lane in range(count):
            u = item(row, first + lane) * width
            v = item(col, first + lane) * width
            request(right, _later(col, first + lane) * width, width)
            pulls[lane] = -_score(right, u, right, v, width, signs)
        against = load(pulls, 0, WIDE)
        small = exp_difference(minimum(0, against), maximum(0, against))
        store(pulls, 0, where_negative(against, small) / (small + 1))
        store(costs, 0, maximum(0, against) + _log1p(small))
        for lane in range(count):
            node = item(row, first + lane)
            weight = item(value, first + lane)
            losses[node] += weight * costs[lane]
            weight *= pulls[lane]
            u = node * width
            v = item(col, first + lane) * width
            for k in range(0, whole, NARROW):
                store(out, u + k, load(out, u + k, NARROW) + weight * load(right, v + k, NARROW))
            for k in range(whole, width):
                out[np.uint64(u + k)] += weight * item(right, v + k)
