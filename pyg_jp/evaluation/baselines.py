"""Scores that need no training, to show whether learning helped."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.checks import check_choice
from pyg_jp.data.links import Links
from pyg_jp.nn.topk import CHUNK

BASELINES = ("popularity", "common_neighbours", "adamic_adar", "resource_allocation")


class Baseline:
    """One of ``BASELINES``, from the positive links, without their weights.

    Popularity is the product of the two degrees. The others count paths of two links, in any
    direction, or of three in a bipartite graph. They weigh each node on the way by 1,
    1 / log(degree) and 1 / degree.
    """

    device = torch.device("cpu")

    def __init__(self, name: str, links: Links) -> None:
        check_choice("baseline", name, BASELINES)
        index = links.index if links.weight is None else links.index[:, links.weight > 0]
        shape = (links.src.size, links.dst.size)
        a = sp.csr_array((np.ones(index.size(1)), tuple(index.numpy())), shape=shape)
        if links.kind == "undirected" or (links.kind == "directed" and name != "popularity"):
            a = a.maximum(a.T)
        self.width = links.dst.size
        if name == "popularity":  # One is added so that a source without links ranks too.
            self.chain = [sp.csr_array(a.sum(1)[:, None] + 1), sp.csr_array(a.sum(0)[None])]
        else:
            hops = [a.T, a] if links.kind == "bipartite" else [a]
            self.chain = [a, *((sp.diags_array(_toll(name, h.sum(1))) @ h).tocsr() for h in hops)]

    def rows(self, src: Tensor) -> Tensor:
        return torch.from_numpy(self._product(src.numpy(), self.chain).toarray())

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        sources, slot = np.unique(src.numpy(), return_inverse=True)
        targets, scores = dst.numpy(), np.empty(len(src))
        if self.chain[0].shape[1] == 1:  # Of rank one: no need for whole rows.
            left, right = (factor.toarray().ravel() for factor in self.chain)
            return torch.from_numpy(left[src.numpy()] * right[targets])
        order, height = slot.argsort(), max(CHUNK // self.width, 16)
        starts = range(0, len(sources), height)
        parts = np.split(order, np.searchsorted(slot[order], starts[1:]))
        for start, part in zip(starts, parts, strict=False):
            block = self._product(sources[start : start + height], self.chain)
            block.sort_indices()
            scores[part] = block[slot[part] - start, targets[part]]
        return torch.from_numpy(scores)

    @staticmethod
    def _product(rows: np.ndarray, chain: list[sp.csr_array]) -> sp.csr_array:
        block = chain[0][rows]
        for factor in chain[1:]:
            block = block @ factor
        return block


def _toll(name: str, degree: np.ndarray) -> np.ndarray:
    if name == "adamic_adar":
        return 1 / np.log(degree.clip(min=2))
    return 1 / degree.clip(min=1) if name == "resource_allocation" else np.ones_like(degree)
