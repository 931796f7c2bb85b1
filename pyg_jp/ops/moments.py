"""The weighted covariance of a few terms, in one pass over their many values."""

import numpy as np

from pyg_jp.ops.jit import Floats, Int, OutFloats, kernel
from pyg_jp.ops.simd import NARROW, WIDE, load, store
from pyg_jp.ops.tiles import add_products, aligned, folded, read


def covariance(x: np.ndarray, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``Σ weights (x - means) (x - means)ᵀ``, for x of the shape ``[terms, samples, groups]``.

    Args:
        means, weights: ``[terms, groups]`` and ``[samples, groups]``.
    """
    terms, samples, groups = x.shape
    if means.shape != (terms, groups) or weights.shape != (samples, groups):
        raise ValueError(f"the shapes {x.shape}, {means.shape} and {weights.shape} do not match")
    given = (np.ascontiguousarray(one, np.float32).ravel() for one in (x, means, weights))
    space = (aligned(count * WIDE) for count in (terms, terms, 1))
    out = aligned(terms * terms * NARROW)
    _covariance(*given, samples, groups, out, *space)
    lower = folded(out).reshape(terms, terms)
    return lower + np.tril(lower, -1).T


@kernel
def _covariance(
    x: Floats,
    means: Floats,
    weights: Floats,
    samples: Int,
    groups: Int,
    out: OutFloats,
    centres: OutFloats,
    centred: OutFloats,
    factor: OutFloats,
) -> None:
    """Its lower half, lane by lane. Groups fill the lanes."""
    terms = len(centres) // WIDE
    for first in range(0, groups, WIDE):
        count = groups - first
        for term in range(terms):
            read(means, term * groups + first, count, centres, term * WIDE)
        for sample in range(samples):
            read(weights, sample * groups + first, count, factor, np.int64(0))
            weight = load(factor, 0, WIDE)
            for term in range(terms):
                at = term * WIDE
                read(x, (term * samples + sample) * groups + first, count, centred, at)
                value = load(centred, at, WIDE) - load(centres, at, WIDE)
                store(centred, at, value)
                store(factor, 0, weight * value)
                add_products(factor, centred[: at + WIDE], out, term * terms)
