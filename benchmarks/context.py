"""What features, side relations, times and ratings add, as the mean of three seeds."""

import copy
import itertools
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from common import list_recall, parser, show, timed
from graphs import citations, read_lists, split, split_links
from simple import als, ease, matrix_of
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import roc_auc_score
from torch_geometric import seed_everything
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GCN
from torch_geometric.transforms import RandomLinkSplit
from torch_geometric.utils import negative_sampling

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.data.hold_out import HeldOut
from pyg_jp.data.links import Links
from pyg_jp.evaluation.report import Report
from pyg_jp.scorers.factors import Factors
from pyg_jp.transforms import LinkSplit

SEEDS = range(3)
LINKS_ALONE = ["embedding", "paths", "popularity"]


def gcn(parts: tuple[Data, ...], width: int, lr: float) -> tuple[float, float]:
    """The validation and test AUC of a two-layer GCN, at its best of 200 epochs."""
    train, model = parts[0], GCN(parts[0].num_features, 2 * width, 2, width)
    optimizer, readings = torch.optim.Adam(model.parameters(), lr=lr), []
    links = train.edge_label_index[:, train.edge_label > 0]
    labels = (torch.arange(2 * links.size(1)) < links.size(1)).float()
    for epoch in range(200):
        optimizer.zero_grad()
        z = model(train.x, train.edge_index)
        pairs = torch.cat([links, negative_sampling(links, len(z), links.size(1))], 1)
        F.binary_cross_entropy_with_logits(z[pairs].prod(0).sum(1), labels).backward()
        optimizer.step()
        if epoch % 5 == 4:
            scores = (
                (p.edge_label, z.detach()[p.edge_label_index].prod(0).sum(1)) for p in parts[1:]
            )
            readings.append(tuple(roc_auc_score(*one) for one in scores))
    return max(readings)


def papers(root: Path) -> pd.DataFrame:
    """Test AUC after a split of 85/5/10. The GCN is tuned on the first seed's validation links."""
    rows = []
    for name in ("Cora", "CiteSeer"):
        data, best = citations(name, root), None
        for seed in SEEDS:
            seed_everything(seed)
            train, _, test = parts = RandomLinkSplit(0.05, 0.1, is_undirected=True)(data)
            grid = itertools.product((32, 128), (0.003, 0.01))
            best = best or max(grid, key=lambda settings: gcn(parts, *settings)[0])
            seconds, ours = timed(lambda: LinkPredictor(seed=seed).fit(train))
            plain = timed(lambda: LinkPredictor(seed=seed, signals=LINKS_ALONE).fit(train))
            their_seconds, (_, theirs) = timed(lambda: gcn(parts, *best))
            row = {"graph": name, "ours": ours.evaluate(test)["auc"], "ours, s": seconds}
            row |= {"links alone": plain[1].evaluate(test)["auc"], "links alone, s": plain[0]}
            rows.append(row | {"GCN": theirs, "GCN, s": their_seconds})
    return pd.DataFrame(rows).groupby("graph").mean()


def sparse_x(entries: list[tuple[int, int, float]], size: int) -> torch.Tensor:
    rows, columns, values = zip(*entries, strict=True)
    shape = (size, max(columns) + 1)
    return torch.sparse_coo_tensor([rows, columns], values, shape, dtype=torch.float32).coalesce()


def citeulike(root: Path) -> HeteroData:
    lines = (root / "citeulike_t/mult.dat").read_text().splitlines()
    pairs = ((row, one.split(":")) for row, line in enumerate(lines) for one in line.split()[1:])
    x = sparse_x([(row, int(word), float(count)) for row, (word, count) in pairs], len(lines))
    index = torch.tensor(read_lists("citeulike_t/users.dat", root).to_numpy()).T
    data = HeteroData(user={"num_nodes": int(index[0].max()) + 1}, item={"x": x})
    data["user", "to", "item"].edge_index = index
    return data


