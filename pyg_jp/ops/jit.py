"""Compiles kernels with numba, each once, and runs them without the GIL on ordinary threads.

numba's own ``parallel=True`` would ignore ``torch.set_num_threads``, and kill forked workers.
"""

import inspect
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps
from itertools import pairwise
from typing import Annotated, Any, TypeVar

import numba
import numpy as np
import torch
from numba.core import event, types

Result = TypeVar("Result")

#: Multiplications that are worth a piece of their own: about a millisecond.
PIECE = 2**20


def reads(dtype: types.Type, ndim: int = 1) -> types.Array:
    """A contiguous array that may be read-only, as those of a mapped checkpoint are."""
    return types.Array(dtype, ndim, "C", readonly=True)


Int = Annotated[int, types.int64]
Longs = Annotated[np.ndarray, reads(types.int64)]
Floats = Annotated[np.ndarray, reads(types.float32)]
OutInts = Annotated[np.ndarray, types.int32[::1]]
OutLongs = Annotated[np.ndarray, types.int64[::1]]
OutFloats = Annotated[np.ndarray, types.float32[::1]]

#: For what kernels call. Keep it in their file, as only a change to that renews their cache.
helper = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)


def kernel(function: Callable[..., Result]) -> Callable[..., Result]:
    """Compiles on the first call, for the types in the annotations and no others.

    Kernels check no bounds. numba keeps the code beside the source, or else in the user's cache
    folder, or where ``NUMBA_CACHE_DIR`` says.
    """

    @cache
    def compiled() -> Callable[..., Result]:
        parameters = inspect.signature(function).parameters.values()
        signature = tuple(one.annotation.__metadata__[0] for one in parameters)
        dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, error_model="numpy")(function)
        try:
            dispatcher.enable_caching()
        except RuntimeError:  # No folder is writable.
            _notify("; set NUMBA_CACHE_DIR to a writable folder to keep them")
        with event.install_listener("numba:compile", _Notice()):
            dispatcher.compile(signature)
        dispatcher.disable_compile()
        return dispatcher

    @wraps(function)
    def call(*arguments: Any) -> Result:
        return compiled()(*arguments)

    return call


def in_pieces(work: Callable[[int, int], Result], cost: np.ndarray) -> list[Result]:
    """``work(start, stop)`` for runs of rows, in order, where ``cost`` has each row's share."""
    threads = torch.get_num_threads()
    count = min(int(cost.sum()) // PIECE, 4 * threads)
    if threads == 1 or count < 2:
        return [work(0, len(cost))]
    reached = cost.cumsum()
    cuts = reached.searchsorted(np.arange(1, count) * (reached[-1] // count))
    starts, stops = zip(*pairwise([0, *cuts.tolist(), len(cost)]), strict=True)
    work(0, 0)  # Compiles here, and not once in each thread.
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, starts, stops))


class _Notice(event.Listener):
    """Hears of a compilation only if the cache lacks its result."""

    def on_start(self, _: event.Event) -> None:
        _notify(", which takes a few seconds on the first run only")

    def on_end(self, _: event.Event) -> None:
        pass


_notices: list[str] = []


def _notify(detail: str) -> None:
    if not _notices:
        _notices.append(detail)
        print(f"pyg-jp: compiling kernels{detail}", file=sys.stderr, flush=True)
