"""What time tells: a source's latest links, what tends to follow them, and what is in fashion."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_jp.ops.csr import one_row, over, strongest
from pyg_jp.scorers.base import Newcomer, Scorer
from pyg_jp.scorers.factors import Factors
from pyg_jp.scorers.per_node import PerNode
from pyg_jp.signals.base import Evidence, Term, signal
from pyg_jp.signals.embedding.estimator import completed
from pyg_jp.signals.features import mean_direction

#: A link with n later ones weighs (1 + n)^-FADING, which suits short and long histories alike.
FADING = 1.5
#: The places that a path may skip in a history, and the worth of a step against time.
WINDOW, BACKWARD = 5, 0.5
#: The trend forgets over this share of all links.
FRESH = 0.02


@signal("recency")
def terms(evidence: Evidence) -> Iterator[Term]:
    if evidence.links.time is None or evidence.likes.nnz == 0:
        return
    timeline = _Timeline(evidence)
    yield Term("next", timeline.next)
    yield Term("trend", timeline.trend)
    if evidence.links.kind == "bipartite" and evidence.embedding:
        yield Term("taste", timeline.taste)


class _Timeline:
    """The likes with their times. An undirected one is listed at both ends."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.undirected = evidence, evidence.links.kind == "undirected"
        edges = evidence.links.likes().edge_attrs()
        (self.src, self.dst), self.time = edges["edge_index"].numpy(), edges["time"].numpy()
        self.shape = evidence.likes.shape

    @cached_property
    def recent(self) -> sp.csr_array:
        """Each source's likes, by how recent they are. Rows sum to 1, and equal times share."""
        later = pd.Series(self.time).groupby(self.src).rank(ascending=False).to_numpy() - 1
        fading = ((1 + later) ** -FADING).astype(np.float32)
        recent = self.evidence.likes.multiply(
            sp.csr_array((fading, (self.src, self.dst)), self.shape)
        )
        return (over(recent.sum(1)) @ recent).tocsr()

    def next(self) -> Scorer:
        follows = self.evidence.keep_square("follows", self._follows)
        left, right = self.recent, follows
        if self.undirected:
            left, right = sp.hstack([left, follows.T]), sp.vstack([follows, left.T])
        return self.evidence.overlap("next", left, right, partial(_recent_row, self.shape[1]))

    def trend(self) -> Scorer:
        age = pd.Series(self.time).rank(ascending=False, pct=True).to_numpy()
        value = np.log1p(np.bincount(self.dst, np.exp(-age / FRESH), self.shape[1]))
        return PerNode(value if self.undirected else np.zeros(self.shape[0]), value)

    def taste(self) -> Scorer:
        """The cosine of a destination's embedding and those of the source's latest links."""
        directions = F.normalize(completed(self.evidence).dst, dim=1)
        tastes = F.normalize(torch.from_numpy(self.recent @ directions.cpu().numpy()), dim=1)
        return Factors(tastes.to(directions), directions, start=partial(_taste, directions))

    def _follows(self) -> sp.csr_array:
        """How often each destination comes soon after another. Equal times fall at random."""
        order = np.lexsort((np.random.default_rng(0).random(len(self.src)), self.time, self.src))
        who, what, size = self.src[order], self.dst[order].astype(np.int32), self.shape[1]
        follows = sp.csr_array((size, size), dtype=np.float32)
        for gap in range(1, WINDOW + 1):
            same = who[gap:] == who[:-gap]
            pairs = what[:-gap][same], what[gap:][same]
            follows += sp.csr_array((np.full(same.sum(), 1 / gap, np.float32), pairs), (size, size))
        toll = over(np.bincount(what, minlength=size), 0.5)
        follows = (toll @ (follows + BACKWARD * follows.T) @ toll).tocsr()
        return strongest(follows, 5 * self.evidence.settings.neighbours)


def _faded(newcomer: Newcomer) -> Newcomer:
    likes = newcomer.confidence.clamp(min=0)
    later = (likes > 0).flip(0).cumsum(0).flip(0).clamp(min=1)
    return newcomer._replace(confidence=F.normalize(likes * later**-FADING, p=1, dim=0))


def _recent_row(width: int, newcomer: Newcomer) -> sp.csr_array:
    return one_row(newcomer.dst.numpy(), _faded(newcomer).confidence.numpy(), width)


def _taste(directions: Tensor, newcomer: Newcomer) -> Tensor:
    return mean_direction(directions, _faded(newcomer))