def new_articles(root: Path) -> pd.Series:
    """A fifth of CiteULike's articles lose their links. A tenth of the others' is held out."""
    data, rows = citeulike(root), []
    x, index = data["item"].x, data["to"].edge_index
    words = sp.csr_array((x.values().numpy(), tuple(x.indices().numpy())), tuple(x.shape))
    tfidf = TfidfTransformer().fit_transform(words)
    for seed in SEEDS:
        cold = torch.rand(len(x), generator=torch.Generator().manual_seed(seed)) < 0.2
        warm = copy.copy(data)
        warm["to"].edge_index = index[:, ~cold[index[1]]]
        train, test = split(warm, seed)
        seconds, ours = timed(lambda: LinkPredictor(seed=seed).fit(train))
        plain = timed(lambda: LinkPredictor(seed=seed, signals=LINKS_ALONE).fit(train))
        truth = pd.DataFrame(index[:, cold[index[1]]].T.numpy(), columns=["src", "dst"])
        users, stock = truth.src.unique(), cold.nonzero().squeeze(1).numpy()
        scores = (matrix_of(ours.links)[users] @ tfidf @ tfidf[stock].T).toarray()
        best = stock[torch.tensor(scores).topk(20).indices.numpy()]
        lists = {
            "new, ours": ours.recommend(users, 20, candidates=stock),
            "new, TF-IDF": pd.DataFrame({"src": users.repeat(20), "dst": best.ravel()}),
        }
        row = {name: list_recall(table, truth) for name, table in lists.items()}
        row["others, ours"] = ours.evaluate(test)["recall@20"]
        row["others, links alone"] = plain[1].evaluate(test)["recall@20"]
        row["share of new in mixed lists"] = ours.recommend(users, 20).dst.isin(stock).mean()
        rows.append(row | {"fit time over links alone": seconds / plain[0]})
    return pd.DataFrame(rows).mean()


def beauty(root: Path) -> HeteroData:
    table = read_lists("beauty/sequences.txt", root)
    return read_edges(table.assign(place=table.groupby("user").cumcount()), time="place")


def next_item(root: Path) -> pd.Series:
    """HR@10 on Beauty, with each user's last link held out."""
    train, _, test = LinkSplit(0, 1, by="leave_one_out")(beauty(root))
    rows = [
        {
            name: LinkPredictor(seed=seed, signals=signals)
            .fit(train)
            .evaluate(test, 10)["hit_ratio@10"]
            for name, signals in (("ours", "auto"), ("links alone", LINKS_ALONE))
        }
        for seed in SEEDS
    ]
    return pd.DataFrame(rows).mean()


def ratings(root: Path) -> pd.Series:
    """Recall@20 of the films with 4 stars or more among each user's latest fifth."""
    data = read_edges(root / "movielens/ratings.csv", rating="rating", time="timestamp")
    train, _, test = LinkSplit(0.0, 0.2, by="latest")(data)
    early, val, _ = LinkSplit(0.2, 0.0, by="latest")(train)

    def report(past: HeteroData, later: HeteroData) -> tuple[Links, Callable[[Any], float]]:
        links, held = split_links(past, later)
        held = replace(held, neutral=3.75).likes()
        measure = Report(HeldOut(links, held), links, [20])
        return links, lambda scorer: measure(scorer)["recall@20"]

    def peer(name: str, links: Links, least: float, **settings: float) -> Factors:
        matrix = matrix_of(replace(links, neutral=least - 0.25))
        if name == "EASE":
            return ease(matrix, **settings)
        model = als(matrix, **settings)
        return Factors(torch.tensor(model.user_factors), torch.tensor(model.item_factors))

    (tuning, validate), (links, measure) = report(early, val), report(train, test)
    grids: dict[str, dict[str, Any]] = {
        "EASE": {"penalty": (30, 100, 200, 500, 1000)},
        "ALS": {"factors": (16, 64), "regularization": (3, 10, 30, 100), "alpha": (1, 3, 10)},
    }
    fits = (LinkPredictor(seed=seed).fit(train).fitted.scorer for seed in SEEDS)
    row = {"ours": np.mean([measure(scorer) for scorer in fits])}
    for name, grid in grids.items():
        grid = grid | {"least": (0.5, 3, 4)}  # The fewest stars that count as a link.
        tried = [
            dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())
        ]
        best = max(tried, key=lambda settings: validate(peer(name, tuning, **settings)))
        row[f"{name} {best}"] = measure(peer(name, links, **best))
    return pd.Series(row)


