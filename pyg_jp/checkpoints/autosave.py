"""Saves a fit as it goes, and takes it up again."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pyg_jp.checkpoints import storage
from pyg_jp.checkpoints.checkpoint import Checkpoint
from pyg_jp.checkpoints.file import check_writable
from pyg_jp.data.descriptions import descriptions_of
from pyg_jp.data.links import Links
from pyg_jp.data.log import EventLog
from pyg_jp.model.fitted import Fitted
from pyg_jp.model.fitting import Fit, Snapshot
from pyg_jp.ops.checks import check_count
from pyg_jp.settings import ALWAYS_SET
from pyg_jp.signals.embedding.history import History


@dataclass(frozen=True)
class Autosave:
    path: Path
    every: int
    given: dict[str, Any]
    fit: Fit

    def __post_init__(self) -> None:
        check_count("checkpoint_every", self.every, least=1)
        check_writable(self.path)

    def run(self, resume: bool, searched: bool) -> tuple[Fitted, History]:
        """The fit, which may `resume` from the file if any `searched` settings are the same."""
        stored = self._resumable(searched) if resume else None
        if stored and stored.running is None:
            return stored.fitted(self.fit.shards.device), stored.progress.history
        self.fit.autosave = self._save
        if stored is None:
            return self.fit.run()
        self.fit.settings, self.fit.tuned = stored.settings, stored.tuned
        return self.fit.run(Snapshot(stored.combiner, stored.progress, stored.snapshot))

    def _save(self, step: int, take_snapshot: Callable[[], Snapshot]) -> None:
        if step % self.every:
            return
        fit, snapshot = self.fit, take_snapshot()
        checkpoint = Checkpoint(
            self.given,
            fit.schema,
            fit.log,
            fit.settings,
            snapshot.progress,
            snapshot.combiner,
            tuned=fit.tuned,
            running=self._validated_by,
            snapshot=snapshot.tensors,
        )
        if fit.shards.rank == 0:
            storage.write(checkpoint, self.path)
        fit.shards.wait()

    def _resumable(self, searched: bool) -> Checkpoint | None:
        """The same fit as it was last saved, or None where there is no file yet."""
        fit, shards = self.fit, self.fit.shards
        stored = storage.read(self.path)[0] if self.path.exists() else None
        if shards.any(stored is None) and shards.any(stored is not None):
            raise ValueError(f"only some processes see {self.path}; put it on a shared disk")
        if stored is None:
            return None
        if not isinstance(stored, Checkpoint):
            raise ValueError(f"{self.path} holds a model of all relations; choose another path")

        same_settings = ALWAYS_SET | stored.given == ALWAYS_SET | self.given
        if searched:  # A fit that has ended may have shortened `max_steps` to its best step.
            same_settings &= (
                replace(stored.settings, max_steps=fit.settings.max_steps) == fit.settings
            )
        same_validation = stored.running == self._validated_by
        if stored.running is None:
            history = stored.progress.history
            same_validation = not fit.validation or any(
                fit.validation.name in row for row in history
            )
        reads_features = {"features", "relations"} & set(stored.settings.signals)
        same = {
            "links": _same_links(stored.log.links, fit.log.links),
            "features": not reads_features or _same_descriptions(stored.log, fit.log),
            "settings": same_settings,
            "validation": same_validation,
        }
        for what, equal in same.items():
            if not equal:
                raise ValueError(
                    f"{self.path} comes from a fit with other {what}, so it cannot be resumed; "
                    "repeat the same fit, or choose another path"
                )
        return stored

    @property
    def _validated_by(self) -> str:
        """The metric's name, and a checksum of the links that it reads."""
        validation, val = self.fit.validation, self.fit.val
        if validation is None:
            return ""
        links = b"" if val is None else val.links.index.numpy().tobytes()
        return f"{validation.name} {zlib.crc32(links)}"


def _same_links(a: Links, b: Links) -> bool:
    def outline(links: Links) -> list[Any]:
        ids = [n.size if n.ids is None else n.ids.tolist() for n in (links.src, links.dst)]
        return [links.kind, ids, list(links.columns())]

    if outline(a) != outline(b) or not a.index.equal(b.index):
        return False
    return all(column.equal(b.columns()[name]) for name, column in a.columns().items())


def _same_descriptions(a: EventLog, b: EventLog) -> bool:
    ours, theirs = descriptions_of(a), descriptions_of(b)
    if [(d.name, d.matrix.shape) for d in ours] != [(d.name, d.matrix.shape) for d in theirs]:
        return False
    differences = (x.matrix - y.matrix for x, y in zip(ours, theirs, strict=True))
    return not any(np.nan_to_num(difference.data).any() for difference in differences)
