"""The survey's graphs. ``GRAPHS[name](folder, seed)`` gives ``(train, test)``, with negatives.

``folder`` is laid out as a data mirror and is only read. Gowalla, LastFM and Elect keep their
published splits, so there the seed only draws the negatives. Elsewhere a tenth is held out.
"""

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.datasets import Planetoid

from pyg_jp import read_edges
from pyg_jp.data.links import Links
from pyg_jp.data.pyg.decoding import decode_first
from pyg_jp.data.pyg.held_out import decode_held_out
from pyg_jp.datasets import Elect, Gowalla, LastFM2K, OGBLinks
from pyg_jp.transforms import LinkSplit

Folder = str | os.PathLike[str]
Split = tuple[Data | HeteroData, Data | HeteroData]

#: These need ``LinkPredictor(directed=True)``.
DIRECTED = frozenset({"Bitcoin Alpha", "College messages"})
#: Where 20 places would hold most of the catalogue, recall is read at fewer.
CUTOFFS = {"generated: 30 items": 5}


def split(data: Data | HeteroData, seed: int, directed: bool = False) -> Split:
    train, _, test = LinkSplit(
        0.0,
        0.1,
        seed=seed,
        directed=directed,
        neg_sampling_ratio=1.0,
        add_negative_train_samples=False,
    )(data)
    return train, test


def split_links(train: Data | HeteroData, test: Data | HeteroData) -> tuple[Links, Links]:
    """The training links and the held-out ones, as a predictor reads them."""
    schema, log = decode_first(train)
    return log.links, decode_held_out(test, schema, log.links).links


