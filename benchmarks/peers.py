"""Recall against the time from a graph's links to everyone's top 20, beside the fastest peers.

Peers are tuned on a tenth of the training links. Times are medians of three runs that take turns.
"""

import itertools
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import similaripy
import torch
from common import list_recall, parser, show, timed
from graphs import GRAPHS, split
from matplotlib.figure import Figure
from simple import als, ease, matrix_of
from threadpoolctl import threadpool_limits
from torch_geometric.data import HeteroData

from pyg_jp import LinkPredictor
from pyg_jp.data.neighbours import Neighbours
from pyg_jp.data.pyg.edges import links_of
from pyg_jp.scorers.ranking import rank

Method = Callable[[HeteroData], pd.DataFrame]
OURS: dict[str, dict[str, Any]] = {
    "default": {},
    "paths alone": {"signals": ["paths"], "neighbours": 160},
    "embedding alone": {"signals": ["embedding"]},
}
#: EASE holds the links as a dense matrix, and its time is cubic.
EASE_CELLS = 10**8


def ours(train: HeteroData, **settings: Any) -> pd.DataFrame:
    return LinkPredictor(**settings).fit(train).recommend(k=20)


def numbered(graph: HeteroData) -> HeteroData:
    """Without its ids, so that every method's lists hold row numbers."""
    for store in graph.node_stores:
        store.pop("ids", None)
    return graph


def implicit_als(train: HeteroData, **settings: Any) -> pd.DataFrame:
    known = sp.csr_matrix(matrix_of(links_of(train)))
    model, users = als(known, factors=64, **settings), np.arange(known.shape[0])
    with threadpool_limits(1, "blas"):
        items, _ = model.recommend(users, known, N=20)
    return pd.DataFrame({"src": users.repeat(20), "dst": items.ravel()})


def rp3beta(train: HeteroData, **settings: Any) -> pd.DataFrame:
    known = sp.csr_matrix(matrix_of(links_of(train)))
    quiet = {"verbose": False, "num_threads": torch.get_num_threads()}
    similar = similaripy.rp3beta(known.T, **settings, **quiet)
    lists = similaripy.dot_product(known, similar, k=20, filter_cols=known, **quiet).tocoo()
    return pd.DataFrame({"src": lists.row, "dst": lists.col})[lists.data > 0]


def exact_ease(train: HeteroData, penalty: float) -> pd.DataFrame:
    links = links_of(train)
    users = torch.arange(links.src.size)
    _, items = rank(ease(matrix_of(links), penalty), users, Neighbours(links), 20)
    return pd.DataFrame({"src": users.repeat_interleave(20), "dst": items.flatten()})


def recall(lists: pd.DataFrame, test: HeteroData) -> float:
    store = test["to"]
    pairs = store.edge_label_index[:, store.edge_label > 0]
    truth = pd.DataFrame(pairs.T.numpy(), columns=["src", "dst"])
    return list_recall(lists, truth)


def tuned(method: Callable[..., pd.DataFrame], train: HeteroData, **grid: Any) -> Method:
    kept, val = split(train, 100)
    tried = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    best = max(tried, key=lambda settings: recall(method(kept, **settings), val))
    print(f"{method.__name__}: {best}, the best of {len(tried)}", flush=True)
    return partial(method, **best)


def plot(table: pd.DataFrame, graph: str) -> Figure:
    figure = Figure(figsize=(7.5, 4.2), dpi=110, layout="constrained")
    axes = figure.subplots()
    for name, (recall_at_20, seconds) in table.iterrows():
        axes.plot(seconds, recall_at_20, "o", color="black" if "pyg_jp" in str(name) else "C1")
        axes.annotate(str(name), (seconds, recall_at_20), (6, -3), textcoords="offset points")
    axes.set(xlabel="seconds from links to everyone's top 20", ylabel=f"test Recall@20 on {graph}")
    axes.set_xlim(0, 1.45 * table.seconds.max())
    axes.grid(alpha=0.3)
    return figure


def race(train: HeteroData, test: HeteroData, device: str) -> pd.DataFrame:
    methods: dict[str, Method] = {
        f"pyg_jp {name}": partial(ours, device=device, **settings)
        for name, settings in OURS.items()
    }
    methods["RP3beta"] = tuned(
        rp3beta, train, alpha=(0.5, 0.75, 1), beta=(0.2, 0.35, 0.5), k=(100, 200)
    )
    full = tuned(implicit_als, train, alpha=(30, 90, 270), regularization=(10, 60, 200))
    methods |= {f"ALS, {n} iterations": partial(full, iterations=n) for n in (4, 15)}
    if train["user"].num_nodes * train["item"].num_nodes <= EASE_CELLS:
        methods["EASE"] = tuned(exact_ease, train, penalty=(10, 30, 100, 300, 1000))

    recalls, seconds = {}, {name: [] for name in methods}
    for _, (name, method) in itertools.product(range(3), methods.items()):
        spent, lists = timed(partial(method, train))
        seconds[name].append(spent)
        recalls[name] = recall(lists, test)
    return pd.DataFrame(
        {"recall": recalls, "seconds": {n: statistics.median(s) for n, s in seconds.items()}}
    )


def main() -> None:
    arguments = parser(__doc__, dict.fromkeys(["Gowalla", "CiteULike", "Beauty", "LastFM"]))
    arguments.add_argument("--device", default="cpu", help="for ours; the peers use the CPU")
    arguments.add_argument("--out", type=Path, default=Path("build/benchmark"))
    options = arguments.parse_args()
    for name in options.only:
        table = race(*map(numbered, GRAPHS[name](options.root, 0)), options.device)
        show(name, table.assign(over_als=table.seconds / table.seconds["ALS, 15 iterations"]))
        options.out.mkdir(parents=True, exist_ok=True)
        plot(table, name).savefig(options.out / f"{name}.png")


if __name__ == "__main__":
    main()
