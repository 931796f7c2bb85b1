"""Compiles kernels with numba, each once, and runs them without the GIL on ordinary threads.

numba's own ``parallel=True`` would ignore ``torch.set_num_threads``, and kill forked workers.
"""

import inspect
import sys
import zlib
from collections.abc import Callable
from functools import cache, partial, wraps
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numba
import numpy as np
import torch
from numba.core import event, types
from numba.core.compiler_lock import global_compiler_lock

from pyg_jp.ops.threads import together

Result = TypeVar("Result")

#: Multiplications that are worth a piece of their own: about a fifth of a millisecond.
PIECE = 2**18


def reads(dtype: types.Type, ndim: int = 1) -> types.Array:
    """A contiguous array that may be read-only, as those of a mapped checkpoint are."""
    return types.Array(dtype, ndim, "C", readonly=True)


Int = Annotated[int, types.int64]
Ints = Annotated[np.ndarray, reads(types.int32)]
Longs = Annotated[np.ndarray, reads(types.int64)]
Floats = Annotated[np.ndarray, reads(types.float32)]
Doubles = Annotated[np.ndarray, reads(types.float64)]
OutInts = Annotated[np.ndarray, types.int32[::1]]
OutLongs = Annotated[np.ndarray, types.int64[::1]]
OutFloats = Annotated[np.ndarray, types.float32[::1]]
OutDoubles = Annotated[np.ndarray, types.float64[::1]]

#: Kernels allocate nothing, so they can do without numba's counting of references, which is slow.
_compile = partial(numba.njit, no_cfunc_wrapper=True, error_model="numpy", _nrt=False)
#: For what kernels call: a helper is copied into each caller, and a routine is not.
helper = _compile(no_cpython_wrapper=True, forceinline=True)
routine = _compile(no_cpython_wrapper=True)


def kernel(function: Callable[..., Result]) -> Callable[..., Result]:
    """Compiles on the first call, for the types in the annotations and no others.

    Kernels check no bounds. numba keeps the code beside the source, or else in the user's cache
    folder, or where ``NUMBA_CACHE_DIR`` says.
    """

    function.__qualname__ += f"_{_edition():x}"  # Which names its files in the cache.
    dispatcher = _compile(nogil=True)(function)

    @cache
    def compiled() -> Callable[..., Result]:
        parameters = inspect.signature(function).parameters.values()
        signature = tuple(one.annotation.__metadata__[0] for one in parameters)
        with global_compiler_lock:  # Several threads may make the first call.
            if not dispatcher.signatures:
                _load(dispatcher, signature)
        return dispatcher

    @wraps(function)
    def call(*arguments: Any) -> Result:
        return compiled()(*arguments)

    return call


def _load(dispatcher: Any, signature: tuple) -> None:
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # No folder is writable.
        _notify("; set NUMBA_CACHE_DIR to a writable folder to keep them")
    with event.install_listener("numba:compile", _Notice()):
        dispatcher.compile(signature)
    dispatcher.disable_compile()


def in_pieces(work: Callable[[int, int], Result], cost: np.ndarray) -> list[Result]:
    """``work(start, stop)`` for runs of rows, in order, where ``cost`` has each row's share."""
    count = _piece_count(int(cost.sum()))
    if count == 1:
        return [work(0, len(cost))]
    reached = cost.cumsum()
    cuts = reached.searchsorted(np.arange(1, count) * (reached[-1] // count))
    return _run(work, [0, *cuts.tolist(), len(cost)])


def in_parts(work: Callable[[int, int], Result], rows: int, cost: int) -> list[Result]:
    """``in_pieces`` for rows that each have the same cost."""
    count = min(_piece_count(rows * cost), rows)
    if count <= 1:
        return [work(0, rows)]
    return _run(work, [rows * part // count for part in range(count + 1)])


def _piece_count(cost: int) -> int:
    threads = torch.get_num_threads()
    if threads == 1:
        return 1
    return max(min(cost // PIECE, 4 * threads), 1)


def _run(work: Callable[[int, int], Result], cuts: list[int]) -> list[Result]:
    pieces = range(len(cuts) - 1)
    waiting = iter(pieces)
    results = {}

    def take_pieces() -> None:
        for piece in waiting:
            results[piece] = work(cuts[piece], cuts[piece + 1])

    together(take_pieces, min(torch.get_num_threads(), len(pieces)))
    return [results[piece] for piece in pieces]


@cache
def _edition() -> int:
    """numba renews a kernel when its own file changes, but not for the files that it builds on."""
    files = (Path(__file__).with_stem(name) for name in ("jit", "selection", "simd", "tiles"))
    return zlib.crc32(b"".join(file.read_bytes() for file in files))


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
