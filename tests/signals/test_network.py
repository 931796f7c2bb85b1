"""The pair terms, and the network that reads them."""

import functools
import math
from dataclasses import replace

import graphs
import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.testing import assert_close

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.model.examples import Examples
from pyg_jp.model.network import Recipe, fit_network
from pyg_jp.ops.csr import row_overlaps
from pyg_jp.scorers.mask import Mask
from pyg_jp.transforms import LinkSplit


@functools.cache
def model():
    graph = nx.powerlaw_cluster_graph(1500, 4, 0.8, seed=0)
    train, _, test = LinkSplit(0, 0.1)(graphs.from_networkx(graph))
    predictor = LinkPredictor().fit(train)
    assert predictor.fitted.combiner.network is not None
    return predictor, train, test


def test_overlaps_are_those_of_dense_rows():
    a, b = (sp.random_array((20, 30), density=0.3, rng=s, dtype=np.float32).tocsr() for s in (0, 1))
    i, j = np.random.default_rng(0).integers(20, size=(2, 300))
    products = a.toarray()[i] * b.toarray()[j]
    expected = np.stack([(products > 0).sum(1), products.sum(1), products.max(1)])
    assert row_overlaps(a, b, i, j) == pytest.approx(expected, rel=1e-5)


def test_pair_terms_are_networkxs():
    graph = nx.disjoint_union(nx.karate_club_graph(), nx.path_graph(3))
    terms = (
        LinkPredictor(steps=1)
        .fit(graphs.from_networkx(graph))
        .fitted.pipeline.pair_terms()["paths"]
    )
    for u, v, allocation in nx.resource_allocation_index(graph, [(0, 33), (9, 1), (4, 35)]):
        row = dict(
            zip(terms.names, terms.pairs(*torch.tensor([[u], [v]]))[0].tolist(), strict=True)
        )
        assert math.expm1(row["two links count"]) == pytest.approx(
            len(nx.common_neighbors(graph, u, v))
        )
        assert math.expm1(row["two links sum"]) == pytest.approx(1000 * allocation, rel=1e-4)
        assert math.expm1(row["higher degree"]) == pytest.approx(
            max(graph.degree[u], graph.degree[v])
        )
        assert row["same component"] == nx.has_path(graph, u, v)


def examples(bend, seed=0):
    """Links are drawn by a softmax over the first term, plus `bend` times the second's square."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(2, 1500, 41)).astype(np.float32)
    noise = rng.gumbel(size=x.shape[1:])
    order = (2 * x[0] + bend * x[1] ** 2 + noise).argsort(1)
    x = np.take_along_axis(x, order[None], axis=2)
    zeros = np.zeros((1500, 40), np.float32)
    return Examples(
        x[..., -1], np.arange(1500), x[..., :-1], zeros, zeros[:, 0], x[..., 20], x[:, :0, 0]
    )


def test_a_network_is_kept_only_where_the_sum_misses_something():
    needless = [fit_network(examples(0, s), np.array([2.0, 0]), 0, Recipe()) for s in range(10)]
    assert needless.count(None) > 5  # The check is statistical, so noise passes it now and then.
    x = torch.randn(2, 1000, generator=torch.Generator().manual_seed(0))
    for kept in filter(None, needless):
        assert np.corrcoef(2 * x[0] + kept(x), x[0])[0, 1] > 0.99
    network = fit_network(examples(1), np.array([2.0, 0]), 0, Recipe())
    low, middle, high = network(torch.tensor([[0, -2.0], [0, 0], [0, 2]]).T)
    assert min(low, high) > middle + 1


def test_it_ranks_better_than_the_sum():
    predictor, train, test = model()
    alone = LinkPredictor(network=False).fit(train)
    assert alone.fitted.combiner.network is None
    assert predictor.evaluate(test)["ndcg@20"] > alone.evaluate(test)["ndcg@20"]


def test_scores_are_symmetric_agree_with_lists_and_add_up(tmp_path):
    predictor = model()[0]
    lists = predictor.recommend(k=5)
    assert_close(
        predictor.score(lists.dst, lists.src), torch.tensor(lists.score), rtol=0, atol=1e-3
    )
    src, dst, _, score = lists.iloc[77]
    reasons = predictor.explain(src, dst)
    assert "network" in set(reasons.signal) and reasons.contribution.sum() == pytest.approx(
        score, abs=1e-3
    )
    predictor.save(tmp_path / "model")
    assert LinkPredictor.load(tmp_path / "model").recommend(k=5).equals(lists)


def test_lists_are_those_from_scoring_everything():
    fitted, src = model()[0].fitted, torch.arange(0, 1500, 3)
    mask = Mask.of(fitted.known.of(src, own=True), (len(src), 1500))
    ours, exact = fitted.scorer.top(src, 20, mask)[1], mask.top_k(fitted.scorer.rows, src, 20)[1]
    assert (ours[:, :, None] == exact[:, None]).any(2).float().mean() > 0.99


@pytest.mark.parametrize(
    ("file", "options"),
    [("chameleon_edges.csv", {"bipartite": False}), ("college_messages.txt", {"directed": True})],
)
def test_real_lists_are_those_from_scoring_everything(mirror, file, options):
    """Here the network raises nodes without links, and others far down the sum's order."""
    directed = "directed" in options
    train, _, _ = LinkSplit(0, 0.1, directed=directed)(
        read_edges(mirror / "networks" / file, **options)
    )
    fitted = LinkPredictor(seed=1, directed=directed).fit(train).fitted
    src = torch.arange(0, fitted.links.src.size, 2)
    mask = Mask.of(fitted.known.of(src, own=True), (len(src), fitted.links.dst.size))
    ours, exact = fitted.scorer.top(src, 20, mask)[1], mask.top_k(fitted.scorer.rows, src, 20)[1]
    assert (ours[:, :, None] == exact[:, None]).any(2).float().mean() > 0.985


