"""The stages of a fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyg_jp.data import hold_out
from pyg_jp.data.events import Events
from pyg_jp.data.hold_out import HeldOut, is_negligible
from pyg_jp.data.links import Links
from pyg_jp.data.log import EventLog
from pyg_jp.data.schema import Schema
from pyg_jp.evaluation.validation import Validation
from pyg_jp.model import memory
from pyg_jp.model.combiner import Combiner
from pyg_jp.model.combining import fit_combiner
from pyg_jp.model.defaults import checked, choose
from pyg_jp.model.fitted import Fitted
from pyg_jp.model.next_events import (
    REPEATS,
    fit_next_events,
    held_out,
    is_log_of_events,
    repeat_share,
)
from pyg_jp.ops.checks import NoLinksError
from pyg_jp.ops.sharding import Shards
from pyg_jp.settings import Settings
from pyg_jp.signals.embedding import decay
from pyg_jp.signals.embedding.history import History, Progress
from pyg_jp.signals.embedding.loop import Callback, Run
from pyg_jp.signals.events.clock import Clock
from pyg_jp.signals.events.terms import Settled
from pyg_jp.signals.evidence import Change, Evidence
from pyg_jp.signals.pipeline import Pipeline

#: The share of the steps that are taken without the links that a fit holds out by itself.
BEFORE_COMBINER = 0.75


class Snapshot(NamedTuple):
    """A fit between two steps: enough to resume it."""

    #: None until the fit has got that far.
    combiner: Combiner | None
    progress: Progress
    tensors: dict[str, Tensor]


@dataclass
class Fit:
    """One fit of a log. `run` has its stages."""

    schema: Schema
    log: EventLog
    settings: Settings
    shards: Shards
    #: The user's validation links, and what reads them while the embedding trains.
    val: HeldOut | None = None
    validation: Validation | None = None
    tuned: bool = False
    record: bool = False
    callback: Callback | None = None
    #: Is shown each step's number, and a way to take a snapshot.
    autosave: Callable[[int, Callable[[], Snapshot]], None] | None = None

    def run(self, resumed: Snapshot | None = None) -> tuple[Fitted, History]:
        memory.check(self.log.links, self.settings, self.shards)
        self.combiner = resumed.combiner if resumed else None

        # 1. Hold the last events out, or else some links, unless the user has.
        known, own, last = self._hold_out()

        # 2. Train the embedding, and fit the signals, without those links. If they are more than
        # a few, some steps are left for them.
        returning = own and own.held if last is None else Links.of(last)
        pauses = returning is not None and not is_negligible(returning, self.log.links)
        run = self._start(known, resumed)
        trained = self._train(run, until=BEFORE_COMBINER if pauses else 1.0)
        history = run.progress.history if run else History()
        run = run if pauses else None  # Its memory is needed.
        pipeline = Pipeline.fit(
            Evidence(known, self.settings, self.shards, trained, whole=self.log)
        )

        # 3. Fit the combiner on the links that the signals have not seen.
        if self.combiner is None:
            sample = own or unseen_part(self.val, pipeline)
            self.combiner = fit_combiner(pipeline, sample, self.settings.network and last is None)
        next_events = None
        if last is not None:
            settled = Settled(pipeline, self.combiner.scorer(pipeline), Clock.of(self.log.events))
            next_events = fit_next_events(settled, self.log, last)

        # 4. Give the held-out links back: finish any training, and update the signals.
        if returning is not None:
            if run:
                run.move_to(self.log.links)
            trained = self._train(run, until=1.0)
            evidence = Evidence(self.log, self.settings, self.shards, trained)
            pipeline = pipeline.update(evidence, Change(known.links, returning, held_out=True))

        fitted = Fitted(self.schema, pipeline, self.combiner, self.tuned, next_events=next_events)
        return fitted.ready(), history

    def _hold_out(self) -> tuple[EventLog, hold_out.Sample | None, Events | None]:
        """The log that the signals may see, links for the combiner, and events to replay."""
        log, generator = self.log, torch.Generator().manual_seed(self.settings.seed)
        if is_log_of_events(log, self.settings, self.schema.forecast):
            is_last = held_out(log.events, Clock.of(log.events), generator)
            last = log.events.select(is_last)
            known = log.with_events(log.events.select(~is_last)).before(last)
            new = hold_out.from_given(Links.of(last), known.links, generator)
            return known, new._replace(given=False), last
        if self.val is not None or self._has_one_term():
            return log, None, None
        own = hold_out.for_combiner(log.links, self.schema.forecast, generator)
        known = log.without_links(own.held)
        return self._as_at_serving(known, own.held), own, None

    def _as_at_serving(self, known: EventLog, held: Links) -> EventLog:
        """The other relations must know as little of the held-out links as of new ones."""
        known = known.before(held) if self.schema.forecast else known
        return known.without_parallel(held, self.schema.forecast) if self.schema.is_split else known

    def _has_one_term(self) -> bool:
        """Then there is no weight to fit."""
        signals = self.settings.signals
        if signals == ("paths",):  # Known without the cost of a fit.
            return self.log.links.kind == "bipartite"
        if len(signals) > 1 or signals == ("embedding",):
            return len(signals) == 1
        return len(Pipeline.fit(Evidence(self.log, self.settings, self.shards)).terms) == 1

    def _start(self, known: EventLog, resumed: Snapshot | None) -> Run | None:
        if "embedding" not in self.settings.signals:
            return None
        run = Run(known.links, self.settings, self.shards)
        run.loss_scale = self.log.links.num_links / known.links.num_links
        if resumed:
            run.resume(resumed.tensors, resumed.progress)
        return run

    def _train(self, run: Run | None, until: float) -> dict[str, Tensor] | None:
        """The embedding once this share of its steps is done."""
        if run is None:
            return None

        def save(row: dict[str, Any]) -> None:
            if self.autosave:
                self.autosave(
                    row["step"], lambda: Snapshot(self.combiner, run.progress, run.snapshot())
                )

        run.train(self.validation, self.record, save, self.callback, until=until)
        if until < 1:
            return run.state()
        self.settings = run.stopped
        return run.finish()


def settings_for(log: EventLog, given: dict[str, Any], shards: Shards, validated: bool) -> Settings:
    """What was given, and the defaults that suit this log. It refuses a fit that cannot succeed."""
    links = log.links
    if links.likes().num_links == 0:
        raise NoLinksError("the graph has no positive links to learn from; check edge_index")
    shards.check_same(links.index, links.weight, repr(given))
    memory.check(links, choose(None, given), shards)  # Before anything is built.
    return choose(links, given, validated, recurs=repeat_share(log) >= REPEATS)


def settings_like(fitted: Fitted, log: EventLog, given: dict[str, Any]) -> Settings:
    """What was given, and the other settings of a fit on other links of the same graph."""
    fitted.schema.check_links(log.events)
    settings = decay.carried(fitted.settings, given, fitted.links, log.links)
    return checked(replace(settings, **given))


def unseen_part(val: HeldOut | None, pipeline: Pipeline) -> hold_out.Sample | None:
    """The validation links that a combiner can be fitted on."""
    if val is None:
        return None
    generator = torch.Generator().manual_seed(pipeline.evidence.settings.seed)
    return hold_out.from_given(val.links, pipeline.evidence.links, generator)
