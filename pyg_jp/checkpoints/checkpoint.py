"""What a checkpoint holds: a fitted model, or a fit that can be resumed from it."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from pyg_jp.data.links import Links
from pyg_jp.data.log import EventLog
from pyg_jp.data.schema import Schema
from pyg_jp.facts.model import FactModel
from pyg_jp.model.combiner import Combiner
from pyg_jp.model.fitted import Fitted
from pyg_jp.model.next_events import NextEvents
from pyg_jp.ops.sharding import Shards
from pyg_jp.settings import Settings
from pyg_jp.signals.base import Signal
from pyg_jp.signals.embedding.estimator import Embedding
from pyg_jp.signals.embedding.history import History, Progress
from pyg_jp.signals.evidence import Evidence
from pyg_jp.signals.pipeline import Pipeline, unfitted


@dataclass(frozen=True)
class Checkpoint:
    #: The settings that the user gave.
    given: dict[str, Any]
    schema: Schema
    log: EventLog
    settings: Settings
    progress: Progress
    #: None early in a fit.
    combiner: Combiner | None
    #: These are those of a `Fitted`.
    signals: list[Signal] = field(default_factory=list)
    tuned: bool = False
    changed: int = 0
    removed: Links | None = None
    next_events: NextEvents | None = None
    #: Events that only the time signals have seen, with their new nodes. `log` lacks them.
    pending: EventLog | None = None
    #: In the middle of a fit: what validates it, or "" if nothing does, and `Run.snapshot`.
    running: str | None = None
    snapshot: dict[str, Tensor] = field(default_factory=dict)

    @staticmethod
    def of(fitted: Fitted, given: dict[str, Any], history: History) -> "Checkpoint":
        target = fitted.log.target
        return Checkpoint(
            given,
            fitted.schema,
            fitted.settled.log,
            fitted.settings,
            Progress(history),
            fitted.combiner,
            list(fitted.pipeline.signals.values()),
            fitted.tuned,
            fitted.changed,
            fitted.removed,
            fitted.next_events,
            fitted.appended and EventLog(target, {target: fitted.pending}),
        )

    @property
    def history(self) -> History:
        return self.progress.history

    def fitted(self, device: torch.device) -> Fitted:
        evidence = Evidence(self.log, self.settings, Shards(device=device))
        if self.running is None:
            pipeline = Pipeline.of(self.signals, evidence)
        else:
            pipeline = Pipeline.of(unfitted(self.settings), evidence, self._as_it_stands)
        combiner = self.combiner or Combiner.of_priors(pipeline.terms)
        fitted = Fitted(
            self.schema,
            pipeline,
            combiner,
            self.tuned,
            self.changed,
            self.removed,
            self.next_events,
        )
        if self.pending is None:
            return fitted
        log, pending = self.log.aligned(self.pending)
        return fitted.followed_by(log.followed_by(pending))

    def _as_it_stands(self, signal: Signal, evidence: Evidence) -> Signal:
        """A signal of an unfinished fit, of which only the embedding's parameters are saved."""
        if not isinstance(signal, Embedding):
            return signal.fit(evidence)
        state = self.trained(evidence.device) | {"untrained": 0, "predictive": {}}
        return signal.with_cold_rows(state, evidence)

    def trained(self, device: torch.device) -> dict[str, Tensor]:
        """The best embedding of the snapshot, with its rows."""
        from pyg_jp.signals.embedding.build import graph_of, model_with, state_of

        best = {
            n.removeprefix("best/"): value
            for n, value in self.snapshot.items()
            if n.startswith("best/")
        }
        model = model_with(self.settings, self.snapshot | best).to(device)
        return state_of(model, graph_of(self.log.links, self.settings, device))


@dataclass(frozen=True)
class FactCheckpoint:
    given: dict[str, Any]
    model: FactModel
    history: History
    running: None = None

    def fitted(self, device: torch.device) -> FactModel:
        nodes = {name: rows.to(device) for name, rows in self.model.nodes.items()}
        return replace(self.model, nodes=nodes, maps=self.model.maps.to(device))
