"""Runs independent pieces of work side by side, on ordinary threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import torch
import torch.distributed as dist
from threadpoolctl import ThreadpoolController

from pyg_jp.ops.forks import end_pool

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_libraries = cache(ThreadpoolController)


def in_threads(work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> Iterator[Result]:
    """``map`` on torch's number of threads, for work that calls torch. Each keeps to one core."""
    threads = torch.get_num_threads()
    # Processes that share a fit must reach their collectives in one order.
    if threads == 1 or len(pieces) < 4 or (dist.is_available() and dist.is_initialized()):
        yield from map(work, pieces)
        return
    end_pool()  # OpenMP's idle threads would spin on these cores for some milliseconds.
    with _openmp().limit(limits=1):  # Nor may the caller wake them between two results.
        yield from _workers(threads).map(work, pieces)


def together(work: Callable[[], None], threads: int) -> None:
    """Calls `work` on up to this many threads. The caller's is one, since it can begin at once."""
    end_pool()
    pool = _workers(torch.get_num_threads())
    helpers = [pool.submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        begun = [one for one in helpers if not one.cancel()]
        wait(begun)
    for one in begun:
        one.result()  # Raises its error, if it had one.


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For small NumPy products between torch's. Idle BLAS threads spin, and starve those."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield


@cache
def _workers(count: int) -> ThreadPoolExecutor:
    """They are kept, since starting a thread takes as long as a small kernel."""
    return ThreadPoolExecutor(count, "pyg_jp", _keep_to_one_core)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.cache_clear)  # A child has none of the threads.


@cache
def _openmp() -> ThreadpoolController:
    return _libraries().select(user_api="openmp")


def _keep_to_one_core() -> None:
    """Limits the calling thread alone, which ``torch.set_num_threads`` cannot do."""
    torch.get_num_threads()  # A thread's first call to torch sets its own number.
    _openmp().limit(limits=1)
