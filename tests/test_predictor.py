import copy
import inspect
import pickle
import pydoc

import graphs
import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import RandomLinkSplit

from pyg_jp import LinkPredictor, Method, read_edges
from pyg_jp.settings import MEANINGS
from pyg_jp.transforms import LinkSplit

RELATION, REVERSE = ("user", "to", "item"), ("item", "rev_to", "user")


@pytest.fixture(scope="module")
def splits():
    return LinkSplit(0.15, 0.15, neg_sampling_ratio=1.0)(graphs.tastes())


@pytest.mark.parametrize("method", ["auto", "mf", "line", "deepwalk", "lightgcn", Method(b1=1)])
def test_every_method_learns_the_tastes(method, splits):
    train, _, test = splits
    assert LinkPredictor(method, steps=60).fit(train).evaluate(test)["auc"] > 0.7


@pytest.mark.parametrize(
    "settings",
    [{"loss": "bpr"}, {"loss": "logistic"}, {"negatives": "popularity"}, {"negatives": "all"}],
)
def test_every_loss_learns_the_tastes(settings, splits):
    train, _, test = splits
    assert LinkPredictor(**settings).fit(train).evaluate(test)["auc"] > 0.75


@pytest.mark.parametrize("kind", graphs.KINDS)
def test_embeddings_give_the_scores_and_settings_repeat_the_fit(kind):
    make, options = graphs.KINDS[kind]
    options = options | {"signals": ["embedding"]}
    state, predictor = torch.get_rng_state(), LinkPredictor(steps=5, seed=3, **options).fit(make())
    (src, dst), (src_ids, dst_ids) = predictor.get_embedding(), predictor.ids
    assert_close(predictor.score(src_ids[3], dst_ids), src[3] @ dst.T)
    assert LinkPredictor(**predictor.settings).fit(make()).get_embedding()[0].equal(src)
    assert not LinkPredictor(steps=5, **options).fit(make()).get_embedding()[0].equal(src)
    assert torch.get_rng_state().equal(state)


def test_early_stopping_restores_the_best_state(splits):
    train, val, _ = splits
    predictor = LinkPredictor("mf", lr=0.3, eval_every=1).fit(train, val, metric="ndcg@5")
    curve = predictor.history.to_frame()["ndcg@5"]
    assert len(curve) == curve.idxmax() + 1 + 10
    assert predictor.evaluate(val, k=5)["ndcg@5"] == pytest.approx(curve.max())
    assert curve.iloc[-1] < curve.max()


def test_settings_repeat_a_validated_preset_without_its_validation(splits):
    predictor = LinkPredictor("mf").fit(*splits[:2])
    assert predictor.evaluate(splits[2])["auc"] > 0.7  # It did not give up while at chance.
    assert (
        LinkPredictor(**predictor.settings).fit(splits[0]).recommend().equals(predictor.recommend())
    )


def test_a_metric_that_gives_nan_is_refused(splits):
    with pytest.raises(ValueError, match="NaN"):
        LinkPredictor().fit(splits[0], metric=lambda score: float("nan"))


def test_steps_are_exact_even_when_validation_stalls(splits):
    assert len(LinkPredictor("mf", steps=70, lr=0.3).fit(*splits[:2]).history) == 70


def test_a_function_can_validate():
    values = iter([1, 3, 2, 0, 0, 0])
    predictor = LinkPredictor(eval_every=1, patience=2, signals=["embedding"])
    seen = []

    def metric(score):
        seen.append(score(torch.tensor([0]), torch.tensor([1])))
        return next(values)

    predictor.fit(graphs.communities(), metric=metric)
    assert len(predictor.history) == 4
    assert predictor.score(0, 1) == seen[1]


@pytest.mark.parametrize("options", [{}, {"split_labels": True}, {"disjoint_train_ratio": 0.3}])
def test_random_link_split_output(options):
    torch.manual_seed(0)
    data = graphs.tastes()
    train, val, test = RandomLinkSplit(edge_types=RELATION, rev_edge_types=REVERSE, **options)(data)
    predictor = LinkPredictor().fit(train, val)
    assert predictor.links.num_links == val[RELATION].num_edges
    assert predictor.evaluate(test)["recall@20"] > 0.85  # Label 0 as truth would halve it.


def test_leaks_are_refused(splits):
    data = graphs.tastes()
    train, val, _ = RandomLinkSplit(edge_types=RELATION)(data)
    with pytest.raises(ValueError, match="rev_edge_types"):
        LinkPredictor().fit(train, val)
    with pytest.raises(ValueError, match="leaks"):
        LinkPredictor(steps=1).fit(data).evaluate(splits[2])


def test_direction_is_declared():
    with pytest.raises(ValueError, match=r"to_undirected.*directed=True"):
        LinkPredictor().fit(graphs.cycle_of_blocks())


