"""What goes into a checkpoint: a fitted model, or a run that can be resumed from it."""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pyg_jp.data.links import Links
from pyg_jp.data.splits import HeldOut
from pyg_jp.evaluation.validation import Validation
from pyg_jp.serving import checkpoint
from pyg_jp.training.fitted import Fitted, graph_of
from pyg_jp.training.history import History
from pyg_jp.training.loop import Progress, Run
from pyg_jp.training.options import Options
from pyg_jp.training.recipe import Recipe


@dataclass(frozen=True)
class Stored:
    options: Options
    links: Links
    recipe: Recipe
    progress: Progress
    #: The parameters. In the middle of a run, all of ``Run.snapshot``.
    tensors: dict[str, Tensor]
    #: In the middle of a run, what validates it, or "" if nothing does.
    running: str | None = None

    def write(self, path: Path) -> None:
        description = {
            "options": vars(self.options),
            "recipe": self.recipe.settings,
            "progress": vars(self.progress),
            "running": self.running,
        }
        checkpoint.write(path, self.links, description, self.tensors)

    @staticmethod
    def read(path: Path) -> "Stored":
        links, description, tensors = checkpoint.read(path)
        options, progress = Options(**description["options"]), Progress(**description["progress"])
        if isinstance(options.edge_type, list):
            options = replace(options, edge_type=tuple(options.edge_type))
        progress.history = History(progress.history)
        recipe = Recipe(**description["recipe"])
        return Stored(options, links, recipe, progress, tensors, description["running"])

    def fitted(self, device: torch.device) -> Fitted:
        prefix = "best/" if "best/embedding.weight" in self.tensors else ""
        names = ["embedding.weight", "bias"][: 1 + self.recipe.bias]
        parameters = {name: self.tensors[prefix + name] for name in names}
        graph = graph_of(self.links, self.recipe, device)
        return Fitted.of(self.links, self.recipe, graph, parameters)


@dataclass(frozen=True)
class Autosave:
    """Writes a run to ``path`` every few steps, and takes it up again from there."""

    path: Path
    every: int
    run: Run
    options: Options
    validation: Validation | None
    held: HeldOut | None

    @property
    def metric(self) -> str:
        """What the run is validated by, and on."""
        links = b"" if self.held is None else self.held.links.index.numpy().tobytes()
        return f"{self.validation.name} {zlib.crc32(links)}" if self.validation else ""

    def __call__(self, row: dict[str, Any]) -> None:
        run = self.run
        if row["step"] % self.every == 0:
            tensors = run.snapshot()
            if run.shards.rank == 0:
                stored = Stored(
                    self.options, run.links, run.recipe, run.progress, tensors, self.metric
                )
                stored.write(self.path)

    def resume(self) -> None:
        """Continues from the file. Where there is none yet, the run starts from its beginning."""
        run, stored = self.run, Stored.read(self.path) if self.path.exists() else None
        if run.shards.any(stored is None) and run.shards.any(stored is not None):
            raise ValueError(f"only some processes see {self.path}; put it on a shared disk")
        if stored is None:
            return
        ended, name = stored.running is None, self.validation and self.validation.name
        # A fit that has ended may have shortened its recipe to its best step.
        recipe = replace(stored.recipe, max_steps=run.recipe.max_steps) if ended else stored.recipe
        same = {
            "links": _same_links(stored.links, run.links),
            "settings": (recipe, stored.options) == (run.recipe, self.options),
            "validation": stored.running == self.metric
            or (ended and (not name or any(name in row for row in stored.progress.history))),
        }
        for what in (key for key, equal in same.items() if not equal):
            raise ValueError(
                f"{self.path} comes from a fit with other {what}, so it cannot be resumed; "
                "repeat the same fit, or choose another path"
            )
        if stored.running is None:
            run.adopt(stored.tensors, stored.progress, stored.recipe)
        else:
            run.resume(stored.tensors, stored.progress)


def _same_links(a: Links, b: Links) -> bool:
    def key(links: Links) -> list[Any]:
        ids = [n.size if n.ids is None else n.ids.tolist() for n in (links.src, links.dst)]
        return [links.kind, ids, links.weight is None]

    if key(a) != key(b) or not a.index.equal(b.index):
        return False
    return a.weight is None or b.weight is None or a.weight.equal(b.weight)
