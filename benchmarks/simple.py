"""A simple method that the package does not have."""

import scipy.sparse as sp

from pyg_jp.data.links import Links
from pyg_jp.evaluation.baselines import Baseline
from pyg_jp.ops.csr import over
from pyg_jp.ops.topk import CHUNK


class ItemFilter(Baseline):
    """``R D_i^-p Rᵀ D_u⁻¹ R D_i^(p-1)``, whole. Nothing is trained: it works when it scores."""

    def __init__(self, links: Links, power: float) -> None:
        index, shape = links.likes().edge_attrs()["edge_index"], (links.src.size, links.dst.size)
        ones = index.new_ones(index.size(1)).float().numpy()
        r = sp.csr_array((ones, tuple(index.int().numpy())), shape)
        self.name, self.first = "item filter", r
        there, back = over(r.sum(0), power) @ r.T, over(r.sum(1)) @ r @ over(r.sum(0), 1 - power)
        self.hops = (
            [(there @ back).tocsr()] if shape[1] ** 2 <= CHUNK else [there.tocsr(), back.tocsr()]
        )
