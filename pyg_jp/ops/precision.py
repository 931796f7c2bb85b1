"""Keeps a caller's mixed precision out of scores and long sums, which it would round badly."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


@contextmanager
def no_autocast() -> Iterator[None]:
    with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        yield


@contextmanager
def lasting() -> Iterator[None]:
    """For tensors that are kept, so that they suit later calls in any of torch's modes."""
    recording = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(recording), no_autocast():
        yield


def widened(x: Tensor) -> Tensor:
    """Under autocast, at least float32, as torch does for its own sums."""
    return x.float() if x.itemsize < 4 and torch.is_autocast_enabled(x.device.type) else x
