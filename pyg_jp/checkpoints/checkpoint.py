"""What a checkpoint holds: a fitted model, or a run that can be resumed from it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyg_jp.checkpoints import file
from pyg_jp.data.events import Events
from pyg_jp.data.features import Context, Features
from pyg_jp.data.links import Links
from pyg_jp.data.matrices import check_matrices, from_tensors, to_tensors
from pyg_jp.data.nodes import Nodes
from pyg_jp.model.fitted import Fitted, Lessons
from pyg_jp.settings import Settings, checked_names
from pyg_jp.signals.base import Evidence
from pyg_jp.signals.embedding.history import History, Progress
from pyg_jp.signals.embedding.scorer import Restored


@dataclass(frozen=True)
class Checkpoint:
    #: The settings that the user gave.
    given: dict[str, Any]
    events: Events
    context: Context
    settings: Settings
    lessons: Lessons
    progress: Progress
    #: ``Fitted.state``. In the middle of a run, ``Run.snapshot``.
    tensors: dict[str, Tensor]
    #: In the middle of a run, what validates it, or "" if nothing does.
    running: str | None = None
    untrained: int = 0
    unfitted: int = 0

    @staticmethod
    def of(fitted: Fitted, given: dict[str, Any], history: History) -> "Checkpoint":
        known = fitted.events, fitted.context, fitted.settings, fitted.lessons
        counts = fitted.untrained, fitted.unfitted
        return Checkpoint(given, *known, Progress(history), fitted.state(), None, *counts)

    def write(self, path: Path) -> str:
        """Returns the file's checksum."""
        context, tensors = _split_context(self.context)
        parts = {name: vars(getattr(self, name)) for name in ("settings", "lessons", "progress")}
        parts |= {
            name: getattr(self, name) for name in ("given", "running", "untrained", "unfitted")
        }
        return _write(path, self.events, parts | {"context": context}, self.tensors | tensors)

    @staticmethod
    def read(path: Path) -> "Checkpoint":
        version, events, description, tensors = _read(path)
        check_matrices(tensors)
        parts = _from_version_1(description) if version == 1 else description
        parts["given"] = checked_names(parts["given"])
        parts["settings"] = Settings(**checked_names(parts["settings"]))
        parts["lessons"] = Lessons(**parts["lessons"])
        parts["context"] = _joined_context(parts["context"], tensors)
        history = History(parts["progress"].pop("history"))
        parts["progress"] = Progress(history, **parts["progress"])
        return Checkpoint(events=events, tensors=tensors, **parts)

    def fitted(self, device: torch.device) -> Fitted:
        links, settings, embedding = Links.of(self.events), self.settings, None
        if "embedding" in settings.signals:
            embedding = Restored(links, settings, device, self.tensors | self._under("best/"))
        features, kept = self.context.features, self._under("kept/")
        evidence = Evidence(links, settings, device, features, embedding, kept)
        return Fitted(
            evidence, self.events, self.context, self.lessons, self.untrained, self.unfitted
        )

    def _under(self, prefix: str) -> dict[str, Tensor]:
        return {n.removeprefix(prefix): v for n, v in self.tensors.items() if n.startswith(prefix)}


def _write(
    path: Path, links: Events, description: dict[str, Any], tensors: dict[str, Tensor]
) -> str:
    sides = [links.src, links.dst] if links.kind == "bipartite" else [links.src]
    description = description | {"kind": links.kind, "ends": links.ends, "neutral": links.neutral}
    description |= {"nodes": [_describe(side) for side in sides]}
    columns = {"links/index": links.index, "links/weight": links.weight, "links/time": links.time}
    tensors = tensors | {name: value for name, value in columns.items() if value is not None}
    return file.write(path, description, tensors)


def _read(path: Path) -> tuple[int, Events, dict[str, Any], dict[str, Tensor]]:
    version, description, tensors, _ = file.read(path)
    sides = [
        Nodes(side["name"], side["size"], None if side["ids"] is None else pd.Index(side["ids"]))
        for side in description.pop("nodes")
    ]
    index = tensors.pop("links/index")
    weight, time = (tensors.pop(f"links/{n}", None) for n in ("weight", "time"))
    kind, ends = description.pop("kind"), tuple(description.pop("ends"))
    links = Events(
        kind, sides[0], sides[-1], index, weight, time, ends, description.pop("neutral", None)
    )
    return version, links, description, tensors


def _describe(nodes: Nodes) -> dict[str, Any]:
    ids = None if nodes.ids is None else nodes.ids.tolist()
    for one in ids or ():
        if not isinstance(one, str | int | float | np.number):  # A tuple would come back a list.
            raise ValueError(f"the id {one!r} cannot be saved; make ids strings or numbers")
    return {"name": nodes.name, "size": nodes.size, "ids": ids}


def _split_context(context: Context) -> tuple[dict[str, Any], dict[str, Tensor]]:
    features, tensors = [], dict[str, Tensor]()
    for number, one in enumerate(context.features):
        features.append({name: value for name, value in vars(one).items() if name != "matrix"})
        tensors |= to_tensors(f"features/{number}", one.matrix)
    tables = {
        side: [[str(name), [_cell(value) for value in table[name].tolist()]] for name in table]
        for side, table in context.tables.items()
    }
    return vars(context) | {"features": features, "tables": tables}, tensors


def _cell(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return value
    return None if pd.isna(value) is True else str(value)


def _joined_context(parts: dict[str, Any], tensors: dict[str, Tensor]) -> Context:
    features = tuple(
        Features(
            matrix=from_tensors(f"features/{n}", tensors), **one | {"sides": tuple(one["sides"])}
        )
        for n, one in enumerate(parts["features"])
    )
    tables = {side: pd.DataFrame(dict(t), dtype=object) for side, t in parts["tables"].items()}
    return Context(features, tables, tuple(parts["unused"]), parts["forecast"])


def _from_version_1(description: dict[str, Any]) -> dict[str, Any]:
    """It knew no signal but the embedding, and kept four settings apart, as "options"."""
    options, recipe = description.pop("options"), description.pop("recipe")
    given, settings = options.pop("given") | options, recipe | options | {"signals": ["embedding"]}
    added = {"lessons": {}, "context": vars(Context())}
    return description | added | {"given": given, "settings": settings}
