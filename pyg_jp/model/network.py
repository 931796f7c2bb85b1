"""A small network that corrects the weighted sum, where held-out links show that it helps."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from pyg_jp.model.examples import NOTHING, Examples
from pyg_jp.ops.precision import no_autocast

#: The network is the mean of this many members. Each is tested on the sources that it never saw.
FOLDS = 3
#: With fewer held-out links, no gain could be told from chance.
LEAST_LINKS = 150
#: Rows whose hidden units stay in the cache.
CHUNK = 2**13


class Recipe(NamedTuple):
    #: Of each member.
    hidden: int = 16
    steps: int = 56
    lr: float = 0.02
    weight_decay: float = 0.5
    #: The sources in one step.
    batch: int = 192
    #: A link counts by this power of its chance under the sum, so the top of a list matters most.
    focus: float = 0.2
    #: The weight of the loss that makes scores compare across sources.
    across: float = 0.3
    #: The share of the correction that is kept. Later links differ from held-out ones.
    shrinkage: float = 0.85
    #: In the test, a link of this rank is worth half as much as the first. None tests the loss,
    #: for where the first few ranks matter, which a sample of the negatives cannot tell.
    depth: float | None = 10
    #: A power of that worth. Above 1, a gain far down a list cannot make up for a loss at its top.
    sharpness: float = 1.0
    #: The gain in the test must be this many standard errors.
    confidence: float = 1.0

    @staticmethod
    def for_links(one_kind: bool, given: bool) -> Recipe:
        """One kind of node has twice the terms. A user's own split shows what follows."""
        recipe = Recipe()
        if one_kind:
            recipe = Recipe(hidden=24, steps=160, across=1.0, shrinkage=1.0, sharpness=2.0)
        return recipe._replace(across=2.0, shrinkage=1.0) if given else recipe

    @staticmethod
    def for_sources(count: int) -> Recipe:
        """For many terms that a sum cannot join, where the network does most of the work."""
        steps = max(count // 24, 100)
        return Recipe(32, steps, 0.01, 0.2, focus=0.1, across=0.1, shrinkage=1.0, depth=None)


@dataclass(frozen=True, eq=False)
class Network:
    """``last relu(first x + bias) + skip x``, with x held to the range that it was fitted on."""

    low: Tensor
    high: Tensor
    first: Tensor
    bias: Tensor
    last: Tensor
    skip: Tensor

    @no_autocast()
    def __call__(self, terms: Tensor) -> Tensor:
        """From ``[terms, rows]``."""
        out = terms.new_empty(terms.size(1))
        for part, result in zip(terms.split(CHUNK, dim=1), out.split(CHUNK), strict=True):
            x = part.clamp(self.low[:, None], self.high[:, None])
            hidden = torch.addmm(self.bias[:, None], self.first, x).relu_()
            torch.addmm(self.skip[None] @ x, self.last[None], hidden, out=result[None])
        return out


@no_autocast()
@torch.inference_mode(False)
@torch.enable_grad()
def fit_network(
    examples: Examples, weights: np.ndarray, seed: int, recipe: Recipe
) -> Network | None:
    """The correction of the sum under `weights`, or None if it does not clearly gain."""
    if examples.links.shape[1] < LEAST_LINKS or examples.non_links.size == 0:
        return None
    generator = torch.Generator().manual_seed(seed)
    scale = _Scale.of(examples)
    batches = _batches(examples, weights, scale, recipe, generator)
    members = _Members(len(weights), recipe.hidden, generator)
    optimizer = torch.optim.AdamW(
        members.parameters(), recipe.lr, (0.8, 0.99), weight_decay=recipe.weight_decay, fused=True
    )
    for step in range(recipe.steps):
        optimizer.param_groups[0]["lr"] = recipe.lr * min(1, 2 - 2 * step / recipe.steps)
        optimizer.zero_grad()
        batches[step % len(batches)].loss(members, recipe).backward()
        optimizer.step()

    with torch.no_grad():
        members.last.mul_(recipe.shrinkage)
        members.skip.mul_(recipe.shrinkage)
        gains = torch.cat([batch.gains(members, recipe) for batch in batches])
        noise = gains.std() / len(gains) ** 0.5
        return members.joined(scale) if gains.mean() > recipe.confidence * noise else None


class _Scale(NamedTuple):
    """Of each term."""

    low: Tensor
    high: Tensor
    mean: Tensor
    spread: Tensor

    @staticmethod
    def of(examples: Examples) -> _Scale:
        negatives = examples.negatives.reshape(len(examples.links), -1)
        negatives = negatives.compress(examples.log_counts.ravel() > NOTHING / 2, axis=1)
        every = torch.from_numpy(np.hstack([examples.links, negatives, examples.non_links]))
        low, high = every.amin(1), every.amax(1)
        links = torch.from_numpy(examples.links)
        spread = links.std(1).maximum((high - low) / 20)
        # Dividing by the rounding noise of a constant term would make it count.
        return _Scale(low, high, links.mean(1), spread.where(high - low > 1e-3, torch.inf))

    def __call__(self, terms: Tensor) -> Tensor:
        """``[terms, rows]`` in standard units, and a row of ones for the bias."""
        held = terms.clamp(self.low[:, None], self.high[:, None])
        return F.pad((held - self.mean[:, None]) / self.spread[:, None], (0, 0, 0, 1), value=1)


class _Members(torch.nn.Module):
    def __init__(self, terms: int, hidden: int, generator: Generator) -> None:
        super().__init__()
        drawn = torch.randn(FOLDS * hidden, terms + 1, generator=generator, dtype=torch.float32)
        self.first = torch.nn.Parameter(drawn / terms**0.5)
        self.last = torch.nn.Parameter(drawn.new_zeros(FOLDS, hidden))
        self.skip = torch.nn.Parameter(drawn.new_zeros(FOLDS, terms + 1))

    def forward(self, x: Tensor) -> Tensor:
        """``[members, rows]``."""
        hidden = (self.first @ x).relu_()
        return torch.addmm(self.skip @ x, torch.block_diag(*self.last), hidden)

    def joined(self, scale: _Scale) -> Network:
        """Their mean, which takes the terms in their own units."""
        first = self.first[:, :-1] / scale.spread
        bias = self.first[:, -1] - first @ scale.mean
        skip = self.skip.mean(0)[:-1] / scale.spread
        last = self.last.flatten() / FOLDS
        return Network(scale.low, scale.high, first, bias, last, skip)


@dataclass(frozen=True)
class _Batch:
    """Some sources. Its rows are their links, each link's rivals, and their negatives.

    The rivals are a non-link from anywhere in the graph, and a dislike if there are any.
    """

    x: Tensor
    sums: Tensor
    log_counts: Tensor
    #: These have an entry for each link.
    source: Tensor
    share: Tensor
    link_log_counts: Tensor
    focus: float

    def loss(self, members: _Members, recipe: Recipe) -> Tensor:
        links, rivals, negatives = self._parts(self.sums + members(self.x))
        among = self._surprise(links, negatives)
        across = F.softplus(rivals - links[:, None]).sum(1)
        losses = self.weights * among + recipe.across * across
        return losses.masked_fill(self._unseen, 0).sum()

    def gains(self, members: _Members, recipe: Recipe) -> Tensor:
        """What each source's list gains under the member that has not seen it."""
        before = self._worth(self.sums[None], recipe)
        after = self._worth(self.sums + members(self.x), recipe)
        gains = self.share * ((after - before) * self._unseen).sum(0)
        return torch.bincount(self.source, gains, len(self.log_counts))

    def _worth(self, scores: Tensor, recipe: Recipe) -> Tensor:
        depth, sharpness = recipe.depth, recipe.sharpness
        links, _, negatives = self._parts(scores)
        if depth is None:
            return -self._surprise(links, negatives)
        above = (negatives[:, self.source] - links[..., None]).sign_().add_(1) / 2
        rank = (above * self.log_counts.exp()[self.source]).sum(2)
        return (1 + rank / depth) ** -sharpness

    @cached_property
    def weights(self) -> Tensor:
        links, _, negatives = self._parts(self.sums[None])
        weights = self.share * torch.exp(-self.focus * F.softplus(self._totals(negatives) - links))
        return weights / weights.mean()

    def _parts(self, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        count = len(self.source)
        links, rivals, negatives = scores.tensor_split([count, -self.log_counts.numel()], dim=1)
        return (
            links,
            rivals.unflatten(1, (-1, count)),
            negatives.unflatten(1, self.log_counts.shape),
        )

    def _surprise(self, links: Tensor, negatives: Tensor) -> Tensor:
        # A link gets the correction for sampling too. Without it, the network would raise all
        # that lies below the hard negatives, where few negatives speak against it.
        return F.softplus(self._totals(negatives) - links - self.link_log_counts)

    def _totals(self, negatives: Tensor) -> Tensor:
        return (negatives + self.log_counts).logsumexp(2).index_select(1, self.source)

    @cached_property
    def _unseen(self) -> Tensor:
        """``[members, links]``."""
        return self.source % FOLDS == torch.arange(FOLDS)[:, None]


def _batches(
    examples: Examples, weights: np.ndarray, scale: _Scale, recipe: Recipe, generator: Generator
) -> list[_Batch]:
    others = [values for values in (examples.non_links, examples.dislikes) if values.size]
    count = -(-len(examples.log_counts) // recipe.batch)
    batches = []
    for number in np.unique(examples.source % count):
        own = np.flatnonzero(examples.source % count == number)
        rivals = [
            values[:, torch.randint(values.shape[1], own.shape, generator=generator).numpy()]
            for values in others
        ]
        negatives = examples.negatives[:, number::count].reshape(len(weights), -1)
        terms = torch.from_numpy(np.hstack([examples.links[:, own], *rivals, negatives]))
        batch = _Batch(
            x=scale(terms),
            sums=terms.new_tensor(weights) @ terms,
            log_counts=torch.from_numpy(examples.log_counts[number::count]),
            source=torch.from_numpy(examples.source[own] // count),
            share=terms.new_tensor(examples.share[own]),
            link_log_counts=terms.new_tensor(examples.link_log_counts[own]),
            focus=recipe.focus,
        )
        batches.append(batch)
    return batches
