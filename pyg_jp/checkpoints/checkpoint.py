"""What a checkpoint holds: a fitted model, or a run that can be resumed from it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pyg_jp.checkpoints import file
from pyg_jp.data.links import Links
from pyg_jp.fitted import Fitted
from pyg_jp.scorers.base import Evidence
from pyg_jp.settings import Settings, checked_names
from pyg_jp.training.history import History
from pyg_jp.training.loop import Progress


@dataclass(frozen=True)
class Checkpoint:
    #: The settings that the user gave.
    given: dict[str, Any]
    links: Links
    settings: Settings
    progress: Progress
    #: The scorer's state. In the middle of a run, all of ``Run.snapshot``.
    tensors: dict[str, Tensor]
    #: In the middle of a run, what validates it, or "" if nothing does.
    running: str | None = None
    untrained: int = 0

    def write(self, path: Path) -> None:
        description = {"settings": vars(self.settings), "progress": vars(self.progress)}
        rest = {"given": self.given, "running": self.running, "untrained": self.untrained}
        file.write(path, self.links, description | rest, self.tensors)

    @staticmethod
    def read(path: Path) -> "Checkpoint":
        version, links, description, tensors = file.read(path)
        parts = _from_version_1(description) if version == 1 else description
        parts["given"] = checked_names(parts["given"])
        parts["settings"] = Settings(**checked_names(parts["settings"]))
        history = History(parts["progress"].pop("history"))
        parts["progress"] = Progress(history, **parts["progress"])
        return Checkpoint(links=links, tensors=tensors, **parts)

    def fitted(self, device: torch.device) -> Fitted:
        best = {n.removeprefix("best/"): v for n, v in self.tensors.items() if "best/" in n}
        evidence = Evidence(self.links, self.settings, device, self.tensors | best)
        return Fitted.of(evidence, untrained=self.untrained)


def _from_version_1(description: dict[str, Any]) -> dict[str, Any]:
    """It knew no signal but the embedding, and kept four settings apart, as "options"."""
    options, recipe = description.pop("options"), description.pop("recipe")
    given = options.pop("given") | options
    return description | {"given": given, "settings": recipe | options | {"signals": ["embedding"]}}
