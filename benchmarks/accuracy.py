"""The default's accuracy on every kind of graph, beside heuristics and PyG's SignedGCN."""

import itertools
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import torch
from common import parser, show
from sklearn.metrics import roc_auc_score
from torch_geometric import seed_everything
from torch_geometric.data import Data
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import SignedGCN
from torch_geometric.transforms import RandomLinkSplit
from torch_geometric.utils import to_undirected

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.data.labels import held_out
from pyg_jp.data.links import links_of
from pyg_jp.datasets import Elect, Gowalla, LastFM2K, OGBLinks
from pyg_jp.evaluation.baselines import Baseline
from pyg_jp.evaluation.metrics import pair_metrics
from pyg_jp.scorers.base import Scorer
from pyg_jp.transforms import LinkSplit

SEEDS = range(5)


def user_item(root: Path) -> pd.DataFrame:
    sets = {
        "LastFM": LastFM2K(root),
        "LastFM with play counts": LastFM2K(root, weighted=True),
        "Elect": Elect(root),
        "Gowalla": Gowalla(root),
    }
    rows = {}
    for name, dataset in sets.items():
        train, _, test = dataset.splits()
        runs = pd.DataFrame(LinkPredictor(seed=seed).fit(train).evaluate(test) for seed in SEEDS)
        rows[name] = runs[["recall@20", "ndcg@20"]].agg(["mean", "std", "min"]).unstack()
    return pd.DataFrame(rows).T


def density(root: Path) -> pd.DataFrame:
    """Recall@20 on sparser and denser graphs, against the layers and decay of an average one."""

    def table(dataset: Any) -> pd.DataFrame:
        links = links_of(dataset.splits()[0])
        return pd.DataFrame(links.index.T.numpy(), columns=["user", "item"])

    gowalla, movies = table(Gowalla(root)), root / "ml-100k" / "u.data"
    tables = {
        "Gowalla, every 16th item": gowalla[gowalla.item % 16 == 0],
        "LastFM, a quarter": table(LastFM2K(root)).sample(frac=0.25, random_state=0),
        "Elect, a half": table(Elect(root)).sample(frac=0.5, random_state=0),
        "MovieLens 100K": pd.read_csv(movies, sep="\t", usecols=[0, 1], names=["user", "item"]),
    }
    rows = []
    for (name, links), seed in itertools.product(tables.items(), SEEDS):
        train, _, test = LinkSplit(0.0, 0.2, by="source", seed=10 + seed)(read_edges(links))
        ours = LinkPredictor(seed=seed).fit(train)
        fixed = LinkPredictor(seed=seed, num_layers=3, weight_decay=0.06).fit(train)
        row = {"graph": name, "links a user": len(links) / links.user.nunique()}
        row |= {key: ours.settings[key] for key in ("num_layers", "weight_decay")}
        row |= dict(ours.evaluate(test, baselines=True)["recall@20"])
        rows.append(row | {"fixed": fixed.evaluate(test)["recall@20"]})
    return pd.DataFrame(rows).groupby("graph", sort=False).mean()


def generated(graph: nx.Graph) -> Data:
    edges = torch.tensor(list(graph.edges)).T
    return Data(
        edge_index=edges if graph.is_directed() else to_undirected(edges), num_nodes=len(graph)
    )


def blocks(chances: np.ndarray, size: int, directed: bool = False) -> Data:
    sizes = [size] * len(chances)
    return generated(nx.stochastic_block_model(sizes, chances, seed=1, directed=directed))


PLAIN: dict[str, Callable[[Path], Data]] = {
    "cora": lambda root: Planetoid(str(root / "planetoid"), "Cora")[0],
    "ddi": lambda root: OGBLinks("ddi", root / "ogb").train(),
    "generated-hubs": lambda _: generated(nx.barabasi_albert_graph(1200, 5, seed=1)),
    "generated-triangles": lambda _: generated(nx.powerlaw_cluster_graph(1200, 5, 0.5, seed=1)),
    "generated-communities": lambda _: blocks(np.eye(8) * 0.06 + 0.002, 150),
    "generated-unlike": lambda _: blocks(np.eye(6)[[1, 0, 3, 2, 5, 4]] * 0.06, 200),
}


