import json
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data

from pyg_jp import read_edges
from pyg_jp.tables.ids import comparable

PLAYS = "User,Artist,plays,day\nu1,a,1,30\nu2,a,-2,20\nu1,b,4,50\nu1,a,2,10\n"


def test_bipartite_graph_with_repeats_merged(read):
    data = read(PLAYS, "user", "ARTIST", weight="plays")
    assert data.edge_types == [("user", "to", "artist"), ("artist", "rev_to", "user")]
    assert (data["user"].ids, data["user"].num_nodes) == (["u1", "u2"], 2)
    assert data["artist"].ids == ["a", "b"]
    assert data["to"].edge_index.tolist() == [[0, 0, 1], [0, 1, 0]]
    assert data["rev_to"].edge_index.tolist() == [[0, 1, 0], [0, 0, 1]]
    for store in data.edge_stores:
        assert (store.edge_weight.tolist(), store.edge_weight.dtype) == ([3, 4, -2], torch.float32)


def test_rows_with_times_stay_apart(read):
    for store in read(PLAYS, weight="plays", time="day").edge_stores:
        assert store.edge_weight.tolist() == [1, -2, 4, 2]
        assert (store.time.tolist(), store.time.dtype) == ([30, 20, 50, 10], torch.int64)


def test_weight_and_time_only_if_asked(read):
    assert list(read(PLAYS)["to"]) == ["edge_index"]


def test_node_types_without_a_header(read):
    assert read("1 2\n3 4\n").node_types == ["src", "dst"]
    assert read_edges(pd.DataFrame([[1, 2]])).node_types == ["src", "dst"]


def test_undirected_and_directed(read, links):
    text = "1 2 1\n2 1 2\n3 3 5\n"
    assert isinstance(read(text, bipartite=False), Data)
    assert links(text, weight=2, bipartite=False) == [("1", "2", 3), ("2", "1", 3), ("3", "3", 5)]
    assert read(text, directed=True).ids == ["1", "2", "3"]
    assert links(text, weight=2, directed=True) == [("1", "2", 1), ("2", "1", 2), ("3", "3", 5)]


def test_zero_and_cancelled_weights_stay_known(links):
    found = links("user,item,w\nu1,a,1\nu2,a,0\nu3,a,2\nu3,a,-2\n", weight="w")
    assert found == [("u1", "a", 1), ("u2", "a", 0), ("u3", "a", 0)]


@pytest.mark.parametrize(
    ("column", "ids"),
    [
        ([7, 2**62 + 1], [7, 2**62 + 1]),
        (np.array([7, 2**63 + 1], np.uint64), [7, 2**63 + 1]),
        (pd.array([7, 8], "Int32"), [7, 8]),
        ([7.0, 8.0], [7, 8]),
        (["007", "NA"], ["007", "NA"]),
        (pd.Categorical(["b", "a"], ["a", "b", "unused"]), ["b", "a"]),
        (pd.Series([np.int64(71053), "85123A", "71053"], dtype=object), [71053, "85123A"]),
        (["Bjo\u0308rk", "Bj\xf6rk", "a b", "a\xa0b"], ["Bj\xf6rk", "a b"]),
        ([Decimal(1), Decimal(10**37), Decimal("2.0")], [1, 10**37, 2]),
        ([uuid.UUID(int=1), uuid.UUID(int=2)], [str(uuid.UUID(int=i)) for i in (1, 2)]),
    ],
)
@pytest.mark.parametrize("bipartite", [True, False])
def test_frame_ids_keep_their_type(column, ids, bipartite):
    data = read_edges(pd.DataFrame({"a": column, "b": column}), bipartite=bipartite)
    assert json.dumps(data.node_stores[0].ids) == json.dumps(ids)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["a", None], "Row 1 .* missing id"),
        (["a", ""], "Row 1 .* missing id"),
        ([1.0, 1.5], "Row 1 .* 1.5 is no id"),
        ([1.0, 2.0**60], "Row 1 .* is no id"),
        ([Decimal(1), Decimal("1.5")], "Row 1 .* is no id"),
        (["a", "#N/A"], "Row 1 .* spreadsheet's error"),
        ([True, False], "Row 0 .* is no id"),
        ([[1], [2]], "holds lists"),
        (["1", "2"], "strings and the other integers"),
    ],
)
def test_bad_frame_ids(column, message):
    with pytest.raises(ValueError, match=message):
        read_edges(pd.DataFrame({"a": column, "b": [1, 2]}), bipartite=False)


def test_parquet(links, refusal):
    when = pd.to_datetime(["1970-01-01 01:00:05+01:00", "1970-01-02 01:00:00+01:00"])
    frame = pd.DataFrame({"User": [7, 8], "item": ["007", "7"], "w": [0.5, 2], "t": when})
    content = frame.set_index("User").to_parquet(index=True)
    expected = [(7, "007", 0.5, 5), (8, "7", 2, 86400)]
    assert links(content, "user", "item", weight="w", time="t") == expected
    assert "damaged" in refusal(content[:-20])


