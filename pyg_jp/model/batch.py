"""The examples in the network's batches: their loss's gradient, and what their lists gain."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Generator

from pyg_jp.model.examples import NOTHING, Examples
from pyg_jp.ops.logistic import sigmoid, softmax, softplus
from pyg_jp.ops.perceptron import Perceptrons

#: The network is the mean of this many members. Each is tested on the sources that it never saw.
FOLDS = 3


class Scale(NamedTuple):
    """Of each term."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    @staticmethod
    def of(examples: Examples) -> Scale:
        links = examples.links
        negatives = examples.negatives.reshape(len(links), -1)
        negatives = negatives.compress(examples.log_counts.ravel() > NOTHING / 2, axis=1)
        every = np.hstack([links, negatives, examples.non_links])
        low, high = every.min(1), every.max(1)
        spread = np.maximum(links.std(1, ddof=1), (high - low) / 20)
        # Dividing by the rounding noise of a constant term would make it count.
        return Scale(low, high, links.mean(1), np.where(high - low > 1e-3, spread, np.inf))

    def __call__(self, terms: np.ndarray) -> np.ndarray:
        """``[terms, rows]`` in standard units."""
        held = terms.clip(self.low[:, None], self.high[:, None])
        return (held - self.mean[:, None]) / self.spread[:, None]


@dataclass(frozen=True)
class Batch:
    """Some sources. Its rows are their links, each link's rivals, and their negatives.

    The rivals are a non-link from anywhere in the graph, and a dislike if there are any.
    """

    x: np.ndarray
    sums: np.ndarray
    #: [negatives, sources], which is also the order of their rows.
    log_counts: np.ndarray
    #: These have an entry for each link.
    source: np.ndarray
    share: np.ndarray
    link_log_counts: np.ndarray
    focus: float

    def gradient(self, members: Perceptrons, across: float) -> Perceptrons:
        """Of ``Σ weight * softplus(surprise) + across * Σ softplus(rival - link)``.

        A member's sum runs over the links that it may see.
        """
        links, rivals, negatives = self._parts(self.sums + members.outputs(self.x))
        chances, surprise = self._surprise(links, negatives)
        among = self._seen * self.weights * sigmoid(surprise)
        of_rivals = across * self._seen[:, None] * sigmoid(rivals - links[:, None])
        of_source = np.array([self._by_source(one) for one in among], np.float32)
        slopes = -among - of_rivals.sum(1), of_rivals, chances * of_source[:, None]
        return members.gradient(self.x, np.hstack([one.reshape(FOLDS, -1) for one in slopes]))

    def gains(self, members: Perceptrons, depth: float | None, sharpness: float) -> np.ndarray:
        """What each source's list gains under the member that has not seen it."""
        links, _, negatives = self._parts(members.outputs(self.x))
        sources = np.arange(negatives.shape[2])
        of_links = links[self.source % FOLDS, np.arange(len(self.source))]
        of_negatives = negatives[sources % FOLDS, :, sources].T

        def worth(links: np.ndarray, negatives: np.ndarray) -> np.ndarray:
            if depth is None:
                return -softplus(self._surprise(links, negatives)[1])
            above = (np.sign(negatives[..., self.source] - links) + 1) / 2
            rank = (above * np.exp(self.log_counts)[:, self.source]).sum(1)
            return (1 + rank / depth) ** -sharpness

        links, _, negatives = self._parts(self.sums[None])
        gains = worth(links + of_links, negatives + of_negatives) - worth(links, negatives)
        return self._by_source(self.share * gains[0])

    @cached_property
    def weights(self) -> np.ndarray:
        links, _, negatives = self._parts(self.sums[None])
        gaps = self._surprise(links, negatives)[1] + self.link_log_counts
        weights = self.share * np.exp(-self.focus * softplus(gaps))
        return weights / weights.mean()

    def _parts(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count, first = len(self.source), scores.shape[1] - self.log_counts.size
        return (
            scores[:, :count],
            scores[:, count:first].reshape(len(scores), -1, count),
            scores[:, first:].reshape(len(scores), *self.log_counts.shape),
        )

    def _surprise(self, links: np.ndarray, negatives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each negative's share of its source's total, and how far each link is below that."""
        chances, totals = softmax(negatives + self.log_counts, axis=1)
        # A link gets the correction for sampling too. Without it, the network would raise all
        # that lies below the hard negatives, where few negatives speak against it.
        return chances, totals[:, self.source] - links - self.link_log_counts

    def _by_source(self, of_links: np.ndarray) -> np.ndarray:
        return np.bincount(self.source, of_links, self.log_counts.shape[1])

    @cached_property
    def _seen(self) -> np.ndarray:
        """``[members, links]``."""
        return (self.source % FOLDS != np.arange(FOLDS)[:, None]).astype(np.float32)


def batches_of(
    examples: Examples,
    weights: np.ndarray,
    scale: Scale,
    size: int,
    focus: float,
    generator: Generator,
) -> list[Batch]:
    """Of up to `size` sources each."""
    others = [values for values in (examples.non_links, examples.dislikes) if values.size]
    count = -(-len(examples.log_counts) // size)
    share = examples.share.astype(np.float32)
    batches = []
    for number in np.unique(examples.source % count):
        own = np.flatnonzero(examples.source % count == number)
        rivals = [
            values[:, torch.randint(values.shape[1], own.shape, generator=generator).numpy()]
            for values in others
        ]
        negatives = examples.negatives[:, number::count].swapaxes(1, 2).reshape(len(weights), -1)
        terms = np.ascontiguousarray(np.hstack([examples.links[:, own], *rivals, negatives]))
        batch = Batch(
            x=scale(terms),
            sums=weights.astype(np.float32) @ terms,
            log_counts=np.ascontiguousarray(examples.log_counts[number::count].T, np.float32),
            source=examples.source[own] // count,
            share=share[own],
            link_log_counts=examples.link_log_counts[own].astype(np.float32),
            focus=focus,
        )
        batches.append(batch)
    return batches
