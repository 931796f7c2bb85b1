"""The one training loop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm

from pyg_jp.checks import DivergenceError
from pyg_jp.data.links import Links
from pyg_jp.evaluation.validation import Validation
from pyg_jp.nn.graph import Graph
from pyg_jp.nn.kernel import Workspace, on_huge_pages
from pyg_jp.training.fitted import Fitted, Parameters, factors_of, graph_of
from pyg_jp.training.history import History, Recorder
from pyg_jp.training.recipe import Recipe
from pyg_jp.training.sharding import Shards

#: Adam's memory is short because a fit is: with (0.9, 0.99) it needs twice the steps.
BETAS = (0.5, 0.9)

#: Seconds before the progress bar appears, so that short fits show none.
BAR_DELAY = 0.5

#: Gets each step's row of the history, and returns True to stop the run.
Callback = Callable[[dict[str, Any]], bool | None]


@dataclass
class Progress:
    """What a run has seen so far. With the tensors of ``Run.snapshot``, enough to resume it."""

    history: History = field(default_factory=History)
    best_value: float | None = None
    best_step: int = 0
    stale: int = 0


class Run:
    """One fit, from a seeded start or from given parameters.

    Args:
        steps: Runs exactly this many. By default ``recipe.max_steps``, or until validation stalls.
    """

    def __init__(
        self,
        links: Links,
        recipe: Recipe,
        seed: int,
        shards: Shards,
        steps: int | None = None,
        start: Parameters | None = None,
        betas: tuple[float, float] = BETAS,
    ) -> None:
        self.began = time.perf_counter()
        self.links, self.recipe, self.shards = links, recipe, shards
        self.steps = recipe.max_steps if steps is None else steps
        self.patience = recipe.patience if steps is None else math.inf
        self.graph = graph_of(links, recipe, shards.device)
        self.model = recipe.model(self.graph, seed, shards.columns(recipe.embedding_dim))
        self.model.total = shards.total if shards.count > 1 else None
        if shards.device.type == "cpu":
            self.model.embedding.weight.data = on_huge_pages(self.model.embedding.weight)
        self.parameters = dict(self.model.named_parameters())
        if start is None:
            self._draw_start(seed)
        else:
            self._assign(shards.own(start))
        self.optimizer = None
        if recipe.optimizer == "adam":
            self.optimizer = torch.optim.Adam(
                self.parameters.values(), recipe.lr, betas, eps=1e-4, fused=True
            )
        self.progress, self.best = Progress(), Parameters()

    @cached_property
    def tiled(self) -> Graph:
        """The graph as steps read it. The fitted model keeps the plain one, which is smaller."""
        if self.shards.device.type != "cpu":
            return self.graph
        model, targets = self.model, self.recipe.loss == "softmax" and not self.recipe.bias
        norm = model.conv.method.norm if model.num_layers else None
        return self.graph.tiled(model.embedding_dim, norm, targets)

    def train(
        self,
        validation: Validation | None = None,
        record: bool = False,
        *callbacks: Callback | None,
    ) -> "Run":
        history = self.progress.history
        # The clock counts preparation and steps, but neither validation nor callbacks.
        seconds = history[-1]["seconds"] if history else time.perf_counter() - self.began
        quiet = True if self.shards.rank else None  # None shows the bar on a terminal only.
        with tqdm(
            desc="fit",
            total=self.steps,
            initial=len(history),
            disable=quiet,
            leave=False,
            delay=BAR_DELAY,
        ) as bar:
            while len(history) < self.steps and self.progress.stale < self.patience:
                started = time.perf_counter()
                measured = self._step(record)
                seconds += time.perf_counter() - started
                row = {"step": len(history) + 1, "seconds": seconds} | measured
                history.append(row)
                due = row["step"] % self.recipe.eval_every == 0 or row["step"] == self.steps
                if validation and due:
                    row[validation.name] = self._validate(validation)
                    bar.set_postfix({validation.name: row[validation.name]}, refresh=False)
                bar.update()
                stops = [callback(dict(row)) for callback in callbacks if callback]
                if self.shards.any(any(stops)):
                    break
        if history:  # A loss that starts near chance has no reason to grow.
            kept = history[min(self.progress.best_step or len(history), len(history) - 1)]
            if kept["loss"] > 10 * (abs(history[0]["loss"]) + self.links.num_links + 10):
                raise DivergenceError(self.recipe.lr)
        return self

    def finish(self) -> Fitted:
        """The best state if the run was validated, else the last, whole in every process."""
        self.optimizer, self.tiled = None, self.graph
        self.model.zero_grad()
        self.model.workspace = Workspace()
        self._assign(self.best)
        if self.links.kind == "bipartite" and self.recipe.method == "auto":
            self._average_idle_sources()
        recipe = self.recipe
        if self.best and recipe.optimizer == "sgd":
            # Only its length restrains such a fit, so a refit or an update must know the best one.
            recipe = replace(recipe, max_steps=self.progress.best_step)
        fitted = Fitted(self.links, recipe, self.graph, self.model)
        if self.shards.count > 1:
            whole = self.shards.gather(self.parameters, self.recipe.embedding_dim)
            fitted = Fitted.of(self.links, recipe, self.graph, whole)
            self.shards.share(fitted.model)
        if not fitted.factors.finite():
            raise DivergenceError(self.recipe.lr)
        return fitted

    def snapshot(self) -> dict[str, Tensor]:
        """The parameters, the best ones and Adam's moments, whole in the first process."""
        tensors = {f"best/{name}": value for name, value in self.best.items()}
        for name, parameter in self.parameters.items():
            tensors[name] = parameter
            for moment in ("exp_avg", "exp_avg_sq") if self.optimizer else ():
                tensors[f"{moment}/{name}"] = self.optimizer.state[parameter][moment]  # type: ignore[union-attr]
        return self.shards.gather(tensors, self.recipe.embedding_dim)

    def resume(self, snapshot: dict[str, Tensor], progress: Progress) -> None:
        tensors, steps = self.shards.own(snapshot), len(progress.history)
        self.progress, self.model.steps_taken = progress, steps
        self._assign({name: tensors[name] for name in self.parameters})
        for name, parameter in self.parameters.items():
            if progress.best_value is not None:
                self.best[name] = tensors[f"best/{name}"]
            if self.optimizer:
                state = {m: tensors[f"{m}/{name}"].clone() for m in ("exp_avg", "exp_avg_sq")}
                self.optimizer.state[parameter] = state | {"step": parameter.new_tensor(steps)}

    def adopt(self, parameters: Parameters, progress: Progress, recipe: Recipe) -> None:
        """Takes over the result of a run that has ended, leaving no step to do."""
        self._assign(self.shards.own(parameters))
        self.progress, self.steps, self.recipe = progress, len(progress.history), recipe

    def _step(self, record: bool) -> dict[str, float]:
        if self.optimizer:
            # The full rate for half the run, then down to a tenth, which averages the noise out.
            left = 1 - len(self.progress.history) / self.steps
            self.optimizer.param_groups[0]["lr"] = self.recipe.lr * min(1, 0.1 + 1.8 * left)
        recorder = Recorder(self.model.embedding.weight) if record else None
        try:
            loss = float(self.model.step(self.tiled, optimizer=self.optimizer, observer=recorder))
        except DivergenceError:
            loss = math.nan  # Raised below, with the rate that the user set.
        if not math.isfinite(loss):
            raise DivergenceError(self.recipe.lr)
        if recorder is None:
            return {"loss": loss}
        norms = {k: float(self.shards.total(v).sqrt()) for k, v in recorder.squares.items()}
        return {"loss": loss} | recorder.means() | norms

    def _validate(self, validation: Validation) -> float:
        factors, progress = factors_of(self.model, self.graph), self.progress
        if not factors.finite():
            raise DivergenceError(self.recipe.lr)
        value = validation(factors)
        if math.isnan(value):
            raise ValueError("the validation metric gave NaN; make it return a number")
        # Plain descent from a small start lingers at chance, which is no reason to give up.
        first, last = progress.history[0]["loss"], progress.history[-1]["loss"]
        progress.stale += bool(self.optimizer) or not 0.98 * first < last <= first
        if progress.best_value is None or value > progress.best_value:
            progress.best_value, progress.best_step = value, len(progress.history)
            progress.stale = 0
            self.best = {name: parameter.clone() for name, parameter in self.parameters.items()}
        return value

    def _draw_start(self, seed: int) -> None:
        """Draws whole rows on the CPU, so that every device and sharding has the same start."""
        generator, width = torch.Generator().manual_seed(seed), self.recipe.embedding_dim
        columns = self.shards.columns(width)
        for rows in self.model.embedding.weight.split(2**14):
            drawn = torch.randn(len(rows), width, generator=generator, dtype=rows.dtype)
            rows.copy_(drawn[:, columns.start : columns.stop] * self.recipe.init_std)

    def _average_idle_sources(self) -> None:
        """A user without links has learned nothing. The average user's list beats a random one."""
        idle = self.links.degrees()[0].to(self.shards.device) == 0
        if idle.any():
            average = self.model.get_embedding(self.graph)[: len(idle)][~idle].mean(0)
            self.model.embedding.weight[: len(idle)][idle] = average / self.model.alpha[0]

    def _assign(self, values: Parameters) -> None:
        for name, value in values.items():
            self.parameters[name].copy_(value)
