"""Each way to train, as a function that reports (seconds so far, scorer) along the way.

Every clock starts from the same PyG data, so preparation counts. It stops during a report.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.nn import LightGCN
from torch_geometric.utils import to_torch_csr_tensor

from pyg_jp.data.labels import training_links
from pyg_jp.scorers.base import Scorer
from pyg_jp.scorers.embedding import Embedding
from pyg_jp.scorers.factors import Factors
from pyg_jp.training.defaults import choose
from pyg_jp.training.loop import Run
from pyg_jp.training.sharding import Shards

RELATION = ("user", "to", "item")


class Clock:
    """Training time. ``tick`` reports whenever it has grown enough, and says when it is up."""

    growth = 1.5

    def __init__(self, report: Callable[[float, Scorer], None], budget: float, curve: bool) -> None:
        self.report, self.budget = report, budget
        self.start, self.due = time.perf_counter(), 1.0 if curve else float("inf")

    def tick(self, scorer: Callable[[], Scorer], last: bool = False) -> bool:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        seconds = time.perf_counter() - self.start
        last = last or seconds >= self.budget
        if last or seconds >= self.due:
            self.report(seconds, scorer())
            self.start, self.due = time.perf_counter() - seconds, self.growth * seconds
        return last


def ours(train: HeteroData, clock: Clock, device: str, **settings: Any) -> None:
    """What ``LinkPredictor(**settings).fit(train)`` does, with a look inside after each step."""
    links = training_links(train)
    chosen = choose(links, {"method": "auto", "embedding_dim": 64} | settings)
    run = Run(links, chosen, Shards(device=torch.device(device)))

    def look(row: dict[str, Any]) -> bool:
        return row["step"] < run.steps and clock.tick(lambda: Embedding(run.model, run.graph))

    if len(run.train(None, False, look).progress.history) == run.steps:
        factors = run.finish()
        clock.tick(lambda: factors, last=True)


def pyg_lightgcn(train: HeteroData, clock: Clock, device: str, lr: float, csr: bool) -> None:
    """Mini-batches of 8,192 links under BPR and Adam, with two layers, as in PyG's example."""
    torch.manual_seed(0)
    users, nodes = train["user"].num_nodes, train.num_nodes
    links = (train[RELATION].edge_index + torch.tensor([[0], [users]])).to(device)
    edges = torch.cat([links, links.flip(0)], dim=1)
    model = LightGCN(nodes, 64, 2, normalize=not csr).to(device)
    if csr:
        weight = edges[0].bincount(minlength=nodes).pow(-0.5)[edges].prod(0)
        edges = to_torch_csr_tensor(edges, weight, size=nodes)
    optimizer = torch.optim.Adam(model.parameters(), lr=lr)

    @torch.no_grad()
    def scorer() -> Factors:
        z = model.get_embedding(edges)
        return Factors(z[:users], z[users:])

    while True:
        for batch in torch.randperm(links.size(1), device=device).split(8192):
            pos = links[:, batch]
            neg = torch.stack([pos[0], torch.randint_like(batch, users, nodes)])
            pairs = torch.cat([pos, neg], dim=1)
            optimizer.zero_grad()
            model.recommendation_loss(*model(edges, pairs).chunk(2), pairs.unique()).backward()
            optimizer.step()
            if clock.tick(scorer):
                return


def matrix_of(train: HeteroData) -> sp.csr_matrix:
    index, shape = train[RELATION].edge_index.numpy(), train[RELATION].size()
    return sp.csr_matrix((np.ones(index.shape[1], np.float32), tuple(index)), shape)


def implicit_model(kind: str, **settings: Any) -> Any:
    from implicit.cpu.als import AlternatingLeastSquares
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    model = AlternatingLeastSquares if kind == "als" else BayesianPersonalizedRanking
    return model(64, num_threads=torch.get_num_threads(), random_state=0, **settings)


def implicit_fit(train: HeteroData, clock: Clock, device: str, kind: str, **settings: Any) -> None:
    def look(iteration: int, *_: Any) -> None:
        parts = (model.user_factors, model.item_factors)
        last = iteration + 1 == model.iterations
        clock.tick(lambda: Factors(*map(torch.from_numpy, parts)), last)

    # implicit has threads of its own, and asks for a single-threaded BLAS under them.
    with threadpool_limits(1, "blas"):
        model = implicit_model(kind, **settings)
        model.fit(matrix_of(train), show_progress=False, callback=look)


class ItemFilter(Scorer):
    """``R D_i^-p Rᵀ D_u⁻¹ R D_i^(p-1)``. Nothing is trained: the work is done when it scores."""

    def __init__(self, train: HeteroData, clock: Clock, device: str, power: float) -> None:
        self.r = r = sp.csr_array(matrix_of(train))
        users, items = r.sum(1).clip(min=1), r.sum(0).clip(min=1)
        self.there = (r * items**-power / users[:, None]).tocsr()
        self.back = (r * items ** (power - 1)).T.tocsr()
        clock.tick(lambda: self, last=True)

    def rows(self, src: Tensor) -> Tensor:
        return torch.from_numpy(self.back @ (self.there @ self.r[src.numpy()].T).toarray()).T

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        return self.rows(src)[torch.arange(len(src)), dst]


@dataclass(frozen=True)
class Contestant:
    train: Callable[..., Any]
    settings: dict[str, Any] = field(default_factory=dict)
    #: Tried on validation links, every combination.
    grid: dict[str, list[Any]] = field(default_factory=dict)
    #: Whether it is stopped at the time budget.
    budgeted: bool = False

    def candidates(self) -> list[dict[str, Any]]:
        chosen = product(*self.grid.values())
        return [self.settings | dict(zip(self.grid, values, strict=True)) for values in chosen]


#: The best of four settings on a tenth of Gowalla's training links.
LARGE = {"embedding_dim": 128, "group_size": 2048, "max_steps": 120}

CONTESTANTS = {
    "pyg_jp default": Contestant(ours),
    "pyg_jp large": Contestant(ours, LARGE),
    **{
        f"pyg_jp {method}": Contestant(ours, {"method": method}, budgeted=True)
        for method in ("lightgcn", "mf", "line", "deepwalk")
    },
    "implicit ALS": Contestant(
        implicit_fit,
        {"kind": "als"},
        {"alpha": [30, 90, 270], "regularization": [10, 60, 200, 600]},
    ),
    "implicit BPR": Contestant(
        implicit_fit,
        {"kind": "bpr"},
        {"learning_rate": [0.007, 0.02, 0.06], "regularization": [0.0005, 0.003, 0.01]},
    ),
    "item-item filter": Contestant(ItemFilter, {}, {"power": [0.3, 0.4, 0.5, 0.6, 0.7, 0.8]}),
    "PyG LightGCN": Contestant(pyg_lightgcn, {"lr": 0.001, "csr": False}, budgeted=True),
    "PyG LightGCN, CSR": Contestant(
        pyg_lightgcn, {"csr": True}, {"lr": [0.01, 0.03, 0.1]}, budgeted=True
    ),
}
