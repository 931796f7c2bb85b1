"""Terms that describe a pair by what lies around its two ends, as subgraph GNNs do."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.data.links import Links
from pyg_jp.ops.csr import one_row, row_overlaps, strongest
from pyg_jp.ops.rows import inverse, scaled
from pyg_jp.scorers.base import Newcomer, PairTerms

OF_NODES = ("degree", "neighbours' degree")
STATISTICS = ("count", "sum", "strongest")


class Neighbourhood(PairTerms):
    """Compares the two ends' links, and the nodes that are two links from each.

    A node is read as two short rows, so a pair's cost does not grow around hubs. For an undirected
    pair, two terms that would swap with its ends become their lower and their higher value.

    Args:
        two_hops: Each destination's strongest neighbours at two links, with their strengths.
        max_links: The most links of a node that are compared.
    """

    def __init__(self, links: Links, two_hops: sp.csr_array, max_links: int) -> None:
        self.links, self.two_hops, self.max_links = links, two_hops, max_links
        ends = ("lower", "higher") if links.kind == "undirected" else ("src", "dst")
        names = [f"{end} {name}" for end in ends for name in OF_NODES]
        if links.kind == "bipartite":
            names += ["dst cohesion", *(f"three links {name}" for name in STATISTICS)]
        else:
            names += [f"{end} cohesion" for end in ends]
            names += [f"{end} three links {name}" for end in ends for name in STATISTICS]
            names += [f"{path} links {name}" for path in ("two", "four") for name in STATISTICS]
            names += ["same component"]
            # A newcomer borrows its two hops, so the network has seen no pair quite like its own.
            self.newcomer_trust = 0.5
            self.slack = 1.0  # With twice the terms, the network strays further from the sum.
        self.names = tuple(names)

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        u, v = src.numpy(), dst.numpy()
        return self._terms(self._own_links, self._nodes[0], u, u, v)

    def row_for(self, newcomer: Newcomer) -> Tensor:
        width = self.links.dst.size
        liked = newcomer.dst[newcomer.confidence > 0].numpy()
        row = one_row(liked, np.ones(len(liked)), width)
        own_links, u, v = self._compared(row), np.zeros(width, np.int64), np.arange(width)
        twin = 0
        if self.links.kind != "bipartite":  # The most similar node lends it its two hops.
            shared = row_overlaps(own_links, self._own_links, u, v)[1]
            twin = (shared * inverse(self._degree, 0.5)).argmax()
        return self._terms(own_links, _described(row, self._degree), u, u + twin, v)

    def _terms(
        self,
        own_links: sp.csr_array,
        nodes: np.ndarray,
        rows: np.ndarray,
        u: np.ndarray,
        v: np.ndarray,
    ) -> Tensor:
        """The sources have these `rows` of `own_links` and `nodes`, and are the nodes `u`."""
        two_hops, strength = self.two_hops, self._strength
        of_src, of_dst = nodes.take(rows, axis=1), self._nodes[1].take(v, axis=1)
        from_src = _logarithm(row_overlaps(own_links, two_hops, rows, v), strength[v])
        if self.links.kind == "bipartite":
            return torch.from_numpy(np.vstack([of_src, of_dst, self._cohesion[v], from_src])).T
        from_dst = _logarithm(row_overlaps(two_hops, self._own_links, u, v), strength[u])
        terms = [
            *self._ends(of_src, of_dst),
            *self._ends(self._cohesion[u], self._cohesion[v]),
            *self._ends(from_src, from_dst),
            _logarithm(row_overlaps(own_links, self._own_links, rows, v), np.float32(1)),
            _logarithm(row_overlaps(two_hops, two_hops, u, v), strength[u] * strength[v]),
            self._component[u] == self._component[v],
        ]
        return torch.from_numpy(np.vstack(terms, dtype=np.float32)).T

    def _ends(self, of_src: np.ndarray, of_dst: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.links.kind == "undirected":
            return np.minimum(of_src, of_dst), np.maximum(of_src, of_dst)
        return of_src, of_dst

    def _compared(self, rows: sp.csr_array) -> sp.csr_array:
        """Two such rows give Resource Allocation."""
        return strongest(scaled(rows, columns=inverse(self._degree, 0.5)), self.max_links)

    @cached_property
    def _adjacency(self) -> sp.csr_array:
        likes = self.links.like_matrix
        return (likes + likes.T if self.links.kind == "directed" else likes).sign()

    @cached_property
    def _degree(self) -> np.ndarray:
        return self._adjacency.sum(0)

    @cached_property
    def _own_links(self) -> sp.csr_array:
        return self._compared(self._adjacency)

    @cached_property
    def _strength(self) -> np.ndarray:
        """Of all of a node's neighbours at two links."""
        return self.two_hops.sum(1).clip(min=1e-15)

    @cached_property
    def _cohesion(self) -> np.ndarray:
        return np.log(self._strength + np.float32(0.01))

    @cached_property
    def _nodes(self) -> tuple[np.ndarray, np.ndarray]:
        likes = self.links.like_matrix.sign()
        return _described(likes, likes.sum(0)), _described(likes.T, likes.sum(1))

    @cached_property
    def _component(self) -> np.ndarray:
        from scipy.sparse.csgraph import connected_components

        return connected_components(self._adjacency, connection="strong")[1]


def _described(rows: sp.sparray, column_degree: np.ndarray) -> np.ndarray:
    """The terms in `OF_NODES`, as logarithms."""
    degree = rows.sum(1)
    neighbours = rows @ np.log1p(column_degree) / degree.clip(min=1)
    return np.stack([np.log1p(degree), neighbours], dtype=np.float32)


def _logarithm(overlaps: np.ndarray, unit: np.ndarray | np.float32) -> np.ndarray:
    """Of counts as they are, and of strengths in thousandths of each pair's unit."""
    overlaps[1:] *= 1000 / unit
    return torch.from_numpy(overlaps).log1p_().numpy()
