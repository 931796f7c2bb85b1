"""Searches the few settings that matter, on validation links."""

import statistics
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from pyg_jp.checks import DivergenceError, check_count
from pyg_jp.data.links import Links
from pyg_jp.data.sampling import hold_out
from pyg_jp.evaluation.validation import CustomMetric, Validation
from pyg_jp.training import decay, paper
from pyg_jp.training.loop import Run
from pyg_jp.training.options import Options
from pyg_jp.training.recipe import Recipe
from pyg_jp.training.sharding import Shards

#: The most fits that ``tune=True`` makes before the final one.
BUDGET = 15
#: A change must gain this many standard errors. With fewer, small validation sets mislead.
CONFIDENCE = 2.5

Change = dict[str, Any]
Move = Callable[[Recipe], Change]


def tune(
    links: Links,
    recipe: Recipe,
    options: Options,
    shards: Shards,
    validation: Validation | None,
    metric: str | CustomMetric | None,
    budget: int,
) -> tuple[Recipe, pd.DataFrame]:
    """The best recipe, and the trials. Without a validation, a tenth of the links become one."""
    check_count("tune", budget, least=1)
    kept = links
    if validation is None:
        kept, held = hold_out(links, 0.1, seed=options.seed, negatives=False)
        validation = Validation.of(metric, held, options.seed)
    search = Search(
        lambda trial: Run(kept, trial, options.seed, shards, options.steps),
        validation,
        options.given,
        budget,
    )
    if kept is links:
        return search.run(recipe, links), search.trials()
    # The trials' graph is sparser than the refit's, which has no validation to stop it.
    search.run(decay.carried(recipe, options.given, links, kept), kept)
    return decay.carried(search.stopped, options.given, kept, links), search.trials()


class Search:
    """Tries changes to a recipe, and keeps the best. ``pinned`` settings are never changed."""

    def __init__(
        self,
        start: Callable[[Recipe], Run],
        validation: Validation,
        pinned: Mapping[str, Any],
        budget: int = BUDGET,
    ) -> None:
        self.start, self.validation, self.pinned, self.budget = start, validation, pinned, budget
        self.rows: list[dict[str, Any]] = []
        self.tried: list[Recipe] = []
        self.best: Recipe
        self.best_value, self.best_parts, self.best_row = -float("inf"), list[float](), 0
        #: The best recipe, with the number of steps that its trial found.
        self.stopped: Recipe

    def run(self, recipe: Recipe, links: Links) -> Recipe:
        self.best, self.links, self.paper = recipe, links, recipe.method != "auto"
        if self.paper:
            for change in paper.grid(recipe):
                # A rate that the user gave needs no other pace of validation either.
                fixed = {*self.pinned, "eval_every"} if "lr" in self.pinned else self.pinned
                self._try({name: value for name, value in change.items() if name not in fixed})
        else:
            self._try({})
            for moves in _moves(links):
                # The first move of a group that helps is repeated until it stops helping.
                helped = next((move for move in moves if self._try(move(self.best))), None)
                while helped and self._try(helped(self.best)):
                    pass
        if not self.best_parts:
            raise DivergenceError(min(trial.lr for trial in self.tried))
        return self.best

    def trials(self) -> pd.DataFrame:
        """One row a trial, with the settings that differ between trials."""
        table = pd.DataFrame([recipe.settings for recipe in self.tried])
        table = table.loc[:, table.astype(str).nunique() > 1].join(pd.DataFrame(self.rows))
        return table.assign(chosen=table.index == self.best_row)

    def _try(self, change: Change) -> bool:
        if len(self.tried) >= self.budget or any(name in self.pinned for name in change):
            return False
        try:
            recipe = replace(self.best, **change)
        except ValueError:  # It clashes with a pinned setting.
            return False
        if decay.is_automatic(self.links, self.pinned):  # Each depth and loss needs its own.
            recipe = decay.matched(self.best, self.links, recipe, self.links)
        if recipe in self.tried:
            return False
        self.tried.append(recipe)
        run, value, parts = self.start(recipe), float("nan"), []
        try:
            # An annealed run is judged at its end, as a refit without validation would be.
            run.train(self.validation if recipe.optimizer == "sgd" else None)
            fitted = run.finish()
            value, parts = self.validation(fitted.factors), self.validation.parts(fitted.factors)
        except DivergenceError:
            pass
        self.rows.append({self.validation.name: value})
        if run.shards.rank == 0 and sys.stderr.isatty():
            shown = ", ".join(f"{name}={setting}" for name, setting in change.items())
            line = f"trial {len(self.rows)}: {self.validation.name} {value:.4f}"
            tqdm.write(f"{line} with {shown or 'the defaults'}", sys.stderr)
        if not (value > self.best_value and (self.paper or self._beyond_noise(parts))):
            return False
        self.best, self.best_value, self.best_parts = recipe, value, parts
        self.best_row, self.stopped = len(self.rows) - 1, fitted.recipe
        return True

    def _beyond_noise(self, parts: list[float]) -> bool:
        gains = [new - old for new, old in zip(parts, self.best_parts, strict=False)]
        if len(gains) < 2:
            return True
        return statistics.mean(gains) > CONFIDENCE * statistics.stdev(gains) / len(gains) ** 0.5


def _moves(links: Links) -> list[list[Move]]:
    """Groups of opposite moves, the most sensitive setting first."""

    def rate(factor: float) -> Move:
        return lambda r: {"weight_decay": decay.rounded(r.weight_decay * factor)}

    def layers(factor: float) -> Move:
        return lambda r: {"num_layers": min(round((r.num_layers + 1) * factor) - 1, 16)}

    def loss(r: Recipe) -> Change:
        if r.loss == "softmax":
            return {"loss": "bpr" if links.kind == "bipartite" else "logistic"}
        return {"loss": "softmax", "negatives": "uniform", "neg_weight": 1.0}

    def signs(r: Recipe) -> Change:
        return {"negative_dims": 0 if r.negative_dims else r.embedding_dim // 2}

    def bias(r: Recipe) -> Change:
        return {"bias": not r.bias}

    coarse: list[list[Move]]
    if links.kind == "bipartite":  # Its two sides can always make up for signs.
        coarse = [[rate(1.5), rate(1 / 1.5)], [bias], [layers(1.5), layers(0.7)]]
    else:
        coarse = [[rate(2), rate(1 / 2)], [signs], [layers(0.55), layers(1.6)], [bias]]
    return [*coarse, [loss], [rate(1.2), rate(1 / 1.2)]]
