import networkx as nx
import pytest
from oracle import CUSTOM, METHODS
from torch_geometric.utils import from_networkx

from pyg_jp import LinkPredictor
from pyg_jp.datasets import Elect, LastFM2K
from pyg_jp.transforms import LinkSplit

METRICS = ("precision@20", "recall@20", "ndcg@20")
#: Appendix E of the paper.
PUBLISHED = {
    (LastFM2K, "mf"): (0.0302, 0.1112, 0.0767),
    (LastFM2K, "lightgcn"): (0.0557, 0.1981, 0.1468),
    (Elect, "mf"): (0.0079, 0.0547, 0.0321),
    (Elect, "lightgcn"): (0.0157, 0.1125, 0.0652),
}


@pytest.fixture(scope="module")
def root(mirror, tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def communities():
    graph = nx.Graph(nx.planted_partition_graph(6, 25, 0.5, 0.01, seed=0).edges)
    return LinkSplit(0.1, 0.1, neg_sampling_ratio=1.0, seed=0)(from_networkx(graph))


@pytest.mark.parametrize(("dataset", "method"), PUBLISHED)
def test_untuned_presets_land_near_the_paper(root, dataset, method):
    train, val, test = dataset(root).splits(num_val=0.1)
    # MF varies by a tenth between seeds, and the paper's figures are means.
    seeds, band = (2, 0.2) if method == "mf" else (1, 0.1)
    fits = (LinkPredictor(method, seed=seed).fit(train, val) for seed in range(seeds))
    results = [fit.evaluate(test) for fit in fits]
    means = [sum(result[metric] for result in results) / seeds for metric in METRICS]
    assert means == pytest.approx(PUBLISHED[dataset, method], rel=band)


def test_line_and_deepwalk_beat_popularity_on_lastfm_without_validation(root):
    train, _, test = LastFM2K(root).splits()
    table = LinkPredictor("line").fit(train).evaluate(test, baselines=True)
    deepwalk = LinkPredictor("deepwalk").fit(train).evaluate(test)
    for metric in METRICS:
        assert min(table.loc["model", metric], deepwalk[metric]) > table.loc["popularity", metric]


@pytest.mark.parametrize("method", [*METHODS, CUSTOM])
def test_a_fit_without_validation_finds_communities(communities, method):
    train, _, test = communities
    assert LinkPredictor(method).fit(train).evaluate(test)["auc"] > 0.7


@pytest.mark.parametrize("method", METHODS)
def test_a_large_hub_does_not_make_a_preset_diverge(method):
    graph = nx.barabasi_albert_graph(2100, 2, seed=0)
    graph.add_edges_from((0, node) for node in range(1, 300))
    history = LinkPredictor(method, 16).fit(from_networkx(graph)).history
    assert history[-1]["loss"] < history[0]["loss"]


def test_tuning_tries_every_rate_with_every_depth_and_keeps_the_best(communities):
    train, val, _ = communities
    predictor = LinkPredictor("lightgcn", 8, max_steps=4).fit(train, val, tune=True)
    trials = predictor.trials
    assert trials.groupby("lr")["num_layers"].agg(set).tolist() == [{1, 3, 5}] * 5
    best = trials.loc[trials["auc"].idxmax()]
    assert all(predictor.settings[name] == best[name] for name in ("lr", "num_layers"))
