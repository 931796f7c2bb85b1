"""Feeds rankings to PyG's metrics, and pair scores to scikit-learn's."""

from collections.abc import Sequence
from typing import Any

import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor
from torch_geometric import metrics

RANKING = {
    "recall": metrics.LinkPredRecall,
    "ndcg": metrics.LinkPredNDCG,
    "precision": metrics.LinkPredPrecision,
    "map": metrics.LinkPredMAP,
    "hit_ratio": metrics.LinkPredHitRatio,
    "mrr": metrics.LinkPredMRR,
}


def ranking_metrics(
    predicted: Tensor, truth: Tensor, width: int, k: int, names: list[str]
) -> dict[str, float]:
    """Means over the rows of ``predicted``. ``truth`` holds (row, destination) columns."""
    # PyG would take -1 for the last item of the row above. `width` is no one's item.
    padded = torch.full((len(predicted), min(k, width)), width)
    padded[:, : predicted.size(1)] = predicted.where(predicted >= 0, width)
    collection = metrics.LinkPredMetricCollection(
        {name: _local(RANKING[name](padded.size(1))) for name in names}
    )
    collection.update(padded, truth)
    values = {name: float(value) for name, value in collection.compute().items()}
    if "precision" in values:  # Places beyond the last destination are misses.
        values["precision"] *= padded.size(1) / k
    return {f"{name}@{k}": values[name] for name in names}


def catalogue_metrics(predicted: Tensor, degree: Tensor, k: int) -> dict[str, float]:
    """The share of the destinations that the lists hold, and their mean number of links."""
    # As one list, so that the padding of short ones counts for nothing.
    listed, truth = predicted[predicted >= 0][None], torch.empty(2, 0, dtype=torch.long)
    if listed.numel() == 0:
        return {}
    measures = {
        "coverage": metrics.LinkPredCoverage(listed.numel(), len(degree)),
        "popularity": metrics.LinkPredAveragePopularity(listed.numel(), degree.double()),
    }
    for measure in measures.values():
        measure.update(listed, truth)
    return {f"{name}@{k}": float(_local(measure).compute()) for name, measure in measures.items()}


def pair_metrics(positive: Tensor, negative: Tensor, k: int) -> dict[str, float]:
    """AUC and AP, with Hits@K and MRR as OGB defines them, each link against all negatives."""
    positive, negative = positive.cpu().contiguous(), negative.cpu().sort().values
    scores = torch.cat([positive, negative]).numpy()
    labels = (torch.arange(len(scores)) < len(positive)).numpy()
    above = len(negative) - torch.searchsorted(negative, positive, right=True)
    not_below = len(negative) - torch.searchsorted(negative, positive)
    result = {
        "auc": float(roc_auc_score(labels, scores)),
        "ap": float(average_precision_score(labels, scores)),
        "mrr": float((1 / (1 + (above + not_below) / 2)).mean()),
    }
    if len(negative) >= k:  # With fewer, every link would be a hit.
        result[f"hits@{k}"] = float((not_below < k).double().mean())
    return result


def ranks_among(links: Tensor, negatives: Tensor) -> Tensor:
    """Each link's rank among its own row of negatives. As in OGB, a tie takes its mean rank."""
    above, not_below = negatives > links[:, None], negatives >= links[:, None]
    return 1 + (above.sum(1) + not_below.sum(1)) / 2


def rank_metrics(ranks: Tensor, ks: Sequence[int]) -> dict[str, float]:
    hits = {f"hits@{k}": float((ranks <= k).double().mean()) for k in ks}
    return {"mrr": float(ranks.double().reciprocal().mean())} | hits


def _local(metric: Any) -> Any:
    """With torchmetrics installed, ``compute`` would wait for every process and pool them."""
    metric.distributed_available_fn = lambda: False
    return metric
