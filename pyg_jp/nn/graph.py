"""A graph prepared once: every sparse structure that steps need, and the two node ranges."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor
from torch_geometric.typing import Adj

from pyg_jp.nn.edges import checked_edges
from pyg_jp.nn.method import Norm
from pyg_jp.ops.checks import check_count
from pyg_jp.ops.pairs import Pairs
from pyg_jp.ops.sparse import Matrix, Pattern

T = TypeVar("T")


class Graph:
    """An adjacency in the form that steps read. Build it once and pass it for ``edge_index``.

    Args:
        edge_index: Both directions of every link, or a sparse adjacency. Repeats add up.
        num_nodes: The number of nodes.
        edge_weight: One non-negative weight an edge.
        num_src: Makes the graph bipartite: nodes below it are sources, the rest destinations.
        dtype: The type of the embeddings that it will propagate.
        directed: Source u and destination ``num_src + u`` are the two roles of one node.
        dislikes: Observed negative links. They push, and do not propagate.
    """

    def __init__(
        self,
        edge_index: Adj,
        num_nodes: int,
        edge_weight: Tensor | None = None,
        *,
        num_src: int | None = None,
        dtype: torch.dtype = torch.float32,
        directed: bool = False,
        dislikes: Pairs | None = None,
    ) -> None:
        (col, row), weight = checked_edges(edge_index, edge_weight, (num_nodes, num_nodes), dtype)
        self.num_nodes, self.num_src = num_nodes, num_src
        self.dtype, self.device = dtype, row.device
        if num_src is not None:
            check_count("num_src", num_src, least=1, most=num_nodes - 1)
            check_crossing(row, col, num_src)
        self.sources = range(num_src or num_nodes)
        self.destinations = range(num_src or 0, num_nodes)
        self.kind = "directed" if directed else "bipartite" if num_src else "undirected"
        self.dislikes = dislikes
        self.adjacency = Matrix.coalescing(row, col, weight, num_nodes)
        self._derived: dict[Any, Any] = {}

    @classmethod
    def from_links(
        cls,
        index: Tensor,
        size: tuple[int, int],
        kind: Literal["bipartite", "undirected", "directed"],
        weight: Tensor | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> "Graph":
        """The graph of links listed once each, numbered within ``size = (sources, destinations)``.

        Unless it is undirected, destinations follow the sources in one node space, so a node of a
        directed graph has a source row and a destination row. Negative weights are dislikes.
        """
        (src, dst), weight = checked_edges(index, weight, size, dtype, signed=True)
        offset = 0 if kind == "undirected" else size[0]
        num_nodes, dst, dislikes = offset + size[1], dst + offset, None
        if (bad := weight < 0).any():
            dislikes = Pairs(src[bad], dst[bad], -weight[bad], num_nodes)
            src, dst, weight = src[~bad], dst[~bad], weight[~bad]
        weight = weight.where(src != dst, weight / 2)  # A self-loop is listed twice below.
        both = torch.cat([src, dst, dst, src]).view(2, -1)
        return cls(
            both,
            num_nodes,
            weight.repeat(2),
            num_src=offset or None,
            dtype=dtype,
            directed=kind == "directed",
            dislikes=dislikes,
        )

    def checked_pairs(self, index: Adj | None, weight: Tensor | None, name: str) -> Pairs | None:
        """A caller's pairs of this graph's nodes. ``name`` is the prefix of their arguments."""
        if index is None:
            if weight is not None:
                raise ValueError(f"{name}_weight was given without {name}_index")
            return None
        size = self.num_nodes
        (src, dst), weight = checked_edges(index, weight, (size, size), self.dtype, name)
        return Pairs(src, dst, weight, size)

    def derived(self, key: Any, build: Callable[[], T]) -> T:
        """What ``build`` returns, computed on first use. A graph never changes, so it keeps."""
        if key not in self._derived:
            self._derived[key] = build()
        return self._derived[key]

    @cached_property
    def degree(self) -> Tensor:
        """The sum of each node's weights."""
        return self.adjacency.row_sums()

    def normalized(self, norm: Norm, transpose: bool = False) -> Matrix:
        """Ã, or its transpose."""
        if transpose:
            return self.derived((norm, "T"), lambda: self._transposed(self.normalized(norm)))
        pattern, value = self.adjacency.pattern, self.adjacency.value
        return self.derived(
            norm,
            lambda: Matrix(
                pattern, value * normalizer(self.degree, pattern.row, pattern.col, norm)
            ),
        )

    @cached_property
    def pairs(self) -> Pairs:
        """Each link once, sorted, with the mean weight of its two directions."""
        return upper_pairs(self.adjacency, self._transposed(self.adjacency))

    @cached_property
    def targets(self) -> tuple[Matrix, Matrix]:
        """A as a ranking loss reads it, sources by destinations, and its transpose.

        It is symmetric, and no node is its own target.
        """
        matrix, back = self.adjacency, self._transposed(self.adjacency)
        loops = matrix.pattern.row == matrix.pattern.col
        if back is not matrix or loops.any():
            matrix = Matrix(matrix.pattern, (matrix.value + back.value) / 2 * ~loops)
        sides = self.sources, self.destinations
        return matrix.block(*sides), matrix.block(*sides[::-1])

    @cached_property
    def excluded(self) -> Pattern:
        """For each source, the destinations that cannot be drawn as its negatives."""
        pattern = self.adjacency.pattern
        end = int(pattern.ptr[len(self.sources)])
        parts = [(pattern.row[:end], pattern.col[:end])]
        if self.kind != "bipartite":
            nodes = torch.arange(len(self.sources), device=self.device)
            parts.append((nodes, nodes + self.destinations.start))
        if self.dislikes is not None:
            parts.append((self.dislikes.src, self.dislikes.dst))
            if self.num_src is None:
                parts.append((self.dislikes.dst, self.dislikes.src))
        row, col = map(torch.cat, zip(*parts, strict=True))
        return Matrix.coalescing(row, col, torch.ones_like(row), self.num_nodes).pattern

    @cached_property
    def _mirror(self) -> Tensor:
        """For each entry (u, v) of the adjacency, the position of (v, u)."""
        pattern = self.adjacency.pattern
        rows, order = pattern.col.sort(stable=True)
        if not (rows.equal(pattern.row) and pattern.row[order].equal(pattern.col)):
            raise ValueError(
                "edge_index has edges without their reverse, so messages would flow one way "
                "only; pass torch_geometric.utils.to_undirected(edge_index)"
            )
        return order.to(pattern.col.dtype)

    def _transposed(self, matrix: Matrix) -> Matrix:
        value = matrix.value[self._mirror]
        if not value.requires_grad and value.equal(matrix.value):
            return matrix
        return Matrix(matrix.pattern, value)

    def check_undirected(self) -> None:
        _ = self._mirror

    def __repr__(self) -> str:
        return f"Graph(num_nodes={self.num_nodes}, num_edges={len(self.adjacency.value)})"


