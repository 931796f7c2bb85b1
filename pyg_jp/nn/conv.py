"""The paper's equation as a PyG layer."""

from collections.abc import Callable
from typing import NamedTuple, NoReturn

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing
from torch_geometric.typing import Adj, OptTensor, PairTensor

from pyg_jp.nn import losses, weights
from pyg_jp.nn.edges import checked_edges
from pyg_jp.nn.graph import Graph
from pyg_jp.nn.hetero import check_wrapper
from pyg_jp.nn.kernel import Kernel, Observer
from pyg_jp.nn.method import Method
from pyg_jp.nn.score import Score
from pyg_jp.ops.checks import check_number
from pyg_jp.ops.precision import widened
from pyg_jp.ops.sparse import Matrix, product


class Step(NamedTuple):
    """The loss before a step, and the directions in which it falls: G for X, M for Z."""

    loss: Tensor
    g: Tensor
    m: Tensor


class PropagationConv(MessagePassing):
    """One gradient step of MF, LINE, DeepWalk or LightGCN, as a propagation (arXiv:2410.21325)::

        Z  = P X                S  = Z Zᵀ
        K+ = W+ ⊙ σ(-S)         K- = W- ⊙ σ(S)         K = K+ - λ K-
        X' = (1 - αβ) X + α Pᵀ ½(K + Kᵀ) Z

    ``step`` is that propagation, and trains every model in this package.

    The layer has no parameters, keeps nothing about a graph, and is differentiable in ``x`` and
    in both sets of weights. Where several relations end at one node type, ``to_hetero`` and
    ``HeteroConv`` need ``aggr="mean"``. A sum would add ``x`` once for each, and is refused.

    Args:
        method: ``"mf"``, ``"line"``, ``"deepwalk"``, ``"lightgcn"``, or your own ``Method``.
        num_layers: LightGCN's number of layers.
        window: DeepWalk's window. Above 2,048 nodes its W+ is estimated from random walks.
        lr: The learning rate α.
        weight_decay: The weight decay β.
        neg_weight: The weight λ of negative links.
    """

    SUPPORTS_FUSED_EDGE_INDEX = True

    def __init__(
        self,
        method: str | Method = "lightgcn",
        num_layers: int = 3,
        window: int = 5,
        lr: float = 0.1,
        weight_decay: float = 0.0,
        neg_weight: float = 1.0,
    ) -> None:
        super().__init__(aggr="sum")
        check_number("lr", lr)
        check_number("weight_decay", weight_decay)
        check_number("neg_weight", neg_weight)
        self.method = Method.resolve(method, num_layers, window)
        self.lr = lr
        self.weight_decay = weight_decay
        self.neg_weight = neg_weight

    # The sparse structure depends on the data, so a compiled model runs this layer as it is.
    @torch.compiler.disable
    def forward(
        self,
        x: Tensor | PairTensor,
        edge_index: Adj | Graph,
        neg_edge_index: Adj | None = None,
        edge_weight: OptTensor = None,
        neg_edge_weight: OptTensor = None,
    ) -> Tensor:
        """Returns X'.

        Args:
            x: ``[N, D]`` embeddings. With a pair ``(x_src, x_dst)``, as ``to_hetero`` passes,
                edges run from sources to destinations only, and the result is ``x_dst``'s.
            edge_index: Both directions of every link, a sparse adjacency, or a ``Graph``.
            neg_edge_index: One negative link a column, in either order. Repeats add up.
            edge_weight: One non-negative weight for each edge.
            neg_edge_weight: One non-negative weight for each negative link.
        """
        check_wrapper()
        if not isinstance(x, Tensor):
            return self._bipartite(x, edge_index, neg_edge_index, edge_weight, neg_edge_weight)
        x = widened(x)
        graph = self.prepare(x, edge_index, edge_weight)
        return self._descend(x, graph, neg_edge_index, neg_edge_weight)

    def reset_parameters(self) -> None:
        check_wrapper()  # `to_hetero` calls this on each relation's copy.
        super().reset_parameters()

    def _descend(self, x: Tensor, graph: Graph, index: Adj | None, weight: OptTensor) -> Tensor:
        negatives = graph.checked_pairs(index, weight, "neg_edge")

        def logistic(kernel: Kernel) -> Tensor:
            loss = losses.attract(kernel, weights.positive(self.method, graph))
            if negatives is None:
                return loss
            w_neg = weights.negative(self.method, negatives)
            return loss + losses.repel(kernel, w_neg, self.neg_weight)

        return (1 - self.lr * self.weight_decay) * x + self.lr * self.step(x, graph, logistic).g

    def step(
        self,
        x: Tensor,
        graph: Graph,
        loss: Callable[[Kernel], Tensor],
        alpha: OptTensor = None,
        score: Score = Score(),
        observer: Observer | None = None,
    ) -> Step:
        """``G = Pᵀ ½(K + Kᵀ) P X``, for the K that ``loss`` sends to the kernel."""
        graph.check_undirected()
        observe = (observer or Observer()).substep
        z = self.smooth(x, graph, alpha)  # Z = P X
        observe(1, z)
        kernel = Kernel(z, self.hop, score, observer)  # S = Z Zᵀ
        del z  # These matrices set the peak of memory.
        value = loss(kernel)  # K = K+ - λ K-
        if graph.dislikes is not None:
            value = value + losses.repel(kernel, graph.dislikes, sign="dislike")
        m = kernel.messages  # M = ½(K + Kᵀ) Z
        del kernel
        observe(2, m[:, : x.size(1)])
        g = self.smooth(m[:, : x.size(1)], graph, alpha, transpose=True)  # G = Pᵀ M
        observe(3, g)
        return Step(value, g, m)

    def smooth(
        self,
        x: Tensor,
        graph: Graph,
        alpha: OptTensor = None,
        transpose: bool = False,
    ) -> Tensor:
        """``P x`` or ``Pᵀ x`` by Horner's rule. ``P = Σ alpha_i Ãⁱ`` defaults to the method's."""
        alpha = x.new_tensor(self.method.alpha) if alpha is None else alpha
        if len(alpha) == 1:
            return x * alpha[0]
        matrix = graph.normalized(self.method.norm, transpose)
        out = self.hop(matrix, x).mul_(alpha[-1])
        for order in reversed(range(1, len(alpha) - 1)):
            out = self.hop(matrix, out.addcmul_(x, alpha[order]))
        return out.addcmul_(x, alpha[0])

    def hop(self, matrix: Matrix, x: Tensor) -> Tensor:
        """``matrix @ x``, as messages along its entries."""
        # propagate_type: (x: Tensor, edge_weight: Tensor)
        return self.propagate(matrix.pattern.edge_index, x=x, edge_weight=matrix.value)

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return edge_weight.view(-1, 1) * x_j

    def message_and_aggregate(
        self, edge_index: EdgeIndex, x: Tensor, edge_weight: Tensor
    ) -> Tensor:
        (ptr, col), _ = edge_index.get_csc()
        return product(ptr, col, edge_weight, x)

    def explain_message(self, inputs: Tensor, dim_size: int) -> Tensor:
        # PyG would lay the mask on every hop, negatives too. `prepare` has put it in the weights.
        return inputs

    def prepare(
        self,
        x: Tensor,
        edge_index: Adj | Graph,
        edge_weight: OptTensor = None,
        num_src: int | None = None,
    ) -> Graph:
        """The graph over the rows of ``x``. One that is prepared already is only checked."""
        if x.dim() != 2:
            raise ValueError(f"x must have shape [num_nodes, channels], not {list(x.shape)}")
        if not isinstance(edge_index, Graph):
            edge_weight = self._masked(edge_index, edge_weight)
            return Graph(edge_index, len(x), edge_weight, num_src=num_src, dtype=x.dtype)
        graph = edge_index
        if edge_weight is not None:
            raise ValueError("a prepared Graph holds its own weights; leave out edge_weight")
        ours = (len(x), x.dtype, x.device, num_src or graph.num_src)
        theirs = (graph.num_nodes, graph.dtype, graph.device, graph.num_src)
        if ours != theirs:
            raise ValueError(
                f"the Graph has (num_nodes, dtype, device, num_src) = {theirs}, but the "
                f"embeddings have {ours}; prepare it again"
            )
        return graph.current()

    def _masked(self, edge_index: Adj, edge_weight: OptTensor) -> OptTensor:
        """The weights, scaled by the edge mask of PyG's ``Explainer`` while one runs."""
        if not self.explain:
            return edge_weight
        ones = torch.ones(edge_index.size(1), 1, device=edge_index.device)
        mask = super().explain_message(ones, 0).view(-1)
        return mask if edge_weight is None else mask * edge_weight.view(-1)

    def _bipartite(
        self, x: PairTensor, edges: Adj, negatives: Adj, weight: OptTensor, neg_weight: OptTensor
    ) -> Tensor:
        """Joins two node types into one node space."""
        size = len(x[0]), len(x[1])
        joined = widened(torch.cat(x))
        edges, weight = checked_edges(edges, self._masked(edges, weight), size, joined.dtype)
        graph = Graph.from_links(edges, size, "bipartite", weight, joined.dtype)
        if negatives is not None:
            negatives, neg_weight = checked_edges(
                negatives, neg_weight, size, joined.dtype, "neg_edge"
            )
            negatives = negatives + negatives.new_tensor([[0], [size[0]]])
        return self._descend(joined, graph, negatives, neg_weight)[size[0] :]

    def __prepare_scriptable__(self) -> NoReturn:
        raise NotImplementedError("PropagationConv does not support TorchScript; use torch.compile")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.method}, lr={self.lr})"
