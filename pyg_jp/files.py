"""Writes a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path, which takes the place of ``path`` once it is safely on disk."""
    path = path.resolve()  # Write through a link, not over it.
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        scratch.touch(exist_ok=False)
        mode = (path if path.exists() else scratch).stat().st_mode
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.chmod(mode)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
