"""Small generated graphs whose structure is known."""

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from pyg_jp import read_edges


def plays(users=60, items=45, seed=0):
    """Three tastes: user u likes the items i with i % 3 == u % 3, and hardly any other."""
    rng = np.random.default_rng(seed)
    same = np.arange(users)[:, None] % 3 == np.arange(items) % 3
    u, i = (rng.random(same.shape) < np.where(same, 0.5, 0.01)).nonzero()
    return pd.DataFrame({"user": [f"u{n}" for n in u], "item": [f"i{n}" for n in i]})


def tastes(**options):
    return read_edges(plays(**options), "user", "item")


def taste_of(ids):
    return {int(one[1:]) % 3 for one in ids}


def from_networkx(graph):
    edges = torch.tensor(list(graph.edges)).T
    return Data(
        edge_index=edges if graph.is_directed() else to_undirected(edges), num_nodes=len(graph)
    )


def blocks(chances, size, directed=False):
    sizes = [size] * len(chances)
    return from_networkx(nx.stochastic_block_model(sizes, chances, seed=0, directed=directed))


def communities(size=40):
    return blocks(np.eye(4) * 0.25 + 0.005, size)


def cycle_of_blocks(size=40):
    return blocks(np.roll(np.eye(4), 1, axis=1) * 0.2, size, directed=True)


def two_camps(size=120):
    """Trust within each of two camps, and distrust between them."""
    data = from_networkx(nx.gnp_random_graph(size, 0.2, seed=0))
    data.edge_weight = torch.where(data.edge_index.sum(0) % 2 == 0, 1.0, -1.0)
    return data


#: A graph of each kind, and what the predictor must be told about it.
KINDS = {
    "bipartite": (tastes, {}),
    "undirected": (communities, {}),
    "unlike": (lambda: blocks(np.eye(2)[::-1] * 0.2, 50), {}),
    "directed": (cycle_of_blocks, {"directed": True}),
    "signed": (two_camps, {}),
}