def with_lists(data: Any, store: Any, path: Path) -> Any:
    """With the features in a JSON file that lists each node's."""
    lists = json.loads(path.read_text())
    entries = [
        (row, f, 1.0) for row, one in enumerate(store.ids) for f in set(lists.get(str(one), ()))
    ]
    store.x = sparse_x(entries, len(store.ids))
    return data


def with_genres(root: Path, relation: bool) -> HeteroData:
    movies = pd.read_csv(root / "movielens/movies.csv", index_col="movieId")
    data = read_edges(pd.read_csv(root / "movielens/ratings.csv"))
    x = torch.tensor(movies.genres[data["movieid"].ids].str.get_dummies().to_numpy())
    if relation:
        data["movieid", "has", "genre"].edge_index = x.nonzero().T
    else:
        data["movieid"].x = x
    return data


def with_friends(root: Path) -> HeteroData:
    data = read_edges(root / "hetrec_lastfm/user_artists.dat", weight="weight")
    friends = pd.read_csv(root / "hetrec_lastfm/user_friends.dat", sep="\t", dtype=str)
    rows = friends.apply(pd.Index(data["userid"].ids).get_indexer).to_numpy()
    data["userid", "knows", "userid"].edge_index = torch.tensor(rows).T
    return data


def costs(root: Path) -> pd.DataFrame:
    """Recall@20 over that of the links alone, with a random tenth held out."""

    def network(name: str) -> Data:
        data = read_edges(root / f"networks/{name}_edges.csv", bipartite=False)
        return with_lists(data, data, root / f"networks/{name}_features.json")

    timed_beauty, films = beauty(root), root / "movielens/ratings.csv"
    described = read_edges(read_lists("beauty/sequences.txt", root))
    bitcoin = root / "bitcoin/soc-sign-bitcoinalpha.csv"
    cases = {
        "Cora, words": citations("Cora", root),
        "CiteSeer, words": citations("CiteSeer", root),
        "Chameleon, features": network("chameleon"),
        "English Twitch, features": network("twitch_en"),
        "CiteULike, words": citeulike(root),
        "Beauty, attributes": with_lists(
            described, described["item"], root / "beauty/attributes.json"
        ),
        "Beauty, order": timed_beauty,
        "MovieLens, genres in x": with_genres(root, False),
        "MovieLens, genres as a relation": with_genres(root, True),
        "MovieLens, movies.csv": read_edges(films, dst_features=root / "movielens/movies.csv"),
        "MovieLens, times": read_edges(films, time="timestamp"),
        "HetRec plays, friends": with_friends(root),
        "Bitcoin Alpha, times": read_edges(bitcoin, weight=2, time=3, directed=True),
        "College messages, times": read_edges(
            root / "networks/college_messages.txt", time=2, directed=True
        ),
    }
    rows = []
    for (name, data), seed in itertools.product(cases.items(), SEEDS):
        options: dict[str, Any] = {
            "directed": name.startswith(("Bitcoin", "College")),
            "seed": seed,
        }
        options["edge_type"] = "to" if isinstance(data, HeteroData) else None
        train, _, test = LinkSplit(0.0, 0.1, **options)(data)
        row = {"graph": name}
        for column, signals in (("links alone", LINKS_ALONE), ("all", "auto")):
            seconds, fitted = timed(lambda: LinkPredictor(signals=signals, **options).fit(train))
            row |= {column: fitted.evaluate(test)["recall@20"], f"{column}, s": seconds}
        rows.append(row)
    table = pd.DataFrame(rows).groupby("graph", sort=False).mean()
    return table.assign(ratio=table["all"] / table["links alone"])


PARTS = {
    "papers": papers,
    "new": new_articles,
    "next": next_item,
    "ratings": ratings,
    "costs": costs,
}

if __name__ == "__main__":
    options = parser(__doc__, PARTS).parse_args()
    for part in options.only:
        show(part, PARTS[part](Path(options.root)))
