"""The terms' values at held-out links and at non-links: all that the combiner is fitted on."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Generator, Tensor

from pyg_jp.ops.best import best

#: The logarithm of the count of a negative that stands for nothing.
NOTHING = -1e4
#: Beside its hard negatives, a source has this many drawn ones that stand for the rest.
RANDOM = 60


@dataclass(frozen=True, eq=False)
class Examples:
    """The first axis of each array of values runs over the terms."""

    #: [terms, links], and the position of each link's source among those that are ranked.
    links: np.ndarray
    source: np.ndarray
    #: [terms, sources, negatives], and the logarithm of the non-links that each stands for.
    negatives: np.ndarray
    log_counts: np.ndarray
    #: What `log_counts` would hold for each link, had it been drawn as a negative.
    link_log_counts: np.ndarray
    #: [terms, pairs]: non-links drawn uniformly from the whole graph, and held-out dislikes.
    non_links: np.ndarray
    dislikes: np.ndarray

    @property
    def share(self) -> np.ndarray:
        """One over the number of links of each link's source, so that each source counts once."""
        return 1 / np.bincount(self.source)[self.source]

    @staticmethod
    def of_queries(
        links: np.ndarray,
        source: np.ndarray,
        negatives: np.ndarray,
        log_counts: Tensor,
        is_hard: np.ndarray,
        width: int,
    ) -> "Examples":
        """From rows of negatives that end in `RANDOM` drawn ones, among `width` destinations."""
        link_log_counts = np.where(is_hard, 0, np.log(width / RANDOM))
        links, negatives, drawn = map(np.ascontiguousarray, (links, negatives, negatives[..., -1]))
        return Examples(
            links, source, negatives, log_counts.numpy(), link_log_counts, drawn, links[:, :0]
        )

    @staticmethod
    def joined(parts: list["Examples"]) -> "Examples":
        """Of other sources each, with as many negatives."""
        starts = np.cumsum([0, *(len(part.log_counts) for part in parts)])
        return Examples(
            links=np.hstack([part.links for part in parts]),
            source=np.hstack([part.source + n for part, n in zip(parts, starts, strict=False)]),
            negatives=np.hstack([part.negatives for part in parts]),
            log_counts=np.vstack([part.log_counts for part in parts]),
            link_log_counts=np.hstack([part.link_log_counts for part in parts]),
            non_links=np.hstack([part.non_links for part in parts]),
            dislikes=np.hstack([part.dislikes for part in parts]),
        )

    def with_links(self, kept: np.ndarray) -> "Examples":
        return replace(
            self,
            links=self.links.compress(kept, axis=1),
            source=self.source[kept],
            link_log_counts=self.link_log_counts[kept],
        )

    def without_idle_sources(self) -> "Examples":
        """With only the sources that have a link."""
        kept, source = np.unique(self.source, return_inverse=True)
        negatives, log_counts = self.negatives[:, kept], self.log_counts[kept]
        return replace(self, source=source, negatives=negatives, log_counts=log_counts)

    def with_negatives(self, kept: np.ndarray) -> "Examples":
        return replace(self, log_counts=np.where(kept, self.log_counts, np.float32(NOTHING)))

    def with_non_links(self, kept: np.ndarray) -> "Examples":
        return replace(self, non_links=self.non_links.compress(kept, axis=1))

    def thinned(self, weights: np.ndarray, count: int, generator: Generator) -> "Examples":
        return self.thinning(weights, count, generator)(self)

    def thinning(
        self, weights: np.ndarray, count: int, generator: Generator
    ) -> Callable[["Examples"], "Examples"]:
        """Keeps `count` negatives of each source that stand for as many, by priority sampling.

        Those with a high sum under `weights` are the most likely to stay. The result keeps the same
        ones of any other terms at these pairs.
        """
        if self.log_counts.shape[1] <= count:
            return lambda examples: examples
        weights = weights.astype(np.float32)
        importance = np.tensordot(weights, self.negatives, 1) + self.log_counts / 2
        importance = importance.astype(np.float32, copy=False)
        noise = torch.rand(importance.shape, generator=generator, dtype=torch.float32).numpy()
        priority, order = best(torch.from_numpy(importance - np.log(noise + 1e-30)), count + 1)
        cut = priority[:, -1].numpy()
        place = order[:, :-1].numpy() + np.arange(len(cut))[:, None] * importance.shape[1]
        rarity = (cut[:, None] - importance.take(place)).clip(min=0)
        of_links = weights @ self.links + self.link_log_counts / 2
        return lambda examples: replace(
            examples,
            negatives=examples.negatives.reshape(len(examples.links), -1).take(place, axis=1),
            log_counts=self.log_counts.take(place) + rarity,
            link_log_counts=self.link_log_counts + (cut[self.source] - of_links).clip(min=0),
        )

    def stacked(self, other: "Examples") -> "Examples":
        """With another's terms at the same pairs, after its own."""
        names = "links", "negatives", "non_links", "dislikes"
        both = {n: np.vstack([vars(self)[n], vars(other)[n]], dtype=np.float32) for n in names}
        return replace(self, **both)

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Examples":
        """With other terms, which `change` makes of these: from [terms, rows] to [others, rows]."""
        negatives = change(self.negatives.reshape(len(self.links), -1))
        return replace(
            self,
            links=change(self.links),
            negatives=negatives.reshape(len(negatives), *self.log_counts.shape),
            non_links=change(self.non_links),
            dislikes=change(self.dislikes),
        )
