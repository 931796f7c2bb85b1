import graphs
import pytest

from pyg_jp import LinkPredictor
from pyg_jp.data.pyg.edges import links_of
from pyg_jp.model import defaults
from pyg_jp.transforms import LinkSplit


def test_without_val_it_refits_on_every_link():
    data = graphs.communities()
    predictor = LinkPredictor(steps=10).fit(data, tune=5, metric="ap")
    assert list(predictor.trials.columns[-2:]) == ["ap", "chosen"]
    assert (len(predictor.trials), predictor.trials.chosen.sum()) == (5, 1)
    assert predictor.links.num_links == links_of(data).num_links
    again = LinkPredictor(**predictor.settings).fit(data)
    assert again.get_embedding()[0].equal(predictor.get_embedding()[0])


def test_it_repairs_a_wrong_default_and_leaves_given_settings_alone(monkeypatch):
    real = defaults._plain
    monkeypatch.setattr(defaults, "_plain", lambda *given: real(*given) | {"negative_dims": 0})
    train, val, test = LinkSplit(0.2, 0.1, neg_sampling_ratio=1.0)(graphs.KINDS["unlike"][0]())
    given = {"num_layers": 2, "signals": ["embedding"]}
    default = LinkPredictor(**given).fit(train, val)
    tuned = LinkPredictor(**given).fit(train, val, tune=True)
    assert (tuned.settings["negative_dims"], tuned.settings["num_layers"]) == (32, 2)
    assert "num_layers" not in tuned.trials
    assert tuned.evaluate(test)["auc"] > default.evaluate(test)["auc"] + 0.1


def test_a_trial_is_judged_as_a_part_of_the_blend():
    train, val, _ = LinkSplit(0.2, 0.0)(graphs.tastes())
    tuned = LinkPredictor(steps=1, lr=0).fit(train, val, tune=1, metric="ndcg@5")
    assert tuned.trials["ndcg@5"].item() == pytest.approx(tuned.evaluate(val, k=5)["ndcg@5"])


def test_a_diverging_trial_is_shown_and_passed_over(monkeypatch):
    monkeypatch.setattr("pyg_jp.model.paper.grid", lambda _: [{"lr": 1e30}, {"lr": 0.1}])
    tuned = LinkPredictor("mf").fit(graphs.tastes(), tune=True)
    assert tuned.trials["recall@20"].isna().tolist() == [True, False]
    assert tuned.settings["lr"] == 0.1


def test_an_unknown_metric_is_refused():
    with pytest.raises(ValueError, match="recall@K"):
        LinkPredictor().fit(graphs.tastes(), tune=True, metric="accuracy")


def test_given_settings_win_over_those_of_a_like_fit():
    first = LinkPredictor(embedding_dim=8, num_layers=1, steps=2).fit(graphs.tastes())
    settings = LinkPredictor(seed=4, steps=3).fit(graphs.tastes(), like=first).settings
    assert [settings[name] for name in ("embedding_dim", "num_layers", "seed", "steps")] == [
        8,
        1,
        4,
        3,
    ]
