"""What is local in the graph: the propagation of one-hot rows, which counts paths."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.sparse as sp

from pyg_jp.ops.csr import one_row, over, strongest_products
from pyg_jp.scorers.base import Newcomer, Scorer
from pyg_jp.signals.base import Evidence, Term, signal

#: A source passes a path on to about this many links at most, or a hub would cost its square.
ONWARD = 1000
#: A path is divided by these powers of the degrees of its first, middle and last node.
POWERS = (0.6, 0.5, 0.25)
#: Similarities are raised to this power, so that one close neighbour outweighs several far ones.
SHARPNESS = 1.5
#: A destination is its own close neighbour, so that known links score high.
OWN = 0.1


@signal("paths")
def terms(evidence: Evidence) -> Iterator[Term]:
    yield Term("three links", partial(_three_links, evidence), prior=1.0)
    if evidence.links.kind != "bipartite":
        yield Term("two links", partial(_two_links, evidence), prior=1.0)
    if evidence.links.kind == "directed":
        yield Term("reverse link", partial(_reverse_link, evidence), prior=1.0)


def _three_links(evidence: Evidence) -> Scorer:
    """To a destination, back to a source that shares it, and on: an item-item filter."""
    likes, count = evidence.likes, evidence.settings.neighbours
    similar = evidence.keep_square("similar", lambda: _balanced(_similar(likes, count), likes))
    left, right, ways = over(likes.sum(1)) @ likes, similar, 1
    if evidence.links.kind == "undirected":  # From both ends, so that it is symmetric.
        left, right, ways = sp.hstack([left, similar.T]), sp.vstack([similar, left.T]), 2
    return evidence.overlap("three links", left, right, partial(_mean, ways, likes.shape[1]))


def _two_links(evidence: Evidence) -> Scorer:
    """Resource Allocation, in any direction."""
    either = evidence.likes.maximum(evidence.likes.T)
    toll = over(either.sum(1))
    return evidence.overlap("two links", either @ toll, either, partial(_through, toll.tocsr()))


def _reverse_link(evidence: Evidence) -> Scorer:
    identity = sp.eye_array(evidence.links.src.size, dtype=np.float32)
    return evidence.overlap("reverse link", evidence.likes.T, identity)


def _similar(likes: sp.csr_array, count: int) -> sp.csr_array:
    """Each row's strongest others in ``D_i^-first Rᵀ D_u^-middle R D_i^-last``."""
    size, degree, onward = np.diff(likes.indptr), likes.sum(0), likes.copy()
    onward.data *= np.random.default_rng(0).random(likes.nnz) * size.repeat(size) < ONWARD
    onward.eliminate_zeros()
    first, middle, last = POWERS
    back = over(degree, first) @ likes.T @ over(likes.sum(1), middle - 1)
    onward = over(onward.sum(1)) @ onward @ over(degree, last)
    similar = strongest_products(back, onward, count + 1)
    rows = np.arange(len(degree), dtype=np.int32).repeat(np.diff(similar.indptr))
    similar.data[rows == similar.indices] = 0
    similar.eliminate_zeros()
    return similar


def _balanced(similar: sp.csr_array, likes: sp.csr_array) -> sp.csr_array:
    """Scaled so that, over all links, each destination is reached as often as it is liked.

    Otherwise a few destinations are everyone's neighbours, and fill every list.
    """
    degree = likes.sum(0)
    similar.data **= SHARPNESS
    similar.data *= (degree / (degree @ similar).clip(1e-30))[similar.indices]
    return similar + OWN * sp.eye_array(len(degree), dtype=np.float32)


def _mean(total: float, width: int, newcomer: Newcomer) -> sp.csr_array:
    """Its dislikes count against their like, as no training has weighed them."""
    confidence = newcomer.confidence.numpy()
    return one_row(newcomer.dst.numpy(), total * confidence / abs(confidence).sum(), width)


def _through(toll: sp.csr_array, newcomer: Newcomer) -> sp.csr_array:
    return one_row(newcomer.dst.numpy(), newcomer.confidence.numpy(), toll.shape[0]) @ toll
