"""The stages of a fit: choose the settings, tune them, train, and weigh the signals."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from pyg_jp.checkpoints.autosave import Autosave
from pyg_jp.checkpoints.checkpoint import Checkpoint
from pyg_jp.data import hold_out
from pyg_jp.data.events import Events
from pyg_jp.data.features import Context
from pyg_jp.data.labels import HeldOut
from pyg_jp.data.links import Links
from pyg_jp.evaluation.validation import CustomMetric, validation_of
from pyg_jp.model import memory
from pyg_jp.model.calibration import calibrate
from pyg_jp.model.defaults import checked, choose
from pyg_jp.model.fitted import Fitted, Lessons, blend_of
from pyg_jp.model.tuning import Search
from pyg_jp.model.weighing import Weighing
from pyg_jp.ops.checks import NoLinksError
from pyg_jp.ops.sharding import Shards
from pyg_jp.scorers.base import Scorer
from pyg_jp.settings import Settings
from pyg_jp.signals.base import Evidence, terms_of
from pyg_jp.signals.embedding import decay
from pyg_jp.signals.embedding.history import History
from pyg_jp.signals.embedding.loop import Callback, Run, Validation
from pyg_jp.signals.embedding.scorer import Embedding, Restored

#: The share of the steps that do not see the links that a fit holds out by itself.
BLIND = 0.75


@dataclass
class Fit:
    """One fit, under the settings that the user gave. ``val`` is what ``validation`` reads."""

    events: Events
    context: Context
    given: dict[str, Any]
    shards: Shards
    validation: Validation | None = None
    val: HeldOut | None = None

    def __post_init__(self) -> None:
        links = self.links = Links.of(self.events)
        if links.likes().num_links == 0:
            raise NoLinksError("the graph has no positive links to learn from; check edge_index")
        self.events = links if links.time is None else self.events
        self.shards.check_same(links.index, links.weight, repr(self.given))
        memory.check(links, choose(None, self.given), self.shards)  # Before anything is built.
        self.settings = choose(links, self.given, validated=self.validation is not None)
        self.lessons = Lessons()
        self.trials: pd.DataFrame | None = None

    def tune(self, metric: str | CustomMetric | None, budget: int) -> None:
        """Searches the settings. Without a validation, a tenth of the links become one."""
        links, given, validation, held = self.links, self.given, self.validation, self.val
        if "embedding" not in self.settings.signals:
            raise ValueError('tune searches the embedding\'s settings; add "embedding" to signals')
        memory.check(links, self.settings, self.shards)
        if validation is None:
            held = hold_out.for_tuning(links, self.context.forecast, self._generator())
            links, validation = held.known, validation_of(metric, held, self.settings.seed)
        shared = self._evidence(links, None)

        def scorer(embedding: Embedding) -> Scorer:
            if held is None or len(self.settings.signals) == 1:
                return embedding
            evidence = replace(shared, embedding=embedding)
            lessons = self._weigh(evidence, *hold_out.from_given(held, links, self._generator()))
            return blend_of(evidence, lessons.weights)

        search = Search(links, self.shards, validation, scorer, given, budget)
        self.settings = search.run(decay.carried(self.settings, given, self.links, links))
        if self.validation is None:  # The final graph is denser, and no validation stops its run.
            self.settings = decay.carried(search.stopped, given, links, self.links)
        self.trials, self.lessons = search.trials(), Lessons(tuned=True)

    def inherit(self, fitted: Fitted) -> None:
        """Takes the settings that were not given from a fit on other links of the same graph."""
        fitted.links.check_alike(self.links)
        settings = decay.carried(fitted.settings, self.given, fitted.links, self.links)
        # These are always given, so only a value other than their default is a choice.
        usual = {name: getattr(Settings, name) for name in ("method", "embedding_dim", "seed")}
        chosen = {name: value for name, value in self.given.items() if usual.get(name) != value}
        self.settings = checked(replace(settings, **chosen))
        self.lessons = Lessons(tuned=True)

    def run(
        self,
        record: bool = False,
        callback: Callback | None = None,
        autosave: Autosave | None = None,
        resume: bool = False,
    ) -> tuple[Fitted, History]:
        links, shards = self.links, self.shards
        memory.check(links, self.settings, shards)
        tuned = None if self.trials is None else self.settings
        stored = None
        if autosave and resume:
            stored = autosave.resumable(links, self.context, tuned, shards)
        if stored and stored.running is None:
            return stored.fitted(shards.device), stored.progress.history
        if stored:
            self.settings, self.lessons = stored.settings, stored.lessons

        own = None
        if self.val is None and not self._has_one_term():
            own = hold_out.for_weighing(links, self.context.forecast, self._generator())
        trains = "embedding" in self.settings.signals
        run = Run(own[0].known if own else links, self.settings, shards) if trains else None
        if run and stored:
            run.resume(stored.tensors, stored.progress)
        callbacks = (partial(self._save, autosave, run) if autosave and run else None), callback

        if own and not self.lessons.weights:
            if run:
                run.loss_scale = links.num_links / run.links.num_links
                run.train(self.validation, record, *callbacks, until=BLIND)
            self.lessons = self._weigh(self._evidence(own[0].known, self._set_aside(run)), *own)
        del own  # It holds a copy of nearly all links.
        if run:
            run.move_to(links)
            self.settings = run.train(self.validation, record, *callbacks).stopped
        evidence = self._evidence(links, run.finish() if run else None)
        if self.val:
            given = hold_out.from_given(self.val, links, self._generator())
            self.lessons = self._weigh(evidence, *given)
        fitted = Fitted(evidence, self.events, self.context, self.lessons)
        _ = fitted.scorer  # So that the first answer is as quick as any other.
        return fitted, run.progress.history if run else History()

    def _weigh(self, evidence: Evidence, held: HeldOut, sources: Tensor) -> Lessons:
        if not (terms := terms_of(evidence)):
            raise ValueError(
                f"the graph has nothing for the signals {self.settings.signals}; give it `x`, "
                'side relations or times, or use signals="auto"'
            )
        new = torch.tensor(evidence.new("dst"))
        weighing = Weighing(list(terms.values()), held, sources, new, self.settings.seed)
        weights = torch.tensor(weighing.weights() if len(terms) > 1 else [1.0], dtype=torch.float64)
        # Every process must end with the same weights, to the last bit.
        weights = self.shards.all_reduce(weights.to(self.shards.device)).cpu() / self.shards.count
        calibration = calibrate(
            *(at @ weights.numpy() for at in (weighing.links, weighing.non_links))
        )
        named = dict(zip(terms, weights.tolist(), strict=True))
        return replace(self.lessons, weights=named, calibration=calibration)

    def _set_aside(self, run: Run | None) -> Embedding | None:
        """The run's rows. It lets go of its graph, whose memory the weighing needs."""
        if run is None:
            return None
        rows = Restored(run.links, self.settings, self.shards.device, run.embedding().state())
        run.move_to(self.links)
        return rows

    def _has_one_term(self) -> bool:
        """Then there is no weight to fit."""
        alone = len(self.settings.signals) == 1
        return alone and len(terms_of(self._evidence(self.links, None))) == 1

    def _save(self, autosave: Autosave, run: Run, row: dict[str, Any]) -> None:
        if row["step"] % autosave.every == 0:
            known = self.events, self.context, self.settings, self.lessons
            checkpoint = Checkpoint(
                self.given, *known, run.progress, run.snapshot(), autosave.reads
            )
            if self.shards.rank == 0:
                checkpoint.write(autosave.path)
            self.shards.wait()

    def _evidence(self, links: Links, embedding: Embedding | None) -> Evidence:
        return Evidence(links, self.settings, self.shards.device, self.context.features, embedding)

    def _generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(self.settings.seed)
