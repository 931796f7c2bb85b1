"""The broad structure of the graph, from an embedding that is trained by propagation.

Training needs PyG, which serving does without, so it is imported where it is used.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pyg_jp.signals.base import Signal, State, Term
from pyg_jp.signals.embedding.completion import are_predictive, imputed, with_isolated_as_average
from pyg_jp.signals.embedding.scorer import EmbeddingScorer, FoldIn
from pyg_jp.signals.evidence import SIDES, Change, Evidence, Side


@dataclass(frozen=True, eq=False, kw_only=True)
class Embedding(Signal):
    """It trains under the predictor's settings.

    Its state has the parameters `embedding.weight` and any `bias`, and the rows `src` and `dst`,
    whose product is the score.
    """

    name = "embedding"
    stage = 1

    #: What a user who shares no like keeps of their own row. Alone, a dislike would make it shun
    #: all that is popular.
    own_share: float = 0.1
    #: Of the map from features to rows. Penalties from 1 to 4 are within 3% of each other.
    ridge: float = 2.0
    #: Until this share of the links has changed, propagating them is enough.
    training_threshold: float = 0.02
    #: How firmly a newcomer's own embedding is held near zero: in all, and for each of its links.
    newcomer_decay: float = 1.5
    newcomer_decay_per_link: float = 0.05
    newcomer_iterations: int = 8

    @property
    def size(self) -> int:
        return sum(self.state[n].numel() for n in ("embedding.weight", "bias") if n in self.state)

    def fit(self, evidence: Evidence) -> Self:
        trained = evidence.trained
        if trained is None:
            from pyg_jp.signals.embedding.loop import Run

            trained = Run(evidence.links, evidence.settings, evidence.shards).train().finish()
        return self.completed(trained | {"untrained": 0, "predictive": {}}, evidence)

    def update(self, evidence: Evidence, change: Change) -> Self:
        """Propagates the new links, and trains only once enough of them have gathered."""
        from pyg_jp.signals.embedding.update import propagated, retrained

        if evidence.trained is not None:
            return self.fit(evidence)
        untrained = self.state["untrained"] + change.pairs.num_links
        share = untrained / max(evidence.links.num_links, 1)
        # Without layers, links do not affect the rows at all.
        due = share >= self.training_threshold or (untrained and not _has_layers(evidence))
        if change.steps or (change.steps is None and due):
            state = retrained(self.state, evidence, change, share)
            return self.completed(state | {"untrained": 0, "predictive": {}}, evidence)
        predictive = {} if change.descriptions else self.state["predictive"]
        state = propagated(self.state, evidence, change)
        return self.completed(state | {"untrained": untrained, "predictive": predictive}, evidence)

    def completed(self, state: State, evidence: Evidence) -> Self:
        """The fitted signal, with rows for the nodes that their links place nowhere."""
        links, settings = evidence.links, evidence.settings
        if links.kind == "bipartite" and settings.method == "auto":
            rows = with_isolated_as_average(
                state["src"], links, settings.embedding_dim, self.own_share
            )
            state = state | {"src": rows}
        return self.with_cold_rows(state, evidence)

    def with_cold_rows(self, state: State, evidence: Evidence) -> Self:
        """Features place the nodes without links, if they have proved to predict the others."""
        state = state | {"predictive": dict(state["predictive"])}
        for side in SIDES:
            cold = evidence.is_cold(side)
            if not cold.any():
                continue
            rows, liked, vectors = state[side], _has_likes(evidence, side), evidence.vectors[side]
            if side not in state["predictive"]:
                state["predictive"][side] = are_predictive(rows, liked, vectors, self.ridge)
            if state["predictive"][side]:
                state[side] = imputed(rows, liked, cold, vectors, self.ridge)
        return replace(self, state=state)

    def transform(self, evidence: Evidence) -> Evidence:
        fold_in = FoldIn(
            self.newcomer_decay, self.newcomer_decay_per_link, self.newcomer_iterations
        )
        scorer = EmbeddingScorer(
            self.state, evidence.links, evidence.settings, evidence.device, fold_in
        )
        cold = {s: mask for s, mask in evidence.cold.items() if self.state["predictive"].get(s)}
        return replace(evidence, embedding=scorer, cold=cold)

    def terms(self, evidence: Evidence) -> Iterator[Term]:
        scorer = evidence.embedding
        assert scorer is not None
        yield Term("product", lambda: scorer)


def _has_layers(evidence: Evidence) -> bool:
    from pyg_jp.signals.embedding.build import method_of

    return method_of(evidence.settings).b1 > 0


def _has_likes(evidence: Evidence, side: Side) -> np.ndarray:
    return evidence.links.like_matrix.sum(1 if side == "src" else 0) > 0
