"""Views beside purchases."""

import functools

import numpy as np
import pandas as pd
import pytest

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.transforms import LinkSplit


def shop(seed=0):
    """Everyone views 15 random items of 200, and buys four of those a little later."""
    rng = np.random.default_rng(seed)
    items = rng.random((300, 200)).argsort(1)[:, :15]
    views = pd.DataFrame(
        {"user": np.arange(300).repeat(15), "item": items.ravel(), "action": "view"}
    )
    views["time"] = rng.integers(1000, size=len(views))
    buys = views[views.index % 15 < 4].assign(action="buy", time=lambda t: t.time + 5)
    return views, buys


VIEWS, BUYS = shop()
TEST = BUYS.sort_values("time").groupby("user").tail(1)
TRAIN = BUYS.drop(TEST.index)


def graph(*tables, **options):
    return read_edges(pd.concat(tables), "user", "item", relation="action", **options)


def fit(*tables, **options):
    return LinkPredictor(edge_type="buy").fit(graph(*tables, **options))


@functools.cache
def model():
    return fit(TRAIN, VIEWS)


def test_a_view_is_evidence_and_evaluate_says_how_much_it_holds():
    result = model().evaluate(graph(TEST), 12)
    assert result["recall@12"] > 0.95 and result["share_in_view"] == 1
    assert "user view item" in model().summary().split("Used:")[1]


@pytest.mark.parametrize("options", [{}, {"time": "time"}])
def test_a_copy_that_holds_the_test_links_gains_nothing(options):
    predictor = fit(TRAIN, BUYS.assign(action="order"), **options)
    assert predictor.evaluate(graph(TEST, **options), 12)["recall@12"] < 0.15
    assert "user order item (a copy of the links)" in predictor.summary()


def test_a_reversed_copy_gains_nothing():
    mirrored = BUYS.assign(user=BUYS.item, item=BUYS.user, action="bought_by")
    options = {"directed": True}
    predictor = LinkPredictor(edge_type="buy", **options).fit(graph(TRAIN, mirrored, **options))
    assert "a copy" in predictor.summary()


def test_with_times_only_earlier_events_count():
    later = graph(TEST, time="time")
    assert fit(TRAIN, VIEWS, time="time").evaluate(later, 12)["recall@12"] > 0.9
    afterwards = VIEWS.assign(time=VIEWS.time.mask(VIEWS.index.isin(TEST.index), 2000))
    assert fit(TRAIN, afterwards, time="time").evaluate(later, 12)["recall@12"] < 0.15


def test_a_split_hides_the_views_of_its_links_unless_they_came_earlier():
    for by, low, high in (("random", 0.02, 0.15), ("leave_one_out", 0.85, 1)):
        data = graph(BUYS, VIEWS, **({} if by == "random" else {"time": "time"}))
        train, _, test = LinkSplit(0, 0.2, by=by, edge_type="buy")(data)
        result = LinkPredictor(edge_type="buy").fit(train).evaluate(test, 12)
        assert low < result["recall@12"] <= high


def test_histories_and_updates_carry_kinds(tmp_path):
    views = list(range(12))
    assert set(model().recommend(history={"view": views, "buy": [0, 1]}).dst) == set(views[2:])
    assert set(model().recommend(history={"view": views}, k=12).dst) == set(views)
    with pytest.raises(ValueError, match=r"Near ones: \['view'"):
        model().recommend(history={"viewed": [7]})
    model().save(tmp_path / "model")
    predictor = LinkPredictor.load(tmp_path / "model")
    seen = pd.DataFrame({"action": "view", "item": views, "user": 999})
    assert (
        predictor.update(predictor.read_edges(seen, relation="action")).recommend(999, 1).dst[0]
        in views
    )
    with pytest.warns(UserWarning, match="every row as 'buy'"):
        predictor.read_edges(seen)


def test_a_relations_letter_case_does_not_matter():
    data = graph(TRAIN, TEST.assign(action=" Buy"))
    assert [key[1] for key in data.edge_types] == ["buy", "rev_buy"]
    assert data["buy"].num_edges == len(BUYS) and len(data["item"].ids) == data["item"].num_nodes
