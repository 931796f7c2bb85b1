"""The scores of a trained ``JustPropagate``."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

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


class FoldIn(NamedTuple):
    """How a newcomer's own embedding is fitted to its links."""

    decay: float
    decay_per_link: float
    iterations: int


class EmbeddingScorer(Factors):
    """``z_u · z_v`` with ``Z = P X``. Only newcomers and explanations need the model and graph."""

    def __init__(
        self,
        state: dict[str, Any],
        links: Links,
        settings: Settings,
        device: torch.device,
        fold_in: FoldIn,
    ) -> None:
        super().__init__(state["src"].to(device), state["dst"].to(device))
        self.state, self.links, self.settings, self.fold_in = state, links, settings, fold_in

    @cached_property
    def model(self) -> JustPropagate:
        from pyg_jp.signals.embedding.build import model_with

        return model_with(self.settings, self.state).to(self.device)

    @cached_property
    def graph(self) -> Graph:
        from pyg_jp.signals.embedding.build import graph_of

        return graph_of(self.links, self.settings, self.device)

    def row_for(self, newcomer: Newcomer) -> Tensor:
        """One hop from its likes, plus an own part that minimises the loss of its links."""
        known, confidence = newcomer.dst.to(self.device), newcomer.confidence.to(self.device)
        right, width = self.dst, self.settings.embedding_dim
        hop = self._hop(known, confidence.clamp(min=0))
        # With a bias, the factor ends in (b, 1). A newcomer's own b does not change its ranking.
        tail = right.new_tensor([0, 1][: right.size(1) - width])
        if len(known) == 0:  # It has only other kinds of event.
            return right @ torch.cat([hop, tail])
        own = right.new_zeros(width)
        share = confidence / confidence.abs().sum()
        liked, disliked = share.clamp(min=0), (-share).clamp(min=0)
        decay = self.fold_in.decay / len(known) + self.fold_in.decay_per_link

        def closure() -> Tensor:
            scores = right @ torch.cat([hop + own, tail])
            of_known = scores[known]
            from_all = liked.sum() * scores.softmax(0) @ right
            from_known = (disliked * of_known.sigmoid() - liked) @ right[known]
            own.grad = (from_all + from_known)[:width] + decay * own
            loss = liked @ (scores.logsumexp(0) - of_known) + disliked @ F.softplus(of_known)
            return loss + decay / 2 * own @ own

        steps = self.fold_in.iterations
        search = torch.optim.LBFGS(
            [own], max_iter=steps, max_eval=steps, line_search_fn="strong_wolfe"
        )
        search.step(closure)
        return right @ torch.cat([hop + own, tail])

    def shares(self, src: int, dst: int) -> list[Share]:
        """``z_u = alpha_0 x_u + Σ_i Ã_ui h_i``, so the score has a term for each link (u, i)."""
        model, width = self.model, self.settings.embedding_dim
        left, right = self.src[src], self.dst[dst]
        own, shares = left[:width] @ right[:width], []
        if model.num_layers:
            matrix = self.graph.normalized(model.conv.method.norm)
            entries = slice(*matrix.pattern.ptr[src : src + 2].tolist())
            via = matrix.pattern.col[entries].long()
            value = matrix.value[entries] * (self._messages[via] @ right[:width])
            shares.append(Share("link", value, via - self.graph.destinations.start))
            own = own - value.sum()  # Not from x_u, since features may have set the row.
        shares.insert(0, Share("own embedding", own))
        if model.bias is not None:
            shares.append(Share("bias", left[width:] @ right[width:]))
        return shares

    def _hop(self, known: Tensor, likes: Tensor) -> Tensor:
        """What a newcomer's likes hand to it. With dislikes alone, it is the average source."""
        from pyg_jp.nn.graph import normalizer

        if not likes.any():
            return self.src.mean(0)[: self.settings.embedding_dim]
        nodes = known + self.graph.destinations.start
        degree = torch.cat([likes.sum()[None], self.graph.degree[nodes] + likes])
        ends = torch.arange(1, len(known) + 1, device=self.device)
        norm = normalizer(degree, torch.zeros_like(ends), ends, self.model.conv.method.norm)
        return (likes * norm) @ self._messages[nodes]

    @cached_property
    def _messages(self) -> Tensor:
        """H, in ``Z = alpha_0 X + Ã H``: what each node hands to its neighbours."""
        x, alpha = self.model.embedding.weight, self.model.layer_weights()
        if len(alpha) == 1:
            return torch.zeros_like(x)
        return self.model.conv.smooth(x, self.graph, alpha[1:])
