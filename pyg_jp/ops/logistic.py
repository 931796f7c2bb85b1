"""The functions of logistic losses, in NumPy. They are several times as fast as SciPy's."""

import numpy as np

#: Products of smaller exponentials would be subnormal, which is very slow.
LEAST_EXPONENT = -30


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x.clip(LEAST_EXPONENT, -LEAST_EXPONENT)))


def softplus(x: np.ndarray) -> np.ndarray:
    return x.clip(min=0) + np.log1p(_exp(-abs(x)))


def softmax(x: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The chances along an axis, and ``log Σ exp(x)``. A short last axis is the slowest."""
    top = x.max(axis, keepdims=True)
    chances = _exp(x - top)
    totals = chances.sum(axis, keepdims=True)
    chances /= totals
    return chances, (top + np.log(totals)).squeeze(axis)


def _exp(x: np.ndarray) -> np.ndarray:
    """In place."""
    return np.exp(x.clip(min=LEAST_EXPONENT, out=x), out=x)