def test_a_url_is_only_a_missing_path(tmp_path):
    (tmp_path / "links.csv").write_text("1,2\n")
    with pytest.raises(FileNotFoundError):
        read_edges((tmp_path / "links.csv").as_uri())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"src": "usr"}, "src='usr' matches none of the 4 columns ['User', 'Artist'"),
        ({"weight": 4}, "weight=4 matches none"),
        ({"src": "artist"}, "same column"),
        ({"weight": True}, "weight=True"),
        ({"header": 0}, "header=True or header=False"),
        ({"header": False, "src": "user"}, "by position"),
        ({"sep": "§"}, "must be ASCII"),
        ({"weight": 2, "rating": 3}, "not both"),
        ({"decimal": ";"}, "decimal=','"),
        ({"encoding": "zip"}, "encoding='zip'"),
        ({"unrated": 0}, "applies to ratings"),
        ({"rating": 2, "unrated": "x"}, "must be a number"),
        ({"skip": -1}, "skip=-1"),
    ],
)
def test_bad_options(refusal, options, message):
    assert message in refusal(PLAYS, **options)


IDS = st.integers(-(2**70), 2**70) | st.integers(2**63, 2**64 - 1) | st.text(min_size=1)


@given(st.lists(IDS, min_size=1, unique_by=lambda one: comparable([one])[0]), st.booleans())
def test_any_ids_stay_exact(ids, bipartite):
    column = pd.Series(ids, dtype=object)
    data = read_edges(pd.DataFrame({"a": column, "b": column[::-1].values}), bipartite=bipartite)
    assert json.dumps(data.node_stores[0].ids) == json.dumps(ids)


def test_rows_without_an_id_are_dropped_on_request(links, refusal):
    text = "user,item,n\nu1,a,1\n,b,2\nu2,,x\nu3,c,4\n"
    assert "drop_missing=True" in refusal(text)
    with pytest.warns(UserWarning, match="Line 3 .* 2 of 4"):
        assert links(text, weight="n", drop_missing=True) == [("u1", "a", 1), ("u3", "c", 4)]
    with pytest.warns(UserWarning):
        assert refusal(text + "u4,d,x\n", weight="n", drop_missing=True).startswith("Line 6")


def test_dropping_keeps_large_ids_exact(links):
    frame = pd.DataFrame({"user": pd.array([2**63 + 1, None], "UInt64"), "item": ["a", "b"]})
    with pytest.warns(UserWarning, match="Row 1 .* 1 of 2"):
        assert links(frame.to_parquet(), drop_missing=True) == [(2**63 + 1, "a")]


def test_ratings_are_stored_as_given(read):
    data = read("user,item,stars\nu1,a,0\nu1,b,4.5\nu2,a,-1\nu2,b,100\n", rating="stars")
    for store in data.edge_stores:
        assert store.edge_rating.tolist() == [0, 4.5, -1, 100]
        assert store.edge_rating.dtype == torch.float32 and "edge_weight" not in store


@pytest.mark.parametrize("blank", ["", "NA", "#N/A"])
def test_rows_without_a_value_are_dropped_on_request(links, read, refusal, blank):
    text = f"user,item,stars,day\na,x,5,2024-01-05\na,y,{blank},2024-01-06\nb,x,4,{blank}\n"
    assert "drop_missing=True" in refusal(text, rating="stars")
    assert "drop_missing=True" in refusal(text, time="day")
    with pytest.warns(UserWarning, match="Line 3 has no rating.* 1 of 3"):
        assert read(text, rating="stars", drop_missing=True)["to"].edge_rating.tolist() == [5, 4]
    with pytest.warns(UserWarning, match="Line 4 has no time.* 1 of 3"):
        found = links(text, time="day", drop_missing=True)
    assert found == [("a", "x", 1704412800), ("a", "y", 1704499200)]


@pytest.mark.parametrize("index", ["user", ["user", "item"]])
def test_a_named_index_counts_as_the_first_columns(links, index):
    frame = pd.DataFrame({"user": ["a", "b"], "item": ["x", "y"], "plays": [3, 4]}).set_index(index)
    for data in (read_edges(frame, weight=2), read_edges(frame, src="user", weight="plays")):
        assert (data["user"].ids, data["item"].ids) == (["a", "b"], ["x", "y"])
        assert data["to"].edge_weight.tolist() == [3, 4]
    assert links(frame.to_parquet(), weight=2) == [("a", "x", 3), ("b", "y", 4)]


def test_one_column_that_was_saved_as_floats_meets_the_other(read):
    with pytest.warns(UserWarning, match="dst ids all end in '.0'"):
        assert read("from,to\n1,2.0\n2,3.0\n", directed=True).ids == ["1", "2", "3"]
