"""The embeddings before the first step."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_jp.nn.graph import Graph
from pyg_jp.ops import memory
from pyg_jp.ops.sparse import Matrix
from pyg_jp.ops.topk import score_rows

#: Trips to the users and back. More gain nothing on validation links.
ROUNDS = 10
#: The share of noise that a smooth start keeps, so that no direction or node starts at zero.
NOISE = 0.05
#: Rows in one product, whose memory the allocator then reuses.
CHUNK = 2**14


def smoothed(noise: Tensor, graph: Graph, hop: Callable[[Matrix, Tensor], Tensor]) -> Tensor:
    """Rows as long as those of ``noise``, in which users and items of one taste agree.

    This is a few steps towards the leading singular vectors of Ã. From noise, the first steps
    would spend every dimension on popularity, so that vector is left out.
    """
    matrix = graph.normalized("symmetric")
    to_users = matrix.block(graph.sources, graph.destinations)
    to_items = matrix.block(graph.destinations, graph.sources)
    first = graph.destinations.start
    degree = graph.degree[first:]
    popularity = F.normalize(degree.sqrt(), dim=0)
    rows = memory.zeros(noise.shape, noise)
    items = rows[first:].copy_(noise[first:])
    for _ in range(ROUNDS):
        items.addr_(popularity, popularity @ items, alpha=-1)
        reached = hop(to_items, hop(to_users, items))
        whitening = _whitening(reached)
        for out, part in zip(items.split(CHUNK), reached.split(CHUNK), strict=True):
            out.copy_(score_rows(whitening, part).T)
        _rescale(items, degree[:, None] ** 0.25)
    rows[:first] = hop(to_users, items)
    _rescale(rows, noise.size(1) ** 0.5)
    return rows.add_(noise, alpha=NOISE)


def _rescale(x: Tensor, length: Tensor | float) -> None:
    """Gives the rows this length, unless they are next to zero."""
    x.mul_(length / x.norm(dim=1, keepdim=True).clamp_(min=1e-4))


def _whitening(x: Tensor) -> Tensor:
    """The symmetric factor that makes the columns orthonormal, as far as they have directions.

    Cholesky's is quicker, but sorts the directions into columns, which costs Adam some recall.
    """
    values, vectors = torch.linalg.eigh(x.T @ x)
    scale = values.clamp(min=1e-4 * max(float(values[-1]), 1)).rsqrt()
    return vectors * scale @ vectors.T
