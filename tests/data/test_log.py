"""However a model came by its events, it knows the links that a fit on them would."""

import warnings

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyg_jp import LinkPredictor, read_edges

QUICK = {"signals": ["paths", "popularity"]}
NAMES = st.sampled_from("abcde")
ROW = st.tuples(NAMES, NAMES, st.sampled_from([-3.0, 1.0, 2.0, 5.0]), st.integers(0, 3))
ROWS = st.lists(ROW.filter(lambda row: row[0] != row[1]), min_size=1, max_size=5)
KINDS = {
    "bipartite": {"bipartite": True},
    "undirected": {"bipartite": False},
    "directed": {"directed": True},
}
COLUMNS = [{}, {"weight": "n"}, {"time": "day"}, {"weight": "n", "time": "day"}]
COLUMNS += [{"rating": "n"}, {"rating": "n", "time": "day"}]


def table(*rows, **options):
    frame = pd.DataFrame(rows, columns=["user", "item", "n", "day"][: len(rows[0])])
    return read_edges(frame, "user", "item", **{"bipartite": True} | options)


def known(predictor):
    """Each link's columns, by its pair of ids."""
    pair = frozenset if predictor.links.kind == "undirected" else tuple
    return {pair(row[:2]): row[2:] for row in predictor.links.to_frame().itertuples(False, None)}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", KINDS)
@given(
    columns=st.sampled_from(COLUMNS),
    steps=st.lists(st.tuples(st.sampled_from(["update", "update", "remove"]), ROWS), max_size=4),
    whole_fits=st.booleans(),
)
def test_updates_and_removals_leave_the_links_of_a_fit(kind, columns, steps, whole_fits):
    options, pair = KINDS[kind] | columns, frozenset if kind == "undirected" else tuple
    settings = QUICK | {"directed": kind == "directed"}
    rows = [("a", "z", 5.0, 0), ("b", "z", -3.0, 1), ("a", "b", 1.0, 2)]
    predictor = LinkPredictor(**settings).fit(table(*rows, **options))

    def same(row):
        return pair(row[:2]), row[2] if len(columns) == 2 else None, row[3]

    for action, batch in steps:
        if action == "remove":
            predictor.remove(table(*batch, **options))
            rows = [row for row in rows if pair(row[:2]) not in {pair(gone[:2]) for gone in batch}]
            continue
        predictor.update(table(*batch, **options), steps=None if whole_fits else 0)
        had = [same(row) for row in rows] if "time" in columns else []
        for row in batch:  # Only the copies beyond those that the model has are added.
            had.remove(same(row)) if same(row) in had else rows.append(row)
    assert known(predictor) == known(LinkPredictor(**settings).fit(table(*rows, **options)))


FIRST = [("a", "x", 100, 5), ("a", "y", 1, 5), ("b", "x", 1, 5), ("b", "z", 2, 5)]


def test_weights_add_up_whatever_their_sign():
    predictor = LinkPredictor(**QUICK).fit(table(*FIRST, weight="n"))
    with pytest.warns(UserWarning, match="add up"):
        predictor.update(table(("a", "x", -1), weight="n"))
    assert known(predictor)["a", "x"] == (99,)
    assert known(predictor.update(table(("a", "x", -1), weight="n"), replace=True))["a", "x"] == (
        -1,
    )


def test_a_second_purchase_of_one_day_is_added_once():
    options = {"weight": "n", "time": "day"}
    predictor = LinkPredictor(**QUICK).fit(table(*FIRST, **options))
    for _ in range(2):
        with pytest.warns(UserWarning, match="Skipping"):
            predictor.update(table(FIRST[1], FIRST[1], ("b", "y", 1, 6), **options))
        assert known(predictor)["a", "y"] == (2, 5) and known(predictor)["b", "y"] == (1, 6)


@pytest.mark.parametrize("types", [(torch.int64, torch.float32), (torch.float32, torch.int64)])
def test_times_of_two_types_keep_their_order(types):
    rows = [("a", "x", 5, 1_700_000_030), ("a", "x", 1, 1_700_000_010)]
    parts = [rows, [("b", "y", 4, 1_700_000_000)]][:: 1 if types[0] == torch.int64 else -1]
    first, later = (table(*part, rating="n", time="day") for part in parts)
    for data, dtype in zip((first, later), types, strict=True):
        data["to"].time = data["to"].time.to(dtype)
    predictor = LinkPredictor(neutral_rating=3, **QUICK).fit(first).update(later)
    assert known(predictor)["a", "x"] == (5, 1_700_000_010)


def test_higher_ratings_move_the_middle_as_in_a_fit():
    low, high = [("a", "x", 4), ("a", "y", 0.5), ("b", "x", 2.5)], [("b", "y", 5)]
    predictor = LinkPredictor(**QUICK).fit(table(*low, rating="n"))
    with pytest.warns(UserWarning, match="from 2.25 to 2.75"):
        predictor.update(table(*high, rating="n"))
    whole = LinkPredictor(**QUICK).fit(table(*low, *high, rating="n"))
    assert predictor.links.weight.equal(whole.links.weight)


def test_a_repeated_update_of_an_undirected_graph_adds_nothing():
    options = {"bipartite": False, "weight": "n", "time": "day"}
    predictor = LinkPredictor(**QUICK).fit(table(*FIRST, **options))
    with warnings.catch_warnings(record=True, action="always") as caught:
        predictor.update(table(("x", "a", 100, 5), **options))
    assert "Skipping 1 event " in str(caught[0].message)
    assert known(predictor)[frozenset("ax")] == (100, 5)
