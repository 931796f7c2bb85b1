"""The stages of a fit: choose the settings, tune them, train, and build the scorer."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
import torch

from pyg_jp.checkpoints.autosave import Autosave
from pyg_jp.checks import NoLinksError
from pyg_jp.data.links import Links
from pyg_jp.data.sampling import hold_out
from pyg_jp.evaluation.validation import CustomMetric, validation_of
from pyg_jp.fitted import Fitted
from pyg_jp.scorers.base import Evidence
from pyg_jp.settings import Settings
from pyg_jp.training import decay, memory
from pyg_jp.training.defaults import choose
from pyg_jp.training.history import History
from pyg_jp.training.loop import Callback, Run, Validation
from pyg_jp.training.sharding import Shards
from pyg_jp.training.tuning import Search


@dataclass
class Fit:
    """One fit on ``links``, under the settings that the user gave."""

    links: Links
    given: dict[str, Any]
    shards: Shards
    validation: Validation | None = None

    def __post_init__(self) -> None:
        if self.links.likes().num_links == 0:
            raise NoLinksError("the graph has no positive links to learn from; check edge_index")
        self.shards.check_same(self.links.index, self.links.weight, repr(self.given))
        memory.check(self.links, choose(None, self.given), self.shards)  # Before anything is built.
        self.settings = choose(self.links, self.given, validated=self.validation is not None)
        self.trials: pd.DataFrame | None = None

    def tune(self, metric: str | CustomMetric | None, budget: int) -> None:
        """Searches the settings. Without a validation, a tenth of the links become one."""
        links, given, seed = self.links, self.given, self.settings.seed
        memory.check(links, self.settings, self.shards)
        if self.validation:
            search = Search(links, self.shards, self.validation, given, budget)
            self.settings = search.run(self.settings)
        else:
            held = hold_out(links, 0.1, torch.Generator().manual_seed(seed))
            validation = validation_of(metric, held, seed)
            search = Search(held.known, self.shards, validation, given, budget)
            # The trials' graph is sparser than the final one, which has no validation to stop it.
            search.run(decay.carried(self.settings, given, links, held.known))
            self.settings = decay.carried(search.stopped, given, held.known, links)
        self.trials = search.trials()

    def inherit(self, settings: Settings, links: Links) -> None:
        """Takes over the settings of a fit on other links of the same graph."""
        links.check_alike(self.links)
        self.settings = decay.carried(settings, self.given, links, self.links)

    def run(
        self, record: bool, callback: Callback | None, autosave: Autosave | None, resume: bool
    ) -> tuple[Fitted, History]:
        links, shards, settings = self.links, self.shards, self.settings
        memory.check(links, settings, shards)
        tuned = None if self.trials is None else settings
        stored = autosave.resumable(links, tuned, shards) if autosave and resume else None
        if stored and stored.running is None:
            return stored.fitted(shards.device), stored.progress.history
        if "embedding" not in settings.signals:
            return Fitted.of(Evidence(links, settings, shards.device)), History()
        run = Run(links, stored.settings if stored else settings, shards)
        if stored:
            run.resume(stored.tensors, stored.progress)
        save = partial(autosave.save, run) if autosave else None
        run.train(self.validation, record, save, callback)
        embedding = run.finish()
        evidence = Evidence(links, run.stopped, shards.device)
        return Fitted.of(evidence, embedding), run.progress.history
