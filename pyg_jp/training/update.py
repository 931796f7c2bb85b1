"""Continues a fitted model on a graph that has grown."""

from dataclasses import replace

import torch

from pyg_jp.data.links import Links
from pyg_jp.training.fitted import Fitted, Parameters
from pyg_jp.training.loop import Run
from pyg_jp.training.sharding import Shards


def joined(old: Links, new: Links) -> Links:
    """Both sets of links. Where only one has weights, the other's links get its typical weight."""
    if (old.weight is None) != (new.weight is None) and new.num_links:
        known = new.weight if old.weight is None else old.weight
        assert known is not None
        typical = known.abs().median()
        old, new = (
            replace(part, weight=typical.expand(part.num_links)) if part.weight is None else part
            for part in (old, new)
        )
    return old.union(new)


def continued(fitted: Fitted, links: Links, seed: int, shards: Shards, steps: int | None) -> Run:
    """A short, gentle run on ``links``, which hold the fitted ones in their old rows."""
    recipe = fitted.recipe
    # A seventh of a fit absorbs a tenth more links. A graph that is mostly new needs a whole one.
    effort = min(max(1.25 * (1 - fitted.links.num_links / links.num_links), 0.15), 1)
    steps = round(effort * recipe.max_steps) if steps is None else steps
    # At the full rate, Adam's first steps would undo more than so short a run can mend.
    gentle = replace(recipe, lr=recipe.lr * min(effort + 0.1, 1))
    return Run(links, gentle, seed, shards, steps, _grown(fitted, links, seed))


def _grown(fitted: Fitted, links: Links, seed: int) -> Parameters:
    """The parameters with rows for new nodes, which follow the old ones of their own range."""
    old, generator = fitted.links, torch.Generator().manual_seed(seed)
    sizes = [(old.src.size, links.src.size), (old.dst.size, links.dst.size)]
    sizes = sizes[:1] if links.kind == "undirected" else sizes
    grown = {}
    for name, value in fitted.parameters.items():
        scale, parts = fitted.recipe.init_std if value.dim() == 2 else 0, []
        for part, (before, after) in zip(value.split([s for s, _ in sizes]), sizes, strict=True):
            fresh = torch.randn(after - before, *value.shape[1:], generator=generator) * scale
            parts += [part, fresh.to(value.device)]
        grown[name] = torch.cat(parts)
    return grown
