"""The default is never worse than a simple rule."""

import graphs
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from pyg_jp import JustPropagate, LinkPredictor, read_edges
from pyg_jp.model import weights
from pyg_jp.model.examples import Examples
from pyg_jp.signals.base import Term
from pyg_jp.transforms import LinkSplit


def typed(**lists):
    rows = [(user, item) for user, items in lists.items() for item in items]
    return read_edges(pd.DataFrame(rows, columns=["user", "item"]))


@given(seed=st.integers(0, 2**31))
def test_the_better_supported_item_comes_first(seed):
    table = LinkPredictor(seed=seed).fit(typed(a="xyz", b="xy", c="x")).recommend("c")
    assert table.dst.tolist() == ["y", "z"] and table.score.min() > 0.1


@given(
    sizes=st.lists(st.tuples(st.integers(2, 5), st.integers(2, 5)), min_size=2, max_size=3),
    seed=st.integers(0, 999),
)
def test_whoever_lacks_one_item_of_their_circle_gets_it(sizes, seed):
    lists = {
        f"u{circle}.{user}": [f"i{circle}.{item}" for item in range(user == 0, items)]
        for circle, (users, items) in enumerate(sizes)
        for user in range(users)
    }
    predictor = LinkPredictor(seed=seed).fit(typed(**lists))
    for circle in range(len(sizes)):
        assert predictor.recommend(f"u{circle}.0", k=1).dst.item() == f"i{circle}.0"


@given(sizes=st.lists(st.integers(3, 6), min_size=2, max_size=3), seed=st.integers(0, 999))
def test_the_two_strangers_in_a_circle_of_friends_are_introduced(sizes, seed):
    graph = nx.disjoint_union_all(map(nx.complete_graph, sizes))
    graph.remove_edge(0, 1)
    assert LinkPredictor(seed=seed).fit(graphs.from_networkx(graph)).recommend(0).dst[0] == 1


def by_rank(users, items, each):
    chance = 1 / np.arange(1, items + 1)
    drawn = np.random.default_rng(0).choice(items, users * each, p=chance / chance.sum())
    return pd.DataFrame({"user": np.arange(users).repeat(each), "item": drawn}).drop_duplicates()


def with_an_item_for_all():
    table = by_rank(2000, 300, 2)
    return read_edges(pd.concat([table, table.assign(item=300)]))


def mostly_dislikes():
    table = by_rank(1500, 200, 25)
    signs = np.where(np.random.default_rng(0).random(len(table)) < 0.9, -1, 1)
    return read_edges(table.assign(sign=signs), weight="sign")


POPULAR = {
    "few items": lambda: read_edges(by_rank(5000, 30, 3)),
    "few users": lambda: read_edges(by_rank(30, 5000, 600)),
    "an item for all": with_an_item_for_all,
    "dislikes": mostly_dislikes,
    "hubs": lambda: graphs.from_networkx(nx.barabasi_albert_graph(5900, 3, seed=0)),
}


@pytest.mark.parametrize("case", POPULAR)
def test_where_only_popularity_counts_it_is_matched(case):
    train, _, test = LinkSplit(0.0, 0.2)(POPULAR[case]())
    table = LinkPredictor(embedding_dim=16).fit(train).evaluate(test, 10, ["popularity"])
    assert table["recall@10"]["model"] > 0.95 * table["recall@10"]["popularity"]


def test_two_ratings_a_user_match_popularity(mirror):
    ratings, recalls = pd.read_csv(mirror / "movielens/ratings.csv"), []
    for seed in range(3):
        table = ratings.sample(frac=1, random_state=seed)
        first = table.groupby("userId").cumcount() < 2
        predictor = LinkPredictor(seed=seed).fit(read_edges(table[first]))
        with pytest.warns(UserWarning, match="unknown ids"):
            result = predictor.evaluate(read_edges(table[~first]), baselines=["popularity"])
        recalls.append(result["recall@20"])
    mean = pd.DataFrame(recalls).mean()
    assert mean["model"] > 0.98 * mean["popularity"]


@pytest.mark.parametrize("kind", ["undirected", "signed"])
def test_an_undirected_score_is_symmetric(kind):
    data = graphs.KINDS[kind][0]()
    data.x = torch.randn(data.num_nodes, 5, generator=torch.Generator().manual_seed(0))
    data.time = data.edge_index.prod(0) % 31
    predictor = LinkPredictor(steps=8).fit(data)
    for term in predictor.fitted.pipeline.terms.values():
        rows = term.build().rows(torch.arange(data.num_nodes))
        assert_close(rows, rows.T, atol=1e-4, rtol=1e-4)


