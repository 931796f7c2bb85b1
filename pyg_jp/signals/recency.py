"""What time tells: a source's latest links, what tends to follow them, and what is in fashion."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_jp.data.links import Links
from pyg_jp.ops.csr import one_row, strongest
from pyg_jp.ops.rows import inverse, scaled
from pyg_jp.scorers.base import Newcomer
from pyg_jp.scorers.factors import Factors, mean_direction
from pyg_jp.scorers.overlap import Overlap
from pyg_jp.scorers.per_node import PerNode
from pyg_jp.settings import Settings
from pyg_jp.signals.base import Signal, Term
from pyg_jp.signals.evidence import Change, Evidence
from pyg_jp.signals.neighbours import is_worth_patching, patched


@dataclass(frozen=True, eq=False, kw_only=True)
class Recency(Signal):
    """Reads each like at the time when it first appeared. Without times, it has no terms."""

    name = "recency"

    #: The followers that are kept for each destination.
    neighbours: int = 320
    #: A link with n later ones weighs (1 + n)^-fading, which suits short and long histories alike.
    fading: float = 1.5
    #: The places that a transition may skip in a history.
    window: int = 5
    #: The worth of a transition against the order of time.
    backward: float = 0.5
    #: The trend forgets over this share of all links.
    trend_span: float = 0.02

    @classmethod
    def under(cls, settings: Settings) -> Self:
        return cls(neighbours=5 * settings.neighbours)

    def fit(self, evidence: Evidence) -> Self:
        links = evidence.links
        if links.time is None or links.like_matrix.nnz == 0:
            return replace(self, state={})
        follows = strongest(self._transitions(links), self.neighbours)
        unit = self._next(links, self._recent(links), follows).mean_entry()
        return replace(self, state={"follows": follows, "unit": unit})

    def update(self, evidence: Evidence, change: Change) -> Self:
        likes, changed = evidence.links.like_matrix, change.destinations()
        if not (self.state and likes.nnz and is_worth_patching(likes, changed)):
            return self.fit(evidence)
        fresh = self._transitions(evidence.links, changed)
        rows, columns = fresh[changed], fresh.T.tocsr()[changed]
        follows = patched(self.state["follows"], changed, rows, columns, self.neighbours)
        return replace(self, state=self.state | {"follows": follows})

    def terms(self, evidence: Evidence) -> Iterator[Term]:
        if not self.state:
            return
        links, embedding = evidence.links, evidence.embedding
        recent = cache(partial(self._recent, links))

        def next_links() -> Overlap:
            return self._next(links, recent(), self.state["follows"]).in_units_of(
                self.state["unit"]
            )

        yield Term("next", next_links)
        yield Term("trend", partial(self._trend, links))
        if links.kind == "bipartite" and embedding:
            yield Term("taste", lambda: self._taste(embedding, recent()))

    def _recent(self, links: Links) -> sp.csr_array:
        """Each source's likes, by how recent they are. Rows sum to 1, and equal times share."""
        src, dst, time = _timeline(links)
        fading = ((1 + later_in_group(time, src)) ** -self.fading).astype(np.float32)
        likes = links.like_matrix
        recent = likes.multiply(sp.csr_array((fading, (src, dst)), likes.shape)).tocsr()
        return scaled(recent, inverse(recent.sum(1)))

    def _transitions(self, links: Links, around: np.ndarray | None = None) -> sp.csr_array:
        """How often each destination comes soon after another, or only those `around` some."""
        src, dst, time = _timeline(links)
        size = links.dst.size
        damping = inverse(np.bincount(dst, minlength=size), 0.5)
        wanted = np.full(size, around is None)
        if around is not None:
            wanted[around] = True
            involved = np.bincount(src[wanted[dst]], minlength=links.src.size) > 0
            src, dst, time = (column[involved[src]] for column in (src, dst, time))
        order = _in_order(src, dst, time)
        src, dst = src[order], dst[order]

        follows = sp.csr_array((size, size), dtype=np.float32)
        at_wanted = wanted[dst]
        for gap in range(1, self.window + 1):
            counts = (src[gap:] == src[:-gap]) & (at_wanted[gap:] | at_wanted[:-gap])
            pairs = dst[:-gap][counts], dst[gap:][counts]
            worth = np.full(counts.sum(), 1 / gap, np.float32)
            follows += sp.csr_array((worth, pairs), (size, size))
        return scaled((follows + self.backward * follows.T).tocsr(), damping, damping)

    def _next(self, links: Links, recent: sp.csr_array, follows: sp.csr_array) -> Overlap:
        start = partial(self._recent_row, links.dst.size)
        if links.kind == "undirected":
            return Overlap.symmetric(recent, follows, start)
        return Overlap(recent, follows, start)

    def _trend(self, links: Links) -> PerNode:
        _, dst, time = _timeline(links)
        age = (1 + later_in_group(time, np.zeros_like(dst))) / len(time)
        value = np.log1p(np.bincount(dst, np.exp(-age / self.trend_span), links.dst.size))
        return PerNode(value if links.kind == "undirected" else np.zeros(links.src.size), value)

    def _taste(self, embedding: Factors, recent: sp.csr_array) -> Factors:
        """The cosine of a destination's embedding and those of the source's latest links."""
        directions = F.normalize(embedding.dst, dim=1)
        tastes = F.normalize(torch.from_numpy(recent @ directions.cpu().numpy()), dim=1)
        return Factors(tastes.to(directions), directions, start=partial(self._taste_of, directions))

    def _faded(self, newcomer: Newcomer) -> Newcomer:
        likes = newcomer.confidence.clamp(min=0)
        later = (likes > 0).flip(0).cumsum(0).flip(0).clamp(min=1)
        return newcomer._replace(confidence=F.normalize(likes * later**-self.fading, p=1, dim=0))

    def _recent_row(self, width: int, newcomer: Newcomer) -> sp.csr_array:
        return one_row(newcomer.dst.numpy(), self._faded(newcomer).confidence.numpy(), width)

    def _taste_of(self, directions: Tensor, newcomer: Newcomer) -> Tensor:
        return mean_direction(directions, self._faded(newcomer))


def _timeline(links: Links) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sources, destinations and times of the likes. An undirected one is at both ends."""
    likes = links.likes().both_ways()
    assert likes.time is not None
    src, dst = likes.index.int().numpy()
    return src, dst, likes.time.numpy()


def later_in_group(time: np.ndarray, group: np.ndarray) -> np.ndarray:
    """How many entries of its group are later than each, with equal times counting half."""
    moment = np.unique(time, return_inverse=True)[1]
    keys = group.astype(np.int64) * len(time) + moment
    _, slot, counts = np.unique(keys, return_inverse=True, return_counts=True)
    rank = counts.cumsum() - (counts - 1) / 2
    return np.bincount(group).cumsum()[group] - rank[slot]


def _in_order(src: np.ndarray, dst: np.ndarray, time: np.ndarray) -> np.ndarray:
    """By source and time. Equal times fall at random, but alike in a fit and in an update."""
    scrambled = (
        (dst.astype(np.uint32) + 1) * (src.astype(np.uint32) * 2 + 1) * np.uint32(2654435761)
    )
    moment = np.unique(time, return_inverse=True)[1]
    slot = np.unique(src.astype(np.int64) * len(time) + moment, return_inverse=True)[1]
    return np.argsort(slot << 32 | scrambled)
