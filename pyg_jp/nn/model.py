"""PyG's LightGCN, with a training step that needs no backpropagation."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Generator, Tensor
from torch.optim import Optimizer
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import LightGCN
from torch_geometric.typing import Adj, OptTensor
from torch_geometric.utils import is_sparse, to_edge_index

from pyg_jp.nn.batches import LinkBatch
from pyg_jp.nn.conv import PropagationConv, Step
from pyg_jp.nn.edges import checked_edges
from pyg_jp.nn.graph import Graph
from pyg_jp.nn.kernel import Kernel, Observer
from pyg_jp.nn.method import Method
from pyg_jp.nn.objective import Objective
from pyg_jp.nn.sampling import seeded
from pyg_jp.nn.score import AllReduce, Score, alone
from pyg_jp.ops.checks import DivergenceError, check_choice, check_count, check_number
from pyg_jp.ops.precision import no_autocast
from pyg_jp.ops.topk import score_rows, top_k


class JustPropagate(LightGCN):
    """Replaces PyG's ``LightGCN`` by a change of name, and adds a forward-only ``step``.

    Args:
        num_nodes, embedding_dim, num_layers, alpha, normalize: As in PyG: ``P = Σ alpha_i Ãⁱ``.
        method: A preset's name or a ``Method``. Of the presets, only ``"lightgcn"`` has layers.
        loss: ``"logistic"``, ``"bpr"`` or ``"softmax"``.
        num_src: Where users end and items begin. Negatives are then always items.
        init_std: Starts from a normal distribution, in place of PyG's Xavier start.
        lr, weight_decay, neg_weight, window: As in ``PropagationConv``. ``lr`` is the rate of
            the plain step; an optimiser has its own.
        decay: ``"uniform"``, or ``"degree"`` to scale each node's decay by its degree.
        negatives: Drawn anew at each step (``"uniform"``, ``"popularity"``), drawn once
            (``"fixed"``), every non-link (``"all"``), or all within random ``"groups"``.
        missing: With ``negatives="all"``, the share of true links that the graph is taken to lack.
        group_size: The destinations in one group, of the softmax loss or of negatives.
        half_precision: Trains a softmax in groups with bfloat16, on a CPU where that is faster.
        negative_dims: Counts this many dimensions negatively, so that unlike nodes can link.
        bias, bias_decay: Adds ``b_u + b_v`` to each score, with a weight decay of its own.
        features: A dense or sparse row for each node. Then ``X = embedding.weight + features @
            feature_map``, and the map is learned too, with a uniform decay.
        seed: Fixes the start and all sampling. By default they follow torch's global seed.
        all_reduce: Sums a tensor over processes, if each holds some of the columns.
    """

    def __init__(
        self,
        num_nodes: int,
        embedding_dim: int,
        num_layers: int,
        alpha: float | Tensor | None = None,
        *,
        method: str | Method = "lightgcn",
        loss: str = "logistic",
        num_src: int | None = None,
        init_std: float | None = None,
        lr: float = 0.1,
        weight_decay: float = 0.0,
        neg_weight: float = 1.0,
        window: int = 5,
        decay: str = "uniform",
        negatives: str = "uniform",
        missing: float = 0.0,
        group_size: int = 1024,
        half_precision: bool = False,
        negative_dims: int = 0,
        bias: bool = False,
        bias_decay: float = 0.0,
        features: OptTensor = None,
        normalize: bool = True,
        seed: int | None = None,
        all_reduce: AllReduce = alone,
    ) -> None:
        check_count("num_nodes", num_nodes)
        check_count("embedding_dim", embedding_dim, least=1)
        check_count("negative_dims", negative_dims, most=embedding_dim)
        check_number("init_std", init_std or 0)
        check_number("bias_decay", bias_decay)
        check_choice("decay", decay, ("uniform", "degree"))
        if loss != "logistic" and neg_weight != 1:
            raise ValueError(f"neg_weight belongs to the logistic loss; omit it for {loss!r}")
        method = Method.resolve(method, num_layers, window)
        method = method if normalize else replace(method, norm="none")
        if isinstance(alpha, Tensor) and alpha.shape != (method.b1 + 1,):
            raise ValueError(f"alpha needs {method.b1 + 1} weights for {method.b1} layers")

        self.init_std, self.seed, self.num_src = init_std, seed, num_src
        self.decay, self.bias_decay = decay, bias_decay
        self.objective = Objective(loss, negatives, group_size, missing, half_precision)
        self.all_reduce = all_reduce
        with torch.random.fork_rng(devices=[], enabled=seed is not None):
            super().__init__(num_nodes, embedding_dim, 0)  # PyG's layers are slow to build.
        if not isinstance(alpha, Tensor):
            alpha = torch.tensor(method.alpha if alpha is None else [alpha] * (method.b1 + 1))
        self.num_layers, self.alpha = method.b1, alpha
        self.conv = PropagationConv(method, lr=lr, weight_decay=weight_decay, neg_weight=neg_weight)
        self.convs = torch.nn.ModuleList([self.conv] * method.b1)
        signs = torch.ones(embedding_dim)
        signs[:negative_dims] = -1
        self.register_buffer("signs", signs if negative_dims else None)
        self.register_parameter(
            "bias", torch.nn.Parameter(torch.zeros(num_nodes)) if bias else None
        )
        self.register_buffer("features", _checked_features(features, num_nodes), persistent=False)
        width = 0 if features is None else features.size(1)
        feature_map = torch.nn.Parameter(torch.zeros(width, embedding_dim))
        self.register_parameter("feature_map", None if features is None else feature_map)

    def reset_parameters(self) -> None:
        weight = self.embedding.weight
        generator = None if self.seed is None else Generator(weight.device).manual_seed(self.seed)
        if self.init_std is None:
            torch.nn.init.xavier_uniform_(weight, generator=generator)
        else:
            torch.nn.init.normal_(weight, std=self.init_std, generator=generator)
        for parameter in self.parameters(recurse=False):  # The bias and the map of the features.
            torch.nn.init.zeros_(parameter)
        self.objective.reset(None if self.seed is None else hash((self.seed, 0)))
        self.steps_taken = 0

    def prepare(self, edge_index: Adj | Graph, edge_weight: OptTensor = None) -> Graph:
        """The graph in the form that steps read. Pass it to save preparing it at every call."""
        return self.conv.prepare(self.embedding.weight, edge_index, edge_weight, self.num_src)

    def get_embedding(self, edge_index: Adj | Graph, edge_weight: OptTensor = None) -> Tensor:
        """``Z = P X``. With signs or a bias, scores are the products of ``factors(Z)``."""
        graph = self.prepare(edge_index, edge_weight)
        return self.conv.smooth(self.inputs(), graph, self.layer_weights())

    def inputs(self) -> Tensor:
        """X, which is the embedding plus any mapped features."""
        x = self.embedding.weight
        return x if self.features is None else x + self.features @ self.feature_map

    def layer_weights(self) -> Tensor:
        """``alpha``, with a column for each dimension when some count negatively.

        Those propagate through -Ã: smoothing would erase the contrast that they describe.
        """
        if self.signs is None:
            return self.alpha
        orders = torch.arange(len(self.alpha), device=self.alpha.device)
        return self.alpha[:, None] * self.signs ** orders[:, None]

    def decay_rates(self, graph: Graph) -> Tensor:
        """Each node's weight decay."""
        if self.decay == "uniform":
            return torch.full_like(graph.degree, self.conv.weight_decay)
        # A node without links is only ever pushed. With no decay it would drift for ever.
        return self.conv.weight_decay * graph.degree.where(graph.degree > 0, 1)

    def factors(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Two matrices with ``left[u] @ right[v] = z_u J z_v + b_u + b_v``."""
        return Score(self.signs, self.bias).factors(z)

    def forward(
        self,
        edge_index: Adj | Graph,
        edge_label_index: OptTensor = None,
        edge_weight: OptTensor = None,
    ) -> Tensor:
        """One logit for each column of ``edge_label_index``, by default for each edge."""
        if edge_label_index is None:
            edges = edge_index
            edges = edges.adjacency.pattern.edge_index if isinstance(edges, Graph) else edges
            edge_label_index = to_edge_index(edges)[0] if is_sparse(edges) else edges
        left, right = self.factors(self.get_embedding(edge_index, edge_weight))
        size = (len(left), len(right))
        (src, dst), _ = checked_edges(edge_label_index, None, size, left.dtype, "edge_label")
        return (left[src] * right[dst]).sum(dim=-1)

    @torch.no_grad()
    def recommend(
        self,
        edge_index: Adj | Graph,
        edge_weight: OptTensor = None,
        src_index: OptTensor = None,
        dst_index: OptTensor = None,
        k: int = 1,
        sorted: bool = True,
    ) -> Tensor:
        """The ``k`` best of ``dst_index`` for each source. As in PyG, known links are included.

        An index is anything that picks rows of a tensor, such as a list or a mask. A single source
        gets one list, of shape ``[k]``.
        """
        left, right = self.factors(self.get_embedding(edge_index, edge_weight))
        src = _picked(src_index, left, "src")
        dst = _picked(dst_index, right, "dst").flatten()
        right = right[dst]
        _, best = top_k(lambda rows: score_rows(left[rows], right), src.flatten(), len(dst), k)
        return dst[best].view(*src.shape, best.size(1))

    @torch.no_grad()
    def step(
        self,
        edge_index: Adj | Graph | Data | HeteroData,
        neg_edge_index: OptTensor = None,
        *,
        pos_edge_index: OptTensor = None,
        edge_weight: OptTensor = None,
        neg_edge_weight: OptTensor = None,
        optimizer: Optimizer | None = None,
        observer: Observer | None = None,
    ) -> Tensor:
        """Trains for one step, and returns the summed loss, with its decay, from before it.

        Args:
            edge_index: Both directions of every link, or the result of ``prepare``. A batch of
                ``LinkNeighborLoader`` brings its own edges, links and negatives.
            neg_edge_index: One negative link a column. By default they are sampled.
            pos_edge_index: One supervised link a column. By default, every link of the graph.
            optimizer: Takes the gradient through ``.grad``. By default, the paper's plain step.
            observer: Is shown the kernel and the four substeps.
        """
        if isinstance(edge_index, Data | HeteroData):
            if not (pos_edge_index is neg_edge_index is edge_weight is None):
                raise ValueError("a batch brings its own links; pass it with only an optimizer")
            edge_index, pos_edge_index, neg_edge_index = LinkBatch.of(edge_index, self.num_src)
        graph = self.prepare(edge_index, edge_weight)
        batch, negatives = self.objective.supervision(
            graph, edge_index, pos_edge_index, neg_edge_index, neg_edge_weight
        )
        seed = self._next_seed()
        lr = float(optimizer.param_groups[0]["lr"]) if optimizer else self.conv.lr
        losses = []

        @torch.no_grad()
        @no_autocast()
        def closure() -> Tensor:
            # LBFGS calls this several times, and must meet the same samples each time.
            generator = seeded(seed, graph.device)

            def loss(kernel: Kernel) -> Tensor:
                return self.objective.send(kernel, self.conv, graph, batch, negatives, generator)

            self.zero_grad()
            score = Score(self.signs, self.bias, self.all_reduce)
            step = self.conv.step(self.inputs(), graph, loss, self.layer_weights(), score, observer)
            losses.append(step.loss + self._set_gradients(step, graph))
            # On a GPU the test would stall the queue; the training loop checks now and then.
            if graph.device.type == "cpu" and not losses[-1].isfinite():
                raise DivergenceError(lr)
            if isinstance(optimizer, torch.optim.SparseAdam):
                for parameter in self.parameters():
                    parameter.grad = parameter.grad.to_sparse(1)
            return losses[-1]

        if optimizer is None:
            closure()
            for parameter in self.parameters():
                parameter.sub_(parameter.grad, alpha=lr)
        elif any(p is self.embedding.weight for g in optimizer.param_groups for p in g["params"]):
            optimizer.step(closure)  # type: ignore[arg-type]
        else:
            raise ValueError("the optimizer is another model's; build it on model.parameters()")
        if observer:
            observer.substep(4, self.inputs())
        return losses[0]

    def _set_gradients(self, step: Step, graph: Graph) -> Tensor:
        """Leaves ``.grad = β X - G``, and returns the decay's part of the loss."""
        x = self.embedding.weight
        penalty = step.loss.new_zeros(())
        x.grad = step.g.neg_()
        if self.features is not None:
            decayed = self.conv.weight_decay * self.feature_map
            self.feature_map.grad = self.features.t() @ x.grad + decayed
            penalty += (decayed * self.feature_map).sum() / 2
        if self.conv.weight_decay:
            rates = self.decay_rates(graph)
            x.grad.addcmul_(x, rates[:, None])
            penalty += torch.linalg.vector_norm(x, dim=1).square() @ rates / 2
        if self.bias is not None:
            self.bias.grad = self.bias_decay * self.bias - step.m[:, x.size(1)]
            penalty += self.bias_decay * self.bias.square().sum() / 2
        return self.all_reduce(penalty)

    def _next_seed(self) -> int:
        """A seed for each step, so that a resumed run needs no generator's state."""
        self.steps_taken += 1
        if self.seed is None:
            return int(torch.randint(2**62, ()))
        return hash((self.seed, self.steps_taken))

    def _apply(self, fn: Callable[[Tensor], Tensor], *args: Any, **kwargs: Any) -> Self:
        # .double() would keep float32's rounding of 1/3, and miss the exact step by 1e-8.
        exact = self.conv.method.alpha
        default = not self.alpha.is_meta and self.alpha.equal(self.alpha.new_tensor(exact))
        super()._apply(fn, *args, **kwargs)
        if default:
            self.alpha.copy_(self.alpha.new_tensor(exact))
        return self


def _picked(index: Any, rows: Tensor, name: str) -> Tensor:
    """The numbers of the rows that an index picks."""
    nodes = torch.arange(len(rows), device=rows.device)
    if index is None:
        return nodes
    if isinstance(index, slice):
        return nodes[index]
    index = torch.as_tensor(index, device=rows.device)
    if index.dtype == torch.bool:
        return nodes[index]
    if index.numel():  # An empty list becomes floats.
        checked_edges(index.flatten().expand(2, -1), None, (len(rows),) * 2, rows.dtype, name)
    return index.long()


def _checked_features(features: OptTensor, num_nodes: int) -> OptTensor:
    if features is None:
        return None
    if features.dim() != 2 or len(features) != num_nodes:
        raise ValueError(
            f"features must have shape [{num_nodes}, num_features], not {list(features.shape)}"
        )
    sparse = features.layout != torch.strided
    features = features.detach().to_sparse_coo().coalesce() if sparse else features.detach()
    if not (features.values() if sparse else features).isfinite().all():
        raise ValueError("features holds NaN or infinity; fill those entries in")
    return features.to(torch.get_default_dtype())
