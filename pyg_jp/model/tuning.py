"""Searches the few settings that matter, on validation links."""

import statistics
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from tqdm.auto import tqdm

from pyg_jp.data import hold_out
from pyg_jp.data.links import Links
from pyg_jp.evaluation.validation import CustomMetric, Validation, validation_of
from pyg_jp.model import memory, paper
from pyg_jp.model.combining import fit_combiner
from pyg_jp.model.defaults import checked
from pyg_jp.model.fitted import Fitted
from pyg_jp.model.fitting import Fit, unseen_part
from pyg_jp.ops.checks import DivergenceError, check_count
from pyg_jp.ops.sharding import Shards
from pyg_jp.scorers.base import Scorer
from pyg_jp.scorers.factors import Factors
from pyg_jp.settings import Settings
from pyg_jp.signals.embedding import decay
from pyg_jp.signals.embedding.loop import Run
from pyg_jp.signals.evidence import Evidence
from pyg_jp.signals.pipeline import Pipeline

#: The most fits that ``tune=True`` makes before the final one.
BUDGET = 15
#: A change must gain this many standard errors. With fewer, small validation sets mislead.
CONFIDENCE = 2.5
#: The metric is read on this many parts of the links, to see how noisy it is.
PARTS = 10

Change = dict[str, Any]
Move = Callable[[Settings], Change]


def tune(
    fit: Fit, given: dict[str, Any], metric: str | CustomMetric | None, budget: int
) -> tuple[Settings, pd.DataFrame]:
    """The best settings, and the trials. Without a validation, a tenth of the links become one."""
    log, held, validation, seed = fit.log, fit.val, fit.validation, fit.settings.seed
    if "embedding" not in fit.settings.signals:
        raise ValueError('tune searches the embedding\'s settings; add "embedding" to signals')
    memory.check(log.links, fit.settings, fit.shards)
    if validation is None:
        generator = torch.Generator().manual_seed(seed)
        held = hold_out.for_tuning(log.links, fit.schema.forecast, generator)
        log, validation = log.without_links(held.links), validation_of(metric, held, seed)
    shared: list[Pipeline] = []

    def scorer(settings: Settings, trained: dict[str, Tensor]) -> Scorer:
        if held is None or len(settings.signals) == 1:
            return Factors(trained["src"], trained["dst"])
        evidence = Evidence(log, settings, fit.shards, trained)
        if not shared:
            shared.append(Pipeline.fit(evidence))
        pipeline = shared[0].with_embedding(evidence)
        combiner = fit_combiner(pipeline, unseen_part(held, pipeline), network=False)
        return Fitted(fit.schema, pipeline, combiner).scorer

    search = Search(log.links, fit.shards, validation, scorer, given, budget)
    best = search.run(decay.carried(fit.settings, given, fit.log.links, log.links))
    if fit.validation is None:  # The final graph is denser, and no validation stops its run.
        best = decay.carried(search.stopped, given, log.links, fit.log.links)
    return best, search.trials()


