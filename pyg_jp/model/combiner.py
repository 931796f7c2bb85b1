"""Joins the signals' terms into one score. It knows nothing of them but their values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from pyg_jp.model.calibration import Curve, calibrate
from pyg_jp.model.network import Network, Recipe, fit_network
from pyg_jp.ops.sharding import Shards
from pyg_jp.scorers.blend import Blend, Weighted
from pyg_jp.scorers.corrected import Bounds, Corrected
from pyg_jp.signals.base import Term
from pyg_jp.signals.evidence import Evidence
from pyg_jp.signals.pipeline import Pipeline

if TYPE_CHECKING:
    from pyg_jp.model.examples import Examples

#: At a node without links, the network adds at most this much more than it usually does to a link.
#: Beyond that it only extrapolates, and would raise such nodes to the top of lists.
UNLINKED_MARGIN = 2.0


@dataclass(frozen=True)
class Combiner:
    #: By the term's name, `signal/term`. A term that the combiner has not seen counts for nothing.
    weights: dict[str, float]
    calibration: Curve | None = None
    #: It reads the terms that have a weight, in their order, and then the pair terms.
    network: Network | None = None
    #: The network's mean correction of a non-link and of a link, if it never saw a node without
    #: links. At such a node it adds at least the first, and at a cold one at most the second.
    #: Otherwise it would rule the one out, and fill the lists with the other.
    usual: tuple[float, float] | None = None

    @staticmethod
    def of_priors(terms: Mapping[str, Term]) -> Combiner:
        """Without any held-out links."""
        if len(terms) == 1:
            return Combiner(dict.fromkeys(terms, 1.0))
        return Combiner({name: term.prior for name, term in terms.items()})

    @staticmethod
    def fit(terms: Mapping[str, Term], examples: Examples, shards: Shards, seed: int) -> Combiner:
        """The weighted sum."""
        from pyg_jp.model.weights import fit_weights

        weights = np.ones(1)
        if len(terms) > 1:
            weights = fit_weights(list(terms.values()), examples, seed)
        # Every process must end with the same weights, to the last bit.
        total = shards.all_reduce(torch.tensor(weights, device=shards.device))
        weights = total.cpu().numpy() / shards.count
        return Combiner(dict(zip(terms, weights.tolist(), strict=True)))

    def calibrated(self, examples: Examples) -> Combiner:
        """The sum with its probabilities. The examples hold all terms."""
        weights = np.array(list(self.weights.values()))
        return replace(self, calibration=_calibrated(examples, weights, None))

    def with_network(
        self, examples: Examples, weights: np.ndarray, seed: int, recipe: Recipe
    ) -> Combiner | None:
        """With a network, if one gains. The examples hold its inputs, which have these weights."""
        network = fit_network(examples, weights, seed, recipe)
        if network is None:
            return None
        return Combiner(self.weights, _calibrated(examples, weights, network), network)

    def with_usual(self, examples: Examples) -> Combiner:
        """The examples hold the network's inputs."""
        assert self.network is not None
        low, high = (
            self.network(torch.from_numpy(rows)).mean().item()
            for rows in (examples.non_links, examples.links)
        )
        return replace(self, usual=(min(low, high), high))

    @property
    def size(self) -> int:
        """The number of its parameters. A single term has no weight to learn."""
        layers = vars(self.network).values() if self.network else ()
        return len(self.weights) * (len(self.weights) > 1) + sum(map(torch.numel, layers))

    @property
    def summed(self) -> dict[str, float]:
        """The weights that are not 0."""
        return {name: weight for name, weight in self.weights.items() if weight}

    def combined(self, terms: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> Tensor:
        """The scores, from all terms by name. Here the network reads them all."""
        values = torch.zeros(len(self.weights), *shape, dtype=torch.float32)
        for row, name in zip(values.numpy(), self.weights, strict=True):
            row[...] = terms.get(name, 0)
        values = values.flatten(1)
        scores = values.new_tensor(list(self.weights.values())) @ values
        return (scores if self.network is None else scores + self.network(values)).view(shape)

    def shares(self, terms: Mapping[str, np.ndarray]) -> dict[str, float]:
        """Each signal's part of the mean of `combined`."""
        sums: dict[str, float] = defaultdict(float)
        for name in filter(terms.__contains__, self.weights):
            sums[signal_of(name)] += self.weights[name] * float(terms[name].mean())
        if self.network is not None:
            shape = np.broadcast_shapes(*(values.shape for values in terms.values()))
            sums["network"] = self.combined(terms, shape).mean().item() - sum(sums.values())
        return sums

    def scorer(self, pipeline: Pipeline) -> Blend | Corrected:
        terms, evidence = pipeline.terms, pipeline.evidence
        parts = [
            Weighted(signal_of(name), terms[name].build(), weight)
            for name, weight in self.summed.items()
            if name in terms
        ]
        blend = Blend(parts, evidence.links.dst.size, evidence.device)
        if self.network is None:
            return blend
        pair_terms = list(pipeline.pair_terms().values())
        if len(parts) + sum(len(one.names) for one in pair_terms) != len(self.network.low):
            return blend  # An update has taken a term away, or brought one.
        return Corrected(blend, len(parts), pair_terms, self.network, self._bounds(evidence))

    def _bounds(self, evidence: Evidence) -> tuple[Bounds, Bounds] | None:
        if self.usual is None:
            return None
        has_src, has_dst = evidence.links.linked()
        if has_src.all() and has_dst.all():
            return None
        least, most = torch.tensor(self.usual, dtype=torch.float32)

        def of(linked: Tensor, cold: np.ndarray) -> Bounds:
            highest = (most + UNLINKED_MARGIN).where(~linked, torch.inf)
            return Bounds(least.where(~linked, -torch.inf), most.where(torch.tensor(cold), highest))

        # Only symmetry needs a limit at a cold source.
        cold_src = evidence.is_cold("src") & (evidence.links.kind == "undirected")
        return of(has_src, cold_src), of(has_dst, evidence.is_cold("dst"))


def _calibrated(examples: Examples, weights: np.ndarray, network: Network | None) -> Curve | None:
    def scores(terms: np.ndarray) -> np.ndarray:
        terms = terms.reshape(len(weights), -1)
        sums = weights.astype(np.float32) @ terms
        return sums if network is None else sums + network(torch.from_numpy(terms)).numpy()

    links, non_links = scores(examples.links), scores(examples.non_links)
    negatives = scores(examples.negatives)
    return calibrate(links, non_links, negatives, np.exp(examples.log_counts.ravel()))


def signal_of(term_name: str) -> str:
    return term_name.partition("/")[0]
