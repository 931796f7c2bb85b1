"""A fitted model: its links, its settings and its scorer. All else follows from those."""

from dataclasses import dataclass
from functools import cached_property

from pyg_jp.data.links import Links
from pyg_jp.data.neighbours import Neighbours
from pyg_jp.scorers.base import SIGNALS, Evidence
from pyg_jp.scorers.blend import Blend
from pyg_jp.scorers.embedding import Embedding
from pyg_jp.settings import Settings


@dataclass(frozen=True, eq=False)
class Fitted:
    links: Links
    settings: Settings
    scorer: Blend
    #: The links that updates have added since the embedding last trained.
    untrained: int = 0

    @staticmethod
    def of(evidence: Evidence, embedding: Embedding | None = None, untrained: int = 0) -> "Fitted":
        """Builds each signal of the settings, but for an embedding that is at hand."""
        parts = {
            name: embedding if embedding and name == "embedding" else SIGNALS[name](evidence)
            for name in evidence.settings.signals
        }
        return Fitted(evidence.links, evidence.settings, Blend(parts), untrained)

    @property
    def embedding(self) -> Embedding:
        embedding = self.scorer.parts.get("embedding")
        if not isinstance(embedding, Embedding):
            raise ValueError('this model has no embedding; fit with "embedding" among its signals')
        return embedding

    @cached_property
    def known(self) -> Neighbours:
        return Neighbours(self.links)
