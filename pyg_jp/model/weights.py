"""Fits the weights of a sum of terms, by Newton's method on a loss in three parts.

A softmax puts each link above its source's negatives. A logistic loss puts it above any non-link
or dislike, so that scores compare across sources. The priors hold what the links leave open.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from pyg_jp.model.examples import Examples
from pyg_jp.ops.logistic import sigmoid, softmax, softplus
from pyg_jp.ops.moments import covariance
from pyg_jp.signals.base import Term

#: The priors pull as much as this many held-out links, and less with the square of more.
PRIOR_LINKS = 10
#: After a first round, a link counts by this power of its chance. One that no weights could
#: bring near the top then has little say, which gains up to 8% of recall.
FOCUS, ROUNDS = 0.5, 4
#: An optional term must gain this many nats, if there are enough links to test it.
LEAST_GAIN, TESTABLE = 4.0, 30
#: A source's links share its negatives, so they prove no more than this many independent ones.
INDEPENDENT = 5
#: Pairs of a link and a non-link in the logistic loss.
COMPARISONS = 20_000
MAX_ITERATIONS, TOLERANCE = 30, 1e-4


def fit_weights(terms: list[Term], examples: Examples, seed: int) -> np.ndarray:
    prior = np.array([term.prior for term in terms])
    if examples.links.size == 0 or examples.non_links.size == 0:
        return prior
    loss = _Loss(examples, prior, np.random.default_rng(seed))
    least = np.array([-np.inf if term.least is None else term.least for term in terms])
    free = np.full(len(terms), True)
    point = loss.minimum(loss.at(prior.clip(least)), least, free)

    effective = 1 / np.square(loss.share).sum()
    independent = min(effective, INDEPENDENT * len(examples.log_counts))
    for number, term in enumerate(terms):
        if term.optional and effective > TESTABLE:
            others = free & (np.arange(len(terms)) != number)
            without = loss.minimum(loss.at(point.weights * others), least, others)
            if (loss.value(without) - loss.value(point)) * independent < LEAST_GAIN:
                point, free = without, others

    for _ in range(ROUNDS - 1):
        loss.focus(point)
        point = loss.minimum(point, least, free, iterations=1)  # It starts close to the minimum.
    return point.weights


class _Point(NamedTuple):
    weights: np.ndarray
    #: [negatives, sources]: each negative's share of its source's softmax.
    chances: np.ndarray
    #: How far each link is below the total of its source's negatives.
    gaps: np.ndarray
    #: How far each link is above the pair that it is compared with.
    margins: np.ndarray


class _Loss:
    def __init__(self, examples: Examples, prior: np.ndarray, rng: np.random.Generator) -> None:
        self.examples, self.prior = examples, prior
        self.share = examples.share / examples.share.sum()
        self.pull = (PRIOR_LINKS / examples.links.shape[1]) ** 2
        # With the sources last, sums over each one's negatives are vectorised.
        self.negatives = np.ascontiguousarray(examples.negatives.swapaxes(1, 2))
        self.log_counts = np.ascontiguousarray(examples.log_counts.T)

        def drawn(values: np.ndarray) -> np.ndarray:
            return values.take(rng.integers(values.shape[1], size=COMPARISONS), axis=1)

        others = [values for values in (examples.non_links, examples.dislikes) if values.size]
        self.differences = np.hstack([drawn(examples.links) - drawn(values) for values in others])

    def focus(self, point: _Point) -> None:
        share = self.examples.share * np.exp(-FOCUS * softplus(point.gaps))
        self.share = share / share.sum()

    def minimum(
        self, point: _Point, least: np.ndarray, free: np.ndarray, iterations: int = MAX_ITERATIONS
    ) -> _Point:
        """The best weights above `least`, of which only the `free` ones move."""
        value = self.value(point)
        for _ in range(iterations if free.any() else 0):
            gradient, hessian = self._derivatives(point)
            step = np.zeros_like(gradient)
            room = (least - point.weights)[free]
            step[free] = _newton_step(gradient[free], hessian[np.ix_(free, free)], room)
            if -gradient @ step < TOLERANCE:
                break
            for length in 0.5 ** np.arange(20):
                tried = self.at(np.maximum(point.weights + length * step, np.where(free, least, 0)))
                if (lower := self.value(tried)) < value:
                    break
            else:
                break
            point, value = tried, lower
        return point

    def at(self, weights: np.ndarray) -> _Point:
        examples, narrow = self.examples, weights.astype(np.float32)
        scores = np.tensordot(narrow, self.negatives, 1)
        scores += self.log_counts
        chances, totals = softmax(scores, axis=0)
        gaps = totals[examples.source] - narrow @ examples.links
        return _Point(weights, chances, gaps, narrow @ self.differences)

    def value(self, point: _Point) -> float:
        among = self.share @ softplus(point.gaps)
        across = softplus(-point.margins).sum(dtype=float) / COMPARISONS
        return float(among + across + self.pull * np.square(point.weights - self.prior).sum())

    def _derivatives(self, point: _Point) -> tuple[np.ndarray, np.ndarray]:
        examples, count = self.examples, len(self.prior)
        means = np.einsum("tns,ns->ts", self.negatives, point.chances)
        slopes = (means[:, examples.source] - examples.links).astype(float)
        missed = sigmoid(point.gaps)
        gradient = slopes @ (self.share * missed)
        hessian = slopes * (self.share * missed * (1 - missed)) @ slopes.T

        # The curvature of a source's total is the covariance of its negatives' values.
        of_source = np.bincount(examples.source, self.share * missed, means.shape[1])
        hessian += covariance(self.negatives, means, point.chances * of_source.astype(np.float32))

        wrong = sigmoid(-point.margins)
        gradient -= self.differences @ wrong / COMPARISONS
        hessian += self.differences * (wrong * (1 - wrong)) @ self.differences.T / COMPARISONS
        gradient += 2 * self.pull * (point.weights - self.prior)
        return gradient, hessian + 2 * self.pull * np.eye(count)


def _newton_step(gradient: np.ndarray, hessian: np.ndarray, least: np.ndarray) -> np.ndarray:
    """The minimum of the quadratic model among the steps of at least `least`."""
    # Terms may repeat one another, and float32 may then make the Hessian slightly indefinite.
    values, vectors = np.linalg.eigh(hessian)
    roots = np.sqrt(values.clip(min=1e-8 * values.max()))
    target = -(vectors.T @ gradient) / roots
    return lsq_linear(roots[:, None] * vectors.T, target, (least, np.inf), "bvls").x
