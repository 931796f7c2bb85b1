"""Filtered metrics of a model of all relations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from pyg_jp.data.log import EventLog
from pyg_jp.evaluation.intervals import compared
from pyg_jp.evaluation.metrics import rank_metrics
from pyg_jp.facts.fitting import aligned, refuse_trained
from pyg_jp.facts.model import FactModel
from pyg_jp.facts.ranking import filtered_ranks
from pyg_jp.ops.checks import NoLinksError


def evaluate_facts(
    model: FactModel,
    held: EventLog,
    others: Sequence[EventLog],
    ks: Sequence[int],
    most: int | None,
    intervals: bool,
    by_relation: bool,
) -> Any:
    """The training and validation facts filter the rankings, as do these and the `others`."""
    log, logs = model.log, list[EventLog | None]()
    for other in (held, model.removed, model.val, *others):
        log, other = (log, None) if other is None else aligned(log, other)
        logs.append(other)
    if any(one.size > model.log.nodes[name].size for name, one in log.nodes.items()):
        model = model.over(log)
    asked, removed, *true = (None if one is None else model.numbering.triples(one) for one in logs)
    assert asked is not None
    for trained in filter(None, (model.triples, removed)):
        refuse_trained(trained, asked)
    if len(asked.head) == 0:
        raise NoLinksError("There are no facts to measure on.")
    filters = [model.triples, asked, *filter(None, true)]

    # A fact's two directions are listed in the same order, and stay together.
    forwards, backwards = (np.flatnonzero(asked.relation % 2 == way) for way in (0, 1))
    some = np.random.default_rng(0).permutation(len(forwards))[:most]
    asked = asked.select(np.stack([forwards[some], backwards[some]], axis=1).ravel())
    ranks, relation = filtered_ranks(model, asked, filters).view(-1, 2), asked.relation[::2] // 2

    def measured(own: Tensor) -> dict[str, float]:
        table = compared({"model": lambda sample: rank_metrics(sample(own), ks)}, intervals)
        return {str(name): float(value) for name, value in table.iloc[0].items()} | {
            "facts": len(own)
        }

    if not by_relation:
        return measured(ranks)
    rows = {"all": measured(ranks)}
    names = [key[1] for key in model.numbering.relations]
    for number in np.unique(relation):
        key = model.numbering.relations[number]
        is_clear = names.count(key[1]) == 1 and key[1] != "all"
        rows[key[1] if is_clear else " ".join(key)] = measured(ranks[relation == number])
    return pd.DataFrame.from_dict(rows, orient="index")
