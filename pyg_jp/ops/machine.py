"""The memory that this process can still take."""

from collections.abc import Iterator
from pathlib import Path

import psutil

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
#: What a group holds and cannot give back, in cgroup v2 and v1. Cached files it can.
_HELD = ("anon", "shmem"), ("total_rss", "total_shmem")


def free_memory() -> int:
    """In bytes. psutil reports the host's, which a container or a Slurm job may not all use."""
    return max(min([psutil.virtual_memory().available, *_room_in_cgroups()]), 0)


def check_memory(needed: int, what: str, cure: str) -> None:
    if needed > (free := free_memory()):
        raise MemoryError(
            f"{what} needs about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free; {cure}"
        )


def _room_in_cgroups() -> Iterator[int]:
    """What is left under the limit of this process's group, and of each group around it."""
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            root, name, held = CGROUPS, "memory.max", _HELD[0]
        elif "memory" in controllers.split(","):
            root, name, held = CGROUPS / controllers, "memory.limit_in_bytes", _HELD[1]
        else:
            continue
        own = Path(path.lstrip("/"))
        for group in (root / part for part in (own, *own.parents)):
            if (limit := _text(group / name).strip()).isdecimal():
                rows = map(str.split, _text(group / "memory.stat").splitlines())
                used = sum(int(row[1]) for row in rows if row[0] in held)
                yield int(limit) - (used or psutil.Process().memory_info().rss)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:  # Not Linux, or a group that a container does not show.
        return ""
