"""Brings a fitted model up to date with changed events, with as much work as they are worth."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pyg_jp.data.events import Events
from pyg_jp.data.features import Context
from pyg_jp.data.links import Links
from pyg_jp.model import memory
from pyg_jp.model.fitted import Fitted
from pyg_jp.ops.sharding import Shards
from pyg_jp.signals.base import Evidence
from pyg_jp.signals.embedding import decay
from pyg_jp.signals.embedding.history import History
from pyg_jp.signals.embedding.isolated import as_average
from pyg_jp.signals.embedding.loop import Parameters, Run
from pyg_jp.signals.embedding.scorer import Restored

#: Until this share of the links has changed, propagating them is enough. A run moves every node.
WORTH_A_RUN = 0.02
#: From this share on, the weights of a blend and the settings are due to be chosen again.
WORTH_A_FIT = 0.2
#: The entries of a new node's row. It must not outweigh what its links hand to it.
FRESH_STD = 0.01


def continued(
    fitted: Fitted,
    events: Events,
    context: Context,
    changes: int,
    given: dict[str, Any],
    shards: Shards,
    steps: int | None,
) -> tuple[Fitted, History]:
    """The model on ``events``, in which its nodes keep their rows and ``changes`` links differ."""
    links, old, history = Links.of(events), fitted.evidence, History()
    shards.check_same(links.index, links.weight, repr(given))
    memory.check(links, old.settings, shards)
    settings, embedding = decay.carried(old.settings, given, old.links, links), old.embedding
    untrained = fitted.untrained + changes
    share = untrained / max(links.num_links, 1)
    # A fifth of a fit absorbs a tenth more links. A graph that is mostly new needs a whole one.
    effort = min(max(1.25 * share, 0.2), 1)
    if steps is None:
        spreads = embedding is None or embedding.model.num_layers > 0
        due = share >= WORTH_A_RUN or (changes and not spreads)
        steps = round(effort * settings.max_steps) if due else 0
    if embedding and steps:
        # At the full rate, Adam's first steps would undo more than so short a run can mend.
        gentle = replace(settings, steps=steps, lr=settings.lr * min(effort + 0.05, 1))
        run = Run(links, gentle, shards, _grown(fitted, links)).train()
        embedding, history = run.finish(), run.progress.history
    elif embedding:
        embedding = Restored(links, settings, shards.device, _grown(fitted, links))
        embedding = as_average(embedding, links, settings)

    kept = {} if steps else dict(old.kept)
    evidence = Evidence(links, settings, shards.device, context.features, embedding, kept)
    counts = 0 if steps else untrained, fitted.unfitted + changes
    updated = Fitted(
        evidence, links if links.time is None else events, context, fitted.lessons, *counts
    )
    _ = updated.scorer  # So that serving never waits for it.
    return updated, history


def _grown(fitted: Fitted, links: Links) -> Parameters:
    """The parameters with rows for new nodes, which follow the old ones of their own range."""
    before, after = _link_counts(fitted.links), _link_counts(links)
    starts, trained = [0, links.src.size], fitted.evidence.embedding
    assert trained is not None
    rows = torch.cat([torch.arange(len(c)) + s for c, s in zip(before, starts, strict=False)])
    old = {name: value.cpu() for name, value in trained.parameters().items()}
    grown = {n: v.new_zeros(sum(map(len, after)), *v.shape[1:]) for n, v in old.items()}
    x, fresh = grown["embedding.weight"], torch.full((sum(map(len, after)),), True)
    for name, value in old.items():
        grown[name].index_copy_(0, rows, value)
    if trained.model.num_layers and trained.model.conv.method.norm == "symmetric":
        # Z grows with the root of the degree, so more links alone would inflate a node's scores.
        ratio = (torch.cat(before) + 0.01) / (torch.cat(after)[rows] + 0.01)
        moved = (ratio < 1).nonzero().squeeze(1)
        x[rows[moved]] *= ratio[moved, None].sqrt()
    fresh[rows], generator = False, torch.Generator().manual_seed(fitted.settings.seed)
    x[fresh] = x[fresh].normal_(std=FRESH_STD, generator=generator)
    return grown


def _link_counts(links: Links) -> list[Tensor]:
    """Each node's number of links, for each range of nodes."""
    src, dst = (degree.float() for degree in links.degrees())
    return [src + dst] if links.kind == "undirected" else [src, dst]
