"""Memory for large CPU matrices. The system clears each new page, which took a sixth of a step."""

import weakref
from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

#: Bytes below which the allocator recycles memory by itself.
SMALL = 2**19

_spare: ContextVar[list[np.ndarray] | None] = ContextVar("spare", default=None)


@contextmanager
def recycling() -> Iterator[None]:
    """Within this, the memory of a matrix from ``empty`` serves again once the matrix is gone."""
    spare: list[np.ndarray] = []
    token = _spare.set(spare)
    try:
        yield
    finally:
        _spare.reset(token)
        spare.clear()


def zeros(shape: Sequence[int], like: Tensor) -> Tensor:
    """From ``empty`` if it is a matrix on the CPU."""
    if like.is_cpu and len(shape) == 2:
        return empty(shape[0], shape[1], like.dtype).zero_()
    return like.new_zeros(shape)


def empty(height: int, width: int, dtype: torch.dtype) -> Tensor:
    """A matrix on huge pages, which NumPy asks for and torch does not."""
    size = height * width * dtype.itemsize
    if size < SMALL:
        return torch.empty(height, width, dtype=dtype, device="cpu")
    spare = _spare.get()
    buffer = _buffer(size + 64, spare or [])
    start = -buffer.ctypes.data % 64  # So that rows begin on a cache line.
    view = buffer[start : start + size]
    if spare is not None:
        weakref.finalize(view, insort, spare, buffer, key=len)
    return torch.from_numpy(view).view(dtype).view(height, width)


def _buffer(size: int, spare: list[np.ndarray]) -> np.ndarray:
    """The smallest spare one that is enough. A new one replaces the largest that is not."""
    place = bisect_left(spare, size, key=len)
    if place < len(spare):
        return spare.pop(place)
    del spare[-1:]
    return np.empty(size, np.uint8)
