"""Continues a fitted model on a graph that has grown."""

import warnings
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pyg_jp.checks import counted
from pyg_jp.data.links import Links
from pyg_jp.fitted import Fitted
from pyg_jp.scorers.base import Evidence
from pyg_jp.training import decay, memory
from pyg_jp.training.history import History
from pyg_jp.training.loop import Parameters, Run
from pyg_jp.training.sharding import Shards

#: Below this share of untrained links, propagating them is enough. A run moves every node.
WORTH_A_RUN = 0.02


def joined(old: Links, new: Links) -> Links:
    """Both sets of links. Where only one has weights, the other's links get its typical weight.

    Repeats add up, but a like that follows a dislike, or the reverse, replaces it.
    """
    new = Links.of(old.aligned(new))
    old = replace(old, src=new.src, dst=new.dst)
    if old.weight is not None and (repeats := int(old.contains(new.index).sum())):
        count = f"{repeats:,} of these {counted(new.num_links, 'link')}"
        warnings.warn(f"The model had {count}, so their weights add up.", stacklevel=3)
    if (old.weight is None) != (new.weight is None) and new.num_links:
        known = new.weight if old.weight is None else old.weight
        assert known is not None
        typical = known.abs().median()
        old, new = (
            replace(part, weight=typical.expand(part.num_links)) if part.weight is None else part
            for part in (old, new)
        )
    if old.weight is not None and new.weight is not None and (old.signed or new.signed):
        found = new.find(old.index)
        old = old.select((found < 0) | (new.weight[found].sign() == old.weight.sign()))
    return old.union(new)


def continued(
    fitted: Fitted, new: Links, given: dict[str, Any], shards: Shards, steps: int | None
) -> tuple[Fitted, History]:
    """The model with the new links. It trains, briefly and gently, once enough have gathered."""
    links = joined(fitted.links, new)
    shards.check_same(links.index, links.weight, repr(given))
    memory.check(links, fitted.settings, shards)
    settings = decay.carried(fitted.settings, given, fitted.links, links)
    if "embedding" not in settings.signals:
        return Fitted.of(Evidence(links, settings, shards.device)), History()
    untrained = fitted.untrained + new.num_links
    share = untrained / links.num_links
    # A fifth of a fit absorbs a tenth more links. A graph that is mostly new needs a whole one.
    effort = min(max(1.25 * share, 0.19), 1)
    if steps is None:
        steps = round(effort * settings.max_steps) if share >= WORTH_A_RUN else 0
    # At the full rate, Adam's first steps would undo more than so short a run can mend.
    gentle = replace(settings, steps=steps, lr=settings.lr * min(effort + 0.06, 1))
    run = Run(links, gentle, shards, _grown(fitted, links)).train()
    evidence = Evidence(links, settings, shards.device)
    return Fitted.of(evidence, run.finish(), 0 if steps else untrained), run.progress.history


def _grown(fitted: Fitted, links: Links) -> Parameters:
    """The parameters with rows for new nodes, which follow the old ones of their own range."""
    before, after = _link_counts(fitted.links), _link_counts(links)
    starts, model = [0, links.src.size], fitted.embedding.model
    rows = torch.cat([torch.arange(len(c)) + s for c, s in zip(before, starts, strict=False)])
    size, generator = sum(map(len, after)), torch.Generator().manual_seed(fitted.settings.seed)
    old = {name: value.cpu() for name, value in fitted.embedding.state().items()}
    x = old["embedding.weight"]
    if model.num_layers and model.conv.method.norm == "symmetric":
        # Z grows with the root of the degree, so more links alone would inflate a node's scores.
        x = x * ((torch.cat(before) + 0.01) / (torch.cat(after)[rows] + 0.01)).sqrt()[:, None]
    fresh = torch.randn(size, x.size(1), generator=generator, dtype=x.dtype)
    grown = {"embedding.weight": fresh.mul_(fitted.settings.init_std).index_copy_(0, rows, x)}
    if "bias" in old:
        grown["bias"] = x.new_zeros(size).index_copy_(0, rows, old["bias"])
    return grown


def _link_counts(links: Links) -> list[Tensor]:
    """Each node's number of links, for each range of nodes."""
    src, dst = (degree.float() for degree in links.degrees())
    return [src + dst] if links.kind == "undirected" else [src, dst]
