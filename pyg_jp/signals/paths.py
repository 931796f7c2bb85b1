"""What is local in the graph: the propagation of one-hot rows, which counts paths."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch

from pyg_jp.data.hold_out import is_negligible
from pyg_jp.data.links import Links
from pyg_jp.ops.csr import CPU, one_row, strongest_products
from pyg_jp.ops.rows import inverse, scaled
from pyg_jp.scorers.base import Newcomer
from pyg_jp.scorers.overlap import Overlap
from pyg_jp.settings import Settings
from pyg_jp.signals.base import Signal, Term
from pyg_jp.signals.evidence import Change, Evidence
from pyg_jp.signals.neighbourhood import Neighbourhood
from pyg_jp.signals.neighbours import is_worth_patching, patched


@dataclass(frozen=True, eq=False, kw_only=True)
class Paths(Signal):
    """Paths of three links are an item-item filter. With R as the likes::

        C = D_i^-first Rᵀ D_u^-middle R D_i^-last, cut to each row's strongest off the diagonal
        S = C^sharpness, with each column scaled by its balance
        F = D_u⁻¹ R (S + own I)

    One kind of node also has paths of two links, and a directed graph the reverse link.
    """

    name = "paths"

    neighbours: int = 64
    #: A path is divided by these powers of the degrees of its first, middle and last node.
    first: float = 0.6
    middle: float = 0.5
    last: float = 0.25
    #: Lets one close neighbour outweigh several far ones.
    sharpness: float = 1.5
    #: A destination is its own close neighbour, so that known links score high.
    own: float = 0.1
    #: A source passes a path on to about this many links at most, or a hub would cost its square.
    max_degree: int = 1000
    #: The most links of a node that describe a pair. Those to the rarest nodes stay.
    max_compared: int = 256

    @classmethod
    def under(cls, settings: Settings) -> Self:
        return cls(neighbours=settings.neighbours)

    def fit(self, evidence: Evidence) -> Self:
        return self.fitted_on(evidence.links, evidence.device)

    def fitted_on(self, links: Links, device: torch.device = CPU) -> Self:
        inward, onward = self._hops(links.like_matrix)
        similar = strongest_products(inward.T.tocsr(), onward, self.neighbours + 1, device=device)
        fitted = self._with(self._sharpened(similar, np.arange(links.dst.size)), links)
        units = {name: overlap.mean_entry() for name, overlap in fitted._overlaps(links)}
        return replace(fitted, state=fitted.state | {"units": units})

    def update(self, evidence: Evidence, change: Change) -> Self:
        if change.held_out and is_negligible(change.pairs, evidence.links):
            return self
        likes, changed = evidence.links.like_matrix, change.destinations()
        # A file of format version 2 has its matrix balanced already, so nothing could join it.
        if self.state["balance"] is None or not is_worth_patching(likes, changed):
            return self.fit(evidence)
        inward, onward = self._hops(likes)
        rows = self._sharpened(inward[:, changed].T.tocsr() @ onward, changed)
        columns = self._sharpened(onward[:, changed].T.tocsr() @ inward, changed)
        similar = patched(self.state["similar"], changed, rows, columns, self.neighbours)
        return self._with(similar, evidence.links)

    def terms(self, evidence: Evidence) -> Iterator[Term]:
        for name in self._builders(evidence.links):
            yield Term(name, partial(self._scorer, name, evidence), prior=1.0)

    def pair_terms(self, evidence: Evidence) -> Neighbourhood | None:
        if self.state["balance"] is None:  # From a file of format version 2.
            return None
        return Neighbourhood(evidence.links, self.state["similar"], self.max_compared)

    def _hops(self, likes: sp.csr_array) -> tuple[sp.csr_array, sp.csr_array]:
        """Two matrices of sources by destinations, for which C is the top of `inwardᵀ @ onward`."""
        of_src, of_dst = likes.sum(1), likes.sum(0)
        inward = scaled(likes, inverse(of_src, self.middle - 1), inverse(of_dst, self.first))
        lengths = np.diff(likes.indptr)
        if lengths.max() > self.max_degree:
            chance = np.random.default_rng(0).random(likes.nnz, np.float32)
            likes = likes.copy()
            likes.data *= chance * lengths.repeat(lengths) < self.max_degree
            likes.eliminate_zeros()
        return inward, scaled(likes, inverse(likes.sum(1)), inverse(of_dst, self.last))

    def _sharpened(self, similar: sp.csr_array, nodes: np.ndarray) -> sp.csr_array:
        """In place, for the rows of these destinations, and without the diagonal."""
        similar.data[nodes.astype(np.int32).repeat(np.diff(similar.indptr)) == similar.indices] = 0
        similar.eliminate_zeros()
        similar.data **= self.sharpness
        return similar

    def _with(self, similar: sp.csr_array, links: Links) -> Self:
        """Balanced so that, over all links, each destination is reached as often as it is liked.

        Otherwise a few destinations are everyone's neighbours, and fill every list.
        """
        degree = links.like_matrix.sum(0)
        balance = degree / (degree @ similar).clip(1e-30)
        return replace(self, state=self.state | {"similar": similar, "balance": balance})

    def _builders(self, links: Links) -> dict[str, partial[Overlap]]:
        builders = {"three links": partial(self._three_links, links)}
        if links.kind != "bipartite":
            builders["two links"] = partial(_two_links, links)
        if links.kind == "directed":
            builders["reverse link"] = partial(_reverse_link, links)
        return builders

    def _overlaps(self, links: Links) -> Iterator[tuple[str, Overlap]]:
        return ((name, build()) for name, build in self._builders(links).items())

    def _scorer(self, name: str, evidence: Evidence) -> Overlap:
        overlap = self._builders(evidence.links)[name]().in_units_of(self.state["units"][name])
        overlap.products_on = evidence.device
        return overlap

    def _three_links(self, links: Links) -> Overlap:
        likes, size = links.like_matrix, links.dst.size
        similar = scaled(self.state["similar"], columns=self.state["balance"], diagonal=self.own)
        start = scaled(likes, inverse(likes.sum(1)))
        if links.kind == "undirected":
            return Overlap.symmetric(start, similar, partial(_mean, 2, size))
        return Overlap(start, similar, partial(_mean, 1, size))


def _two_links(links: Links) -> Overlap:
    """Resource Allocation, in any direction."""
    either = links.like_matrix
    if links.kind == "directed":
        either = either.maximum(either.T)
    share = inverse(either.sum(1))
    return Overlap(scaled(either, columns=share), either, partial(_shared_out, share))


def _reverse_link(links: Links) -> Overlap:
    return Overlap(links.like_matrix.T, sp.eye_array(links.src.size, dtype=np.float32))


def _mean(total: float, width: int, newcomer: Newcomer) -> sp.csr_array:
    """Its dislikes count against their like, as no training has weighed them."""
    confidence = newcomer.confidence.numpy()
    return one_row(newcomer.dst.numpy(), total * confidence / abs(confidence).sum(), width)


def _shared_out(share: np.ndarray, newcomer: Newcomer) -> sp.csr_array:
    known = newcomer.dst.numpy()
    return one_row(known, newcomer.confidence.numpy() * share[known], len(share))
