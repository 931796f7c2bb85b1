"""What a signal is, and the names that signals are known by."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, Self

from pyg_jp.scorers.base import PairTerms, Scorer
from pyg_jp.settings import Settings
from pyg_jp.signals.evidence import Change, Evidence

#: Tensors, arrays, sparse matrices, numbers and text, in any nesting of dicts and lists.
State = dict[str, Any]


class Term(NamedTuple):
    """One scorer of a signal. It is built only if it has a weight."""

    name: str
    build: Callable[[], Scorer]
    #: Its weight where there are too few links to learn one.
    prior: float = 0.0
    least: float | None = 0.0
    #: False if it cannot tell a source's best destinations from the rest.
    ranks: bool = True
    #: Whether it may well be noise, and gets no weight unless the links clearly speak for it.
    optional: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Signal(ABC):
    """An estimator. Its fields are its parameters, and `state` is what it has learned.

    A checkpoint saves both. Fitting and updating give a new signal, so the old one can go on
    serving.
    """

    name: ClassVar[str]
    #: Signals are fitted by stage, and each sees what those of earlier stages hand on.
    stage: ClassVar[int] = 2

    state: State = field(default_factory=dict, repr=False)

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            SIGNALS[cls.name] = cls

    @classmethod
    def under(cls, settings: Settings) -> Self:
        """An unfitted signal, with the parameters that a predictor's settings name."""
        return cls()

    @property
    def parameters(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self) if one.name != "state"}

    @property
    def size(self) -> int:
        """How many numbers it has trained. Counts, such as those of paths, are not among them."""
        return 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.name, self.parameters, self.state)  # `signal` makes unnamed classes.

    def fit(self, evidence: Evidence) -> Self:
        return self

    def update(self, evidence: Evidence, change: Change) -> Self:
        """The signal after a change, which `evidence` already holds. It should be near a refit."""
        return self.fit(evidence)

    def transform(self, evidence: Evidence) -> Evidence:
        """The evidence, with what this signal hands on to others."""
        return evidence

    @abstractmethod
    def terms(self, evidence: Evidence) -> Iterable[Term]:
        """The fitted signal's terms. They depend only on the parameters, the state and the log."""

    def pair_terms(self, evidence: Evidence) -> PairTerms | None:
        """What else it can say of a given pair, for the combiner's network."""
        return None


#: The names that `LinkPredictor(signals=...)` takes. Defining a subclass with a name adds one.
SIGNALS: dict[str, type[Signal]] = {}

TermsOf = Callable[[Evidence], Iterable[Term]]


def _rebuilt(name: str, parameters: dict[str, Any], state: State) -> Signal:
    return SIGNALS[name](state=state, **parameters)


def signal(name: str) -> Callable[[TermsOf], TermsOf]:
    """The short form of a signal without parameters or state: a function that gives its terms."""

    def register(terms: TermsOf) -> TermsOf:
        type(name, (Signal,), {"name": name, "terms": staticmethod(terms)})
        return terms

    return register
