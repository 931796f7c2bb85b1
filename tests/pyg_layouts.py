"""Small generated graphs in the layouts of PyG's data sets."""

import torch
from torch_geometric.data import HeteroData

RATES, RATED = ("user", "rates", "movie"), ("movie", "rated_by", "user")
TYPES = {"edge_types": RATES, "rev_edge_types": ("movie", "rev_rates", "user")}
USERS, MOVIES = 90, 60


def pairs(index):
    return set(map(tuple, index.T.tolist()))


def stars():
    """Users give 4 or 5 stars to the films of their own third, and 0 to 2 to a few others."""
    same = torch.arange(USERS)[:, None] % 3 == torch.arange(MOVIES) % 3
    index = (torch.rand(same.shape) < torch.where(same, 0.6, 0.1)).nonzero().T
    index = index[:, torch.randperm(index.size(1))]
    count = (index.size(1),)
    return index, torch.randint(4, 6, count).where(same[*index], torch.randint(3, count))


def movie_lens():
    data = HeteroData(movie={"x": torch.rand(MOVIES, 4)}, user={"num_nodes": USERS})
    data[RATES].edge_index, data[RATES].edge_label = stars()
    data[RATES].time = torch.randperm(data[RATES].num_edges)
    return data


def movie_lens_100k():
    data = HeteroData(movie={"x": torch.rand(MOVIES, 4)}, user={"x": torch.rand(USERS, 3)})
    index, rating = stars()
    rating, time = rating.clamp(min=1), torch.arange(len(rating) - 200)
    for key, edges in ((RATES, index[:, 200:]), (RATED, index[:, 200:].flip(0))):
        data[key].update({"edge_index": edges, "rating": rating[200:], "time": time})
    data[RATES].edge_label_index, data[RATES].edge_label = index[:, :200], rating[:200].float()
    return data


def known_pairs(predictor):
    return set(predictor.links.to_frame().iloc[:, :2].itertuples(index=False, name=None))
