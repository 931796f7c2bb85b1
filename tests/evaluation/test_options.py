"""What `evaluate` takes besides a split: candidates, known links, own negatives and intervals."""

import functools

import graphs
import numpy as np
import pandas as pd
import pytest
import torch

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.analysis import plot_report
from pyg_jp.datasets.ogb_loader import import_ogb
from pyg_jp.transforms import LinkSplit

PLAYS = graphs.plays(users=300, items=90).sample(frac=1, random_state=0)
TRAIN, WEEK, TEST = PLAYS[:3000], PLAYS[3000:3700], PLAYS[3700:]


@functools.cache
def model():
    return LinkPredictor().fit(read_edges(TRAIN))


def recall(lists, truth):
    hits = truth.merge(lists, left_on=["user", "item"], right_on=["src", "dst"]).user.value_counts()
    return (hits / truth.user.value_counts()).fillna(0)


def test_a_second_table_of_known_links_is_hidden():
    week = WEEK.groupby("user").item.agg(list).to_dict()
    expected = recall(model().recommend(k=5, exclude=week), TEST).mean()
    for exclude in (week, read_edges(WEEK)):
        result = model().evaluate(read_edges(TEST), 5, exclude=exclude)
        assert result["recall@5"] == pytest.approx(expected)
    assert expected > model().evaluate(read_edges(TEST), 5)["recall@5"]


def test_links_are_ranked_among_the_candidates():
    own = PLAYS[3000:].groupby("user").item.agg(list).to_dict()
    result = model().evaluate(read_edges(TEST), 2, ["popularity"], candidates=own)
    expected = recall(model().recommend(k=2, candidates=own), TEST).mean()
    assert result.loc["model", "recall@2"] == pytest.approx(expected)

    some = [f"i{n}" for n in range(30)]
    with pytest.warns(UserWarning, match="no list may hold"):
        result = model().evaluate(read_edges(TEST), 2, candidates=some)
    expected = recall(model().recommend(k=2, candidates=some), TEST[TEST.item.isin(some)]).mean()
    assert result["recall@2"] == pytest.approx(expected)


def test_an_interval_is_as_wide_as_the_sources_noise():
    table = model().evaluate(read_edges(TEST), 5, ["popularity"], non_links=500, intervals=True)
    each = recall(model().recommend(k=5), TEST)
    ours = table.loc["model"]
    assert ours["recall@5_high"] - each.mean() == pytest.approx(1.96 * each.sem(), rel=0.4)
    assert ours["auc_low"] < ours["auc"] < ours["auc_high"]
    lead = table.loc["difference"]
    assert lead["recall@5"] == pytest.approx(ours["recall@5"] - table["recall@5"]["popularity"])
    assert 0 < lead["recall@5_low"] < lead["recall@5"]
    assert model().evaluate(read_edges(TEST), 5, intervals=True)["map@5_low"] == ours["map@5_low"]


def test_a_model_that_is_the_baseline_has_no_lead_and_no_noise():
    same = LinkPredictor(signals="resource_allocation").fit(read_edges(TRAIN))
    lead = same.evaluate(read_edges(TEST), 5, ["resource_allocation"], intervals=True).iloc[-1]
    assert lead[["recall@5_low", "recall@5_high"]].tolist() == pytest.approx([0, 0], abs=1e-6)


@pytest.mark.parametrize("as_labels", [False, True])
def test_own_negatives_give_the_figures_of_ogbs_evaluator(as_labels):
    train, _, test = LinkSplit(0, 200)(graphs.communities())
    predictor = LinkPredictor(signals="common_neighbours").fit(train)  # It has many ties.
    src, dst = test.edge_label_index
    negatives = torch.randint(160, (200, 30), generator=torch.Generator().manual_seed(0))
    pairs = torch.stack([src.repeat_interleave(30), negatives.flatten()])
    if as_labels:
        test.edge_label_index = torch.cat([test.edge_label_index, pairs], dim=1)
        test.edge_label = torch.cat([test.edge_label, torch.zeros(6000)])
    else:
        test.neg_dst = negatives
    scores = {
        "y_pred_pos": predictor.score(src, dst),
        "y_pred_neg": predictor.score(*pairs).view(200, 30),
    }
    theirs = import_ogb().Evaluator("ogbl-citation2").eval(scores)
    ours = predictor.evaluate(test, k=10)
    assert ours["mrr"] == pytest.approx(theirs["mrr_list"].mean().item())
    assert ours["hits@10"] == pytest.approx(theirs["hits@10_list"].mean().item())


def test_the_picture_shows_what_evaluate_measures():
    pytest.importorskip("matplotlib")
    test = read_edges(TEST)
    by_k, by_activity, shares = plot_report(model(), test, 10, ["popularity"]).axes
    table = model().evaluate(test, [3, 10], ["popularity"])
    drawn = np.array([line.get_ydata()[[2, 9]] for line in by_k.lines])
    assert drawn == pytest.approx(table[["recall@3", "recall@10"]].to_numpy(), abs=0.01)
    each = recall(model().recommend(k=10), TEST).dropna()[TEST.user.unique()]
    middling = TRAIN.user.value_counts().reindex(each.index).between(8, 15)
    assert dict(by_activity.lines[0].get_xydata())[4] == pytest.approx(each[middling].mean())
    assert pd.Series([bar.get_width() for bar in shares.patches]).abs().sum() == pytest.approx(100)
