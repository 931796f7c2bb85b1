"""One metric on held-out links, cheap enough to read during training."""

import re
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from pyg_jp.data.links import Links
from pyg_jp.data.sampling import count_non_links, sample_non_links
from pyg_jp.data.splits import HeldOut
from pyg_jp.evaluation.metrics import RANKING, likes, pair_metrics, ranking_metrics
from pyg_jp.evaluation.scorers import Neighbours, Scorer, rank

#: A function of ``score(src, dst)``, which takes node indices. Higher is better.
CustomMetric = Callable[[Callable[[Tensor, Tensor], Tensor]], float]

#: Ranking metrics are read on a fixed sample of this many sources.
SOURCES = 4096
#: A comparison of two settings reads the metric on this many parts, to see how noisy it is.
PARTS = 10


class Validation:
    """Reads one metric, higher being better, on the whole of its links or on parts of them."""

    name: str

    def __call__(self, scorer: Scorer) -> float:
        return self.parts(scorer, 1)[0]

    def parts(self, scorer: Scorer, count: int = PARTS) -> list[float]:
        raise NotImplementedError

    @staticmethod
    def of(metric: str | CustomMetric | None, held: HeldOut | None, seed: int) -> "Validation":
        """By default Recall@20 on a bipartite graph, and AUC on any other."""
        if callable(metric):
            return _Custom(metric)
        if held is None:
            raise ValueError(f"metric={metric!r} needs validation links; pass val or tune=True")
        metric = metric or ("recall@20" if held.links.kind == "bipartite" else "auc")
        generator = torch.Generator().manual_seed(seed)
        parsed = re.fullmatch(r"(\w+)@([1-9]\d*)", str(metric))
        if parsed and parsed[1] in RANKING:
            return _Ranking(parsed[1], int(parsed[2]), held, generator)
        if metric in ("auc", "ap", "mrr", "sign_auc") or (parsed and parsed[1] == "hits"):
            return _Pairs(metric, int(parsed[2]) if parsed else 1, held, generator)
        names = ", ".join(f"{name}@K" for name in (*RANKING, "hits"))
        raise ValueError(f"metric must be one of {names}, auc, ap, mrr, sign_auc, not {metric!r}")


class _Custom(Validation):
    name = "validation"

    def __init__(self, metric: CustomMetric) -> None:
        self.metric = metric

    def parts(self, scorer: Scorer, count: int = PARTS) -> list[float]:
        return [float(self.metric(scorer.pairs))]


class _Ranking(Validation):
    def __init__(self, metric: str, k: int, held: HeldOut, generator: torch.Generator) -> None:
        self.name, self.metric, self.k = f"{metric}@{k}", metric, k
        self.known, self.truth = Neighbours(held.known), Neighbours(_likes(held))
        sources = self.truth.ptr.diff().nonzero().squeeze(1)
        self.sources = sources[torch.randperm(len(sources), generator=generator)[:SOURCES]]

    def parts(self, scorer: Scorer, count: int = PARTS) -> list[float]:
        _, predicted = rank(scorer, self.sources, self.known, self.k)
        count, values = min(count, len(predicted)), []
        for part in range(count):
            truth = self.truth.of(self.sources[part::count])
            rows, width = predicted[part::count], self.truth.width
            values.append(ranking_metrics(rows, truth, width, self.k, [self.metric])[self.name])
        return values


class _Pairs(Validation):
    def __init__(self, metric: str, k: int, held: HeldOut, generator: torch.Generator) -> None:
        self.name, self.k = metric, k
        positive = _likes(held)
        if metric == "sign_auc":
            negative = held.links.index[:, ~positive.contains(held.links.index)]
        elif held.negatives is not None:
            negative = held.negatives
        else:
            every = replace(held.known, weight=None).union(replace(held.links, weight=None))
            count = min(max(positive.num_links, 10_000), count_non_links(every))
            negative = sample_non_links(every, count, generator)
        if negative.size(1) < k:
            kind = "dislikes" if metric == "sign_auc" else "non-links"
            raise ValueError(
                f"{metric} needs at least {k} {kind} for validation, and there are "
                f"{negative.size(1)}; hold out more links, or choose another metric"
            )
        self.positive, self.negative = (
            index[:, torch.randperm(index.size(1), generator=generator)]
            for index in (positive.index, negative)
        )

    def parts(self, scorer: Scorer, count: int = PARTS) -> list[float]:
        positive, negative = scorer.pairs(*self.positive), scorer.pairs(*self.negative)
        count = min(count, len(positive), len(negative))
        # Hits@K and MRR change their meaning with the number of negatives.
        stride = 1 if self.name.startswith(("hits", "mrr")) else count
        return [
            pair_metrics(positive[part::count], negative[part % stride :: stride], self.k)[
                self.name
            ]
            for part in range(count)
        ]


def _likes(held: HeldOut) -> Links:
    links = likes(held.links)
    if links.num_links == 0:
        raise ValueError("the validation links are all dislikes; hold out more links")
    return links
