"""Compiled loops over the rows of dense matrices, picked by index. They record no gradient."""

import numpy as np
import torch
from torch import Tensor

from pyg_jp.ops import memory
from pyg_jp.ops.jit import Floats, Int, Ints, Longs, OutFloats, helper, in_parts, kernel
from pyg_jp.ops.simd import NARROW, WIDE, item, load, store, total, zeros


def is_compiled(x: Tensor) -> bool:
    """Whether kernels can take this matrix now. All others are left to torch."""
    plain = x.is_cpu and x.dtype == torch.float32 and not torch.is_grad_enabled()
    return plain and x.size(1) >= 16 and len(x) < 2**31


def flat(x: Tensor) -> np.ndarray:
    """The entries in order. For a contiguous tensor, that is its own memory."""
    return x.detach().contiguous().numpy().reshape(-1)


def product(ptr: Tensor, col: Tensor, value: Tensor, x: Tensor) -> Tensor:
    """A CSR matrix times ``x``, which may be the leading columns of a wider matrix."""
    if x.stride(1) != 1 or len(x) == 0:
        x = x.contiguous()
    width = x.size(1)
    span = max((len(x) - 1) * x.stride(0) + width, 0) * (len(x) > 0)
    rows = flat(x.detach().as_strided((span,), (1,)))
    out = memory.empty(len(ptr) - 1, width, x.dtype)
    offsets = flat(ptr.long())
    given = offsets, flat(col.int()), flat(value), rows, x.stride(0), width, flat(out)

    def multiply(first: int, last: int) -> None:
        # Parts have equal numbers of entries. The last one also gets any empty rows at the end.
        _product(*given, *offsets.searchsorted([first, last]).clip(max=len(out)))

    in_parts(multiply, len(col) + 1, cost=width // 16)
    return out


def pair_scores(left: Tensor, right: Tensor, src: Tensor, dst: Tensor, signs: Tensor) -> Tensor:
    """``(left[src] * signs) · right[dst]``. Rows longer than ``signs`` end in a bias, to add."""
    out = left.new_empty(len(src))
    width = left.size(1)
    given = flat(left), flat(right), width, flat(signs), flat(src.int()), flat(dst.int()), flat(out)
    in_parts(lambda start, stop: _pair_scores(*given, start, stop), len(src), cost=width // 16)
    return out


def _summing(lanes: int):  # type: ignore[no-untyped-def]
    @helper
    def weighted_sum(col: Ints, value: Floats, entries: range, x: Floats, stride: int, at: int):  # type: ignore[no-untyped-def]
        result = zeros(lanes)
        for entry in entries:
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
    whole = len(signs) // NARROW * NARROW
    for pair in range(start, stop):
        u = item(src, pair) * width
        v = item(dst, pair) * width
        sums = zeros(NARROW)
        for k in range(0, whole, NARROW):
            signed = load(left, u + k, NARROW) * load(signs, k, NARROW)
            sums = sums + signed * load(right, v + k, NARROW)
        score = total(sums)
        for k in range(whole, len(signs)):
            score += item(left, u + k) * item(signs, k) * item(right, v + k)
        if width > len(signs):
            score += item(left, u + width - 1) + item(right, v + width - 1)
        out[pair] = score