def test_it_is_fitted_where_gradients_are_off():
    with torch.inference_mode():
        assert LinkPredictor().fit(model()[1]).fitted.combiner.network is not None


def test_it_does_not_raise_nodes_that_only_their_features_place():
    graph = nx.powerlaw_cluster_graph(1500, 2, 0.8, seed=0)
    data = graphs.from_networkx(graph)
    x = torch.randn(1500, 16, generator=torch.Generator().manual_seed(0))
    x = x + torch.tensor(nx.to_numpy_array(graph), dtype=torch.float32) @ x
    data.x, data.num_nodes = torch.cat([x, x[:300]]), 1800  # Twins without links.
    fitted = LinkPredictor().fit(data).fitted
    src, cold = torch.arange(300), torch.arange(1500, 1800)
    scorer, (least, most) = fitted.scorer, fitted.combiner.usual
    unlimited = replace(scorer, bounds=None).pairs(src, cold) - scorer.blend.pairs(src, cold)
    correction = scorer.pairs(src, cold) - scorer.blend.pairs(src, cold)
    assert unlimited.max() > most
    assert_close(correction, unlimited.clamp(least, most), rtol=0, atol=1e-4)
    assert_close(scorer.pairs(cold, src), scorer.pairs(src, cold), rtol=0, atol=1e-4)


def test_it_does_not_rule_out_items_without_links(mirror):
    """An eighth of these test links lead to one, of which the network has seen none."""
    plays = read_edges(mirror / "hetrec_lastfm/user_artists.dat", weight="weight")
    train, _, test = LinkSplit(0, 0.1, neg_sampling_ratio=1.0)(plays)
    predictor, alone = (LinkPredictor(network=one).fit(train) for one in (True, False))
    assert predictor.fitted.combiner.network is not None
    assert predictor.evaluate(test)["auc"] > alone.evaluate(test)["auc"]


def test_signs_of_pairs_that_have_yet_to_meet(mirror):
    trust = read_edges(mirror / "bitcoin/soc-sign-bitcoinalpha.csv", weight=2, directed=True)
    train, _, test = LinkSplit(0.1, 0.2, directed=True, keep_reciprocal=True)(trust)
    assert LinkPredictor(directed=True).fit(train).evaluate(test)["sign_auc"] > 0.88


def test_it_keeps_dislikes_below_likes(mirror):
    train, _, test = LinkSplit(0, 0.1)(
        read_edges(mirror / "movielens/ratings.csv", rating="rating")
    )
    predictor, alone = (LinkPredictor(network=one).fit(train) for one in (True, False))
    assert predictor.fitted.combiner.network is not None
    assert predictor.evaluate(test)["sign_auc"] > alone.evaluate(test)["sign_auc"] - 0.01
