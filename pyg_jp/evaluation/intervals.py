"""95% intervals by the jackknife: each metric is read again without one group of the data."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

#: Takes some rows of a tensor, and the same ones of any other of that length.
Sample = Callable[[Tensor], Tensor]
#: One scorer's metrics on a sample of the held-out data.
Measure = Callable[[Sample], dict[str, float]]

GROUPS = 20
#: Student's t for 95%, with one degree of freedom less than there are groups.
T = 2.093


def everything(rows: Tensor) -> Tensor:
    return rows


def compared(measures: Mapping[str, Measure], intervals: bool) -> pd.DataFrame:
    """A row for each scorer, of which the first is the model.

    With `intervals`, each metric has the columns `_low` and `_high` too. A row `difference` then
    holds the model's lead over the best of the others, metric by metric.
    """
    table = _table(measures, everything)
    if not intervals:
        return table
    samples = (partial(_without, group) for group in range(GROUPS))
    repeats = np.stack([_table(measures, sample).reindex_like(table) for sample in samples])
    if len(table) > 1:
        best, metric = (
            table.iloc[1:].fillna(-np.inf).to_numpy().argmax(0) + 1,
            range(table.shape[1]),
        )
        table.loc["difference"] = table.iloc[0] - table.to_numpy()[best, metric]
        leads = repeats[:, 0] - repeats[:, best, metric]
        repeats = np.concatenate([repeats, leads[:, None]], axis=1)
    # A lone source is all of its group. Then a repeat lacks the metric, and the interval is NaN.
    margin = T * np.sqrt((GROUPS - 1) * repeats.var(0))
    bounds = (table - margin).add_suffix("_low"), (table + margin).add_suffix("_high")
    order = [name + end for name in table for end in ("", "_low", "_high")]
    return pd.concat([table, *bounds], axis=1)[order]


def _table(measures: Mapping[str, Measure], sample: Sample) -> pd.DataFrame:
    return pd.DataFrame([measure(sample) for measure in measures.values()], list(measures))


def _without(group: int, rows: Tensor) -> Tensor:
    order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))
    return rows[(order % GROUPS != group).to(rows.device)]
