"""Groups of nodes that all link to other groups, as one class of drugs interacts with another."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.data.hold_out import is_negligible
from pyg_jp.data.links import Links
from pyg_jp.ops.precision import no_autocast
from pyg_jp.ops.topk import fast_dtype
from pyg_jp.scorers.base import Newcomer, Scorer
from pyg_jp.scorers.factors import Factors
from pyg_jp.signals.base import Signal, Term
from pyg_jp.signals.evidence import Change, Evidence

#: Each step reads every pair. This many take about a quarter of an hour on two cores.
MAX_PAIRS = 4 * 10**8
#: Pairs whose kernel stays in the cache.
CHUNK = 2**20


@dataclass(frozen=True, eq=False, kw_only=True)
class Bicliques(Signal):
    """Each node has a membership of at least 0 in each side of many bicliques.

    Any one biclique is enough for a link. With U and V as the memberships::

        P(u links to v) = 1 - exp(-U_u · V_v)

    A gradient step is one propagation, ``K V``, over links and non-links. The signal suits small,
    dense graphs, and an update fits it anew.
    """

    name = "bicliques"

    #: There is one biclique for this many nodes, up to `max_count`.
    nodes_for_each: int = 8
    max_count: int = 512
    steps: int = 300
    lr: float = 0.02
    #: Times the square root of the mean degree.
    decay: float = 0.36
    neg_weight: float = 0.5
    #: The share of the true links that the graph lacks. It is taken for 0 at first, or else one
    #: biclique of all nodes would explain everything.
    missing: float = 0.2
    #: The rate of links outside of any biclique.
    background: float = 0.03
    newcomer_iterations: int = 30

    @property
    def size(self) -> int:
        return sum(side.numel() for side in self.state["sides"])

    @no_autocast()
    def fit(self, evidence: Evidence) -> Self:
        links, likes = evidence.links, evidence.links.like_matrix.sign()
        if links.src.size * links.dst.size > MAX_PAIRS:
            raise ValueError(
                f'the signal "bicliques" reads every pair of nodes, and takes at most '
                f"{MAX_PAIRS:,}; leave it out of `signals`"
            )
        sides = [side.to(evidence.device) for side in self._start(links, evidence.settings.seed)]
        transposed, one_kind = likes.T.tocsr(), links.kind != "bipartite"
        decay = self._decay(links)
        optimizer = torch.optim.Adam(sides, self.lr, (0.8, 0.95), weight_decay=decay, fused=True)
        for done in np.arange(self.steps) / self.steps:
            missing = self.missing * np.clip(2.5 * done - 1, 1e-6, 1)
            src, dst = _factors(sides)
            sides[0].grad = self.gradient(src, dst, likes, missing, one_kind)
            if len(sides) == 2:
                sides[1].grad = self.gradient(dst, src, transposed, missing, one_kind)
            optimizer.param_groups[0]["lr"] = self.lr * min(1, 2 - 2 * done)
            optimizer.step()
            for side in sides:
                side.clamp_(min=0)
        return replace(self, state={"sides": [side.detach().cpu() for side in sides]})

    def update(self, evidence: Evidence, change: Change) -> Self:
        if change.held_out and is_negligible(change.pairs, evidence.links):
            return self
        return self.fit(evidence)

    def terms(self, evidence: Evidence) -> Iterator[Term]:
        src, dst = _factors(self.state["sides"])
        rates = Factors(src, dst, start=partial(self._memberships, dst, evidence.links))
        yield Term("rate", partial(LogRates, rates, self.background), prior=1.0)

    def gradient(
        self, own: Tensor, other: Tensor, likes: sp.csr_array, missing: float, one_kind: bool
    ) -> Tensor:
        """Of the negative log-likelihood, for the memberships of the rows of `likes`."""
        other = other.to(fast_dtype(other, len(other)))
        out, height = torch.empty_like(own), CHUNK // len(other) + 1
        for start in range(0, len(own), height):
            part = slice(start, start + height)
            rates = (own[part].to(other.dtype) @ other.T).to(own.dtype)
            linked = tuple(torch.from_numpy(ends).long() for ends in likes[part].tocoo().coords)
            pulls = -1 / (rates[linked] + self.background).expm1()
            # A non-link pushes by the chance that it is no missing link.
            kernel = rates.neg_().add_(math.log(1 / missing - 1)).sigmoid_().mul_(self.neg_weight)
            kernel[linked] = pulls
            if one_kind:
                kernel.diagonal(start).zero_()
            out[part] = kernel.to(other.dtype) @ other
        return out

    def _decay(self, links: Links) -> float:
        return self.decay * math.sqrt(links.like_matrix.nnz / links.src.size)

    def _start(self, links: Links, seed: int) -> list[Tensor]:
        """At random, with about the graph's degrees. An undirected graph has both sides in one."""
        likes, generator = links.like_matrix.sign(), torch.Generator().manual_seed(seed)
        count = min(max(likes.shape) // self.nodes_for_each + 1, self.max_count)
        degrees = [likes.sum(1)] if links.kind == "undirected" else [likes.sum(1), likes.sum(0)]
        width = 2 * count // len(degrees)
        sides = []
        for degree in degrees:
            noise = torch.rand(len(degree), width, generator=generator, dtype=torch.float32)
            size = 2 * np.sqrt(degree / (width * math.sqrt(math.prod(likes.shape))))
            sides.append(noise * noise.new_tensor(size[:, None]))
        return sides

    def _memberships(self, dst: Tensor, links: Links, newcomer: Newcomer) -> Tensor:
        """A newcomer's, by multiplying until the pull of its likes equals the push of the rest."""
        liked = dst[newcomer.dst[newcomer.confidence > 0]]
        push = self.neg_weight * (dst.sum(0) - liked.sum(0)).clamp(min=1e-6)
        decay = self._decay(links)
        own = liked.sum(0) / dst.sum(0).clamp(min=1e-6)
        for _ in range(self.newcomer_iterations):
            pull = (1 / (liked @ own + self.background).expm1()) @ liked
            own = own * (pull / (push + decay * own)).sqrt()
        return own


class LogRates(Scorer):
    """``log(1 + rate / unit)``."""

    def __init__(self, rates: Factors, unit: float) -> None:
        self.rates, self.unit = rates, unit

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        return (self.rates.pairs(src, dst) / self.unit).log1p_()

    def rows(self, src: Tensor) -> Tensor:
        return (self.rates.rows(src) / self.unit).log1p_()

    def row_for(self, newcomer: Newcomer) -> Tensor:
        return (self.rates.row_for(newcomer) / self.unit).log1p_()


def _factors(sides: list[Tensor]) -> tuple[Tensor, Tensor]:
    """U and V. In an undirected graph, either end of a link may be on either side."""
    if len(sides) == 2:
        return sides[0], sides[1]
    return sides[0], sides[0].roll(sides[0].size(1) // 2, dims=1)
