import graphs
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.datasets import Elect, LastFM2K
from pyg_jp.transforms import LinkSplit

GENERATED = {
    "hubs": lambda: graphs.from_networkx(nx.barabasi_albert_graph(600, 4, seed=0)),
    "communities": lambda: graphs.blocks(np.eye(5) * 0.1 + 0.003, 100),
    "unlike": lambda: graphs.blocks(np.eye(4)[[1, 0, 3, 2]] * 0.1, 100),
}


@pytest.mark.parametrize("kind", GENERATED)
def test_the_default_beats_resource_allocation(kind):
    train, _, test = LinkSplit(0.0, 0.15, neg_sampling_ratio=1.0)(GENERATED[kind]())
    auc = LinkPredictor().fit(train).evaluate(test, baselines=True)["auc"]
    assert auc["model"] > max(auc["resource_allocation"], 0.6)


def test_directed_links_outrank_their_reverses():
    train, _, test = LinkSplit(0.0, 0.15, directed=True)(graphs.cycle_of_blocks())
    predictor, (u, v) = LinkPredictor(directed=True).fit(train), test.edge_label_index
    scores = torch.cat([predictor.score(u, v), predictor.score(v, u)])
    assert roc_auc_score([1] * len(u) + [0] * len(u), scores) > 0.95


def test_scores_tell_the_sign():
    train, _, test = LinkSplit(0.0, 0.2)(graphs.two_camps())
    predictor = LinkPredictor().fit(train)
    expected = roc_auc_score(test.edge_label_weight > 0, predictor.score(*test.edge_label_index))
    assert predictor.evaluate(test)["sign_auc"] == pytest.approx(expected)
    assert expected > 0.95


def test_recall_on_lastfm_with_and_without_play_counts(mirror, tmp_path):
    for weighted, least in ((False, 0.278), (True, 0.27)):
        train, _, test = LastFM2K(tmp_path, weighted=weighted).splits()
        assert LinkPredictor().fit(train).evaluate(test)["recall@20"] >= least


def test_recall_on_elect(mirror, tmp_path):
    train, _, test = Elect(tmp_path).splits()
    assert LinkPredictor().fit(train).evaluate(test)["recall@20"] >= 0.138


def test_noisy_links_get_a_shorter_and_gentler_fit():
    def settings(links_each, **given):
        rng = np.random.default_rng(0)
        table = {"user": np.arange(400).repeat(links_each)}
        table["item"] = rng.integers(400, size=400 * links_each)
        found = LinkPredictor(**given).fit(read_edges(pd.DataFrame(table))).settings
        return found["max_steps"], found["lr"]

    assert settings(4) == (8, 0.13) and settings(40) == (12, 0.2)
    assert settings(4, max_steps=20) == (20, 0.2)