def plain(name: str, root: Path) -> dict[str, float]:
    """Test AUC after an 85/5/10 split by RandomLinkSplit. ddi's training graph is split once."""
    data, runs = PLAIN[name](root), []
    for seed in SEEDS[:1] if name == "ddi" else SEEDS:
        seed_everything(seed)
        train, val, test = RandomLinkSplit(0.05, 0.1, is_undirected=True)(data)
        fits = {"default": (train, val), "without val": (train,), "tuned": (train, val, True)}
        models = {key: LinkPredictor(seed=seed).fit(*given).fitted for key, given in fits.items()}
        links = models["default"].links
        scorers: dict[str, Scorer] = {key: model.scorer for key, model in models.items()}
        scorers["resource allocation"] = Baseline("resource_allocation", links)
        held, run = held_out(test, links), {}
        for key, scorer in scorers.items():
            scores = scorer.pairs(*held.links.index), scorer.pairs(*held.negatives)
            run[key] = pair_metrics(*scores, 20)["auc"]
        runs.append(run)
    table = pd.DataFrame(runs)
    return dict(table.mean()) | {"worst tuned - default": min(table.tuned - table.default)}


def directed(root: Path) -> dict[str, float]:
    """The AUC of held-out links against their reverses, on a generated cycle of five blocks."""
    data = blocks(np.roll(np.eye(5), 1, axis=1) * 0.05, 200, directed=True)
    train, _, test = LinkSplit(0.0, 0.1, directed=True)(data)
    predictor, (u, v) = LinkPredictor(directed=True).fit(train), test.edge_label_index
    return {"auc": pair_metrics(predictor.score(u, v), predictor.score(v, u), 20)["auc"]}


def signed(root: Path) -> pd.DataFrame:
    """The AUC for the sign of held-out links on Bitcoin Alpha. Reciprocal pairs stay together."""
    path, rows = root / "bitcoin" / "soc-sign-bitcoinalpha.csv", []
    for is_directed in (True, False):
        with warnings.catch_warnings(action="ignore"):  # Undirected, some ratings cancel out.
            data = read_edges(path, weight=2, header=False, bipartite=False, directed=is_directed)
        for seed in SEEDS:
            split = LinkSplit(
                0.1, 0.2, seed=seed, directed=is_directed, keep_reciprocal=is_directed
            )
            train, val, test = split(data)
            ours = LinkPredictor(seed=seed, directed=is_directed).fit(train).evaluate(test)
            theirs = signed_gcn(train, val, test, seed)
            rows.append({"directed": is_directed, "ours": ours["sign_auc"], "SignedGCN": theirs})
    return pd.DataFrame(rows).groupby("directed").agg(["mean", "std"])


def signed_gcn(train: Data, val: Data, test: Data, seed: int) -> float:
    """As PyG's example trains it, for 200 epochs, and read at its best validation epoch."""
    seed_everything(seed)
    pos, neg = (train.edge_index[:, sign * train.edge_weight > 0] for sign in (1, -1))
    model, readings = SignedGCN(64, 64, num_layers=2, lamb=5), []
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    x = model.create_spectral_features(pos, neg, train.num_nodes)

    @torch.no_grad()
    def auc(split: Data) -> float:
        log_chances = model.discriminate(model(x, pos, neg), split.edge_label_index)
        return roc_auc_score(split.edge_label_weight > 0, log_chances[:, 0] - log_chances[:, 1])

    for epoch in range(1, 201):
        optimizer.zero_grad()
        model.loss(model(x, pos, neg), pos, neg).backward()
        optimizer.step()
        if epoch % 10 == 0:
            readings.append((auc(val), auc(test)))
    return max(readings, key=lambda reading: reading[0])[1]


PARTS: dict[str, Callable[[Path], Any]] = {"user-item": user_item, "density": density}
PARTS |= {name: partial(plain, name) for name in PLAIN} | {"directed": directed, "signed": signed}

if __name__ == "__main__":
    options = parser(__doc__, PARTS).parse_args()
    for part in options.only:
        show(part, PARTS[part](Path(options.root)))
