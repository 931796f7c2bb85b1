"""A scorer's quality on held-out links, alone or beside baselines."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch

from pyg_jp.data.labels import HeldOut
from pyg_jp.data.links import Links
from pyg_jp.data.neighbours import Neighbours
from pyg_jp.evaluation.baselines import Baseline
from pyg_jp.evaluation.metrics import RANKING, pair_metrics, ranking_metrics
from pyg_jp.ranking import rank
from pyg_jp.scorers.base import Scorer


def report(
    scorer: Scorer, held: HeldOut, trained: Links, k: int, max_sources: int | None = None
) -> dict[str, float]:
    """Every metric that the held-out links allow."""
    likes, dislikes = held.links.likes(), held.links.dislikes()
    truth, result = Neighbours(likes), dict[str, float]()
    sources = truth.sources(max_sources, torch.Generator().manual_seed(0))
    if likes.num_links:
        _, predicted = rank(scorer, sources, Neighbours(held.known), k)
        result |= ranking_metrics(predicted, truth.of(sources), truth.width, k, list(RANKING))
    if likes.num_links and held.negatives is not None:
        result |= pair_metrics(scorer.pairs(*likes.index), scorer.pairs(*held.negatives), k)
    if likes.num_links and dislikes.num_links:
        signs = pair_metrics(scorer.pairs(*likes.index), scorer.pairs(*dislikes.index), k)
        result["sign_auc"] = signs["auc"]
    counts = {"sources": len(sources), "cold_links": _count_cold(held.links, trained)}
    return result | counts | {"links": held.links.num_links, "unknown_links": held.unknown}


def beside_baselines(
    scorer: Scorer, names: Sequence[str], held: HeldOut, trained: Links, *options: Any
) -> pd.DataFrame:
    scorers = {"model": scorer} | {name: Baseline(name, trained) for name in names}
    rows = {name: report(one, held, trained, *options) for name, one in scorers.items()}
    return pd.DataFrame.from_dict(rows, orient="index")


def _count_cold(held: Links, trained: Links) -> int:
    """The held-out links with an end that had no training link."""
    seen_src, seen_dst = (degree > 0 for degree in trained.degrees())
    if trained.kind != "bipartite":
        seen_src = seen_dst = seen_src | seen_dst
    return int((~seen_src[held.index[0]] | ~seen_dst[held.index[1]]).sum())
