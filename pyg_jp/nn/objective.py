"""Which loss a model minimises, and against which negatives."""

from dataclasses import dataclass, field, replace

import torch
from torch import Generator, Tensor
from torch_geometric.typing import Adj, OptTensor
from torch_geometric.utils import is_sparse

from pyg_jp.nn import losses, sampling, weights
from pyg_jp.nn.conv import PropagationConv
from pyg_jp.nn.graph import Graph, check_crossing
from pyg_jp.nn.kernel import Kernel
from pyg_jp.nn.score import alone
from pyg_jp.ops.checks import check_choice, check_count, check_number
from pyg_jp.ops.keys import locate
from pyg_jp.ops.pairs import Pairs
from pyg_jp.ops.topk import fast_dtype

LOSSES = ("logistic", "bpr", "softmax")
NEGATIVES = ("uniform", "popularity", "fixed", "all", "groups")


@dataclass
class Objective:
    loss: str
    negatives: str
    group_size: int
    missing: float
    half_precision: bool
    #: The seed of fixed negatives: the same links always get the same ones.
    fixed_seed: int | None = None
    _fixed: tuple[Pairs, Pairs] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, LOSSES)
        check_choice("negatives", self.negatives, NEGATIVES)
        check_count("group_size", self.group_size, least=4)
        check_number("missing", self.missing, most=0.99)
        if self.missing and self.negatives != "all":
            raise ValueError("missing needs negatives='all'")
        if self.loss != "logistic":
            allowed = NEGATIVES[:3] if self.loss == "bpr" else NEGATIVES[:1]
            check_choice(f"with loss={self.loss!r}, negatives", self.negatives, allowed)

    def supervision(
        self, graph: Graph, edges: Adj | Graph, pos: OptTensor, neg: OptTensor, weight: OptTensor
    ) -> tuple[Pairs | None, Pairs | None]:
        """The caller's batch of links and negatives, checked. None stands for the default."""
        if neg is not None and self.loss == "softmax":
            raise ValueError("the softmax loss draws its own negatives; omit neg_edge_index")
        negatives = graph.checked_pairs(neg, weight, "neg_edge")
        aligned = negatives is not None and self.loss == "bpr"
        if aligned and pos is None and isinstance(edges, Tensor) and not is_sparse(edges):
            pos = edges[:, edges[0] < edges[1]]  # In the caller's order, as their negatives are.
        batch = graph.checked_pairs(pos, None, "pos_edge")
        batch = batch and _as_batch(batch, graph)
        if negatives and aligned:
            _check_aligned(batch or graph.pairs, negatives)
        return batch, negatives

    def send(
        self,
        kernel: Kernel,
        conv: PropagationConv,
        graph: Graph,
        batch: Pairs | None,
        negatives: Pairs | None,
        generator: Generator,
    ) -> Tensor:
        """Sends K+ and K- to the kernel, and returns the loss."""
        if self.loss == "softmax":
            supervised = graph if batch is None else _graph_of(batch, graph)
            dtype = self._score_dtype(graph, kernel)
            return losses.softmax(kernel, supervised, self.group_size, generator, dtype)
        if self.loss == "bpr":
            links = batch or graph.pairs
            return losses.bpr(kernel, links, negatives or self._draw(graph, links, generator))
        if kernel.compiled and batch is None and conv.method.c3 == 0:
            loss = losses.attract_links(kernel, graph)
            mass = graph.degree.sum() / 2
        else:
            positives = weights.positive(conv.method, graph, batch, generator)
            loss = losses.attract(kernel, positives)
            mass = positives.weight.sum()
        if negatives is None and self.negatives in ("all", "groups"):
            shared = kernel, graph, mass, conv.neg_weight
            if self.negatives == "all":
                return loss + losses.repel_all(*shared, self.missing)
            return loss + losses.repel_groups(*shared, self.group_size, generator)
        negatives = negatives or self._draw(graph, batch or graph.pairs, generator)
        return loss + losses.repel(
            kernel, weights.negative(conv.method, negatives), conv.neg_weight
        )

    def _score_dtype(self, graph: Graph, kernel: Kernel) -> torch.dtype:
        """The type for groups' products. Drawing groups is far noisier than rounding."""
        z = kernel.right
        count = sampling.group_count(len(graph.destinations), self.group_size)
        if not (self.half_precision and count > 1 and z.is_cpu):
            return z.dtype
        dtype = fast_dtype(z, len(graph.destinations) // count)
        if kernel.all_reduce is alone:
            return dtype
        # Processes sum their scores, so all of them must choose the same.
        unable = kernel.all_reduce(z.new_tensor([dtype == z.dtype]))
        return z.dtype if unable else dtype

    def reset(self, fixed_seed: int | None) -> None:
        self.fixed_seed, self._fixed = fixed_seed, None

    def _draw(self, graph: Graph, links: Pairs, generator: Generator) -> Pairs:
        if self.negatives != "fixed":
            return sampling.negatives(graph, links, generator, self.negatives == "popularity")
        if self.fixed_seed is None:
            self.fixed_seed = generator.initial_seed()
        if self._fixed is None or self._fixed[0] is not links:
            generator = sampling.seeded(self.fixed_seed, graph.device)
            self._fixed = links, sampling.negatives(graph, links, generator)
        return self._fixed[1]


def _as_batch(pairs: Pairs, graph: Graph) -> Pairs:
    """Supervised links, source first, with their weights in the graph, or 1 if not in it."""
    src, dst = pairs.src, pairs.dst
    if graph.num_src is not None:
        check_crossing(src, dst, graph.num_src, "pos_edge")
        src, dst = src.minimum(dst), src.maximum(dst)
    links = graph.pairs
    keys = graph.derived("link keys", lambda: links.src.long() * links.size + links.dst)
    found = locate(keys, src.minimum(dst) * links.size + src.maximum(dst))
    weight = torch.cat([links.weight, links.weight.new_ones(1)])[found]
    return replace(pairs, src=src, dst=dst, weight=weight)


def _check_aligned(links: Pairs, negatives: Pairs) -> None:
    if (
        len(links.src) != len(negatives.src)
        or not ((links.src == negatives.src) | (links.dst == negatives.src)).all()
    ):
        raise ValueError(
            "BPR pairs column k of pos_edge_index, (u, i), with column k of neg_edge_index, "
            "(u, j); pass both, with the same number of columns and the same sources"
        )


def _graph_of(batch: Pairs, graph: Graph) -> Graph:
    both = torch.cat([batch.src, batch.dst, batch.dst, batch.src]).view(2, -1)
    weight, directed = batch.weight.repeat(2), graph.kind == "directed"
    return Graph(
        both, graph.num_nodes, weight, num_src=graph.num_src, dtype=graph.dtype, directed=directed
    )
