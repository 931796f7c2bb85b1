"""The scores of a trained ``JustPropagate``."""

import inspect
from functools import cached_property

import torch
from torch import Tensor

from pyg_jp.data.links import Links
from pyg_jp.nn.graph import Graph, normalizer
from pyg_jp.nn.method import Method
from pyg_jp.nn.model import JustPropagate
from pyg_jp.nn.score import AllReduce, alone
from pyg_jp.scorers.base import Evidence, Newcomer, Share, signal
from pyg_jp.scorers.factors import Factors
from pyg_jp.settings import Settings

#: How firmly a newcomer's own embedding is held near zero, for each of its links.
FIRMNESS = 0.6
ITERATIONS = 8


class Embedding(Factors):
    """``z_u · z_v`` with ``Z = P X``, as the model stands now."""

    def __init__(self, model: JustPropagate, graph: Graph) -> None:
        self.model, self.graph = model, graph
        left, right = model.factors(model.get_embedding(graph))
        sides = left[: len(graph.sources)], right[graph.destinations.start :]
        super().__init__(*sides, model.all_reduce)

    def row_for(self, newcomer: Newcomer) -> Tensor:
        """One hop from its links, plus an own part that minimises their softmax loss."""
        graph, right, width = self.graph, self.dst, self.model.embedding_dim
        known = newcomer.dst.to(self.device)
        nodes, count = known + graph.destinations.start, len(known)
        degree = torch.cat([graph.degree.new_tensor([count]), graph.degree[nodes] + 1])
        ends = torch.arange(1, count + 1, device=self.device)
        weight = normalizer(degree, torch.zeros_like(ends), ends, self.model.conv.method.norm)
        # With a bias, the factor ends in (b, 1). A newcomer's own b does not change its ranking.
        tail = right.new_tensor([0, 1][: right.size(1) - width])
        hop, own = weight @ self._handed[nodes], right.new_zeros(width)
        target = right[known].mean(0)

        def closure() -> Tensor:
            z = torch.cat([hop + own, tail])
            scores = right @ z
            own.grad = (scores.softmax(0) @ right - target)[:width] + FIRMNESS * own
            return scores.logsumexp(0) - target @ z + FIRMNESS / 2 * own @ own

        torch.optim.LBFGS(
            [own], max_iter=ITERATIONS, max_eval=ITERATIONS, line_search_fn="strong_wolfe"
        ).step(closure)
        return right @ torch.cat([hop + own, tail])

    def shares(self, src: int, dst: int) -> list[Share]:
        """``z_u = alpha_0 x_u + Σ_i Ã_ui h_i``, so the score has a term for each link (u, i)."""
        model, width = self.model, self.model.embedding_dim
        left, right = self.src[src], self.dst[dst]
        own = model.layer_weights()[0] * model.embedding.weight[src]
        shares = [Share("own embedding", own @ right[:width])]
        if model.num_layers:
            matrix = self.graph.normalized(model.conv.method.norm)
            entries = slice(*matrix.pattern.ptr[src : src + 2].tolist())
            via = matrix.pattern.col[entries].long()
            value = matrix.value[entries] * (self._handed[via] @ right[:width])
            shares.append(Share("link", value, via - self.graph.destinations.start))
        if model.bias is not None:
            shares.append(Share("bias", left[width:] @ right[width:]))
        return shares

    def state(self) -> dict[str, Tensor]:
        return {name: value.detach() for name, value in self.model.named_parameters()}

    @cached_property
    def _handed(self) -> Tensor:
        """H, in ``Z = alpha_0 X + Ã H``: what each node hands to its neighbours."""
        x, alpha = self.model.embedding.weight, self.model.layer_weights()
        if len(alpha) == 1:
            return torch.zeros_like(x)
        return self.model.conv.smooth(x, self.graph, alpha[1:])


@signal("embedding")
def restored(evidence: Evidence) -> Embedding:
    graph = graph_of(evidence.links, evidence.settings, evidence.device)
    model = model_of(evidence.settings, graph.num_nodes).to(evidence.device)
    for name, parameter in model.named_parameters():
        parameter.copy_(evidence.state[name])
    return Embedding(model, graph)


def model_of(
    settings: Settings, num_nodes: int, columns: range | None = None, all_reduce: AllReduce = alone
) -> JustPropagate:
    """A new model, or the part of it that holds some columns. It checks its own settings."""
    columns = columns or range(settings.embedding_dim)
    names = inspect.signature(JustPropagate).parameters
    keywords = {name: value for name, value in vars(settings).items() if name in names}
    if settings.method == "auto":
        keywords["method"] = Method(b1=settings.num_layers, norm=settings.norm)
    keywords |= {
        "embedding_dim": len(columns),
        "negative_dims": len(range(columns.start, min(columns.stop, settings.negative_dims))),
        "bias": settings.bias and columns.start == 0,
    }
    return JustPropagate(num_nodes, all_reduce=all_reduce, **keywords).float().requires_grad_(False)


def graph_of(links: Links, settings: Settings, device: torch.device) -> Graph:
    weight = None
    if links.weight is not None:
        links = links.select(links.weight != 0)
        weight = confidence(links.weight, settings.dislike_weight).to(device)  # type: ignore[arg-type]
    size = (links.src.size, links.dst.size)
    return Graph.from_links(links.index.to(device), size, links.kind, weight)


def confidence(weight: Tensor, dislike_weight: float = 1.0) -> Tensor:
    """Weights in any unit as confidences near 1, so that one decay suits all graphs.

    Any link counts, and the logarithm keeps a few huge play counts from drowning the rest.
    """
    size = weight.double().abs()
    size = 1 + (size / size.median()).log1p()
    size = (size / size.mean()).float()
    return size.where(weight > 0, -size * dislike_weight)
