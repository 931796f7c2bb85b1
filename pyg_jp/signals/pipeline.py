"""A model's signals, fitted one after the other."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from pyg_jp.ops.checks import check_choice
from pyg_jp.scorers.base import PairTerms
from pyg_jp.settings import Settings
from pyg_jp.signals import bicliques, features, heuristics, kinds, paths, popularity, recency
from pyg_jp.signals.base import SIGNALS, Signal, Term
from pyg_jp.signals.embedding import estimator
from pyg_jp.signals.evidence import Change, Evidence

#: Importing a signal's file gives it its name.
BUILT_IN = (bicliques, estimator, features, heuristics, kinds, paths, popularity, recency)


def signal_named(name: str) -> type[Signal]:
    check_choice("each of signals", name, list(SIGNALS))
    return SIGNALS[name]


def unfitted(settings: Settings) -> list[Signal]:
    return [signal_named(name).under(settings) for name in settings.signals]


def _refit_embedding(signal: Signal, evidence: Evidence) -> Signal:
    return signal.fit(evidence) if isinstance(signal, estimator.Embedding) else signal


@dataclass(frozen=True, eq=False)
class Pipeline:
    signals: dict[str, Signal]
    #: With all that the signals hand on.
    evidence: Evidence

    @staticmethod
    def fit(evidence: Evidence) -> Pipeline:
        """The signals that the settings name."""
        signals = unfitted(evidence.settings)
        return Pipeline.of(signals, evidence, lambda signal, seen: signal.fit(seen))

    def update(self, evidence: Evidence, change: Change) -> Pipeline:
        signals = self.signals.values()
        return Pipeline.of(signals, evidence, lambda signal, seen: signal.update(seen, change))

    def with_embedding(self, evidence: Evidence) -> Pipeline:
        """With the embedding that `evidence` brings, which was trained on the same links."""
        signals = self.signals.values()
        return Pipeline.of(signals, evidence, _refit_embedding)

    @staticmethod
    def of(
        signals: Iterable[Signal],
        evidence: Evidence,
        learn: Callable[[Signal, Evidence], Signal] = lambda signal, _: signal,
    ) -> Pipeline:
        """Passes the evidence through the signals. By default they are fitted already."""
        fitted = {signal.name: signal for signal in signals}
        for signal in sorted(fitted.values(), key=lambda signal: signal.stage):
            fitted[signal.name] = learn(signal, evidence)
            evidence = fitted[signal.name].transform(evidence)
        return Pipeline(fitted, replace(evidence, trained=None))

    def __getstate__(self) -> dict[str, object]:
        return {"signals": self.signals, "evidence": self.evidence}  # Terms hold closures.

    @cached_property
    def terms(self) -> dict[str, Term]:
        """Each under the name `signal/term`."""
        return {
            f"{name}/{term.name}": term
            for name, signal in self.signals.items()
            for term in signal.terms(self.evidence)
        }

    def pair_terms(self) -> dict[str, PairTerms]:
        """Of each signal that has some."""
        found = {name: signal.pair_terms(self.evidence) for name, signal in self.signals.items()}
        return {name: terms for name, terms in found.items() if terms is not None}
