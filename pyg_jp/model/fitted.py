"""A fitted model: what it knows, and the weights that make a scorer of that."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from torch import Tensor

from pyg_jp.data.events import Events
from pyg_jp.data.features import Context
from pyg_jp.data.links import Links
from pyg_jp.data.neighbours import Neighbours
from pyg_jp.ops.checks import check_number
from pyg_jp.scorers.blend import Blend, Weighted
from pyg_jp.scorers.per_node import PerNode
from pyg_jp.settings import Settings
from pyg_jp.signals.base import Evidence, Term, terms_of
from pyg_jp.signals.embedding.estimator import completed
from pyg_jp.signals.embedding.scorer import Embedding


@dataclass(frozen=True)
class Lessons:
    """What a fit has learned from held-out links."""

    #: By the term's name. A term that is not listed has its prior.
    weights: dict[str, float] = field(default_factory=dict)
    #: Rising scores, and the share of links among as many links as non-links of each score.
    calibration: list[list[float]] | None = None
    tuned: bool = False


@dataclass(frozen=True, eq=False)
class Fitted:
    evidence: Evidence
    #: What the links were merged from, if those have times. Else the links themselves.
    events: Events
    context: Context
    lessons: Lessons
    #: The links that have changed since the embedding last trained, and since the last whole fit.
    untrained: int = 0
    unfitted: int = 0

    @property
    def links(self) -> Links:
        return self.evidence.links

    @property
    def settings(self) -> Settings:
        return self.evidence.settings

    @cached_property
    def scorer(self) -> Blend:
        return blend_of(self.evidence, self.lessons.weights)

    @cached_property
    def popularity(self) -> Tensor:
        """The logarithm of each destination's likes."""
        return self.links.likes().in_degree().float().log1p()

    def novel(self, novelty: float) -> Blend:
        """The scorer, less ``novelty`` times the popularity."""
        check_number("novelty", novelty, least=-100, most=100)
        if not novelty:
            return self.scorer
        popular = PerNode(np.zeros(self.links.src.size), self.popularity.numpy())
        terms = [Weighted("blend", self.scorer, 1.0), Weighted("popularity", popular, -novelty)]
        return Blend(terms, self.scorer.width, self.scorer.device)

    @cached_property
    def embedding(self) -> Embedding:
        return completed(self.evidence)

    @cached_property
    def known(self) -> Neighbours:
        return Neighbours(self.links)

    def state(self) -> dict[str, Tensor]:
        """The tensors that a checkpoint needs, beside the events and the context."""
        _ = self.scorer  # Building it fills `kept`.
        trained = self.evidence.embedding
        kept = {f"kept/{name}": value for name, value in self.evidence.kept.items()}
        return kept | (trained.state() if trained else {})


def weighted_terms(evidence: Evidence, weights: dict[str, float]) -> list[tuple[str, Term, float]]:
    """Each term, between its signal and its weight."""
    terms = terms_of(evidence)
    return [
        (name.partition("/")[0], term, weights.get(name, term.prior) if len(terms) > 1 else 1.0)
        for name, term in terms.items()
    ]


def blend_of(evidence: Evidence, weights: dict[str, float]) -> Blend:
    terms = weighted_terms(evidence, weights)
    parts = [Weighted(signal, term.build(), weight) for signal, term, weight in terms if weight]
    return Blend(parts, evidence.links.dst.size, evidence.device)
