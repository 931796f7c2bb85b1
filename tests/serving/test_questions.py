"""Lists for a destination, for a newcomer's features and among own candidates, and reasons."""

import functools

import graphs
import numpy as np
import pandas as pd
import pytest
import torch

from pyg_jp import LinkPredictor, read_edges

PLAYS = graphs.plays(users=150, items=90)
USERS = pd.DataFrame({"user": [f"u{n}" for n in range(150)], "Age": np.arange(150) % 7 + 20})
USERS["town"] = np.array(["Oslo", "Rome", "Kyiv"])[np.arange(150) % 3]


@functools.cache
def model():
    return LinkPredictor().fit(read_edges(PLAYS, src_features=USERS))


@pytest.mark.parametrize("kind", graphs.KINDS)
@pytest.mark.parametrize("count", [2, 40])
def test_a_destination_gets_the_sources_that_score_highest(kind, count):
    make, options = graphs.KINDS[kind]
    predictor = LinkPredictor(steps=4, **options).fit(make())
    sources, items = predictor.ids
    lists = predictor.recommend(dst=items[:count], k=4)
    assert lists.columns.tolist() == ["src", "dst", "rank", "score"] and len(lists) == 4 * count
    every = pd.DataFrame({"src": sources, "score": predictor.score(sources, items[1])})
    pairs = torch.stack([torch.arange(len(sources)), torch.ones(len(sources), dtype=torch.long)])
    new = every[~predictor.links.contains(pairs).numpy() & (every.src != items[1])]
    assert lists[4:8].dst.tolist() == [items[1]] * 4
    assert lists[4:8].score.tolist() == pytest.approx(new.score.nlargest(4).tolist(), abs=1e-4)


def test_the_filters_of_a_destination_apply_to_sources():
    lists = model().recommend(dst="i0", candidates=["u1", "u2"], columns="town", known=True)
    assert dict(zip(lists.src, lists.town, strict=True)) == {"u1": "Rome", "u2": "Kyiv"}


def test_an_id_of_the_other_end_gets_the_way_to_ask():
    with pytest.raises(KeyError, match=r"an id of 'item'.*`dst`"):
        model().recommend("i0")
    with pytest.raises(KeyError, match=r"an id of 'user'.*`src`"):
        model().recommend(dst="u0")


@pytest.mark.parametrize("form", [dict, pd.Series, lambda cells: pd.DataFrame([cells])])
def test_a_newcomer_is_served_from_features(form):
    for taste, town in enumerate(["Oslo", "Rome", "Kyiv"]):
        for cells in ({"town": town}, {"TOWN": town, "age": 23}):
            assert graphs.taste_of(model().recommend(features=form(cells)).dst) == {taste}


def test_a_newcomer_is_served_from_a_row_of_x():
    data = read_edges(PLAYS)
    data["user"].x = torch.eye(3)[[int(one[1:]) % 3 for one in data["user"].ids]]
    lists = LinkPredictor().fit(data).recommend(features=torch.tensor([0.0, 0.0, 1.0]))
    assert graphs.taste_of(lists.dst) == {2}


def test_features_and_a_history_both_count():
    lists = model().recommend(features={"town": "Oslo"}, history=["i1"], k=59)
    assert graphs.taste_of(lists.dst) == {0, 1} and "i1" not in set(lists.dst)
    longer = model().recommend(features={"town": "Oslo"}, history=["i1", "i4", "i7", "i10"])
    assert graphs.taste_of(longer.dst) == {1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": {"city": "Oslo"}}, "no column 'city'"),
        ({"features": [1.0]}, "finite numbers"),
        ({"features": {"town": "Oslo"}, "src": "u0"}, "not both"),
        ({"history": [["i0", "i3"]]}, "flat list"),
        ({"history": ["i0", ["i3"]]}, "flat list"),
        ({"src": "u0", "candidates": {"u1": ["i0"]}}, "no list for 'u0'"),
    ],
)
def test_a_question_that_cannot_be_meant_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        model().recommend(**options)


def test_each_source_is_ranked_among_its_own_candidates():
    own = {"u2": ["i0", "i2", "i5", "i5", "gone"], "u1": [], "u0": model().ids[1]}
    lists = model().recommend(k=4, candidates=own, exclude={"u0": ["i3"]})
    assert set(lists.src) == {"u0", "u2"}
    for user, rows in lists.groupby("src"):
        alone = model().recommend(user, 4, candidates=own[user], exclude=["i3"])
        assert rows.dst.tolist() == alone.dst.tolist()
        assert rows.score.tolist() == pytest.approx(alone.score.tolist(), abs=1e-4)


def test_a_whole_float_names_a_text_id(tmp_path):
    (tmp_path / "links.csv").write_text("user,item\n1,7\n2,7\n2,8\n2,9\n")
    predictor = LinkPredictor().fit(read_edges(tmp_path / "links.csv"))
    assert predictor.recommend("1", exclude=[8.0]).dst.tolist() == ["9"]


def test_an_explanation_leads_with_a_few_links_and_keeps_the_sum():
    item = model().recommend("u0").dst[0]
    short, whole = model().explain("u0", item), model().explain("u0", item, reasons=None)
    assert short.via.nunique() == 5 < whole.via.nunique() and len(short) < 24
    assert short.via[0] == whole.groupby("via").contribution.sum().idxmax()
    sums = [table.groupby("signal").contribution.sum().to_dict() for table in (short, whole)]
    assert sums[0] == pytest.approx(sums[1])
    assert short.contribution.sum() == pytest.approx(model().score("u0", item).item(), abs=1e-4)


@pytest.mark.parametrize("kind", ["bipartite", "undirected"])
def test_popularity_is_the_same_for_everyone(kind):
    predictor = LinkPredictor(steps=2).fit(graphs.KINDS[kind][0]())
    sources, items = predictor.ids
    tables = [predictor.explain(one, items[9]) for one in sources[:5]]
    assert len({table.query("signal == 'popularity'").contribution.item() for table in tables}) == 1


def test_a_node_of_which_nothing_is_known_is_like_no_other():
    empty = pd.DataFrame({"user": ["u2", "u3"], "item": ["a", "b"], "n": 0})
    predictor = LinkPredictor().fit(read_edges(pd.concat([PLAYS.assign(n=9), empty]), weight="n"))
    with pytest.warns(UserWarning, match="Nothing is known of 1 id"):
        assert (predictor.similar("a").score == 0).all()
    assert (predictor.similar("i0", k=99).set_index("dst").score[["a", "b"]] == 0).all()


@pytest.mark.parametrize("seed", [0, 1])
def test_probabilities_match_the_rate_of_the_next_links(mirror, seed):
    pairs = pd.read_csv(
        mirror / "movielens/ratings.csv", usecols=[0, 1], header=0, names=["src", "dst"]
    )
    held = pairs.sample(frac=0.2, random_state=seed)
    predictor = LinkPredictor(seed=seed).fit(read_edges(pairs.drop(held.index), bipartite=True))
    every = predictor.recommend(held.src.unique()[::2], k=10_000)
    every = every.merge(held.assign(observed=1.0), how="left").fillna(0)
    every["default"] = predictor.predict_proba(every.src, every.dst)
    every["true"] = predictor.predict_proba(every.src, every.dst, every.observed.mean())
    means = every.groupby(np.digitize(every["rank"], [11, 101]))[
        ["observed", "default", "true"]
    ].mean()
    ratios = means.div(means.observed, axis=0)
    assert len(ratios) == 3 and ((ratios < 1.5) & (ratios > 1 / 1.5)).all(axis=None), means
