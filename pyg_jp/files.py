"""Writes a file whole or not at all."""

import glob
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path, which takes the place of ``path`` once it is safely on disk.

    A new file follows the umask. A replaced one keeps its mode, and its group and owner where the
    writer may set them. The scratch files of earlier writers that were killed are removed.
    """
    path = path.resolve()  # Write through a link, not over it.
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{path.name[:100]}."
    for earlier in path.parent.glob(f"{glob.escape(prefix)}{'[0-9a-f]' * 8}.part"):
        _remove_if_abandoned(earlier)
    scratch = path.with_name(f"{prefix}{secrets.token_hex(4)}.part")
    try:
        with _claimed(scratch):
            old = (path if path.exists() else scratch).stat()
            # Before any content, so that the scratch file has no more readers than the old one.
            _copy_ownership(old, scratch)
            scratch.chmod(old.st_mode | 0o600)
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
            scratch.chmod(old.st_mode)
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def _claimed(scratch: Path) -> Iterator[None]:
    """Creates the file, under a lock that the system lifts if this process dies."""
    with scratch.open("xb") as file:
        if sys.platform == "win32":
            file.close()  # Windows renames no open file. Nor does it remove one being written.
        else:
            with suppress(OSError):  # Some network disks have no locks.
                fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _remove_if_abandoned(scratch: Path) -> None:
    with suppress(OSError):  # Its writer is at work, or has just finished.
        if sys.platform != "win32":
            with scratch.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        scratch.unlink()


def _copy_ownership(old: os.stat_result, scratch: Path) -> None:
    if sys.platform != "win32":
        with suppress(OSError):  # Any member may set the group, but only root the owner.
            os.chown(scratch, -1, old.st_gid)
            os.chown(scratch, old.st_uid, -1)
