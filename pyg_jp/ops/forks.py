"""Lets a forked process use torch.

GNU OpenMP keeps a pool of threads, which a child believes it has too, and waits for for ever.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import cache

#: OpenMP's ``omp_pause_soft``: threads may end, and all settings stay.
_SOFT = 1

_library = cache(ctypes.CDLL)


def make_safe() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=end_pool, after_in_child=_avoid_pool)


def end_pool() -> None:
    """Ends the calling thread's pool. torch starts a new one when it next needs it."""
    pause = _pause()
    if pause:
        pause(_SOFT)


def _avoid_pool() -> None:
    """For a runtime too old to end its pool."""
    if "torch._C" in sys.modules and not _pause():
        sys.modules["torch"].set_num_threads(1)


def _pause() -> Callable[[int], int] | None:
    """From the runtime that torch is linked to, if torch is imported."""
    if "torch._C" not in sys.modules:
        return None
    return getattr(_library(sys.modules["torch._C"].__file__), "omp_pause_resource_all", None)
