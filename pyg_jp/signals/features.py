"""What nodes are like: their features and side relations, propagated over the links."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.ops.csr import one_row, strongest
from pyg_jp.ops.pairs import gathered
from pyg_jp.scorers.base import Newcomer, Scorer
from pyg_jp.scorers.factors import Factors
from pyg_jp.signals.base import Evidence, Term, signal
from pyg_jp.signals.vectors import KEPT, TESTABLE, Vectors, normalize

#: Nodes whose profiles are summed at once, before their weak entries are dropped.
BLOCK = 1024
#: Its weight where links are too few to learn one: enough to order what no path reaches.
PRIOR = 0.3
#: No path reaches a node without links, so its features count this much more. Such items then get
#: about their share of the lists, and recall over all items is near its highest.
NEW_SPARSE, NEW_DENSE = 1.75, 1.3


def terms(name: str, evidence: Evidence) -> Iterator[Term]:
    build = _profiles if evidence.links.kind == "bipartite" else _smoothed
    for vectors in evidence.vectors:
        if vectors.features.signal == name:
            scorer = partial(build, evidence, vectors)
            yield Term(vectors.features.name, scorer, PRIOR, doubtful=True)


signal("features")(partial(terms, "features"))
signal("relations")(partial(terms, "relations"))


def _profiles(evidence: Evidence, vectors: Vectors) -> Scorer:
    """The cosine of one end's features, and the sum of those of the other end's links."""
    x, name, of_dst = vectors.rows, vectors.features.name, "dst" in vectors.features.sides
    links = evidence.likes if of_dst else evidence.likes.T.tocsr()
    new = evidence.new("dst" if of_dst else "src")[:, None]
    if isinstance(x, np.ndarray):
        own = _tensor(x * np.where(new, NEW_DENSE, 1), evidence)
        profiles = _tensor(normalize(links @ x), evidence)
        if of_dst:
            return Factors(profiles, own, start=partial(mean_direction, own))
        return Factors(own, profiles)
    blocks = (links[start : start + BLOCK] for start in range(0, links.shape[0], BLOCK))
    sums = sp.vstack([_profile(block, x) for block in blocks], "csr")
    x = x.multiply(np.where(new, NEW_SPARSE, 1).astype(np.float32)).tocsr()
    if of_dst:
        return evidence.overlap(name, sums, x.T, partial(_new_profile, x), by_link=False)
    return evidence.overlap(name, x, sums.T, by_link=False)


def _smoothed(evidence: Evidence, vectors: Vectors) -> Scorer:
    """The cosine of the features after two hops, in which each node also keeps its own."""
    name = f"{vectors.features.name}/alike"
    z = vectors.narrow * bool(evidence.keep(name, lambda: _alike(evidence, vectors)))
    links = evidence.likes.maximum(evidence.likes.T) + sp.eye_array(len(z), dtype=np.float32)
    toll = links.sum(1)[:, None] ** -0.5
    for _ in range(2):
        z = normalize(links @ (toll * z))
    rows = _tensor(z, evidence)
    return Factors(rows, rows, start=partial(mean_direction, rows))


def _alike(evidence: Evidence, vectors: Vectors) -> Tensor:
    """Whether the features of linked nodes are related. Smoothed, even noise would count paths."""
    z, index = torch.from_numpy(vectors.narrow), evidence.links.likes().index
    cosines = gathered(z, z, *index)
    if len(cosines) < TESTABLE:
        return torch.tensor(True)
    return cosines.mean().abs() > 3 * cosines.std() / len(cosines) ** 0.5


def mean_direction(rows: Tensor, newcomer: Newcomer) -> Tensor:
    total = newcomer.confidence.to(rows.device) @ rows[newcomer.dst]
    return torch.nn.functional.normalize(total, dim=0)


def _profile(links: sp.csr_array, x: sp.csr_array) -> sp.csr_array:
    return normalize(strongest(links @ x, KEPT))


def _new_profile(x: sp.csr_array, newcomer: Newcomer) -> sp.csr_array:
    return _profile(one_row(newcomer.dst.numpy(), newcomer.confidence.numpy(), x.shape[0]), x)


def _tensor(rows: np.ndarray, evidence: Evidence) -> Tensor:
    return torch.tensor(rows, dtype=torch.float32, device=evidence.device)
