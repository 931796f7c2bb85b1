"""Joins the signals' terms into one score. It knows nothing of them but their values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from pyg_jp.model.calibration import Curve, calibrate
from pyg_jp.ops.sharding import Shards
from pyg_jp.scorers.blend import Blend, Weighted
from pyg_jp.signals.base import Term

if TYPE_CHECKING:
    from pyg_jp.model.examples import Examples


@dataclass(frozen=True)
class Combiner:
    #: By the term's name, `signal/term`. A term that the combiner has not seen counts for nothing.
    weights: dict[str, float]
    calibration: Curve | None = None

    @staticmethod
    def of_priors(terms: Mapping[str, Term]) -> Combiner:
        """Without any held-out links."""
        if len(terms) == 1:
            return Combiner(dict.fromkeys(terms, 1.0))
        return Combiner({name: term.prior for name, term in terms.items()})

    @staticmethod
    def fit(terms: Mapping[str, Term], examples: Examples, shards: Shards, seed: int) -> Combiner:
        from pyg_jp.model.weights import fit_weights

        weights = np.ones(1)
        if len(terms) > 1:
            weights = fit_weights(list(terms.values()), examples, seed)
        # Every process must end with the same weights, to the last bit.
        total = shards.all_reduce(torch.tensor(weights, device=shards.device))
        weights = total.cpu().numpy() / shards.count
        negatives = weights.astype(np.float32) @ examples.negatives.reshape(len(weights), -1)
        counts = np.exp(examples.log_counts.ravel())
        curve = calibrate(weights @ examples.links, weights @ examples.non_links, negatives, counts)
        return Combiner(dict(zip(terms, weights.tolist(), strict=True)), curve)

    def scorer(self, terms: Mapping[str, Term], width: int, device: torch.device) -> Blend:
        """The weighted sum, for `width` destinations."""
        parts = [
            Weighted(signal_of(name), term.build(), self.weights[name])
            for name, term in terms.items()
            if self.weights.get(name)
        ]
        return Blend(parts, width, device)


def signal_of(term_name: str) -> str:
    return term_name.partition("/")[0]