def published(dataset: Any, folder: Folder, seed: int) -> Split:
    """The published split. Elect's validation links are not trained on, and stay hidden."""
    with TemporaryDirectory() as root:
        shutil.copytree(Path(folder, dataset.name), Path(root, dataset.name, "raw"))
        source = dataset(root)
        train, _, test = source.splits()
    relation = ("user", "to", "item")
    store, width = test[relation], test["item"].num_nodes
    users, items = source[0][relation].edge_index
    count = store.edge_label_index.size(1)
    rng = np.random.default_rng(seed)
    keys = rng.choice(test["user"].num_nodes * width, 2 * count, replace=False)
    keys = torch.from_numpy(keys[~np.isin(keys, (users * width + items).numpy())][:count])
    negatives = torch.stack([keys // width, keys % width])
    store.edge_label_index = torch.cat([store.edge_label_index, negatives], dim=1)
    for name in {"edge_label", "edge_label_weight"} & set(store.keys()):
        store[name] = torch.cat([store[name], store[name].new_zeros(len(keys))])
    return train, test


def table(path: str, folder: Folder, seed: int, **options: Any) -> Split:
    return split(read_edges(Path(folder, path), **options), seed, options.get("directed", False))


def read_lists(path: str, folder: Folder) -> pd.DataFrame:
    """A line for each user: an id or a count, and then the items."""
    lines = Path(folder, path).read_text().splitlines()
    rows = [(user, int(item)) for user, line in enumerate(lines) for item in line.split()[1:]]
    return pd.DataFrame(rows, columns=["user", "item"])


def lists(path: str, folder: Folder, seed: int) -> Split:
    return split(read_edges(read_lists(path, folder)), seed)


def citations(name: str, folder: Folder) -> Data:
    with TemporaryDirectory() as root:
        shutil.copytree(Path(folder, "planetoid", name, "raw"), Path(root, name, "raw"))
        return Planetoid(root, name)[0]


def planetoid(name: str, folder: Folder, seed: int) -> Split:
    data = citations(name, folder)
    return split(Data(edge_index=data.edge_index, num_nodes=data.num_nodes), seed)


def ddi(folder: Folder, seed: int) -> Split:
    """A random tenth of OGB's training links. ``examples/ogb_link.py`` has OGB's own split."""
    with TemporaryDirectory() as root:
        for file in Path(folder, "ogb").rglob("*"):  # `copytree` would keep folders read-only.
            if file.is_file():
                copy = Path(root, file.relative_to(Path(folder, "ogb")))
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
        data = OGBLinks("ogbl-ddi", root).train()
    return split(Data(edge_index=data.edge_index, num_nodes=data.num_nodes), seed)


def barabasi_albert(nodes: int, folder: Folder, seed: int) -> Split:
    edges = nx.to_pandas_edgelist(nx.barabasi_albert_graph(nodes, 3, seed=seed))
    return split(read_edges(edges, bipartite=False), seed)


def choices(users: int, items: int, each: int, seed: int) -> pd.DataFrame:
    """Each user draws ``each`` times among the items, with chances 1 / rank."""
    chance = 1 / np.arange(1, items + 1)
    drawn = np.random.default_rng(seed).choice(items, users * each, p=chance / chance.sum())
    return pd.DataFrame({"user": np.arange(users).repeat(each), "item": drawn}).drop_duplicates()


def by_rank(users: int, items: int, each: int, folder: Folder, seed: int) -> Split:
    return split(read_edges(choices(users, items, each, seed)), seed)


def shared_item(folder: Folder, seed: int) -> Split:
    """One item that every user has. It holds about a third of the links."""
    frame = choices(20_000, 2_000, 2, seed)
    hub = pd.DataFrame({"user": frame["user"].unique(), "item": 2_000})
    return split(read_edges(pd.concat([frame, hub], ignore_index=True)), seed)


def two_ratings(folder: Folder, seed: int) -> Split:
    """Trains on two random ratings of each user, and tests on the others."""
    ratings = pd.read_csv(Path(folder, "movielens/ratings.csv"))
    shuffled = ratings.sample(frac=1, random_state=seed)
    later = shuffled.groupby("userId").cumcount() >= 2
    data = read_edges(shuffled.assign(later=later.astype(int)), time="later")
    train, _, test = LinkSplit(
        0.0,
        int(later.sum()),
        by="time",
        seed=seed,
        neg_sampling_ratio=1.0,
        add_negative_train_samples=False,
    )(data)
    for store in train.edge_stores:  # The times only served to make the split.
        del store["time"]
    return train, test


def mostly_dislikes(folder: Folder, seed: int) -> Split:
    """MovieLens's links, of which a random 90% are dislikes."""
    ratings = pd.read_csv(Path(folder, "movielens/ratings.csv"))
    ratings["sign"] = np.where(np.random.default_rng(seed).random(len(ratings)) < 0.9, -1, 1)
    return split(read_edges(ratings, weight="sign"), seed)


REAL: dict[str, Callable[[Folder, int], Split]] = {
    "LastFM": partial(published, LastFM2K),
    "Elect": partial(published, Elect),
    "Gowalla": partial(published, Gowalla),
    "MovieLens": partial(table, "movielens/ratings.csv"),
    "CiteULike": partial(lists, "citeulike_t/users.dat"),
    "Beauty": partial(lists, "beauty/sequences.txt"),
    "HetRec plays": partial(table, "hetrec_lastfm/user_artists.dat", weight="weight"),
    "HetRec friends": partial(table, "hetrec_lastfm/user_friends.dat", bipartite=False),
    "LastFM Asia": partial(table, "networks/lastfm_asia_edges.csv", bipartite=False),
    "English Twitch": partial(table, "networks/twitch_en_edges.csv", bipartite=False),
    "Facebook": partial(table, "networks/facebook_edges.csv", bipartite=False),
    "Chameleon": partial(table, "networks/chameleon_edges.csv", bipartite=False),
    "Cora": partial(planetoid, "Cora"),
    "CiteSeer": partial(planetoid, "CiteSeer"),
    "ogbl-ddi": ddi,
    "Bitcoin Alpha": partial(table, "bitcoin/soc-sign-bitcoinalpha.csv", weight=2, directed=True),
    "College messages": partial(table, "networks/college_messages.txt", directed=True),
}
GENERATED: dict[str, Callable[[Folder, int], Split]] = {
    "generated: Barabasi-Albert 5,700": partial(barabasi_albert, 5_700),
    "generated: Barabasi-Albert 5,900": partial(barabasi_albert, 5_900),
    "generated: 30 items": partial(by_rank, 200_000, 30, 3),
    "generated: 30 users": partial(by_rank, 30, 200_000, 10_000),
    "generated: an item for all": shared_item,
    "generated: two ratings each": two_ratings,
    "generated: 90% dislikes": mostly_dislikes,
}
GRAPHS = REAL | GENERATED
