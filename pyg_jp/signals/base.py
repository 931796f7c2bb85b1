"""What a signal is built from, what it gives, and the names that it is known by."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.data.features import Features
from pyg_jp.data.links import Links
from pyg_jp.data.matrices import from_tensors, to_tensors
from pyg_jp.scorers.base import Newcomer, Scorer
from pyg_jp.scorers.overlap import Overlap
from pyg_jp.settings import Settings
from pyg_jp.signals.embedding.scorer import Embedding
from pyg_jp.signals.vectors import Vectors, telling, vectors_of

#: The sources whose rows tell how large an overlap usually is.
SAMPLE = 300


@dataclass(frozen=True, eq=False)
class Evidence:
    links: Links
    settings: Settings
    device: torch.device = torch.device("cpu")
    features: tuple[Features, ...] = ()
    embedding: Embedding | None = None
    #: What is too dear to compute again. A checkpoint stores it, and a small update reuses it.
    kept: dict[str, Tensor] = field(default_factory=dict)

    def keep(self, name: str, compute: Callable[[], Tensor]) -> Tensor:
        if name not in self.kept:
            self.kept[name] = compute()
        return self.kept[name]

    def keep_square(self, name: str, compute: Callable[[], sp.csr_array]) -> sp.csr_array:
        """``keep``, for a matrix over the destinations. New ones get empty rows and columns."""
        if f"{name}/shape" not in self.kept:
            self.kept.update(to_tensors(name, compute()))
        matrix = from_tensors(name, self.kept)
        matrix.resize((self.links.dst.size,) * 2)
        return matrix

    def overlap(
        self,
        name: str,
        left: sp.sparray,
        right: sp.sparray,
        start: Callable[[Newcomer], sp.csr_array] | None = None,
        by_link: bool = True,
    ) -> Overlap:
        """An ``Overlap`` whose unit is its mean entry, so that no weight depends on the scale."""
        left, right = (side.tocsr().astype(np.float32, copy=False) for side in (left, right))

        def unit() -> Tensor:
            some = np.random.default_rng(0).permutation(left.shape[0])[:SAMPLE]
            parts = [abs((left[rows] @ right).data) for rows in np.array_split(some, 10)]
            total, count = sum(part.sum(dtype=float) for part in parts), sum(map(len, parts))
            return torch.tensor(total / count if total else 1.0)

        return Overlap(left, right, float(self.keep(f"{name}/unit", unit)), start, by_link)

    @cached_property
    def likes(self) -> sp.csr_array:
        """The likes' confidences, sources by destinations."""
        return self._signed(1)

    @cached_property
    def dislikes(self) -> sp.csr_array:
        return self._signed(-1)

    @cached_property
    def vectors(self) -> list[Vectors]:
        return [vectors_of(one) for one in self.features if one.signal in self.settings.signals]

    def new(self, side: str) -> np.ndarray:
        """A mask of a side's nodes that have telling features, and no link of any kind."""
        own, end = self.vectors_at(side), ("src", "dst").index(side)
        if not own:
            return np.zeros(getattr(self.links, side).size, bool)
        described = np.any([abs(one.rows).sum(1) > 0 for one in own], axis=0)
        new, liked = ~self.links.linked()[end].numpy() & described, self.likes.sum(1 - end) > 0
        if not new.any() or self.embedding is None:
            return new
        rows, known = getattr(self.embedding, side), liked & described
        return new & bool(self.keep(f"telling/{side}", lambda: telling(rows, known, own)))

    def vectors_at(self, side: str) -> list[Vectors]:
        return [one for one in self.vectors if side in one.features.sides]

    def _signed(self, sign: int) -> sp.csr_array:
        links, value = self.links, sign * self.links.confidences().numpy()
        index = tuple(links.index.numpy()[:, value > 0].astype(np.int32))
        matrix = sp.csr_array((value[value > 0], index), (links.src.size, links.dst.size))
        return (matrix + matrix.T).tocsr() if links.kind == "undirected" else matrix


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
    doubtful: bool = False


Signal = Callable[[Evidence], Iterable[Term]]
#: The names that ``LinkPredictor(signals=...)`` takes.
SIGNALS: dict[str, Signal] = {}


def signal(name: str) -> Callable[[Signal], Signal]:
    """Lets a predictor weigh, rank, explain and save with the terms that a function gives."""

    def register(terms: Signal) -> Signal:
        SIGNALS[name] = terms
        return terms

    return register


def terms_of(evidence: Evidence) -> dict[str, Term]:
    """The terms of the signals in the settings, each under the name ``signal/term``."""
    names = evidence.settings.signals
    return {f"{name}/{term.name}": term for name in names for term in SIGNALS[name](evidence)}
