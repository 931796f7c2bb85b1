"""Keeps two writers of one checkpoint from losing the work of either."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from pyg_jp.checkpoints import file

#: The name of a method of ``Update``, and its arguments.
Change = tuple[str, tuple[Any, ...]]


@dataclass(frozen=True)
class Visit:
    """A file as a model last read or wrote it."""

    checksum: str | None
    #: How many of the journal's changes the file has.
    saved: int
    #: Whether the model has taken in another writer's work from this file.
    merged: bool = False


@dataclass(frozen=True)
class Journal:
    """The files that a model was read from or written to, and the changes that they lack."""

    visits: dict[Path, Visit] = field(default_factory=dict)
    changes: tuple[Change, ...] = ()

    def to_repeat(self, path: Path) -> tuple[Change, ...] | None:
        """The changes to make on top of another writer's, or None if the file can be replaced."""
        visit, checksum = self.visits.get(path.resolve()), file.checksum_of(path)
        if visit is None or checksum is None:
            return None
        # The model's own later copy may have been moved here.
        own = (other.checksum for other in self.visits.values() if other.saved >= visit.saved)
        return None if checksum in own else self.changes[visit.saved :]

    def visited(self, path: Path, checksum: str | None, merged: bool = False) -> "Journal":
        """The journal once the model equals the file."""
        path, visits = path.resolve(), dict(self.visits)
        if merged:  # The model no longer has what it took in from other files.
            visits |= {p: replace(v, checksum=None) for p, v in visits.items() if v.merged}
        merged |= path in visits and visits[path].merged
        visits[path] = Visit(checksum, len(self.changes), merged)
        done = min(visit.saved for visit in visits.values())
        visits = {p: replace(v, saved=v.saved - done) for p, v in visits.items()}
        return Journal(visits, self.changes[done:])


def turn(path: Path) -> AbstractContextManager[Any]:
    """Waits for any other writer. Where there is no checkpoint yet, no one is updating it."""
    if file.checksum_of(path) is None:
        return nullcontext()
    path = path.resolve()
    # The folder decides who may replace a checkpoint, so this empty file must bar no one.
    return FileLock(path.with_name(f".{path.name[:100]}.lock"), mode=0o666)