def test_the_explanation_shows_each_signals_share():
    predictor = LinkPredictor().fit(graphs.tastes())
    (src, dst), shares = predictor.get_embedding(), predictor.explain("u0", predictor.ids[1][9])
    shares = shares.groupby("signal").contribution.sum()
    assert set(shares.index) - {"activity"} == {
        name for name, weight in predictor.blend.items() if weight
    }
    expected = predictor.blend["embedding"] * float(src[0] @ dst[9])
    assert shares["embedding"] == pytest.approx(expected, abs=1e-4)


def test_the_fit_ends_on_every_link_and_in_one_run(monkeypatch):
    real, seen = JustPropagate.step, []

    def step(self, graph, **options):
        seen.append(len(graph.pairs.src))
        return real(self, graph, **options)

    monkeypatch.setattr(JustPropagate, "step", step)
    total = LinkPredictor(steps=8).fit(graphs.tastes()).links.num_links
    assert seen[6:] == [total] * 2 and 0.75 * total < seen[0] == seen[5] < total


def test_with_val_nothing_more_is_held_out_and_paths_need_no_training():
    train, val, _ = LinkSplit(0.2, 0.0)(graphs.tastes())
    blend, alone = (
        LinkPredictor(steps=5, signals=signals, num_layers=3, eval_every=5).fit(train, val)
        for signals in ("auto", "embedding")
    )
    assert_close(blend.get_embedding(), alone.get_embedding())
    assert alone.blend == {"embedding": 1.0}
    paths = LinkPredictor(signals=["paths"]).fit(train)
    assert (paths.blend, paths.history) == ({"paths": 1.0}, [])


def test_the_weights_minimise_their_loss_as_autograd_has_it(monkeypatch):
    monkeypatch.setattr(weights, "ROUNDS", 1)
    rng = np.random.default_rng(0)
    negatives = rng.normal(size=(3, 20, 9)).astype(np.float32)
    links = (rng.normal(size=(3, 60)) + np.c_[[2, 0.5, -1]]).astype(np.float32)
    source, log_counts = np.arange(60) % 20, rng.random((20, 9), np.float32)
    non_link = np.zeros((3, 1), np.float32)
    examples = Examples(links, source, negatives, log_counts, np.zeros(60), non_link, links[:, :0])
    ours = torch.tensor(weights.fit_weights([Term("", None, 0.5)] * 3, examples, 0))

    w = ours.float().requires_grad_()
    totals = (
        torch.einsum("t,tsn->sn", w, torch.tensor(negatives)) + torch.tensor(log_counts)
    ).logsumexp(1)
    scores, softplus = w @ torch.tensor(links), torch.nn.functional.softplus
    loss = softplus(totals[source] - scores).mean() + softplus(-scores).mean()
    (loss + (10 / 60) ** 2 * (w - 0.5).square().sum()).backward()
    assert w.grad[:2].abs().max() < 0.01  # The logistic part is read on a sample.
    assert ours[2] == 0 and w.grad[2] > 0


def test_probabilities_are_calibrated():
    data = graphs.tastes(users=600, items=300)
    train, _, test = LinkSplit(0.0, 0.1, neg_sampling_ratio=3.0)(data)
    predictor, store = LinkPredictor(steps=20).fit(train), test["to"]
    ids = (
        np.array(own)[rows] for own, rows in zip(predictor.ids, store.edge_label_index, strict=True)
    )
    chance = predictor.predict_proba(*ids, base_rate=0.25)
    for part in (chance < 0.3, chance >= 0.3):
        assert abs(chance[part].mean() - store.edge_label[part].mean()) < 0.04
    with pytest.raises(ValueError, match="held-out links"):
        LinkPredictor().fit(typed(a="xy", b="x")).predict_proba("b", "y")


def test_a_history_of_childrens_films_gets_more_than_blockbusters(mirror):
    genres = pd.read_csv(mirror / "movielens/movies.csv", dtype=str).set_index("movieId").genres
    predictor = LinkPredictor().fit(read_edges(mirror / "movielens/ratings.csv"))
    films = predictor.recommend(history=["1", "3114", "2355"], k=5).dst
    assert genres[films].str.contains("Children").sum() >= 2