class Search:
    """Tries changes to the settings, and keeps the best. ``pinned`` ones are never changed.

    A trial is judged by the ``scorer`` that its embedding becomes a part of.
    """

    def __init__(
        self,
        links: Links,
        shards: Shards,
        validation: Validation,
        scorer: Callable[[Settings, dict[str, Tensor]], Scorer],
        pinned: Mapping[str, Any],
        budget: int,
    ) -> None:
        check_count("tune", budget, least=1)
        self.links, self.shards, self.validation = links, shards, validation
        self.scorer, self.pinned, self.budget = scorer, pinned, budget
        self.rows: list[dict[str, Any]] = []
        self.tried: list[Settings] = []
        self.best: Settings
        self.best_value, self.best_parts, self.best_row = -float("inf"), list[float](), 0
        #: The best settings, with the number of steps that their trial found.
        self.stopped: Settings

    def run(self, settings: Settings) -> Settings:
        self.best, self.paper = settings, settings.method != "auto"
        if self.paper:
            for change in paper.grid(settings):
                # A rate that the user gave needs no other pace of validation either.
                fixed = {*self.pinned, "eval_every"} if "lr" in self.pinned else self.pinned
                self._try({name: value for name, value in change.items() if name not in fixed})
        else:
            self._try({})
            for moves in _moves(self.links):
                self._follow(moves)
            if self.best != settings:  # Where no large move helped, a small one will not.
                self._follow([_decay(1.2), _decay(1 / 1.2)])
        if not self.best_parts:
            raise DivergenceError(min(trial.lr for trial in self.tried))
        return self.best

    def trials(self) -> pd.DataFrame:
        """One row a trial, with the settings that differ between trials."""
        table = pd.DataFrame(map(vars, self.tried))
        table = table.loc[:, table.astype(str).nunique() > 1].join(pd.DataFrame(self.rows))
        return table.assign(chosen=table.index == self.best_row)

    def _follow(self, moves: list[Move]) -> None:
        """Repeats a move while it helps. Its opposite is tried only if it clearly hurt."""
        for move in moves:
            before, parts = self.best, self._try(move(self.best))
            while parts is self.best_parts:
                parts = self._try(move(self.best))
            level = parts and not _above(self.best_parts, parts)
            if level or self.best is not before:
                return

    def _try(self, change: Change) -> list[float]:
        """The parts of the trial's metric, which become ``best_parts`` if it wins, or none."""
        if len(self.tried) >= self.budget or any(name in self.pinned for name in change):
            return []
        try:
            settings = checked(replace(self.best, **change))
        except ValueError:  # It clashes with a pinned setting.
            return []
        if decay.is_automatic(self.links, self.pinned):  # Each depth and loss needs its own.
            settings = decay.matched(self.best, self.links, settings, self.links)
        if settings in self.tried:
            return []
        self.tried.append(settings)
        run, value, parts = Run(self.links, settings, self.shards), float("nan"), []
        try:
            # An annealed run is judged at its end, as a refit without validation would be.
            run.train(self.validation if settings.optimizer == "sgd" else None)
            scorer = self.scorer(settings, run.finish())
            value, parts = self.validation(scorer), self.validation.parts(scorer, PARTS)
        except DivergenceError:
            pass
        self.rows.append({self.validation.name: value})
        if run.shards.rank == 0 and sys.stderr.isatty():
            shown = ", ".join(f"{name}={setting}" for name, setting in change.items())
            line = f"trial {len(self.rows)}: {self.validation.name} {value:.4f}"
            tqdm.write(f"{line} with {shown or 'the defaults'}", sys.stderr)
        if value > self.best_value and (self.paper or self._beyond_noise(parts)):
            self.best, self.best_value, self.best_parts = settings, value, parts
            self.best_row, self.stopped = len(self.rows) - 1, run.stopped
        return parts

    def _beyond_noise(self, parts: list[float]) -> bool:
        return not self.best_parts or _above(parts, self.best_parts)


def _above(new: list[float], old: list[float]) -> bool:
    """Whether one trial's parts are higher than another's by more than their noise."""
    gains = [a - b for a, b in zip(new, old, strict=False)]
    noise = statistics.stdev(gains) / len(gains) ** 0.5 if len(gains) > 1 else 0
    return bool(gains) and statistics.mean(gains) > CONFIDENCE * noise


def _decay(factor: float) -> Move:
    return lambda r: {"weight_decay": decay.rounded(r.weight_decay * factor)}


def _moves(links: Links) -> list[list[Move]]:
    """Groups of opposite moves, the most sensitive setting first."""

    def layers(factor: float) -> Move:
        return lambda r: {"num_layers": min(round((r.num_layers + 1) * factor) - 1, 16)}

    def loss(r: Settings) -> Change:
        if r.loss == "softmax":
            return {"loss": "bpr"} if links.kind == "bipartite" else {}
        return {"loss": "softmax", "negatives": "uniform", "neg_weight": 1.0}

    def signs(r: Settings) -> Change:
        return {"negative_dims": r.embedding_dim // 2}

    def bias(r: Settings) -> Change:
        return {"bias": not r.bias}

    coarse: list[list[Move]]
    if links.kind == "bipartite":  # Its two sides can always make up for signs.
        coarse = [[_decay(1 / 1.5), _decay(1.5)], [bias], [layers(0.7), layers(1.5)]]
    else:
        coarse = [[_decay(2), _decay(1 / 2)], [signs], [layers(0.55), layers(1.6)], [bias]]
    return [*coarse, [loss]]
