"""An embedding after its links have changed: propagated anew, or trained on for a while."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pyg_jp.data.links import Links
from pyg_jp.signals.base import State
from pyg_jp.signals.embedding.build import graph_of, method_of, model_with, state_of
from pyg_jp.signals.embedding.loop import Parameters, Run
from pyg_jp.signals.embedding.rising import place_risen
from pyg_jp.signals.evidence import Change, Evidence

#: The entries of a new node's row. It must not outweigh what its links hand to it.
NEW_ROW_STD = 0.01
#: Fewer steps would not make up for what the first ones disturb.
LEAST_STEPS = 5


def propagated(state: State, evidence: Evidence, change: Change) -> State:
    """The old parameters over the new links, so that other sources' lists stay nearly the same."""
    parameters, settled = _start(state, evidence, change)
    model = model_with(evidence.settings, parameters).to(evidence.device)
    graph = graph_of(evidence.links, evidence.settings, evidence.device)
    return state_of(model, graph) | {"settled": settled}


def retrained(state: State, evidence: Evidence, change: Change, share: float) -> State:
    """After a short run for this `share` of changed links. The state has the run's `history`."""
    settings = evidence.settings
    # A fifth of a fit absorbs a tenth more links. A graph that is mostly new needs a whole one.
    effort = min(max(1.25 * share, 0.2), 1)
    steps = change.steps or max(round(effort * settings.max_steps), LEAST_STEPS)
    # At the full rate, Adam's first steps would undo more than so short a run can mend.
    gentle = replace(settings, steps=steps, lr=settings.lr * min(effort + 0.05, 1))
    run = Run(evidence.links, gentle, evidence.shards, _start(state, evidence, change)[0]).train()
    return run.finish() | {"history": list(run.progress.history)}


def _grown(state: State, evidence: Evidence, change: Change) -> Parameters:
    """The parameters with rows for new nodes, which follow the old ones of their own range."""
    before, after = _link_counts(change.before), _link_counts(evidence.links)
    added = [len(new) - len(old) for old, new in zip(before, after, strict=True)]
    generator = torch.Generator().manual_seed(evidence.settings.seed)
    grown = {}
    for name, std in (("embedding.weight", NEW_ROW_STD), ("bias", 0.0)):
        if name not in state:
            continue
        ranges = state[name].cpu().split([len(counts) for counts in before])
        parts = []
        for old, count in zip(ranges, added, strict=True):
            parts += [
                old,
                old.new_empty(count, *old.shape[1:]).normal_(0, std, generator=generator),
            ]
        grown[name] = torch.cat(parts)

    method = method_of(evidence.settings)
    if method.b1 and method.norm == "symmetric":
        # Z grows with the root of the degree, so more links alone would inflate a node's scores.
        old_counts = [
            torch.cat([old, new[len(old) :]]) for old, new in zip(before, after, strict=True)
        ]
        ratio = (torch.cat(old_counts) + 0.01) / (torch.cat(after) + 0.01)
        gained = (ratio < 1).nonzero().squeeze(1)
        grown["embedding.weight"][gained] *= ratio[gained, None].sqrt()
    return grown


def _start(state: State, evidence: Evidence, change: Change) -> tuple[Parameters, np.ndarray]:
    """The parameters for the new links, and each destination's likes when it was last placed."""
    parameters, likes = _grown(state, evidence, change), evidence.links.like_matrix
    settled = state.get("settled")
    if settled is None:
        settled = change.before.likes().in_degree().numpy()
    settled = np.pad(settled, (0, likes.shape[1] - len(settled)))
    of_dst = [values[-len(settled) :] for values in parameters.values()]
    return parameters, place_risen(of_dst, state["src"].cpu().numpy(), likes, settled)


def _link_counts(links: Links) -> list[Tensor]:
    """Each node's number of links, for each range of nodes."""
    src, dst = (degree.float() for degree in links.degrees())
    return [src + dst] if links.kind == "undirected" else [src, dst]
