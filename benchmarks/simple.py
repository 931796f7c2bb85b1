"""Other methods that the benchmarks compare with."""

from typing import Any

import scipy.sparse as sp
import torch
from threadpoolctl import threadpool_limits

from pyg_jp.data.links import Links
from pyg_jp.evaluation.baselines import Baseline
from pyg_jp.ops.rows import inverse, scaled
from pyg_jp.ops.topk import CHUNK
from pyg_jp.scorers.factors import Factors


class ItemFilter(Baseline):
    """``R D_i^-p Rᵀ D_u⁻¹ R D_i^(p-1)``, whole. Nothing is trained: it works when it scores."""

    def __init__(self, links: Links, power: float) -> None:
        r = matrix_of(links)
        self.name, self.first = "item filter", r
        there = scaled(r, columns=inverse(r.sum(0), power)).T.tocsr()
        back = scaled(r, inverse(r.sum(1)), inverse(r.sum(0), 1 - power))
        self.hops = (
            [(there @ back).tocsr()] if r.shape[1] ** 2 <= CHUNK else [there.tocsr(), back.tocsr()]
        )


def ease(matrix: sp.csr_array, penalty: float) -> Factors:
    """EASE (Steck 2019), exact, through the smaller of the two Gram matrices."""
    r = torch.tensor(matrix.toarray(), dtype=torch.float64)
    # With H = (R Rᵀ + λ)⁻¹ R, the inverse of Rᵀ R + λ is (1 - Rᵀ H) / λ.
    h = torch.linalg.solve(r @ r.T + penalty * torch.eye(len(r)), r)
    return Factors((r @ r.T).float(), (h / (1 - (r * h).sum(0))).T.float().contiguous())


def als(matrix: sp.csr_array, **settings: float) -> Any:
    """implicit's ALS, fitted. It has threads of its own, and asks for a BLAS without."""
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):
        threads = torch.get_num_threads()
        model = AlternatingLeastSquares(num_threads=threads, random_state=0, **settings)
        model.fit(sp.csr_matrix(matrix), show_progress=False)
    return model


def matrix_of(links: Links) -> sp.csr_array:
    """The likes, as ones."""
    index, shape = links.likes().edge_attrs()["edge_index"], (links.src.size, links.dst.size)
    return sp.csr_array((index.new_ones(index.size(1)).float(), tuple(index.int().numpy())), shape)
