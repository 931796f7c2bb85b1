"""The one training loop."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm

from pyg_jp.data.links import Links
from pyg_jp.evaluation.validation import Validation
from pyg_jp.nn.graph import Graph
from pyg_jp.nn.score import alone
from pyg_jp.ops.checks import DivergenceError
from pyg_jp.ops.memory import empty, recycling, zeros
from pyg_jp.ops.precision import no_autocast
from pyg_jp.ops.sharding import Shards
from pyg_jp.scorers.factors import Factors
from pyg_jp.settings import Settings
from pyg_jp.signals.embedding.build import factors_of, graph_of, model_of, model_with, state_of
from pyg_jp.signals.embedding.history import Progress
from pyg_jp.signals.embedding.recorder import Recorder
from pyg_jp.signals.embedding.start import smoothed

#: The momentum is short because a fit is. The second moment must outlast the gaps between the
#: rare, large pushes of a grouped loss: a short one clips them, and the steady pull then wins.
BETAS = (0.5, 0.999)
#: With every non-link as a negative nothing is sampled, and a short memory converges sooner.
EXACT_BETAS = (0.5, 0.9)
MOMENTS = ("exp_avg", "exp_avg_sq")

#: Seconds before the progress bar appears, so that short fits show none.
BAR_DELAY = 0.5

#: Gets each step's row of the history, and returns True to stop the run.
Callback = Callable[[dict[str, Any]], bool | None]
#: ``embedding.weight``, and ``bias`` if there is one.
Parameters = dict[str, Tensor]


class Run:
    """The training of one embedding, from a seeded start or from given parameters."""

    def __init__(
        self, links: Links, settings: Settings, shards: Shards, start: Parameters | None = None
    ) -> None:
        self.began = time.perf_counter()
        self.links, self.settings, self.shards = links, settings, shards
        self.steps = settings.max_steps if settings.steps is None else settings.steps
        self.patience = settings.patience if settings.steps is None else math.inf
        columns = shards.columns(settings.embedding_dim)
        all_reduce = shards.all_reduce if shards.count > 1 else alone
        # Without nodes at first, as the model would draw a start of its own.
        self.model = model_of(settings, 0, columns, all_reduce).to(shards.device)
        self.model.num_nodes = self.model.embedding.num_embeddings = self.graph.num_nodes
        self.parameters = dict(self.model.named_parameters())
        for parameter in self.parameters.values():
            parameter.data = zeros((self.graph.num_nodes, *parameter.shape[1:]), parameter)
        self._assign(shards.own(start or self._start()))
        self.optimizer = None
        if settings.optimizer == "adam":
            betas = EXACT_BETAS if settings.negatives == "all" else BETAS
            self.optimizer = torch.optim.Adam(
                self.parameters.values(), settings.lr, betas, eps=1e-4, fused=True
            )
            self._start_moments()
        self.progress, self.best = Progress(), Parameters()
        #: While some links are held out, this scales the summed loss to that of all of them.
        self.loss_scale = 1.0

    @cached_property
    def graph(self) -> Graph:
        return graph_of(self.links, self.settings, self.shards.device)

    def train(
        self,
        validation: Validation | None = None,
        record: bool = False,
        *callbacks: Callback | None,
        until: float = 1.0,
    ) -> "Run":
        """Takes steps ``until`` this share of them is done, or until something stops the run."""
        history = self.progress.history
        # The clock counts preparation and steps, but neither validation nor callbacks.
        seconds = history[-1]["seconds"] if history else time.perf_counter() - self.began
        quiet = True if self.shards.rank else None  # None shows the bar on a terminal only.
        look = {"desc": "fit", "disable": quiet, "leave": False, "delay": BAR_DELAY}
        with tqdm(total=self.steps, initial=len(history), **look) as bar, recycling():
            while len(history) < int(until * self.steps) and self.progress.stale < self.patience:
                started = time.perf_counter()
                measured = self._step(record)
                seconds += time.perf_counter() - started
                row = {"step": len(history) + 1, "seconds": seconds} | measured
                history.append(row)
                due = row["step"] % self.settings.eval_every == 0 or row["step"] == self.steps
                if validation and due:
                    row[validation.name] = self._validate(validation)
                    bar.set_postfix({validation.name: row[validation.name]}, refresh=False)
                bar.update()
                stops = [callback(dict(row)) for callback in callbacks if callback]
                if self.shards.any(any(stops)):
                    self.patience = 0  # Which also ends any later stretch of this run.
        if history:  # A loss that starts near chance has no reason to grow.
            kept = history[min(self.progress.best_step or len(history), len(history) - 1)]
            if kept["loss"] > self._highest_loss(history[0]["loss"]):
                raise DivergenceError(self.settings.lr)
        return self

    def finish(self) -> dict[str, Tensor]:
        """The best state if the run was validated, else the last, whole in every process."""
        self.optimizer = None
        self.model.zero_grad()
        self._assign(self.best)
        return self.state()

    @torch.no_grad()
    def state(self) -> dict[str, Tensor]:
        """The present parameters and rows, whole in every process."""
        model = self.model
        if self.shards.count > 1:
            whole = self.shards.gather(self.parameters, self.settings.embedding_dim)
            model = model_with(self.settings, whole).to(self.shards.device)
            if model.bias is not None:  # The first process has it, and the others have zeros.
                self.shards.all_reduce(model.bias)
        state = state_of(model, self.graph)
        self._checked(Factors(state["src"], state["dst"]))
        return state

    def move_to(self, links: Links) -> None:
        """Goes on with other links between the same nodes."""
        self.loss_scale = 1.0
        if links is not self.links:
            self.links = links
            del self.graph

    @property
    def stopped(self) -> Settings:
        """The settings that repeat this run without its validation."""
        if self.best and self.settings.optimizer == "sgd":  # Only its length restrains such a fit.
            return replace(self.settings, max_steps=self.progress.best_step)
        return self.settings

    def snapshot(self) -> dict[str, Tensor]:
        """The parameters, the best ones and Adam's moments, whole in the first process."""
        tensors = {f"best/{name}": value for name, value in self.best.items()}
        for name, parameter in self.parameters.items():
            tensors[name] = parameter
            for moment in MOMENTS if self.optimizer else ():
                tensors[f"{moment}/{name}"] = self.optimizer.state[parameter][moment]  # type: ignore[union-attr]
        return self.shards.gather(tensors, self.settings.embedding_dim)

    def resume(self, snapshot: dict[str, Tensor], progress: Progress) -> None:
        tensors, steps = self.shards.own(snapshot), len(progress.history)
        self.progress, self.model.steps_taken = progress, steps
        self._assign({name: tensors[name] for name in self.parameters})
        for name, parameter in self.parameters.items():
            if progress.best_value is not None:
                self.best[name] = tensors[f"best/{name}"]
            if self.optimizer:
                state = {m: tensors[f"{m}/{name}"].clone() for m in MOMENTS}
                self.optimizer.state[parameter] = state | {"step": parameter.new_tensor(steps)}

    def _step(self, record: bool) -> dict[str, float]:
        if self.optimizer:
            # The full rate for half the run. Then it fades, which averages the noise out.
            left = 1 - len(self.progress.history) / self.steps
            self.optimizer.param_groups[0]["lr"] = self.settings.lr * min(1, 2 * left)
        recorder = Recorder(self.model.embedding.weight) if record else None
        try:
            loss = float(self.model.step(self.graph, optimizer=self.optimizer, observer=recorder))
        except DivergenceError:
            loss = math.nan  # Raised below, with the rate that the user set.
        if not math.isfinite(loss):
            raise DivergenceError(self.settings.lr)
        loss *= self.loss_scale
        if recorder is None:
            return {"loss": loss}
        norms = {k: float(self.shards.all_reduce(v).sqrt()) for k, v in recorder.squares.items()}
        return {"loss": loss} | recorder.means() | norms

    def _highest_loss(self, first: float) -> float:
        """Beyond this, a run has diverged.

        Adam moves every entry by about its rate, however small the gradient. So a node without
        links swings around zero, and the decay of many such can far outweigh a few links' loss.
        """
        settings = self.settings
        idle = int((self.graph.degree == 0).sum())
        decay_at_one = settings.weight_decay * settings.embedding_dim
        decay_at_one += settings.bias_decay * settings.bias
        return 10 * (abs(first) + self.links.num_links + 10) + idle * decay_at_one / 2

    def _validate(self, validation: Validation) -> float:
        progress = self.progress
        value = validation(self._checked(factors_of(self.model, self.graph)))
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

    def _checked(self, embedding: Factors) -> Factors:
        if not embedding.finite():
            raise DivergenceError(self.settings.lr)
        return embedding

    @torch.no_grad()
    @no_autocast()
    @recycling()
    def _start(self) -> Parameters:
        """Whole rows, drawn on the CPU, so that every device and sharding has the same start."""
        settings = self.settings
        generator = torch.Generator().manual_seed(settings.seed)
        x = empty(self.graph.num_nodes, settings.embedding_dim, torch.float32)
        x = x.normal_(generator=generator).to(self.shards.device)
        if self.links.kind == "bipartite" and settings.method == "auto":
            x = smoothed(x, self.graph, self.model.conv.hop)
        return {"embedding.weight": x.mul_(settings.init_std)}

    def _start_moments(self) -> None:
        """Adam would make them itself, in memory that takes longer to get."""
        assert self.optimizer
        for parameter in self.parameters.values():
            state = {moment: zeros(parameter.shape, parameter) for moment in MOMENTS}
            self.optimizer.state[parameter] = state | {"step": parameter.new_zeros(())}

    def _assign(self, values: Parameters) -> None:
        for name, value in values.items():
            self.parameters[name].copy_(value)
