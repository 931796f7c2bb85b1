"""A report says whom it measured."""

import graphs
import pandas as pd
import pytest
import torch
from torch.testing import assert_close

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.data.pyg.edges import links_of
from pyg_jp.evaluation.baselines import BASELINES, Baseline
from pyg_jp.transforms import LinkSplit

PLAYS = graphs.plays()


def test_known_and_new_sources_are_reported_apart():
    data = read_edges(PLAYS)
    data["user"].ids, data["user"].num_nodes = [*data["user"].ids, "idle"], 61
    predictor = LinkPredictor().fit(data)
    top = {src: predictor.recommend(src, k=2).dst.tolist() for src in ("u0", "u1", "idle")}
    rarest = PLAYS.item.value_counts().index[-1]
    rows = [("u0", top["u0"][0]), ("u1", top["u1"][1]), ("idle", top["idle"][0]), ("who", rarest)]
    with pytest.warns(UserWarning, match="1 of 4 links"):
        result = predictor.evaluate(read_edges(pd.DataFrame(rows, columns=list(PLAYS))), k=[1, 2])
    expected = {"recall@1": 2 / 3, "known_recall@1": 0.5, "known_recall@2": 1, "new_recall@2": 0.5}
    expected |= {"known_sources": 2, "new_sources": 2, "unknown_links": 1}
    assert {name: result[name] for name in expected} == pytest.approx(expected)


def test_a_plain_graph_of_later_links_validates():
    shuffled = PLAYS.sample(frac=1, random_state=0)
    later = read_edges(shuffled[400:])
    predictor = LinkPredictor(signals=["embedding"]).fit(read_edges(shuffled[:400]), later)
    best = predictor.history.to_frame()["recall@20"].max()
    assert predictor.evaluate(later)["recall@20"] == pytest.approx(best)


def test_later_repeats_are_left_out_and_counted():
    predictor = LinkPredictor(steps=2).fit(read_edges(PLAYS[1:].assign(day=1), time="day"))
    with pytest.warns(UserWarning, match="2 later repeats"):
        assert predictor.evaluate(read_edges(PLAYS[:3].assign(day=2), time="day"))["links"] == 1


def test_a_sample_of_sources_is_ranked_with_all_of_their_links():
    train, _, test = LinkSplit(0.0, 0.3)(graphs.communities())
    result = LinkPredictor(steps=2).fit(train).evaluate(test, k=200, max_sources=7)
    assert (result["sources"], result["recall@200"]) == (7, 1)


@pytest.mark.parametrize("name", BASELINES[1:])
def test_dense_columns_give_the_sparse_products_paths(name, monkeypatch):
    links, (src, dst) = (
        links_of(graphs.tastes()),
        torch.cartesian_prod(*map(torch.arange, (60, 45))).T,
    )
    expected = Baseline(name, links).rows(torch.arange(60))
    monkeypatch.setattr("pyg_jp.evaluation.baselines.CHUNK", 500)
    assert_close(Baseline(name, links).rows(torch.arange(60)), expected)
    assert_close(Baseline(name, links).pairs(src.flip(0), dst.flip(0)).flip(0), expected.flatten())
