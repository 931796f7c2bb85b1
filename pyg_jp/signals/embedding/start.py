"""The embeddings before the first step."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_jp.nn.graph import Graph
from pyg_jp.ops.sparse import Matrix

#: Trips to the users and back. More gain nothing on validation links.
ROUNDS = 3
#: The share of noise that a smooth start keeps, so that no direction or node starts at zero.
NOISE = 0.05


def smoothed(noise: Tensor, graph: Graph, hop: Callable[[Matrix, Tensor], Tensor]) -> Tensor:
    """Rows as long as those of ``noise``, in which users and items of one taste agree.

    This is a few steps towards the leading singular vectors of Ã. From noise, the first steps
    would spend every dimension on popularity, so that vector is left out.
    """
    matrix, sides = graph.normalized("symmetric"), (graph.sources, graph.destinations)
    to_users, to_items = matrix.block(*sides), matrix.block(*sides[::-1])
    degree, items = graph.degree[graph.destinations.start :], noise[graph.destinations.start :]
    popularity = F.normalize(degree.sqrt(), dim=0)
    for _ in range(ROUNDS):
        items = items.addr(popularity, popularity @ items, alpha=-1)
        items = _whitened(hop(to_items, hop(to_users, items)))
        items = F.normalize(items, dim=1, eps=1e-4) * degree[:, None] ** 0.25
    rows = F.normalize(torch.cat([hop(to_users, items), items]), dim=1, eps=1e-4)
    return rows.mul_(noise.size(1) ** 0.5).add_(noise, alpha=NOISE)


def _whitened(x: Tensor) -> Tensor:
    """With orthonormal columns, as far as the graph has that many directions."""
    values, vectors = torch.linalg.eigh((x.T @ x).double())
    scale = values.clamp(min=1e-4 * max(float(values[-1]), 1)).rsqrt()
    return x @ (vectors * scale @ vectors.T).to(x.dtype)
