"""Measures a model on later events, one batch after the other, without changing it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pyg_jp.data.events import Events
from pyg_jp.data.log import EventLog
from pyg_jp.data.pyg.later_events import LaterEvents
from pyg_jp.evaluation.intervals import Measure
from pyg_jp.evaluation.replay import Replay, Scores
from pyg_jp.model.updating import Update
from pyg_jp.ops.checks import NoLinksError, check_choice
from pyg_jp.signals.events.scorer import RULES, InTime, NextEvent, Rule
from pyg_jp.signals.events.segment import Moments


def replayed(
    update: Update,
    later: LaterEvents,
    batch: int,
    ks: Sequence[int],
    rules: Sequence[str],
    most: int | None,
) -> tuple[dict[str, Measure], dict[str, float]]:
    """The measures of the model and of some rules, and the counts behind them."""
    fitted, held = update.fitted, later.held
    assert held.time is not None
    asked = np.flatnonzero(np.ones(held.count) if held.weight is None else held.weight > 0)
    if len(asked) == 0:
        raise NoLinksError("The later events are all dislikes, so there is nothing to rank.")
    asked = np.sort(np.random.default_rng(0).permutation(asked)[:most])
    negatives = None if later.negatives is None else later.negatives.numpy()
    replay = Replay(held, asked, negatives, ks)

    terms = fitted.settled.event_terms
    if fitted.appended or later.between.count:
        pending = replace(fitted.pending, src=held.src, dst=held.dst)
        terms = terms.followed_by(pending.followed_by(later.between))
    terms = terms.followed_by(held)
    now = terms.counts.clock.read(held.time.numpy())
    moments = Moments(held.index[0].numpy(), now, np.arange(held.count) // batch * batch)

    def in_time(scorer: InTime) -> Scores:
        return lambda some, columns: scorer.scores(moments.select(some), columns)

    if isinstance(fitted.scorer, NextEvent):
        model = in_time(replace(fitted.scorer, terms=terms))
    else:
        model = _Updating(update, later, batch)
    measures = {"model": replay.measure(model)}
    for name in rules:
        check_choice("each baseline of a stream", name, (*RULES, "transitions"))
        measures[name] = replay.measure(in_time(Rule(terms, name)))
    known = fitted.log.events
    is_new = (held.index[0] >= known.src.size) | (held.index[1] >= known.dst.size)
    return measures, {"events": len(asked), "events_of_new_nodes": int(is_new[asked].sum())}


class _Updating:
    """Scores from a model without time signals, which has to take in each batch in full."""

    def __init__(self, update: Update, later: LaterEvents, batch: int) -> None:
        self.update, self.held, self.batch, self.told = update, later.held, batch, 0
        self._add(later.between)

    def __call__(self, some: np.ndarray, columns: np.ndarray) -> Tensor:
        scores = []
        for start in np.unique(some // self.batch * self.batch):
            if start > self.told:
                self._add(self.held.select(torch.arange(self.told, start)))
                self.told = start
            own = (start <= some) & (some < start + self.batch)
            src, dst = self.held.index[0, some[own]], torch.from_numpy(columns[own])
            scores.append(self.update.fitted.scorer.at(src, dst).cpu())
        return torch.cat(scores)

    def _add(self, events: Events) -> None:
        target = self.update.fitted.log.target
        fitted = self.update.add(EventLog(target, {target: events}), False, 0)[0]
        self.update = replace(self.update, fitted=fitted)
