"""Keeps two updates of one checkpoint from losing either."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from pyg_jp.checkpoints import file


@dataclass(frozen=True)
class Journal:
    """The changes to a model since it was read from a file, or written to it."""

    path: Path
    checksum: str | None
    #: The name of a method of ``Update``, and its arguments.
    changes: tuple[tuple[str, tuple[Any, ...]], ...] = ()

    @staticmethod
    def of(path: Path) -> "Journal":
        return Journal(path.resolve(), file.checksum_of(path))

    def concerns(self, path: Path) -> bool:
        return bool(self.changes) and path.resolve() == self.path

    @contextmanager
    def turn(self) -> Iterator[bool]:
        """Waits for any other writer, and tells whether one has changed the file."""
        with FileLock(self.path.with_name(f".{self.path.name[:100]}.lock")):
            yield file.checksum_of(self.path) not in (None, self.checksum)
