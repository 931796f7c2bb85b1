"""Continues a fitted model on a graph that has grown."""

from dataclasses import replace

import torch
from torch import Tensor

from pyg_jp.data.links import Links
from pyg_jp.training import decay
from pyg_jp.training.fitted import Fitted, Parameters
from pyg_jp.training.history import History
from pyg_jp.training.loop import Run
from pyg_jp.training.options import Options
from pyg_jp.training.sharding import Shards

#: A run this short needs an even shorter memory than a fit's.
BETAS = (0.3, 0.5)


def joined(old: Links, new: Links) -> Links:
    """Both sets of links. Where only one has weights, the other's links get its typical weight.

    Repeats add up, but a like that follows a dislike, or the reverse, replaces it.
    """
    if (old.weight is None) != (new.weight is None) and new.num_links:
        known = new.weight if old.weight is None else old.weight
        assert known is not None
        typical = known.abs().median()
        old, new = (
            replace(part, weight=typical.expand(part.num_links)) if part.weight is None else part
            for part in (old, new)
        )
    if old.weight is not None and new.weight is not None and (old.signed or new.signed):
        placed = old.select(torch.arange(0)).union(new)  # The new links, in the old rows.
        assert placed.weight is not None
        found = placed.find(old.index)
        old = old.select((found < 0) | (placed.weight[found].sign() == old.weight.sign()))
    return old.union(new)


def continued(
    fitted: Fitted, links: Links, options: Options, shards: Shards, steps: int | None
) -> tuple[Fitted, History]:
    """A short, gentle run on ``links``, which hold the fitted ones in their old rows."""
    recipe, seed = decay.carried(fitted.recipe, options.given, fitted.links, links), options.seed
    # A fifth of a fit absorbs a tenth more links. A graph that is mostly new needs a whole one.
    effort = min(max(1.25 * (1 - fitted.links.num_links / links.num_links), 0.19), 1)
    steps = round(effort * recipe.max_steps) if steps is None else steps
    # At the full rate, Adam's first steps would undo more than so short a run can mend.
    gentle = replace(recipe, lr=recipe.lr * min(effort + 0.06, 1))
    run = Run(links, gentle, seed, shards, steps, _grown(fitted, links, seed), BETAS)
    return replace(run.train().finish(), recipe=recipe), run.progress.history


def _grown(fitted: Fitted, links: Links, seed: int) -> Parameters:
    """The parameters with rows for new nodes, which follow the old ones of their own range."""
    before, after = _link_counts(fitted.links), _link_counts(links)
    starts = [0, links.src.size]
    rows = torch.cat([torch.arange(len(c)) + s for c, s in zip(before, starts, strict=False)])
    size, generator = sum(map(len, after)), torch.Generator().manual_seed(seed)
    old = {name: value.cpu() for name, value in fitted.parameters.items()}
    x = old["embedding.weight"]
    if fitted.model.num_layers and fitted.model.conv.method.norm == "symmetric":
        # Z grows with the root of the degree, so more links alone would inflate a node's scores.
        x = x * ((torch.cat(before) + 0.01) / (torch.cat(after)[rows] + 0.01)).sqrt()[:, None]
    fresh = torch.randn(size, x.size(1), generator=generator, dtype=x.dtype)
    grown = {"embedding.weight": fresh.mul_(fitted.recipe.init_std).index_copy_(0, rows, x)}
    if "bias" in old:
        grown["bias"] = x.new_zeros(size).index_copy_(0, rows, old["bias"])
    return grown


def _link_counts(links: Links) -> list[Tensor]:
    """Each node's number of links, for each range of nodes."""
    src, dst = (degree.float() for degree in links.degrees())
    return [src + dst] if links.kind == "undirected" else [src, dst]
