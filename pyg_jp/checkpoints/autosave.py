"""Saves a fit as it goes, and takes it up again."""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pyg_jp.checkpoints.checkpoint import Checkpoint
from pyg_jp.checkpoints.file import check_writable
from pyg_jp.data.features import Context
from pyg_jp.data.labels import HeldOut
from pyg_jp.data.links import Links
from pyg_jp.ops.checks import check_count
from pyg_jp.ops.sharding import Shards
from pyg_jp.settings import Settings


@dataclass(frozen=True)
class Autosave:
    path: Path
    every: int
    given: dict[str, Any]
    #: The name of the validation metric, or "", and the links that it reads.
    metric: str
    held: HeldOut | None

    def __post_init__(self) -> None:
        check_count("checkpoint_every", self.every, least=1)
        check_writable(self.path)

    def resumable(
        self, links: Links, context: Context, tuned: Settings | None, shards: Shards
    ) -> Checkpoint | None:
        """The same fit as it was last saved, or None where there is no file yet."""
        stored = Checkpoint.read(self.path) if self.path.exists() else None
        if shards.any(stored is None) and shards.any(stored is not None):
            raise ValueError(f"only some processes see {self.path}; put it on a shared disk")
        if stored is None:
            return None
        read = not self.metric or any(self.metric in row for row in stored.progress.history)
        # A fit that has ended may have shortened `max_steps` to its best step.
        chosen = tuned is None or replace(stored.settings, max_steps=tuned.max_steps) == tuned
        blind = not {"features", "relations"} & set(stored.settings.signals)
        same = {
            "links": _same_links(Links.of(stored.events), links),
            "features": _same_features(stored.context, context) or blind,
            "settings": stored.given == self.given and chosen,
            "validation": read if stored.running is None else stored.running == self.reads,
        }
        for what in (key for key, equal in same.items() if not equal):
            raise ValueError(
                f"{self.path} comes from a fit with other {what}, so it cannot be resumed; "
                "repeat the same fit, or choose another path"
            )
        return stored

    @property
    def reads(self) -> str:
        """What the run is validated by, and on."""
        links = b"" if self.held is None else self.held.links.index.numpy().tobytes()
        return f"{self.metric} {zlib.crc32(links)}" if self.metric else ""


def _same_links(a: Links, b: Links) -> bool:
    def key(links: Links) -> list[Any]:
        ids = [n.size if n.ids is None else n.ids.tolist() for n in (links.src, links.dst)]
        return [links.kind, ids, list(links.columns())]

    columns = zip([a.index, *a.columns().values()], [b.index, *b.columns().values()], strict=True)
    return key(a) == key(b) and all(ours.equal(theirs) for ours, theirs in columns)


def _same_features(a: Context, b: Context) -> bool:
    ours, theirs = ([(one.name, one.matrix.shape) for one in c.features] for c in (a, b))
    pairs = zip(a.features, b.features, strict=True)
    return ours == theirs and not any((x.matrix != y.matrix).nnz for x, y in pairs)
