"""A picture of a model's quality on held-out links."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyg_jp.analysis.plots import PLAIN, figure_of, legend_of
from pyg_jp.data.pyg.layouts import AnyData
from pyg_jp.evaluation.report import Report
from pyg_jp.predictor import LinkPredictor
from pyg_jp.scorers.corrected import Corrected
from pyg_jp.serving.evaluate import as_before, baseline_of, report_of
from pyg_jp.signals.events.scorer import NextEvent

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_report(
    predictor: LinkPredictor,
    split: AnyData,
    k: int = 20,
    baselines: Sequence[str] = ("popularity", "resource_allocation"),
    **options: Any,
) -> Figure:
    """Recall against k, recall by the number of a source's links, and each signal's share.

    A signal's share is its part in the lead of the listed destinations over random ones. The
    options are `max_sources`, `candidates`, `exclude` and `known`, as in `evaluate`.
    """
    fitted = predictor.fitted
    report = report_of(fitted, split, [k], **options)
    fitted = as_before(fitted, report.held.links)
    scorers = {"model": fitted.scorer} | {name: baseline_of(fitted, name) for name in baselines}
    lists = {name: report.lists(scorer) for name, scorer in scorers.items()}
    links = np.diff(fitted.links.like_matrix.indptr)[report.sources.numpy()]
    activity = np.frexp(links)[1]  # 0, 1, 2 to 3, 4 to 7, and so on.

    figure = figure_of(12, 3.8)
    by_k, by_activity, shares = figure.subplots(1, 3)
    for columns in lists.values():
        recall = _recall(report, columns)
        by_k.plot(np.arange(recall.shape[1]) + 1, recall.mean(0))
        by_activity.plot(pd.Series(recall[:, -1]).groupby(activity).mean(), marker="o")
    legend_of(by_k, lists)
    by_k.set(xlabel="k", ylabel="recall@k", ylim=0)
    by_k.locator_params("x", integer=True)
    by_activity.set(xlabel="the source's training links, at least", ylabel=f"recall@{k}", ylim=0)
    groups = np.unique(activity)
    by_activity.set_xticks(groups, map(str, 2**groups // 2))

    leads = _leads(predictor, report.sources[:1000], lists["model"][:1000])
    shares.barh(range(len(leads)), 100 * leads / max(leads.abs().sum(), 1e-9))
    shares.set_yticks(range(len(leads)), leads.index, **PLAIN)
    shares.set(xlabel="share of the listed scores' lead, in %")
    return figure


def _recall(report: Report, lists: Tensor) -> np.ndarray:
    """Of each source, for each length of its list."""
    src = report.sources[:, None].expand_as(lists)
    hits = report.likes.contains(torch.stack([src.flatten(), lists.flatten()])).view_as(lists)
    return (hits.cumsum(1) / report.truth.ptr.diff()[report.sources, None]).numpy()


def _leads(predictor: LinkPredictor, sources: Tensor, lists: Tensor) -> pd.Series:
    scorer = predictor.fitted.scorer
    src = sources[(lists >= 0).nonzero()[:, 0]]
    listed = lists[lists >= 0]
    generator = torch.Generator().manual_seed(0)
    drawn = torch.randint(predictor.links.dst.size, listed.shape, generator=generator)
    if isinstance(scorer, NextEvent):
        return pd.Series(scorer.mean_shares(src, listed)) - pd.Series(
            scorer.mean_shares(src, drawn)
        )
    blend = scorer.blend if isinstance(scorer, Corrected) else scorer
    leads: dict[str, float] = defaultdict(float)
    for signal, term, weight in blend.terms:
        leads[signal] += weight * float((term.pairs(src, listed) - term.pairs(src, drawn)).mean())
    if scorer is not blend:
        whole = float((scorer.pairs(src, listed) - scorer.pairs(src, drawn)).mean())
        leads["network"] = whole - sum(leads.values())
    return pd.Series(leads).sort_values()