def normalizer(degree: Tensor, row: Tensor, col: Tensor, norm: Norm) -> Tensor:
    """The factor that normalises each entry. A node without weight keeps its zero row."""
    power = {"symmetric": -0.5, "row": -1.0, "none": 0.0}[norm]
    linked = degree > 0
    # Masking before the power too keeps its gradient finite.
    scale = degree.where(linked, 1).pow(power) * linked
    return scale[row] * scale[col] if norm == "symmetric" else scale[row]


def upper_pairs(matrix: Matrix, transposed: Matrix) -> Pairs:
    """The pairs whose ``C + Cᵀ`` is the mean of a matrix and its transpose, of one pattern."""
    pattern = matrix.pattern
    upper = (pattern.row <= pattern.col).nonzero().squeeze(1)
    src, dst = pattern.row[upper], pattern.col[upper]
    weight = (matrix.value[upper] + transposed.value[upper]) / 2
    return Pairs(src, dst, weight.where(src != dst, weight / 2), pattern.shape[0])


def check_crossing(src: Tensor, dst: Tensor, num_src: int, name: str = "edge") -> None:
    if ((src < num_src) == (dst < num_src)).any():
        raise ValueError(
            f"with num_src={num_src}, every edge of {name}_index must join a node below {num_src} "
            f"to one from {num_src} up; add {num_src} to the destinations' indices"
        )
