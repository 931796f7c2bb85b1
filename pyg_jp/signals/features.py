"""What nodes are like: their features and side relations, propagated over the links."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch

from pyg_jp.data.descriptions import Description
from pyg_jp.data.links import Links
from pyg_jp.ops.csr import one_row, strongest
from pyg_jp.ops.pairs import gathered
from pyg_jp.ops.rows import scaled
from pyg_jp.scorers.base import Newcomer, Scorer
from pyg_jp.scorers.factors import Factors, mean_direction
from pyg_jp.scorers.overlap import Overlap
from pyg_jp.signals.base import Signal, State, Term
from pyg_jp.signals.distances import Distances
from pyg_jp.signals.evidence import SIDES, Change, Evidence
from pyg_jp.signals.vectors import (
    TESTABLE,
    is_clearly_positive,
    narrowed,
    normalize,
    padded,
    vectors_of,
)

#: Nodes whose profiles are summed at once, before their weak entries are dropped.
BLOCK = 1024


@dataclass(frozen=True, eq=False, kw_only=True)
class Features(Signal):
    """Has a term for each node type's `x`. Its state holds each as `vectors` of length 1.

    For users and items, the term is the cosine of one end's vector and the other end's profile,
    which is the sum of the vectors of its likes. With one kind of node, it is the cosine of the
    two vectors after smoothing.
    """

    name = "features"
    stage = 0

    #: Of a sparse vector or profile. More gain nothing.
    max_entries: int = 200
    #: Of dense vectors. On Cora, 64 loses 3% of recall, and 256 loses .007 of AUC.
    width: int = 128
    hops: int = 2
    #: Up to this many columns also count as coordinates, in which a pair has a distance.
    coordinates: int = 8
    #: No path reaches a cold node, so its features count this much more. Such items then get about
    #: their share of the lists, and recall over all items is near its highest.
    cold_sparse: float = 1.35
    cold_dense: float = 1.3
    #: Enough to order what no path reaches.
    prior: float = 0.3

    def fit(self, evidence: Evidence) -> Self:
        own = (one for one in evidence.features if one.kind == self.name)
        return replace(self, state={one.name: self._learn(one, evidence.links) for one in own})

    def update(self, evidence: Evidence, change: Change) -> Self:
        follows_links = self.name == "relations" and evidence.log.parallel
        if change.descriptions or follows_links:
            return self.fit(evidence)
        state = {}
        for name, learned in self.state.items():
            size = getattr(evidence.links, learned["sides"][0]).size
            grown = {key: padded(learned[key], size) for key in {"vectors", "dense"} & set(learned)}
            state[name] = learned | grown
        return replace(self, state=state)

    def transform(self, evidence: Evidence) -> Evidence:
        vectors, cold = dict(evidence.vectors), dict(evidence.cold)
        for end, side in enumerate(SIDES):
            own = [one["vectors"] for one in self.state.values() if side in one["sides"]]
            if own:
                vectors[side] = [*vectors.get(side, ()), *own]
                described = np.any([abs(rows).sum(1) > 0 for rows in vectors[side]], axis=0)
                cold[side] = described & ~evidence.links.linked()[end].numpy()
        return replace(evidence, vectors=vectors, cold=cold)

    def terms(self, evidence: Evidence) -> Iterator[Term]:
        build = self._profiles if evidence.links.kind == "bipartite" else self._smoothed
        for name, learned in self.state.items():
            yield Term(name, partial(build, learned, evidence), self.prior, optional=True)

    def pair_terms(self, evidence: Evidence) -> Distances | None:
        """Among one kind of node, for the features that linked nodes have in common."""
        related = {name: one["vectors"] for name, one in self.state.items() if one.get("related")}
        if not related:
            return None
        coordinates = [np.empty((evidence.links.src.size, 0))]
        for one in evidence.features:
            if one.name in related and "spread" in self.state[one.name]:
                matrix = one.matrix[:, : len(self.state[one.name]["spread"])].toarray()
                coordinates.append(np.nan_to_num(matrix) / self.state[one.name]["spread"])
        ordered = {n: x.sorted_indices() if sp.issparse(x) else x for n, x in related.items()}
        return Distances(ordered, np.hstack(coordinates))

    def _learn(self, description: Description, links: Links) -> State:
        vectors = vectors_of(description.matrix, self.max_entries, self.width)
        learned: State = {"sides": list(description.sides), "vectors": vectors}
        if links.kind != "bipartite":
            if sp.issparse(vectors):
                learned["dense"] = narrowed(vectors, self.width)
            learned["related"] = _are_related(_dense(learned), links)
            if description.kind == "features" and description.matrix.shape[1] <= self.coordinates:
                learned["spread"] = np.nan_to_num(description.matrix.toarray()).std(0) + 1e-30
        elif sp.issparse(vectors):
            learned["unit"] = self._unit(vectors, links, of_dst="dst" in description.sides)
        return learned

    def _unit(self, vectors: sp.csr_array, links: Links, of_dst: bool) -> float:
        likes = links.like_matrix if of_dst else links.like_matrix.T.tocsr()
        some = np.random.default_rng(0).permutation(likes.shape[0])[:BLOCK]
        return Overlap(self._profile(likes[some], vectors), vectors.T).mean_entry()

    def _profiles(self, learned: State, evidence: Evidence) -> Scorer:
        vectors, of_dst = learned["vectors"], "dst" in learned["sides"]
        likes = evidence.links.like_matrix if of_dst else evidence.links.like_matrix.T.tocsr()
        cold = evidence.is_cold("dst" if of_dst else "src")
        if not sp.issparse(vectors):
            own = _tensor(vectors * np.where(cold, self.cold_dense, 1)[:, None], evidence)
            profiles = _tensor(normalize(likes @ vectors), evidence)
            if of_dst:
                return Factors(profiles, own, start=partial(mean_direction, own))
            return Factors(own, profiles)

        blocks = (likes[start : start + BLOCK] for start in range(0, likes.shape[0], BLOCK))
        sums = sp.vstack([self._profile(block, vectors) for block in blocks], "csr")
        vectors = scaled(vectors, np.where(cold, self.cold_sparse, 1))
        if of_dst:
            overlap = Overlap(sums, vectors.T, partial(self._new_profile, vectors), by_link=False)
        else:
            overlap = Overlap(vectors, sums.T, by_link=False)
        return overlap.in_units_of(learned["unit"])

    def _smoothed(self, learned: State, evidence: Evidence) -> Scorer:
        """In each hop, a node also keeps its own vector."""
        z = _dense(learned) * learned["related"]
        likes = evidence.links.like_matrix
        adjacency = likes.maximum(likes.T) + sp.eye_array(len(z), dtype=np.float32)
        damping = adjacency.sum(1)[:, None] ** -0.5
        for _ in range(self.hops):
            z = normalize(adjacency @ (damping * z))
        rows = _tensor(z, evidence)
        return Factors(rows, rows, start=partial(mean_direction, rows))

    def _profile(self, likes: sp.csr_array, vectors: sp.csr_array) -> sp.csr_array:
        return normalize(strongest(likes @ vectors, self.max_entries))

    def _new_profile(self, vectors: sp.csr_array, newcomer: Newcomer) -> sp.csr_array:
        likes = one_row(newcomer.dst.numpy(), newcomer.confidence.numpy(), vectors.shape[0])
        return self._profile(likes, vectors)


class Relations(Features):
    """Reads each side relation, such as film to genre, as one more matrix of features."""

    name = "relations"


def _dense(learned: State) -> np.ndarray:
    return learned["dense" if "dense" in learned else "vectors"]


def _are_related(vectors: np.ndarray, links: Links) -> bool:
    """Whether linked nodes have related features. Smoothed, even noise would count paths."""
    z = torch.from_numpy(vectors)
    cosines = gathered(z, z, *links.likes().index).numpy()
    if len(cosines) < TESTABLE:
        return True
    return is_clearly_positive(cosines) or is_clearly_positive(-cosines)


def _tensor(rows: np.ndarray, evidence: Evidence) -> torch.Tensor:
    return torch.tensor(rows, dtype=torch.float32, device=evidence.device)
