"""One metric on held-out links, cheap enough to read during training."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_jp.data.hold_out import HeldOut
from pyg_jp.data.neighbours import Neighbours
from pyg_jp.data.sampling import with_non_links
from pyg_jp.evaluation.metrics import RANKING, pair_metrics, ranking_metrics
from pyg_jp.ops.checks import NoLinksError
from pyg_jp.scorers.base import Scorer
from pyg_jp.scorers.ranking import rank

#: A function of ``score(src, dst)``, which takes node indices. Higher is better.
CustomMetric = Callable[[Callable[[Tensor, Tensor], Tensor]], float]

#: Ranking metrics are read on a fixed sample of this many sources.
SOURCES = 4096


class Validation(NamedTuple):
    """A metric, higher being better. ``parts(scorer, n)`` reads it on n parts of its links."""

    name: str
    parts: Callable[[Scorer, int], list[float]]

    def __call__(self, scorer: Scorer) -> float:
        return self.parts(scorer, 1)[0]


def validation_of(metric: str | CustomMetric | None, held: HeldOut | None, seed: int) -> Validation:
    """By default Recall@20 on a bipartite graph, and AUC on any other."""
    if callable(metric):
        return Validation("validation", partial(_custom, metric))
    if held is None:
        raise ValueError(f"metric={metric!r} needs validation links; pass val or tune=True")
    if held.links.likes().num_links == 0:
        raise NoLinksError("the validation links are all dislikes; hold out more links")
    metric = metric or ("recall@20" if held.links.kind == "bipartite" else "auc")
    generator = torch.Generator().manual_seed(seed)
    parsed = re.fullmatch(r"(\w+)@([1-9]\d*)", str(metric))
    if parsed and parsed[1] in RANKING:
        return _ranking(parsed[1], int(parsed[2]), held, generator)
    if metric in ("auc", "ap", "mrr", "sign_auc") or (parsed and parsed[1] == "hits"):
        return _pairs(metric, int(parsed[2]) if parsed else 1, held, generator)
    names = ", ".join(f"{name}@K" for name in (*RANKING, "hits"))
    raise ValueError(f"metric must be one of {names}, auc, ap, mrr, sign_auc, not {metric!r}")


def _custom(metric: CustomMetric, scorer: Scorer, count: int) -> list[float]:
    return [float(metric(scorer.pairs))]


def _ranking(metric: str, k: int, held: HeldOut, generator: torch.Generator) -> Validation:
    known, truth, name = Neighbours(held.known), Neighbours(held.links.likes()), f"{metric}@{k}"
    sources = truth.sources(SOURCES, generator)

    def parts(scorer: Scorer, count: int) -> list[float]:
        _, predicted = rank(scorer, sources, known, k)
        count, values = min(count, len(predicted)), []
        for part in range(count):
            rows, wanted = predicted[part::count], truth.of(sources[part::count])
            values.append(ranking_metrics(rows, wanted, truth.width, k, [metric])[name])
        return values

    return Validation(name, parts)


def _pairs(metric: str, k: int, held: HeldOut, generator: torch.Generator) -> Validation:
    likes = held.links.likes()
    if metric == "sign_auc":
        kind, others = "dislikes", held.links.dislikes().index
    else:
        drawn = with_non_links(held, max(likes.num_links, 10_000), generator).negatives
        kind, others = "non-links", likes.index[:, :0] if drawn is None else drawn
    if others.size(1) < k:
        raise ValueError(
            f"{metric} needs at least {k} {kind} for validation, and there are "
            f"{others.size(1)}; hold out more links, or choose another metric"
        )
    pairs = [p[:, torch.randperm(p.size(1), generator=generator)] for p in (likes.index, others)]

    def parts(scorer: Scorer, count: int) -> list[float]:
        positive, negative = (scorer.pairs(*index) for index in pairs)
        count = min(count, len(positive), len(negative))
        # Hits@K and MRR change their meaning with the number of negatives.
        stride = 1 if metric.startswith(("hits", "mrr")) else count
        name = "auc" if metric == "sign_auc" else metric
        return [
            pair_metrics(positive[part::count], negative[part % stride :: stride], k)[name]
            for part in range(count)
        ]

    return Validation(metric, parts)
