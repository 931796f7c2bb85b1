import graphs
import pytest

from pyg_jp import LinkPredictor
from pyg_jp.transforms import LinkSplit

PLAYS = graphs.plays()


@pytest.fixture(scope="module")
def predictor():
    return LinkPredictor().fit(graphs.tastes())


def test_unknown_ids_in_filters_are_ignored(predictor):
    table = predictor.recommend("u0", candidates=["i1", "i2", "gone"], exclude=["i2", "other"])
    assert table.dst.tolist() == ["i1"]
    table = predictor.similar("i0", candidates=["i3", "i6", "gone"], exclude={"i0": "i6"})
    assert table.dst.tolist() == ["i3"]


def test_a_history_skips_and_counts_unknown_ids(predictor):
    with pytest.warns(UserWarning, match="2 unknown ids in the history, such as 'a'"):
        table = predictor.recommend(history=["a", "i1", "b"])
    assert table.equals(predictor.recommend(history=["i1"]))


def test_an_empty_history_gets_the_popular_list(predictor):
    counts = PLAYS.item.value_counts()
    assert counts[predictor.recommend(history=[]).dst].tolist() == counts[:10].tolist()


def test_exclude_can_differ_by_source(predictor):
    plain = predictor.recommend(["u0", "u1", "u3"], k=3).groupby("src").dst.agg(list)
    exclude = {"u0": plain["u0"][:2], "u1": ["gone"], "nobody": ["i1"]}
    table = predictor.recommend(["u0", "u1", "u3"], k=1, exclude=exclude)
    assert table.dst.tolist() == [plain["u0"][2], plain["u1"][0], plain["u3"][0]]


def test_known_links_can_come_back(predictor):
    assert len(predictor.recommend("u0", k=99, known=True)) == 45
    assert "i1" in set(predictor.recommend(history=["i1"], k=99, known=True).dst)


def test_novelty_trades_popularity_for_coverage():
    train, _, test = LinkSplit(0.0, 0.2)(graphs.tastes(users=30, items=150))
    predictor = LinkPredictor().fit(train)
    plain, novel = (predictor.evaluate(test, k=5, novelty=novelty) for novelty in (0, 3))
    assert novel["popularity@5"] < 0.8 * plain["popularity@5"]
    lists, counts = predictor.recommend(k=5), predictor.links.to_frame().dst.value_counts()
    assert plain["sources"] == 30
    assert plain["coverage@5"] == pytest.approx(lists.dst.nunique() / len(predictor.ids[1]))
    assert plain["popularity@5"] == pytest.approx(counts.reindex(lists.dst, fill_value=0).mean())


@pytest.mark.parametrize(
    "filters",
    [
        {"exclude": PLAYS},
        {"exclude": PLAYS.groupby("user").item.agg(list)},
        {"candidates": [["i1"]]},
    ],
)
def test_a_filter_of_another_shape_is_refused(predictor, filters):
    with pytest.raises(ValueError, match="flat list of ids"):
        predictor.recommend("u0", **filters)


@pytest.mark.parametrize("name", ["candidates", "exclude"])
@pytest.mark.parametrize(
    ("ids", "message"),
    [(PLAYS.item == "i1", "not a mask"), ([("u0", "i1")], "flat list"), ([2.0**62], "rounded")],
)
def test_what_would_filter_nothing_by_mistake_is_refused(predictor, name, ids, message):
    with pytest.raises(ValueError, match=message):
        predictor.recommend("u0", **{name: ids})
