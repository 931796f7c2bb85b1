"""Common Neighbours, Adamic-Adar and Resource Allocation, for those who ask for them by name."""

from collections.abc import Iterator
from functools import partial

from pyg_jp.evaluation.baselines import BASELINES, Baseline
from pyg_jp.signals.base import Term, signal
from pyg_jp.signals.evidence import Evidence


def terms(name: str, evidence: Evidence) -> Iterator[Term]:
    yield Term("paths", partial(Baseline, name, evidence.links), prior=1.0)


for _name in BASELINES[1:]:  # The signal "popularity" ranks as that baseline does.
    signal(_name)(partial(terms, _name))
