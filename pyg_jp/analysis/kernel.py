"""One step of a small model, written out as dense matrices."""

from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor
from torch_geometric.typing import Adj, OptTensor

from pyg_jp.nn.graph import Graph
from pyg_jp.nn.kernel import Observer, Sign
from pyg_jp.nn.model import JustPropagate
from pyg_jp.predictor import LinkPredictor

#: At this size one matrix takes 128 MB in float64, and H takes seconds to multiply out.
MAX_NODES = 4096


@dataclass(frozen=True, eq=False)
class StepMatrices:
    """The plain step ``X' = h @ x``, where ``h = c1 + α pᵀ (k_pos - λ k_neg - k_dislike) p``.

    The kernels are symmetrised. Unless the graph is undirected, the rows of the destinations
    follow those of the sources.
    """

    x: Tensor
    p: Tensor
    k_pos: Tensor
    k_neg: Tensor
    #: The push of observed dislikes, which λ does not scale. Zero without them.
    k_dislike: Tensor
    h: Tensor


@torch.no_grad()
def step_matrices(
    model: LinkPredictor | JustPropagate,
    edge_index: Adj | Graph | None = None,
    neg_edge_index: OptTensor = None,
    edge_weight: OptTensor = None,
    *,
    negative_dims: bool = False,
) -> StepMatrices:
    """The matrices of the step that the model would take next. The model is left as it is.

    Adam's update is no product with X. For a model that Adam trains, ``h`` is the plain step
    along the same gradient.

    Args:
        model: A fitted predictor, or a model with its graph.
        edge_index, neg_edge_index, edge_weight: As in ``JustPropagate.step``.
        negative_dims: Describes the columns of X that count negatively, in place of the others.
            They propagate through -Ã, and the kernels' term of ``h`` changes its sign.
    """
    if isinstance(model, LinkPredictor):
        edge_index = model.fitted.embedding.graph if edge_index is None else edge_index
        model = model.fitted.embedding.model
    if edge_index is None:
        raise ValueError("a JustPropagate holds no graph; pass its edge_index too")
    if model.features is not None:
        raise ValueError("a step that also moves a map of features is no matrix times X")
    if model.num_nodes > MAX_NODES:
        raise ValueError(
            f"the step's matrices are dense, so they are limited to {MAX_NODES:,} nodes, and this "
            f"graph has {model.num_nodes:,}; take a subgraph, or read the kernels' means from "
            "fit(record=True)"
        )
    x, sign = model.embedding.weight, -1 if negative_dims else 1
    columns = (torch.ones_like(x[0]) if model.signs is None else model.signs) == sign
    if not columns.any():
        raise ValueError(f"the model has no such columns; pass negative_dims={not negative_dims}")

    graph = model.prepare(edge_index, edge_weight)
    kernels = _Kernels(graph)
    deepcopy(model).step(edge_index, neg_edge_index, edge_weight=edge_weight, observer=kernels)
    k_pos, k_neg, k_dislike = (half + half.T for half in kernels.halves.values())

    conv, identity = model.conv, torch.eye(len(x), dtype=x.dtype, device=x.device)
    alpha = model.alpha * sign ** torch.arange(len(model.alpha), device=x.device)
    p = conv.smooth(identity, graph, alpha)
    k = k_pos - conv.neg_weight * k_neg - k_dislike
    h = identity + conv.lr * (sign * p.T @ k @ p - model.decay_rates(graph).diag())
    return StepMatrices(x[:, columns], p, k_pos, k_neg, k_dislike, h)


class _Kernels(Observer):
    """Adds up what the real step sends, as the C of each kernel ``C + Cᵀ``."""

    def __init__(self, graph: Graph) -> None:
        zeros = graph.degree.new_zeros(3, graph.num_nodes, graph.num_nodes)
        self.halves = dict(zip(("+", "-", "dislike"), zeros, strict=True))

    def entries(self, sign: Sign, row: Tensor, col: Tensor, value: Tensor) -> None:
        self.halves[sign].index_put_((row.long(), col.long()), value, accumulate=True)

    def block(self, sign: Sign, rows: Tensor, cols: Tensor, value: Tensor) -> None:
        self.entries(sign, rows[..., None], cols[..., None, :], value)
