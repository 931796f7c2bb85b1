"""Scores that need no training, to show whether learning helped."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.data.links import Links
from pyg_jp.ops.checks import check_choice
from pyg_jp.ops.csr import one_row, row_products, strongest_products, times_dense
from pyg_jp.ops.topk import CHUNK
from pyg_jp.scorers.base import Newcomer, Scorer, Share
from pyg_jp.scorers.mask import Mask
from pyg_jp.scorers.overlap import Overlap
from pyg_jp.scorers.per_node import PerNode
from pyg_jp.scorers.ranking import best_among

BASELINES = ("popularity", "common_neighbours", "adamic_adar", "resource_allocation")
#: Up to this many multiplications, lists follow every path.
EXACT = 2**25


class Baseline(Scorer):
    """One of ``BASELINES``, from the positive links, without their weights.

    Popularity is the product of the two degrees. The others count paths of two links, in any
    direction, or of three in a bipartite graph. They weigh each node on the way by 1,
    1 / log(degree) and 1 / degree. Each is a product of two or three sparse matrices.

    Args:
        neighbours: On a large graph of users and items, lists follow only the paths to this many
            of each item's strongest neighbours. None follows all.
    """

    neighbours: int | None = None

    def __init__(self, name: str, links: Links, neighbours: int | None = 256) -> None:
        self.neighbours = neighbours
        check_choice("baseline", name, BASELINES)
        index, shape = links.likes().index.int().numpy(), (links.src.size, links.dst.size)
        a = sp.csr_array((np.ones(index.shape[1], np.float32), tuple(index)), shape=shape)
        if links.kind == "undirected" or (links.kind == "directed" and name != "popularity"):
            a = a.maximum(a.T)
        self.name, self.first = name, a
        if name == "popularity":  # One is added so that a source without links ranks too.
            self.first, self.hops = sp.csr_array(a.sum(1)[:, None] + 1), [sp.csr_array([a.sum(0)])]
            return
        hops = [a.T, a] if links.kind == "bipartite" else [a]
        self.hops = [(sp.diags_array(_node_weight(name, hop.sum(1))) @ hop).tocsr() for hop in hops]
        if len(hops) == 2 and shape[1] ** 2 <= CHUNK:  # Few items: join them once for all users.
            self.hops = [self.hops[0] @ self.hops[1]]

    def rows(self, src: Tensor) -> Tensor:
        return self._walk(self.first[src.numpy()])

    def top(self, src: Tensor, k: int, mask: Mask) -> tuple[Tensor, Tensor]:
        """At a cost that follows the links. A list ends where the paths do."""
        if self.name == "popularity":
            degree = self.hops[0].toarray()[0]
            columns = PerNode(np.zeros(self.first.shape[0]), degree).top(src, k, mask)[1]
        elif mask.allowed is not None or self._is_quick(len(src)):
            return super().top(src, k, mask)
        else:
            last = self.hops[0]
            if len(self.hops) == 2 and self.neighbours:
                last = strongest_products(self.hops[0], self.hops[1], self.neighbours)
            paths = Overlap(self.first, last)
            return best_among(paths, src, paths.candidates(src, k, mask), k, mask)
        return self.at(src, columns.clamp(min=0)).masked_fill_(columns < 0, -torch.inf), columns

    def _is_quick(self, sources: int) -> bool:
        """Whether whole rows cost little, or less than cutting the paths short would."""
        if len(self.hops) == 1:
            return sources * self.first.shape[1] <= CHUNK
        cutting = np.square(np.diff(self.first.indptr), dtype=float).sum()
        return self.neighbours is None or sources * self.first.nnz <= max(EXACT, 20 * cutting)

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        if len(self.hops) == 1:
            return torch.from_numpy(row_products(self.first, self._last, src.numpy(), dst.numpy()))
        (sources, slot), scores = src.unique(return_inverse=True), torch.empty(len(src)).float()
        height = CHUNK // self._last.shape[0] + 1
        parts = slot.argsort().split((slot // height).bincount().tolist())
        for chunk, part in zip(sources.split(height), parts, strict=False):
            scores[part] = self.rows(chunk)[slot[part] % height, dst[part]]
        return scores

    def row_for(self, newcomer: Newcomer) -> Tensor:
        liked = newcomer.dst[newcomer.confidence > 0].numpy()
        if self.name == "popularity":
            return self._walk(sp.csr_array([[np.float32(len(liked) + 1)]]))[0]
        return self._walk(one_row(liked, np.ones(len(liked)), self.first.shape[1]))[0]

    def shares(self, src: int, dst: int) -> list[Share]:
        if self.name == "popularity":
            return super().shares(src, dst)
        via, reach = self.first[[src]].indices, self._last[[dst]].toarray()[0]
        reach = self.hops[0] @ reach if len(self.hops) == 2 else reach
        return [Share("link", torch.tensor(reach[via]), torch.tensor(via).long())]

    def _walk(self, start: sp.csr_array) -> Tensor:
        if len(self.hops) == 1:
            return torch.from_numpy((start @ self.hops[0]).toarray())
        # After two links most sources are reached, so the last hop is quicker on dense columns.
        height = CHUNK // self.first.shape[0] + 1
        blocks = (start[top : top + height] for top in range(0, max(start.shape[0], 1), height))
        reached = ((block @ self.hops[0]).T.toarray("C") for block in blocks)
        return torch.cat([times_dense(self._last, columns).T for columns in reached])

    @cached_property
    def _last(self) -> sp.csr_array:
        """The last hop, with a row for each destination."""
        return self.hops[-1].T.tocsr()


def _node_weight(name: str, degree: np.ndarray) -> np.ndarray:
    if name == "adamic_adar":
        return 1 / np.log(degree.clip(min=2))
    return 1 / degree.clip(min=1) if name == "resource_allocation" else np.ones_like(degree)
