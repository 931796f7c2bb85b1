import graphs
import pandas as pd
import pytest
import torch

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.data.pyg.edges import links_of
from pyg_jp.datasets import LastFM2K
from pyg_jp.signals.embedding.decay import noise_edge
from pyg_jp.transforms import LinkSplit


def table(linked):
    return read_edges(pd.DataFrame(linked.nonzero().numpy(), columns=["user", "item"]))


def chance(shape, density):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0)) < density


def second_singular_value(linked):
    a = linked.double()
    return float(torch.linalg.svdvals(a / (a.sum(1, True) * a.sum(0)).sqrt())[1])


@pytest.mark.parametrize(
    ("shape", "density"), [((600, 600), 0.04), ((1500, 200), 0.1), ((200, 300), 0.7)]
)
def test_the_edge_is_that_of_a_random_graph(shape, density):
    linked = chance(shape, density)
    expected = second_singular_value(linked)
    assert noise_edge(links_of(table(linked))) == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize(("share", "survives"), [(0.8, True), (1.25, False)])
def test_a_taste_survives_below_its_threshold_only(share, survives):
    same = torch.arange(200)[:, None] % 2 == torch.arange(200) % 2
    linked = chance(same.shape, torch.where(same, 0.6, 0.2))
    s = second_singular_value(linked)
    threshold = s * ((1 + s + s**2) / 3) ** 2
    predictor = LinkPredictor(num_layers=2, weight_decay=share * threshold, steps=200, lr=0.03)
    users, items = (torch.tensor(ids) for ids in predictor.fit(table(linked)).ids)
    left, right = predictor.get_embedding()
    scores, same = left @ right.T, same[users][:, items]
    gap = scores[same].mean() - scores[~same].mean()
    assert gap > 0.1 if survives else abs(gap) < 0.01


@pytest.mark.parametrize("linked", [torch.ones(1, 1), torch.ones(4, 5), torch.eye(6)])
def test_extreme_graphs_get_a_usable_decay(linked):
    assert 0 < LinkPredictor(steps=2).fit(table(linked)).settings["weight_decay"] < 0.5


def test_the_decay_follows_given_settings_unless_it_is_given():
    def decay(**given):
        return LinkPredictor(steps=0, **given).fit(graphs.tastes()).settings["weight_decay"]

    assert decay(num_layers=1) > decay(num_layers=3) > decay(num_layers=3, loss="bpr")
    assert decay(num_layers=1, weight_decay=0.123) == 0.123


def test_an_update_moves_the_decay_to_that_of_the_grown_graph():
    plays = graphs.plays(users=200, items=150).sample(frac=1, random_state=0)
    first, rest = read_edges(plays[:600]), read_edges(plays[600:])
    grown = LinkPredictor(steps=2).fit(first)
    before = grown.settings
    retrained = LinkPredictor(steps=0, num_layers=before["num_layers"]).fit(read_edges(plays))
    after = grown.update(rest, steps=2).settings["weight_decay"]
    assert after == pytest.approx(retrained.settings["weight_decay"], rel=0.1)
    assert after < before["weight_decay"] / 5
    assert LinkPredictor(**before).fit(first).update(rest, steps=2).settings == before


def test_many_small_updates_move_the_decay_as_one_large_one_does():
    plays = graphs.plays(users=120, items=90).sample(frac=1, random_state=0)
    once, often = (LinkPredictor(steps=0).fit(read_edges(plays[:1500])) for _ in range(2))
    before = once.settings["weight_decay"]
    once.update(read_edges(plays[1500:1700]), steps=0)
    for start in range(1500, 1700, 4):
        often.update(read_edges(plays[start : start + 4]), steps=0)
    after = often.settings["weight_decay"]
    assert after == pytest.approx(once.settings["weight_decay"], rel=0.01) and after < 0.9 * before


def test_trials_on_held_out_links_hand_back_the_decay_for_all():
    tuned = LinkPredictor(steps=1).fit(graphs.tastes(), tune=1)
    default = LinkPredictor(steps=0).fit(graphs.tastes()).settings["weight_decay"]
    assert tuned.settings["weight_decay"] == pytest.approx(default, rel=1e-3)


@pytest.mark.parametrize("given", [{}, {"weight_decay": 0.05}])
def test_tuning_gives_each_depth_its_own_decay(given, monkeypatch):
    moves = [[lambda _: {"num_layers": 1}]]
    monkeypatch.setattr("pyg_jp.model.tuning._moves", lambda _: moves)
    train, val, _ = LinkSplit(0.2, 0.0)(graphs.tastes())
    trials = LinkPredictor(steps=2, **given).fit(train, val, tune=True).trials
    assert trials.num_layers[1] == 1
    if given:
        assert "weight_decay" not in trials
    else:
        expected = LinkPredictor(steps=0, num_layers=1).fit(train).settings["weight_decay"]
        assert trials.weight_decay[1] == pytest.approx(expected, rel=0.1)


def test_a_sparse_graph_gains_over_the_settings_of_an_average_one(mirror, tmp_path):
    train, _, test = LinkSplit(0.0, 0.75, seed=1)(LastFM2K(tmp_path).splits()[0])
    ours, fixed = (
        LinkPredictor(signals=["embedding"], **given).fit(train).evaluate(test)["recall@20"]
        for given in ({}, {"num_layers": 3, "weight_decay": 0.06})
    )
    assert ours > 1.25 * fixed
