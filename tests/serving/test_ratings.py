"""A rating is not a count, and whatever was seen stays seen."""

import graphs
import pandas as pd
import pytest
from graphs import taste_of

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.transforms import LinkSplit

PLAYS = graphs.plays(users=120)
ONE_TASTE = ["i0", "i3", "i6", "i9", "i12", "i15"]


def rated(rows, **options):
    table = pd.DataFrame(rows, columns=["user", "item", "stars", "day"][: len(rows[0])])
    return read_edges(table, rating="stars", **options)


def ratings(low=1, high=5):
    """Everyone loves their own taste, and hates one item of the next."""
    hated = [(f"u{u}", f"i{(u + 1) % 3 + 3 * (u % 14)}", low) for u in range(120)]
    return [*PLAYS.assign(stars=high).itertuples(index=False), *hated]


def known(predictor, src):
    return predictor.links.to_frame().query("src == @src").set_index("dst").rating.to_dict()


@pytest.mark.parametrize(("low", "high"), [(0.5, 5), (1, 10), (0, 1), (-1, 1), (10, 100)])
def test_low_stars_are_dislikes_on_any_scale(low, high):
    fans = [
        (who, item, stars) for who, stars in (("fan", high), ("foe", low)) for item in ONE_TASTE
    ]
    predictor = LinkPredictor().fit(rated(ratings(low, high) + fans))
    assert taste_of(predictor.recommend("fan", k=5).dst) == {0}
    assert (
        predictor.score("foe", ["i18", "i21"]) < predictor.score("fan", ["i18", "i21"]) - 1
    ).all()
    assert not set(ONE_TASTE) & set(predictor.recommend("foe", k=99).dst)
    for stars, liked in ((high, True), (low, False)):
        table = predictor.recommend(history=dict.fromkeys(ONE_TASTE, stars), k=5)
        assert (0 in taste_of(table.dst)) == liked


def test_a_table_of_high_stars_has_no_dislikes():
    assert not LinkPredictor(steps=1).fit(rated(ratings(4, 5))).links.signed
    assert LinkPredictor(steps=1, neutral_rating=4.5).fit(rated(ratings(4, 5))).links.signed


def test_the_latest_rating_stands():
    rows = [(*row, 1) for row in ratings()] + [("x", "i1", 1, 9), ("x", "i1", 5, 3)]
    predictor = LinkPredictor(steps=2).fit(rated(rows, time="day"))
    assert known(predictor, "x") == {"i1": 1}
    assert known(predictor.update(rated([("x", "i1", 4, 5)], time="day")), "x") == {"i1": 1}
    assert known(predictor.update(rated([("x", "i1", 4, 10)], time="day")), "x") == {"i1": 4}
    untimed = LinkPredictor(steps=2).fit(rated([*ratings(), ("x", "i1", 5), ("x", "i1", 1)]))
    assert known(untimed, "x") == {"i1": 1}
    assert known(untimed.update(rated([("x", "i1", 5)])), "x") == {"i1": 5}


def test_a_later_rating_does_not_reach_back_over_a_cut():
    rows = [("a", "x", 5, 1), ("b", "x", 4, 2), ("b", "y", 2, 5), ("a", "x", 1, 6)]
    train, _, test = LinkSplit(test_from=5)(rated(rows, time="day"))
    assert train["to"].edge_rating.tolist() == [5, 4]
    assert test["to"].edge_label_rating.tolist() == [2]


def test_ratings_and_weights_do_not_mix():
    predictor = LinkPredictor(steps=1).fit(rated(ratings()))
    with pytest.raises(ValueError, match="Read both with `rating`"):
        predictor.update(read_edges(PLAYS.assign(n=50), weight="n"))


@pytest.mark.parametrize("weights", [[0], [20, -20]])
def test_a_weight_of_nothing_is_still_known(weights):
    extra = pd.DataFrame({"user": "u0", "item": "i1", "n": weights})
    data = read_edges(pd.concat([PLAYS.assign(n=20), extra]), weight="n")
    assert "i1" not in set(LinkPredictor(steps=2).fit(data).recommend("u0", k=99).dst)


def test_a_historys_weights_count():
    predictor = LinkPredictor().fit(read_edges(PLAYS))
    for history, taste in (
        ({"i0": -5, "i1": 5}, 1),
        ({"i0": 5, "i1": -5}, 0),
        ({"i0": 1, "i2": 99}, 2),
    ):
        assert taste_of(predictor.recommend(history=history, k=5).dst) == {taste}
    with pytest.raises(ValueError, match="finite numbers"):
        predictor.recommend(history={"i0": "many"})


@pytest.mark.parametrize("stray", [50, 10, -1])
def test_a_rating_far_off_the_scale_is_named(stray):
    data = rated([*ratings(), ("x", "i1", stray)])
    with pytest.raises(ValueError, match=f"{stray}.*neutral_rating"):
        LinkPredictor().fit(data)
    assert "below 3" in LinkPredictor(steps=1, neutral_rating=3).fit(data).summary()


def test_a_later_table_must_bring_its_ratings():
    predictor, later = LinkPredictor(steps=1).fit(rated(ratings())), read_edges(PLAYS[:1])
    for call in (predictor.update, predictor.evaluate):
        with pytest.raises(ValueError, match="Read both with `rating`"):
            call(later)
    assert PLAYS.item[0] not in known(predictor.remove(later), "u0")


@pytest.mark.parametrize("updated", [False, True])
@pytest.mark.parametrize("row", [("x", "i44", 1), ("x", "unseen", 5), ("x", "i44", 3)])
def test_a_user_who_shares_no_like_gets_the_hits(row, updated):
    hits = [(f"u{u}", f"hit{n}", 5) for u in range(120) for n in range(5) if (u + n) % 7]
    predictor = LinkPredictor().fit(rated(ratings() + hits + [row] * (not updated)))
    if updated:
        predictor.update(rated([row]))
    assert set(predictor.recommend("x", k=5).dst) == {f"hit{n}" for n in range(5)}
    parts = predictor.explain("x", "hit0").contribution
    assert parts.sum() == pytest.approx(float(predictor.score("x", "hit0")), abs=1e-4)


def test_a_code_for_no_rating_does_not_move_the_middle():
    with pytest.raises(ValueError, match="neutral_rating"):
        LinkPredictor().fit(rated([*ratings(0.5, 5), ("u0", "i1", -1)]))


@pytest.mark.parametrize("stars", [10, 9999, -99])
def test_an_update_on_another_scale_is_refused(stars):
    later = rated([("u0", "i1", stars)])
    with pytest.raises(ValueError, match=f"rating {stars} is far off"):
        LinkPredictor(steps=1).fit(rated(ratings())).update(later)
    predictor = LinkPredictor(steps=1, neutral_rating=3).fit(rated(ratings())).update(later)
    assert known(predictor, "u0")["i1"] == stars


@pytest.mark.parametrize(("first", "later"), [(1, 1000), (1000, 1)])
def test_times_in_another_unit_are_refused(first, later):
    now = 1_700_000_000
    data = rated([(*row, now * first) for row in ratings()], time="day")
    with pytest.raises(ValueError, match="model's unit"):
        LinkPredictor(steps=1).fit(data).update(rated([("u0", "i1", 5, now * later)], time="day"))