def test_empty_graph_isolated_nodes_and_self_loops():
    with pytest.raises(ValueError, match="no positive links"):
        LinkPredictor().fit(Data(edge_index=torch.empty(2, 0).long(), num_nodes=3))
    data = Data(edge_index=torch.tensor([[0, 1, 2], [1, 0, 2]]), num_nodes=4)
    with pytest.warns(UserWarning, match="1 self-loop"):
        table = LinkPredictor().fit(data).recommend()
    assert table.groupby("src").dst.agg(set).tolist() == [{2, 3}, {2, 3}, {0, 1, 3}, {0, 1, 2}]


@pytest.mark.parametrize("method", ["auto", "mf", "deepwalk"])
def test_a_complete_graph_has_nothing_to_recommend(method):
    data = Data(edge_index=(1 - torch.eye(4)).nonzero().T, num_nodes=4)
    assert LinkPredictor(method, steps=5).fit(data).recommend().empty


def test_a_user_without_links_gets_the_popular_items():
    data = HeteroData(user={"num_nodes": 31}, item={"num_nodes": 31})
    users = torch.arange(30)
    data[RELATION].edge_index = torch.stack([users.repeat(2), torch.cat([users, users * 0 + 30])])
    assert LinkPredictor().fit(data).recommend(30, k=1).dst.tolist() == [30]


def test_raw_counts_in_any_unit_do_no_harm():
    table = graphs.plays()
    counts = np.exp(np.random.default_rng(0).uniform(0, 12.7, len(table))).round()
    results = []
    for weights in (counts * 0 + 1, counts, counts * 1e-6):
        data = read_edges(table.assign(n=weights), "user", "item", weight="n")
        train, _, test = LinkSplit(0.1, 0.2)(data)
        results.append(LinkPredictor().fit(train).evaluate(test, k=10)["recall@10"])
    assert results[1] > 0.9 * results[0]  # These counts are noise, from 1 to 327,000.
    assert results[2] == pytest.approx(results[1], abs=0.01)


def test_a_heavier_link_scores_higher():
    table = graphs.plays()
    user, item = table.iloc[0]
    weights = (table.assign(n=[first] + [1] * (len(table) - 1)) for first in (1, 100))
    light, heavy = (
        LinkPredictor().fit(read_edges(t, "user", "item", weight="n")).score(user, item)
        for t in weights
    )
    assert heavy > light


@pytest.mark.parametrize("settings", [{"method": "mf", "lr": 1e3}, {"lr": 1e5}, {"lr": 1e30}])
@pytest.mark.parametrize("parts", [1, 2])
def test_divergence_names_the_rate_and_leaves_no_model(settings, parts, splits):
    predictor = LinkPredictor(**settings)
    with pytest.raises(FloatingPointError, match=f"lr={settings['lr']:g}".replace("+", r"\+")):
        predictor.fit(*splits[:parts])
    with pytest.raises(RuntimeError, match="not fitted"):
        predictor.evaluate(splits[2])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "gcn"}, "'lightgcn'"),
        ({"num_layer": 2}, "Did you mean num_layers"),
        ({"loss": "hinge"}, "'softmax'"),
        ({"lr": -1}, "lr must"),
        ({"embedding_dim": 0}, "embedding_dim must"),
        ({"steps": 2.5}, "steps must"),
        ({"negative_dims": 65}, "negative_dims must"),
        ({"device": "cuda:99"}, "no GPU"),
        ({"method": "mf", "norm": "row"}, "norm"),
    ],
)
def test_bad_settings_are_refused_at_construction(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        LinkPredictor(**settings)


def test_a_fit_beyond_memory_is_refused_with_the_estimate():
    data = Data(edge_index=torch.tensor([[0, 1], [1, 0]]), num_nodes=2 * 10**9)
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB.*embedding_dim"):
        LinkPredictor().fit(data)


def test_progress_shows_on_a_terminal_only(splits, capsys, monkeypatch):
    monkeypatch.setattr("pyg_jp.signals.embedding.loop.BAR_DELAY", 0)
    LinkPredictor(steps=2).fit(splits[0])
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    LinkPredictor(steps=2).fit(splits[0])
    assert "0/2" in capsys.readouterr().err


def test_copies_serve_alike(splits):
    predictor = LinkPredictor(steps=3).fit(splits[0])
    for twin in (copy.deepcopy(predictor), pickle.loads(pickle.dumps(predictor))):
        assert twin.recommend().equals(predictor.recommend())


def test_help_and_completion_show_every_setting():
    parameters, text = inspect.signature(LinkPredictor).parameters, pydoc.render_doc(LinkPredictor)
    for name, meaning in MEANINGS.items():
        assert name in parameters and f"{name}: {meaning[:20]}" in text


def test_a_later_table_is_read_like_the_first(tmp_path):
    table = graphs.plays().map(lambda name: int(name[1:]))
    predictor = LinkPredictor(steps=5).fit(read_edges(table))
    first, second = predictor.recommend(0, k=2).dst
    (tmp_path / "later.csv").write_text(f"item,user\n{second},0\n{first},999\n")
    later = predictor.read_edges(tmp_path / "later.csv")
    with pytest.warns(UserWarning, match="1 of 2 links for unknown ids"):
        assert predictor.evaluate(later)["mrr@20"] == 0.5
    known = predictor.update(later).links.to_frame()
    assert known[known.src == 999].dst.tolist() == [first]
