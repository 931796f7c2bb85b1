"""A small network that corrects the weighted sum, where held-out links show that it helps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor

from pyg_jp.model.batch import FOLDS, Batch, Scale, batches_of
from pyg_jp.model.examples import Examples
from pyg_jp.ops.perceptron import Perceptrons

#: With fewer held-out links, no gain could be told from chance.
LEAST_LINKS = 150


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

    def __call__(self, terms: Tensor) -> Tensor:
        """From ``[terms, rows]``."""
        layers, limits = self._arrays
        return torch.from_numpy(layers.outputs(terms.numpy(), limits)[0])

    @property
    def _arrays(self) -> tuple[Perceptrons, np.ndarray]:
        first = np.column_stack([self.first.numpy(), self.bias.numpy()])
        skip = np.append(self.skip.numpy(), np.float32(0))
        limits = np.column_stack([self.low.numpy(), self.high.numpy()])
        return Perceptrons(first[None], self.last.numpy()[None], skip[None]), limits


def fit_network(
    examples: Examples, weights: np.ndarray, seed: int, recipe: Recipe
) -> Network | None:
    """The correction of the sum under `weights`, or None if it does not clearly gain."""
    if examples.links.shape[1] < LEAST_LINKS or examples.non_links.size == 0:
        return None
    generator = torch.Generator().manual_seed(seed)
    scale = Scale.of(examples)
    batches = batches_of(examples, weights, scale, recipe.batch, recipe.focus, generator)
    first, last, skip = _trained(batches, recipe, generator)
    members = Perceptrons(first, recipe.shrinkage * last, recipe.shrinkage * skip)
    gains = np.hstack([one.gains(members, recipe.depth, recipe.sharpness) for one in batches])
    noise = gains.std(ddof=1) / len(gains) ** 0.5
    return _joined(members, scale) if gains.mean() > recipe.confidence * noise else None


def _trained(batches: list[Batch], recipe: Recipe, generator: Generator) -> Perceptrons:
    terms = len(batches[0].x)
    drawn = torch.randn(FOLDS, recipe.hidden, terms + 1, generator=generator, dtype=torch.float32)
    last, skip = drawn.new_zeros(FOLDS, recipe.hidden), drawn.new_zeros(FOLDS, terms + 1)
    parameters = [drawn / terms**0.5, last, skip]
    members = Perceptrons(*(one.numpy() for one in parameters))  # In the same memory.
    optimizer = torch.optim.AdamW(
        parameters, recipe.lr, (0.8, 0.99), weight_decay=recipe.weight_decay, fused=True
    )
    for step in range(recipe.steps):
        optimizer.param_groups[0]["lr"] = recipe.lr * min(1, 2 - 2 * step / recipe.steps)
        gradient = batches[step % len(batches)].gradient(members, recipe.across)
        for parameter, slopes in zip(parameters, gradient, strict=True):
            parameter.grad = torch.from_numpy(np.ascontiguousarray(slopes))
        optimizer.step()
    return members


def _joined(members: Perceptrons, scale: Scale) -> Network:
    """Their mean, which takes the terms in their own units."""
    units = np.vstack(list(members.first))
    first = units[:, :-1] / scale.spread
    bias = units[:, -1] - first @ scale.mean
    skip = members.skip.mean(0)[:-1] / scale.spread
    last = members.last.ravel() / FOLDS
    return Network(*map(torch.from_numpy, (scale.low, scale.high, first, bias, last, skip)))
