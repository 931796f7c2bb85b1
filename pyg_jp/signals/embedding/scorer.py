"""The scores of a trained ``JustPropagate``."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_jp.data.links import Links
from pyg_jp.scorers.base import Newcomer, Share
from pyg_jp.scorers.factors import Factors
from pyg_jp.settings import Settings

if TYPE_CHECKING:
    from pyg_jp.nn.graph import Graph
    from pyg_jp.nn.model import JustPropagate

#: How firmly a newcomer's own embedding is held near zero: in all, and for each of its links.
FIRMNESS, FIRMNESS_EACH = 1.5, 0.05
ITERATIONS = 8


class Embedding(Factors):
    """``z_u · z_v`` with ``Z = P X``, as the model stands now."""

    def __init__(self, model: JustPropagate, graph: Graph) -> None:
        self.model, self.graph = model, graph
        left, right = model.factors(model.get_embedding(graph))
        sides = left[: len(graph.sources)], right[graph.destinations.start :]
        super().__init__(*sides, model.all_reduce)

    def with_rows(self, src: Tensor, dst: Tensor) -> Embedding:
        """The same model, with other rows for nodes that its links say little about."""
        changed = copy.copy(self)
        changed.src, changed.dst = src, dst
        return changed

    def row_for(self, newcomer: Newcomer) -> Tensor:
        """One hop from its likes, plus an own part that minimises the loss of its links."""
        from pyg_jp.nn.graph import normalizer

        graph, right, width = self.graph, self.dst, self.model.embedding_dim
        known, confidence = (part.to(self.device) for part in newcomer)
        nodes, likes = known + graph.destinations.start, confidence.clamp(min=0)
        degree = torch.cat([likes.sum()[None], graph.degree[nodes] + likes])
        ends = torch.arange(1, len(known) + 1, device=self.device)
        toll = normalizer(degree, torch.zeros_like(ends), ends, self.model.conv.method.norm)
        # With dislikes alone, it starts as the average source.
        hop = (likes * toll) @ self._handed[nodes] if likes.any() else self.src.mean(0)[:width]
        # With a bias, the factor ends in (b, 1). A newcomer's own b does not change its ranking.
        tail, own = right.new_tensor([0, 1][: right.size(1) - width]), right.new_zeros(width)
        liked, disliked = (confidence * s / confidence.abs().sum() for s in (1, -1))
        liked, disliked, rows = liked.clamp(min=0), disliked.clamp(min=0), right[known]
        firmness = FIRMNESS / len(known) + FIRMNESS_EACH

        def closure() -> Tensor:
            scores = right @ torch.cat([hop + own, tail])
            pushed = disliked * scores[known].sigmoid() - liked
            own.grad = (liked.sum() * scores.softmax(0) @ right + pushed @ rows)[:width]
            own.grad += firmness * own
            loss = liked @ (scores.logsumexp(0) - scores[known]) + disliked @ F.softplus(
                scores[known]
            )
            return loss + firmness / 2 * own @ own

        torch.optim.LBFGS(
            [own], max_iter=ITERATIONS, max_eval=ITERATIONS, line_search_fn="strong_wolfe"
        ).step(closure)
        return right @ torch.cat([hop + own, tail])

    def shares(self, src: int, dst: int) -> list[Share]:
        """``z_u = alpha_0 x_u + Σ_i Ã_ui h_i``, so the score has a term for each link (u, i)."""
        model, width = self.model, self.model.embedding_dim
        left, right = self.src[src], self.dst[dst]
        own, shares = left[:width] @ right[:width], []
        if model.num_layers:
            matrix = self.graph.normalized(model.conv.method.norm)
            entries = slice(*matrix.pattern.ptr[src : src + 2].tolist())
            via = matrix.pattern.col[entries].long()
            value = matrix.value[entries] * (self._handed[via] @ right[:width])
            shares.append(Share("link", value, via - self.graph.destinations.start))
            own = own - value.sum()  # Not from x_u, since `with_rows` may have set the row.
        shares.insert(0, Share("own embedding", own))
        if model.bias is not None:
            shares.append(Share("bias", left[width:] @ right[width:]))
        return shares

    def parameters(self) -> dict[str, Tensor]:
        return {name: value.detach() for name, value in self.model.named_parameters()}

    def state(self) -> dict[str, Tensor]:
        return self.parameters() | {"rows/src": self.src, "rows/dst": self.dst}

    @cached_property
    def _handed(self) -> Tensor:
        """H, in ``Z = alpha_0 X + Ã H``: what each node hands to its neighbours."""
        x, alpha = self.model.embedding.weight, self.model.layer_weights()
        if len(alpha) == 1:
            return torch.zeros_like(x)
        return self.model.conv.smooth(x, self.graph, alpha[1:])


class Restored(Embedding):
    """An embedding from its ``state``. With the rows in that, ranking needs no model or graph."""

    def __init__(
        self, links: Links, settings: Settings, device: torch.device, state: dict[str, Tensor]
    ) -> None:
        self.links, self.settings, self.device = links, settings, device
        self.stored = {name: x for name, x in state.items() if name in ("embedding.weight", "bias")}
        if "rows/src" in state:
            Factors.__init__(self, state["rows/src"].to(device), state["rows/dst"].to(device))
        else:
            super().__init__(self.model, self.graph)

    @cached_property
    def model(self) -> JustPropagate:  # type: ignore[override]
        from pyg_jp.signals.embedding.build import model_with

        return model_with(self.settings, self.stored).to(self.device)

    @cached_property
    def graph(self) -> Graph:  # type: ignore[override]
        from pyg_jp.signals.embedding.build import graph_of

        return graph_of(self.links, self.settings, self.device)
