"""A fitted model: a schema, a log of events, the signals on that log, and their combiner."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pyg_jp.data.links import Links
from pyg_jp.data.log import EventLog
from pyg_jp.data.neighbours import Neighbours
from pyg_jp.data.schema import Schema
from pyg_jp.model.combiner import Combiner
from pyg_jp.ops.checks import check_number
from pyg_jp.scorers.blend import Blend, Weighted
from pyg_jp.scorers.corrected import Corrected
from pyg_jp.scorers.per_node import PerNode
from pyg_jp.settings import Settings
from pyg_jp.signals.embedding.scorer import EmbeddingScorer
from pyg_jp.signals.evidence import SIDES, Side
from pyg_jp.signals.pipeline import Pipeline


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

    @property
    def log(self) -> EventLog:
        return self.pipeline.evidence.log

    @property
    def links(self) -> Links:
        return self.log.links

    @property
    def settings(self) -> Settings:
        return self.pipeline.evidence.settings

    @property
    def embedding(self) -> EmbeddingScorer:
        embedding = self.pipeline.evidence.embedding
        if not isinstance(embedding, EmbeddingScorer):
            raise ValueError('this model has no embedding; fit with "embedding" among its signals')
        return embedding

    @cached_property
    def scorer(self) -> Blend | Corrected:
        return self.combiner.scorer(self.pipeline)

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
        links, evidence = self.links, self.pipeline.evidence
        weighed = links if links.weight is None else links.select(links.weight != 0)
        linked = dict(zip(SIDES, weighed.linked(), strict=True))
        return {side: linked[side] | torch.from_numpy(evidence.is_cold(side)) for side in SIDES}

    @cached_property
    def popularity(self) -> Tensor:
        """The logarithm of each destination's likes."""
        return self.links.likes().in_degree().float().log1p()

    def novel(self, novelty: float) -> Blend | Corrected:
        """The scorer, less ``novelty`` times the popularity."""
        check_number("novelty", novelty, least=-100, most=100)
        if not novelty:
            return self.scorer
        popular = PerNode(np.zeros(self.links.src.size), self.popularity.numpy())
        return self.scorer.plus(Weighted("novelty", popular, -novelty))
