"""A graph prepared once: every sparse structure that steps need, and the two node ranges."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor
from torch_geometric.typing import Adj

from pyg_jp.nn.edges import checked_edges
from pyg_jp.nn.method import Norm
from pyg_jp.ops.checks import check_count
from pyg_jp.ops.keys import unique
from pyg_jp.ops.mirror import mirrored
from pyg_jp.ops.pairs import Pairs
from pyg_jp.ops.precision import lasting
from pyg_jp.ops.sparse import Matrix, Pattern

T = TypeVar("T")


class Graph:
    """An adjacency in the form that steps read. Build it once and pass it for ``edge_index``.

    If the weights require a gradient, each call reads them anew, and so saves no time.

    Args:
        edge_index: Both directions of every link, or a sparse adjacency. Repeats add up.
        num_nodes: The number of nodes.
        edge_weight: One non-negative weight an edge.
        num_src: Makes the graph bipartite: nodes below it are sources, the rest destinations.
        dtype: The type of the embeddings that it will propagate.
        directed: Source u and destination ``num_src + u`` are the two roles of one node.
        dislikes: Observed negative links. They push, and do not propagate.
    """

    @lasting()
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
        if num_src is not None:
            check_count("num_src", num_src, least=1, most=num_nodes - 1)
            check_crossing(row, col, num_src)
        self._hold(Matrix.coalescing(row, col, weight, num_nodes), num_src, directed, dislikes)
        if weight.requires_grad:
            options = {"num_src": num_src, "dtype": dtype, "directed": directed}
            given = edge_index, num_nodes, edge_weight
            self._rebuild: Callable[..., Graph] | None = partial(
                Graph, *given, dislikes=dislikes, **options
            )

    def _hold(
        self, adjacency: Matrix, num_src: int | None, directed: bool, dislikes: Pairs | None
    ) -> None:
        self.adjacency = adjacency
        self.dislikes = dislikes
        self.dtype = adjacency.value.dtype
        self.device = adjacency.value.device
        self.num_nodes = adjacency.pattern.shape[0]
        self.num_src = num_src
        self.sources = range(num_src or self.num_nodes)
        self.destinations = range(num_src or 0, self.num_nodes)
        self.kind = "bipartite" if num_src else "undirected"
        if directed:
            self.kind = "directed"
        self._derived: dict[Any, Any] = {}
        self._rebuild = None
        #: Whether the adjacency is known to equal its transpose.
        self._mirrored = False

    @classmethod
    @lasting()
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
        Sorted links are several times as fast.
        """
        rebuild = partial(cls.from_links, index, size, kind, weight, dtype)
        (src, dst), weight = checked_edges(index, weight, size, dtype, signed=True)
        offset = 0 if kind == "undirected" else size[0]
        num_nodes = offset + size[1]
        num_src = offset or None
        directed = kind == "directed"
        dst = dst + offset
        dislikes = None
        bad = weight < 0
        if bad.any():
            dislikes = Pairs(src[bad], dst[bad], -weight[bad], num_nodes)
            src, dst, weight = src[~bad], dst[~bad], weight[~bad]

        adjacency = mirrored(src, dst, weight, num_nodes)
        if adjacency is not None:
            graph = cls.__new__(cls)
            graph._hold(adjacency, num_src, directed, dislikes)
            graph._mirrored = True
            return graph
        weight = weight.where(src != dst, weight / 2)  # A self-loop is listed twice below.
        both = torch.cat([src, dst, dst, src]).view(2, -1)
        options = {"num_src": num_src, "dtype": dtype, "directed": directed, "dislikes": dislikes}
        graph = cls(both, num_nodes, weight.repeat(2), **options)  # type: ignore[arg-type]
        if weight.requires_grad:
            graph._rebuild = rebuild
        return graph

    def current(self) -> "Graph":
        """The graph for one call. What is derived from learned weights serves one backward pass."""
        return self._rebuild() if self._rebuild else self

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
            with lasting():
                self._derived[key] = build()
        return self._derived[key]

    @cached_property
    @lasting()
    def degree(self) -> Tensor:
        """The sum of each node's weights."""
        return self.adjacency.row_sums()

    def normalized(self, norm: Norm, transpose: bool = False) -> Matrix:
        """Ã, or its transpose."""
        if transpose and self._mirrored and norm != "row":
            transpose = False
        return self.derived((norm, transpose), lambda: self._normalized(norm, transpose))

    def _normalized(self, norm: Norm, transpose: bool) -> Matrix:
        if transpose and not self._mirrored:
            return self._transposed(self.normalized(norm))
        pattern = self.adjacency.pattern
        ends = (pattern.col, pattern.row) if transpose else (pattern.row, pattern.col)
        return Matrix(pattern, normalizer(self.degree, *ends, norm).mul_(self.adjacency.value))

    @cached_property
    @lasting()
    def symmetric(self) -> Matrix:
        """The mean of the adjacency and its transpose."""
        back = self._transposed(self.adjacency)
        if back is self.adjacency:
            return back
        return Matrix(back.pattern, (self.adjacency.value + back.value) / 2)

    @cached_property
    @lasting()
    def pairs(self) -> Pairs:
        """Each link once, sorted, with the mean weight of its two directions."""
        return upper_pairs(self.adjacency, self._transposed(self.adjacency))

    @cached_property
    @lasting()
    def targets(self) -> tuple[Matrix, Matrix]:
        """A as a ranking loss reads it, sources by destinations, and its transpose.

        It is symmetric, and no node is its own target.
        """
        matrix = self.symmetric
        loops = matrix.pattern.row == matrix.pattern.col
        if loops.any():
            matrix = Matrix(matrix.pattern, matrix.value * ~loops)
        sides = self.sources, self.destinations
        return matrix.block(*sides), matrix.block(*sides[::-1])

    @cached_property
    @lasting()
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
        size = self.num_nodes
        keys = torch.cat([row.long() * size + col for row, col in parts])
        keys = unique(keys)
        return Pattern(keys // size, keys % size, (size, size))

    @cached_property
    @lasting()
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
        if self._mirrored and matrix is self.adjacency:
            return matrix
        value = matrix.value[self._mirror]
        if not value.requires_grad and value.equal(matrix.value):
            return matrix
        return Matrix(matrix.pattern, value)

    def check_undirected(self) -> None:
        if not self._mirrored:
            _ = self._mirror

    def __repr__(self) -> str:
        return f"Graph(num_nodes={self.num_nodes}, num_edges={len(self.adjacency.value)})"


def normalizer(degree: Tensor, row: Tensor, col: Tensor, norm: Norm) -> Tensor:
    """The factor that normalises each entry. A node without weight keeps its zero row."""
    power = {"symmetric": -0.5, "row": -1.0, "none": 0.0}[norm]
    linked = degree > 0
    # Masking before the power too keeps its gradient finite.
    scale = degree.where(linked, 1).pow(power) * linked
    factor = scale.index_select(0, row)
    return factor.mul_(scale.index_select(0, col)) if norm == "symmetric" else factor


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
