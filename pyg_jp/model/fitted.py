"""A fitted model: a schema, a log of events, the signals on that log, and their combiner."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_jp.data.events import Events
from pyg_jp.data.links import Links
from pyg_jp.data.log import EventLog
from pyg_jp.data.neighbours import Neighbours
from pyg_jp.data.schema import Schema
from pyg_jp.model.combiner import Combiner
from pyg_jp.model.next_events import NextEvents
from pyg_jp.ops.checks import check_number
from pyg_jp.scorers.blend import Blend, Weighted
from pyg_jp.scorers.corrected import Corrected
from pyg_jp.scorers.per_node import PerNode
from pyg_jp.settings import Settings
from pyg_jp.signals.embedding.scorer import EmbeddingScorer
from pyg_jp.signals.events.clock import Clock
from pyg_jp.signals.events.scorer import NextEvent
from pyg_jp.signals.events.terms import EventTerms, Settled
from pyg_jp.signals.evidence import SIDES, Side
from pyg_jp.signals.pipeline import Pipeline
from pyg_jp.signals.vectors import Units, normalize


@dataclass(frozen=True, eq=False)
class Fitted:
    """It never changes. An update makes a new one."""

    schema: Schema
    pipeline: Pipeline
    combiner: Combiner
    #: Whether the settings come from a search, and so outlast a refit.
    tuned: bool = False
    #: How many links have changed since the last whole fit.
    changed: int = 0
    #: The links that were removed since then, of which the embedding still holds a trace.
    removed: Links | None = None
    #: If the log is one of events, this gives the scores, and the combiner's is among its terms.
    next_events: NextEvents | None = None
    #: The log with events appended that only the time signals have seen, and the model before them.
    appended: tuple[EventLog, "Fitted"] | None = None

    @property
    def log(self) -> EventLog:
        return self.appended[0] if self.appended else self.pipeline.evidence.log

    @property
    def settled(self) -> "Fitted":
        """The model whose log all signals have seen."""
        return self.appended[1] if self.appended else self

    @property
    def pending(self) -> Events:
        """The appended events."""
        events = self.log.events
        return events.select(torch.arange(self.settled.log.events.count, events.count))

    def followed_by(self, log: EventLog) -> "Fitted":
        """With a log that only adds events to this one's."""
        return replace(self, appended=(log, self.settled))

    @cached_property
    def event_terms(self) -> EventTerms:
        """The time signals. Any log with times has them, for baselines."""
        if self.appended:
            return self.settled.event_terms.followed_by(self.pending)
        if self.log.events.time is None:
            raise ValueError("the model has no times; fit it on links that were read with `time`")
        clock = self.next_events.clock if self.next_events else Clock.of(self.log.events)
        settled = Settled(self.pipeline, self.combiner.scorer(self.pipeline), clock)
        return EventTerms.of(settled, self.log)

    @property
    def links(self) -> Links:
        return self.log.links

    @property
    def settings(self) -> Settings:
        return self.pipeline.evidence.settings

    @property
    def embedding(self) -> EmbeddingScorer:
        """Of the settled nodes."""
        embedding = self.pipeline.evidence.embedding
        if not isinstance(embedding, EmbeddingScorer):
            raise ValueError('this model has no embedding; fit with "embedding" among its signals')
        return embedding

    def rows(self, side: str) -> Tensor:
        """One side of the embedding, with zeros for appended nodes."""
        rows, size = getattr(self.embedding, side), getattr(self.log.events, side).size
        return F.pad(rows, (0, 0, 0, size - len(rows))) if self.appended else rows

    @cached_property
    def scorer(self) -> Blend | Corrected | NextEvent:
        if self.next_events:
            return NextEvent(self.event_terms, self.next_events.combiner)
        return self.combiner.scorer(self.pipeline)

    def link_scores(self, src: Tensor, dst: Tensor) -> Tensor:
        """The combiner's scores. An appended node scores as the one with the fewest links does."""
        if not self.next_events:
            return self.scorer.pairs(src, dst)
        old = self.settled
        ends = zip((src, dst), old.links.degrees(), strict=True)
        pair = (rows.where(rows < len(degree), degree.argmin()) for rows, degree in ends)
        return old.event_terms.settled.scorer.pairs(*pair)

    def ready(self) -> "Fitted":
        """With its scorer built, so that the first answer is as quick as any other."""
        _ = self.scorer
        return self

    @cached_property
    def known(self) -> Neighbours:
        return Neighbours(self.links)

    @cached_property
    def known_sources(self) -> Neighbours:
        """Of each destination."""
        links = self.links
        return Neighbours(Links.merged(links.kind, links.dst, links.src, links.index.flip(0)))

    @cached_property
    def placed(self) -> dict[Side, Tensor]:
        """For each side, a mask of the nodes whose embedding rests on links or on features."""
        if self.appended:
            masks = self.settled.placed.items()
            return {s: F.pad(m, (0, getattr(self.links, s).size - len(m))) for s, m in masks}
        links, evidence = self.links, self.pipeline.evidence
        weighed = links if links.weight is None else links.select(links.weight != 0)
        linked = dict(zip(SIDES, weighed.linked(), strict=True))
        return {side: linked[side] | torch.from_numpy(evidence.is_cold(side)) for side in SIDES}

    @cached_property
    def source_vectors(self) -> tuple[Units, sp.csr_array]:
        """The sources' features as rows of length 1, and how to scale a newcomer's alike."""
        features = self.log.features[self.links.src.name].matrix
        units = Units.of(features, least_nodes=1)
        return units, normalize(units.scaled(features))

    @cached_property
    def popularity(self) -> Tensor:
        """The logarithm of each destination's likes."""
        return self.links.likes().in_degree().float().log1p()

    def novel(self, novelty: float) -> Blend | Corrected | NextEvent:
        """The scorer, less ``novelty`` times the popularity."""
        check_number("novelty", novelty, least=-100, most=100)
        if not novelty:
            return self.scorer
        popular = PerNode(np.zeros(self.links.src.size), self.popularity.numpy())
        return self.scorer.plus(Weighted("novelty", popular, -novelty))
