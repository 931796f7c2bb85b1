"""Baselines cost about as much as the model's own evaluation, counted in multiplications."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.evaluation import baselines
from pyg_jp.transforms import LinkSplit

ITEMS, DIM = 100, 64


@pytest.fixture
def work(monkeypatch):
    """The multiplications of a baseline with sparse and with dense factors, and the model's."""
    counts, matmul, times_dense = {}, sp.csr_array.__matmul__, baselines.times_dense

    def sparse_product(a, b):
        counts["sparse"] += int(np.diff(b.tocsr().indptr)[a.indices].sum())
        return matmul(a, b)

    def dense_product(a, x):
        counts["dense"] += a.nnz * x.shape[1]
        return times_dense(a, x)

    def work(users):
        # Most users share the popular items, so that two links reach nearly everyone.
        items = (np.random.default_rng(0).random(users * 12) ** 2 * ITEMS).astype(int)
        plays = pd.DataFrame({"user": np.arange(users).repeat(12), "item": items})
        train, _, test = LinkSplit(0.0, 0.2)(read_edges(plays))
        predictor = LinkPredictor(steps=1, embedding_dim=DIM, signals=["embedding"]).fit(train)
        counts.update(sparse=0, dense=0)
        with monkeypatch.context() as patch:
            patch.setattr(sp.csr_array, "__matmul__", sparse_product)
            patch.setattr(baselines, "times_dense", dense_product)
            report = predictor.evaluate(test, baselines=True)
        model, compared = report.sources["model"] * ITEMS * DIM, len(report) - 1
        return counts["sparse"] / compared, counts["dense"] / compared, model

    return work


def test_ten_times_the_links_take_ten_times_the_work(work):
    (*small, _), (*large, model) = work(300), work(3000)
    assert 0 < sum(large) < 15 * sum(small)
    assert sum(large) < model


def test_with_many_items_the_slow_sparse_products_stay_below_the_models_work(work, monkeypatch):
    monkeypatch.setattr(baselines, "CHUNK", ITEMS**2 // 2)  # Too many to join them in advance.
    sparse, dense, model = work(1000)
    assert 0 < sparse < model and 0 < dense < 2 * model


def test_on_a_large_graph_no_baseline_scores_whole_rows(monkeypatch):
    chance = np.arange(1, 3001) ** -0.8
    items = np.random.default_rng(0).choice(3000, 60_000, p=chance / chance.sum())
    plays = pd.DataFrame({"user": np.arange(3000).repeat(20), "item": items})
    train, _, test = LinkSplit(0.0, 0.1)(read_edges(plays))
    predictor = LinkPredictor(signals="popularity").fit(train)
    with monkeypatch.context() as patch:
        patch.setattr(baselines, "EXACT", 2**62)
        exact = predictor.evaluate(test, baselines=True)["recall@20"]
    monkeypatch.delattr(baselines.Baseline, "_walk")
    assert predictor.evaluate(test, baselines=True)["recall@20"].tolist() == pytest.approx(
        exact.tolist(), rel=0.02
    )
