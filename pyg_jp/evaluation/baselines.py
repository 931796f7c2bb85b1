"""Scores that need no training, to show whether learning helped."""

from functools import partial

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.checks import check_choice
from pyg_jp.data.links import Links
from pyg_jp.ops.topk import CHUNK
from pyg_jp.scorers.base import Evidence, Newcomer, Scorer, Share, signal

BASELINES = ("popularity", "common_neighbours", "adamic_adar", "resource_allocation")


class Baseline(Scorer):
    """One of ``BASELINES``, from the positive links, without their weights.

    Popularity is the product of the two degrees. The others count paths of two links, in any
    direction, or of three in a bipartite graph. They weigh each node on the way by 1,
    1 / log(degree) and 1 / degree.
    """

    def __init__(self, name: str, links: Links) -> None:
        check_choice("baseline", name, BASELINES)
        index, shape = links.likes().index, (links.src.size, links.dst.size)
        a = sp.csr_array((np.ones(index.size(1)), tuple(index.numpy())), shape=shape)
        if links.kind == "undirected" or (links.kind == "directed" and name != "popularity"):
            a = a.maximum(a.T)
        self.name, self.links = name, a
        if name == "popularity":
            self.hops = [sp.csr_array(np.ones((shape[1], 1))), sp.csr_array(a.sum(0)[None])]
        else:
            hops = [a.T, a] if links.kind == "bipartite" else [a]
            self.hops = [(sp.diags_array(_toll(name, hop.sum(1))) @ hop).tocsr() for hop in hops]

    def rows(self, src: Tensor) -> Tensor:
        return torch.from_numpy(self._walk(self.links[src.numpy()]).toarray())

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        if self.name == "popularity":  # Of rank one: no need for whole rows.
            left, right = self.links.sum(1) + 1, self.links.sum(0)
            return torch.from_numpy(left[src.numpy()] * right[dst.numpy()])
        sources, slot = np.unique(src.numpy(), return_inverse=True)
        targets, scores = dst.numpy(), np.empty(len(src))
        order, height = slot.argsort(), max(CHUNK // self.links.shape[1], 16)
        starts = range(0, len(sources), height)
        parts = np.split(order, np.searchsorted(slot[order], starts[1:]))
        for start, part in zip(starts, parts, strict=False):
            block = self._walk(self.links[sources[start : start + height]])
            block.sort_indices()
            scores[part] = block[slot[part] - start, targets[part]]
        return torch.from_numpy(scores)

    def row_for(self, newcomer: Newcomer) -> Tensor:
        start = np.zeros((1, self.links.shape[1]))
        start[0, newcomer.dst.numpy()] = 1
        return torch.from_numpy(self._walk(sp.csr_array(start)).toarray()[0])

    def shares(self, src: int, dst: int) -> list[Share]:
        if self.name == "popularity":
            return super().shares(src, dst)
        via, reach = self.links[[src]].indices, self.hops[-1][:, [dst]]
        for hop in self.hops[:-1]:
            reach = hop @ reach
        return [Share("link", torch.tensor(reach.toarray()[via, 0]), torch.tensor(via).long())]

    def _walk(self, block: sp.csr_array) -> sp.csr_array:
        block = block @ self.hops[0]
        if self.name == "popularity":  # One is added so that a source without links ranks too.
            block = sp.csr_array(block.toarray() + 1)
        return block @ self.hops[1] if self.hops[1:] else block


def _toll(name: str, degree: np.ndarray) -> np.ndarray:
    if name == "adamic_adar":
        return 1 / np.log(degree.clip(min=2))
    return 1 / degree.clip(min=1) if name == "resource_allocation" else np.ones_like(degree)


def _build(name: str, evidence: Evidence) -> Baseline:
    return Baseline(name, evidence.links)


for _name in BASELINES:
    signal(_name)(partial(_build, _name))
