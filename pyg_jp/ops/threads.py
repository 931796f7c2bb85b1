"""Runs independent pieces of work side by side."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import torch
import torch.distributed as dist
from threadpoolctl import ThreadpoolController

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_libraries = cache(ThreadpoolController)


def in_threads(work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> Iterator[Result]:
    """``map`` on torch's number of threads. SciPy's sparse products use only one each."""
    threads = torch.get_num_threads()
    # Processes that share a fit must reach their collectives in one order.
    if threads == 1 or len(pieces) < 4 or (dist.is_available() and dist.is_initialized()):
        yield from map(work, pieces)
        return
    with ThreadPoolExecutor(threads, initializer=_keep_to_one_core) as pool:
        yield from pool.map(work, pieces)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For small NumPy products between torch's. Idle BLAS threads spin, and starve those."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield


def _keep_to_one_core() -> None:
    """Limits the calling thread alone, which ``torch.set_num_threads`` cannot do."""
    torch.get_num_threads()  # A thread's first call to torch sets its own number.
    _libraries().limit(limits=1, user_api="openmp")
