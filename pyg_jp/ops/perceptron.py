"""Small networks with one hidden layer, and their gradient, in kernels that keep it in the cache.

An input ``x`` is ``[terms, rows]``. Its rows fill the lanes of a vector.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numba.core import types

from pyg_jp.ops.jit import Floats, Int, OutFloats, helper, in_parts, kernel
from pyg_jp.ops.simd import (
    NARROW,
    WIDE,
    item,
    load,
    maximum,
    minimum,
    store,
    where_positive,
    zeros,
)
from pyg_jp.ops.tiles import add_products, aligned, clear, folded, multiply_add, read

#: The numbers of networks, units, terms and rows.
Sizes = Annotated[tuple, types.UniTuple(types.int64, 4)]


class Perceptrons(NamedTuple):
    """``last relu(first x) + skip x``, several at once. A 1 follows the terms of x, for a bias."""

    #: [networks, units, terms + 1], [networks, units] and [networks, terms + 1].
    first: np.ndarray
    last: np.ndarray
    skip: np.ndarray

    def outputs(self, x: np.ndarray, limits: np.ndarray | None = None) -> np.ndarray:
        """``[networks, rows]``. Each term is first held within its pair of `limits`."""
        sizes, first = self._sizes(x), self._padded()
        blocks = -(-x.shape[1] // WIDE)
        out = np.empty((len(self.last), blocks * WIDE), np.float32)
        limits = x[:0] if limits is None else limits
        given = *map(_flat, (x, limits, first, self.last, self.skip)), sizes

        def fill(start: int, stop: int) -> None:
            _outputs(*given, start, stop, out.ravel(), *self._scratch())

        in_parts(fill, blocks, cost=self.first.size * WIDE // 128)
        return out[:, : x.shape[1]]

    def gradient(self, x: np.ndarray, slopes: np.ndarray) -> "Perceptrons":
        """Of ``Σ slopes * outputs(x)``."""
        count, units, terms = self.first.shape
        given = *map(_flat, (x, slopes, self._padded())), self._sizes(x)
        lanes = aligned(count * (units + 1) * terms * NARROW)

        def fill(start: int, stop: int) -> None:
            _active_sums(*given, start, stop, lanes, *self._scratch())

        in_parts(fill, count, cost=units * x.size // 64)
        sums = folded(lanes).reshape(count, -1, terms)
        # A unit is linear in the rows in which it is active, so their sum gives both its slopes.
        active = sums[:, :units]
        return Perceptrons(
            self.last[:, :, None] * active, (self.first * active).sum(2), sums[:, -1]
        )

    def _sizes(self, x: np.ndarray) -> tuple[int, ...]:
        if len(x) + 1 != self.first.shape[2]:
            raise ValueError(f"expected {self.first.shape[2] - 1} terms, not {len(x)}")
        return *self.last.shape, *x.shape

    def _padded(self) -> np.ndarray:
        """`first`, with three more units, as a product reads them in fours."""
        return np.append(self.first, np.zeros(3 * self.first.shape[2], np.float32))

    def _scratch(self) -> list[np.ndarray]:
        """A block of x, of the hidden units, and of the slopes."""
        _, units, terms = self.first.shape
        space = aligned((terms + units + 5) * WIDE)
        space[(terms - 1) * WIDE : terms * WIDE] = 1
        return [space[: terms * WIDE], space[terms * WIDE : -WIDE], space[-WIDE:]]


def _flat(x: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(x, np.float32).ravel()


@helper
def _hidden(first: OutFloats, number: int, sizes: Sizes, block: OutFloats, out: OutFloats) -> None:
    """``first x`` of one network."""
    _, units, terms, _ = sizes
    zero, one, lanes = np.int64(0), np.int64(1), np.int64(WIDE)  # Constants would each recompile.
    clear(out, zero, (units + 3) // 4 * 4 * WIDE)
    factors = (first, number * units * (terms + 1), terms + 1, one), (block, zero, lanes)
    multiply_add((out, zero, lanes), *factors, units, terms + 1, lanes, out[:0])


@kernel
def _outputs(
    x: Floats,
    limits: Floats,
    first: OutFloats,
    last: Floats,
    skip: Floats,
    sizes: Sizes,
    start: Int,
    stop: Int,
    out: OutFloats,
    block: OutFloats,
    hidden: OutFloats,
    _: OutFloats,
) -> None:
    count, units, terms, rows = sizes
    for row in range(start * WIDE, stop * WIDE, WIDE):
        for term in range(terms):
            read(x, term * rows + row, rows - row, block, term * WIDE)
            if len(limits):
                value = maximum(limits[2 * term], load(block, term * WIDE, WIDE))
                store(block, term * WIDE, minimum(limits[2 * term + 1], value))
        for number in range(count):
            _hidden(first, number, sizes, block, hidden)
            total = zeros(WIDE)
            for term in range(terms + 1):
                weight = item(skip, number * (terms + 1) + term)
                total = total + weight * load(block, term * WIDE, WIDE)
            for unit in range(units):
                weight = item(last, number * units + unit)
                total = total + weight * maximum(0, load(hidden, unit * WIDE, WIDE))
            store(out, number * (len(out) // count) + row, total)


@kernel
def _active_sums(
    x: Floats,
    slopes: Floats,
    first: OutFloats,
    sizes: Sizes,
    start: Int,
    stop: Int,
    out: OutFloats,
    block: OutFloats,
    hidden: OutFloats,
    slope: OutFloats,
) -> None:
    """``Σ slopes * x`` where each unit is active, and then everywhere, lane by lane."""
    _, units, terms, rows = sizes
    for number in range(start, stop):
        for row in range(0, rows, WIDE):
            read(slopes, number * rows + row, rows - row, slope, np.int64(0))
            own = load(slope, 0, WIDE)
            for term in range(terms):
                read(x, term * rows + row, rows - row, block, term * WIDE)
            _hidden(first, number, sizes, block, hidden)
            for unit in range(units + 1):
                active = where_positive(load(hidden, unit * WIDE, WIDE), own)
                store(slope, 0, active if unit < units else own)
                add_products(slope, block, out, (number * (units + 1) + unit) * (terms + 1))
