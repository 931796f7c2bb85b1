"""What evaluation and serving need of a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from pyg_jp.data.links import Links
from pyg_jp.nn.topk import dense_scores, top_k

#: Numbers gathered at once when scoring pairs.
CHUNK = 2**21


class Scorer(Protocol):
    """Scores by row numbers within each node type."""

    @property
    def device(self) -> torch.device: ...

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        """One score for each pair."""

    def rows(self, src: Tensor) -> Tensor:
        """A new matrix of each source's scores for all destinations."""


@dataclass(frozen=True, eq=False)
class Factors:
    """``score(u, v) = src[u] @ dst[v]``. ``total`` sums over processes that share the columns."""

    src: Tensor
    dst: Tensor
    total: Callable[[Tensor], Tensor] | None = None

    @property
    def device(self) -> torch.device:
        return self.src.device

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        size, scores = CHUNK // self.src.size(1) + 1, self.src.new_empty(len(src))
        src, dst = src.to(self.device), dst.to(self.device)
        for u, v, out in zip(src.split(size), dst.split(size), scores.split(size), strict=True):
            torch.sum(self.src[u] * self.dst[v], dim=1, out=out)
        return self.total(scores) if self.total else scores

    def rows(self, src: Tensor) -> Tensor:
        scores = dense_scores(self.src[src], self.dst)
        return self.total(scores) if self.total else scores

    def finite(self) -> bool:
        """Whether every score is finite, by Cauchy-Schwarz."""
        bound = self.src.norm(dim=1).max() * self.dst.norm(dim=1).max()
        return bool((self.total(bound) if self.total else bound).isfinite())


class Neighbours:
    """The links of a few sources, found without reading all links."""

    def __init__(self, *links: Links) -> None:
        self.kind, self.width = links[0].kind, links[0].dst.size
        index = torch.cat([part.index for part in links], 1) if links[1:] else links[0].index
        if self.kind == "undirected":
            index = torch.cat([index, index.flip(0)], 1)
        if self.kind == "undirected" or links[1:]:
            index = index[:, index[0].argsort()]
        self.dst = index[1]
        self.ptr = torch.searchsorted(index[0].contiguous(), torch.arange(links[0].src.size + 1))

    def of(self, sources: Tensor, own: bool = False) -> Tensor:
        """``[2, M]``: positions in ``sources``, in order, and destinations.

        With ``own``, each source also lists itself, unless the graph is bipartite.
        """
        start = self.ptr[sources]
        count = self.ptr[sources + 1] - start
        position = torch.repeat_interleave(count)
        entry = torch.arange(len(position)) + (start - count.cumsum(0) + count)[position]
        found = torch.stack([position, self.dst[entry]])
        if own and self.kind != "bipartite":
            found = torch.cat([found, torch.stack([torch.arange(len(sources)), sources])], 1)
            found = found[:, found[0].argsort()]
        return found


def rank(scorer: Scorer, sources: Tensor, known: Neighbours, k: int) -> tuple[Tensor, Tensor]:
    """Each source's ``k`` best scores and destinations, without itself and its known links."""
    hidden = known.of(sources, own=True).to(scorer.device)
    values, columns = top_k(scorer.rows, sources.to(scorer.device), known.width, k, hidden)
    return values.cpu(), columns.cpu()
