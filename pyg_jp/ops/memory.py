"""Memory for large CPU matrices. The system clears each new page, which took a sixth of a step."""

import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

_spare: ContextVar[dict[int, list[np.ndarray]] | None] = ContextVar("spare", default=None)


@contextmanager
def recycling() -> Iterator[None]:
    """Within this, the memory of a matrix from ``empty`` serves again once the matrix is gone."""
    spare: dict[int, list[np.ndarray]] = defaultdict(list)
    token = _spare.set(spare)
    try:
        yield
    finally:
        _spare.reset(token)
        for buffers in spare.values():
            buffers.clear()


def zeros_like(x: Tensor) -> Tensor:
    """From ``empty`` if ``x`` is a large CPU matrix and nothing is being differentiated."""
    if torch.is_grad_enabled() or not x.is_cpu or x.numel() < 2**21:
        return torch.zeros_like(x)
    return empty(len(x), x.size(1), x.dtype).zero_()


def empty(height: int, width: int, dtype: torch.dtype) -> Tensor:
    """A matrix on huge pages, which NumPy asks for and torch does not."""
    size, spare = height * width * dtype.itemsize, _spare.get()
    buffer = spare[size].pop() if spare and spare[size] else np.empty(size + 64, np.uint8)
    start = -buffer.ctypes.data % 64  # So that rows begin on a cache line.
    view = buffer[start : start + size]
    if spare is not None:
        weakref.finalize(view, spare[size].append, buffer)
    return torch.from_numpy(view).view(dtype).view(height, width)
