"""Checks PyG's forms of adjacency before any sparse kernel sees them."""

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.typing import Adj
from torch_geometric.utils import is_sparse, to_edge_index


def checked_edges(
    edges: Adj,
    weight: Tensor | None,
    size: tuple[int, int],
    dtype: torch.dtype,
    name: str = "edge",
    signed: bool = False,
) -> tuple[Tensor, Tensor]:
    """A plain ``[2, E]`` index and its weights. ``name`` is the prefix of the caller's arguments.

    Sparse kernels do not check bounds: a bad index would give garbage or end the process.
    """
    if dtype not in (torch.float32, torch.float64):
        raise TypeError(f"embeddings must be float32 or float64, not {dtype}; call .float()")
    if isinstance(edges, EdgeIndex):
        edges = edges.as_tensor()
    elif is_sparse(edges):
        if weight is not None:
            raise ValueError(f"a sparse adjacency holds its own weights; leave out {name}_weight")
        edges, weight = to_edge_index(
            edges.to_sparse_coo().coalesce() if isinstance(edges, Tensor) else edges
        )
        edges = edges.flip(0)  # PyG's sparse adjacencies are transposed.
    if not isinstance(edges, Tensor) or edges.dim() != 2 or len(edges) != 2:
        found = list(edges.shape) if isinstance(edges, Tensor) else type(edges).__name__
        raise ValueError(f"{name}_index must be a tensor of shape [2, num_edges], not {found}")
    if edges.device.type == "mps":
        raise ValueError(
            "the device 'mps' is not supported, since it has no float64 for sums and samples; "
            "move the model and its tensors with .cpu()"
        )
    if edges.is_floating_point() or edges.dtype == torch.bool:
        raise ValueError(f"{name}_index must hold integers, not {edges.dtype}; call .long()")
    count = edges.size(1)
    for side, limit in zip(edges, size, strict=True):
        low, high = map(int, side.aminmax()) if count else (0, -1)
        if low < 0 or high >= limit:
            raise NodeIndexError(
                f"{name}_index holds node {low if low < 0 else high}, which is out of range: "
                f"with {limit} nodes, indices run from 0 to {limit - 1}"
            )
    if weight is None:
        return edges.long(), torch.ones(count, dtype=dtype, device=edges.device)
    if weight.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{name}_weight must have one value for each of the {count} edges, "
            f"not shape {list(weight.shape)}"
        )
    weight = weight.reshape(count).to(dtype)
    if not weight.isfinite().all():
        raise ValueError(f"{name}_weight holds NaN or infinity; drop or replace those edges")
    if not signed and (weight < 0).any():
        raise ValueError(
            f"{name}_weight holds negative values; pass those links as neg_edge_index with "
            "positive weights, or use LinkPredictor, which reads them as dislikes"
        )
    return edges.long(), weight


class NodeIndexError(IndexError, ValueError):
    """An index that names no node."""
