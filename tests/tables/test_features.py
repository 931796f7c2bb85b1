import copy
import io

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_geometric.transforms import RandomLinkSplit

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.tables import features

LINKS = pd.DataFrame({"user": ["a", "a", "b"], "Film": [7, 8, 7]})
FILMS = "title,film,genres,year\nToy Story of a Toy,7,Comedy|Sci-Fi,1995\nUp,9,Comedy,\n"
TOY = {"title:toy": 2, "title:story": 1, "title:of": 1, "title:a": 1, "year": 1995}
COMEDY = {"genres=Comedy": 1, "genres:comedy": 1}
SCI_FI = {"genres=Sci-Fi": 1, "genres:sci": 1, "genres:fi": 1}
EXPECTED = {7: TOY | COMEDY | SCI_FI, 8: {}, 9: {"title=Up": 1, "title:up": 1} | COMEDY}


def named(store):
    """Each id's features, by name."""
    return {
        one: {name: value for name, value in zip(store.feature_names, row, strict=True) if value}
        for one, row in zip(store.ids, store.x.to_dense().tolist(), strict=True)
    }


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    """The films of `LINKS`, with features from a DataFrame or from a file with the given text."""
    path = tmp_path_factory.mktemp("features") / "films.csv"

    def films(table, links=LINKS, **options):
        if isinstance(table, str):
            path.write_text(table, encoding="utf-8")
            table = path
        return read_edges(links, dst_features=table, **options)["film"]

    return films


@pytest.mark.parametrize(
    "table",
    [
        FILMS,
        "Films, 2024\n\n" + FILMS.replace(",", ";").replace("film", "FILM").replace("year", "Year"),
        FILMS.replace("Comedy,\n", "Comedy,NaN\n"),
        pd.read_csv(io.StringIO(FILMS)),
        pd.read_csv(io.StringIO(FILMS), index_col="film"),
        pd.read_csv(io.StringIO(FILMS)).assign(genres=[["Comedy", "Sci-Fi"], ["Comedy"]]),
    ],
)
def test_features(films, table):
    store = films(table)
    assert named(store) == EXPECTED and store.num_nodes == 3
    assert (store.x.layout, store.x.dtype) == (torch.strided, torch.float32)
    assert store.table["title"].fillna("").tolist() == ["Toy Story of a Toy", "", "Up"]


def test_a_table_without_rows_gives_no_features(films):
    assert named(films("film,title\n")) == {7: {}, 8: {}}


def test_the_first_column_is_the_key_otherwise(films):
    assert named(films("code,n\n8,2\n")) == {7: {}, 8: {"n": 2}}


def test_ids_meet_as_text_and_keep_the_type_of_the_links(films):
    big = 2**64 + 1
    table = f"film,n\n007,1\n7,2\n{big},3\n"
    assert named(films(table)) == {7: {"n": 2}, 8: {}, "007": {"n": 1}, big: {"n": 3}}
    frame = pd.DataFrame({"film": [9, 7], "n": [1, 2**60 + 1]})
    store = films(frame, LINKS.astype(str))
    assert store.ids == ["7", "8", "9"]
    assert store.table["film"].dropna().to_dict() == {0: "7", 2: "9"}  # 8 is not listed.
    assert store.table["n"][0] == 2**60 + 1


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("-2.5", {"c": -2.5}),
        ("2,5", {"c": 2.5}),
        ("1.250", {"c": 1.25}),
        ("007", {"c=007": 1, "c:007": 1}),
        ("Ame\u0301lie", {"c=Amélie": 1, "c:amélie": 1}),
        (True, {"c=True": 1, "c:true": 1}),
        (np.array([0.5, 0, 2]), {"c[0]": 0.5, "c[2]": 2}),
        (pd.Timestamp("2024-01-01"), {"c=2024-01-01": 1, "c:2024": 1, "c:01": 2}),
        ("[0.5, 2]", {"c[0]": 0.5, "c[1]": 2}),
        ("[ 5.e-01 -2.e+00]", {"c[0]": 0.5, "c[1]": -2}),
        ("tensor([0.5000, 2.0000])", {"c[0]": 0.5, "c[1]": 2}),
        ("[np.float32(0.5), np.float32(2.0)]", {"c[0]": 0.5, "c[1]": 2}),
        (torch.tensor([0.5, 2]), {"c[0]": 0.5, "c[1]": 2}),
        ([0.5, 2], {"c[0]": 0.5, "c[1]": 2}),
        ("['Up', 'Big']", {"c=Up": 1, "c:up": 1, "c=Big": 1, "c:big": 1}),
        ("[REC]", {"c=[REC]": 1, "c:rec": 1}),
        ("$12.50", {"c": 12.5}),
        ("-$1,250.50", {"c": -1250.5}),
        ("12,50 €", {"c": 12.5}),
        ("25%", {"c": 0.25}),
        (None, {}),
    ],
)
def test_cells(films, cell, expected):
    assert named(films(pd.DataFrame({"film": [7], "c": [cell]})))[7] == expected


def test_numbers_declared_as_categories(films):
    assert named(films(pd.DataFrame({"film": [7], "c": pd.Categorical([3])})))[7]["c=3"] == 1


@given(st.lists(st.text("ab 1.|É-", max_size=8) | st.integers(-9, 9).map(str), min_size=1))
def test_a_cell_gives_the_same_features_alone(films, cells):
    table = pd.DataFrame({"film": range(7, 7 + len(cells)), "c": cells})
    assert named(films(table))[7] == named(films(table[:1]))[7]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("film,n\n7,1\n8,1\n7,2\n", "Line 4: the id value '7' is repeated"),
        (pd.DataFrame({"film": [7, "7"], "n": 1}), "'7' is repeated"),
        ("film,n\n7,1\nTotal,1\n", "Line 3, 'Total', seems to add up"),
        ("film,n\n7,$1\n8,€2\n", "mixes the currencies"),
        ("film,v\n7,[0.1 0.2 ... 0.3]\n", "as Parquet"),
        ("film,n\n7,1\n# 8,2\n", r"Line 3, .* may be a comment. Save it"),
        ("key,n\n07,1\n", "none of the links' ids"),
        ("film,n\n,1\n7,1\n", "Line 2: .* missing id"),
        ("7,Up\n8,Heat\n", "row of names"),
        ("film,n,N\n7,1,2\n", "Two columns are named 'n'"),
        ("film\n7\n8\n", "one column"),
        (pd.DataFrame({"film": [7]}), "only ids"),
        ("film;n\n7;1.250\n", "Line 2: .* decimal="),
        (pd.DataFrame({"film": [7], "n": [np.inf]}), "Row 0 .* finite"),
    ],
)
def test_bad_tables(films, table, message):
    with pytest.raises(ValueError, match=f"In dst_features: .*{message}"):
        films(table)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("film,n\n7,12 kg\n8,3.5 kg\n", "'12 kg', are read as words"),
        ("film,n\n7,1\n8,2\n9,(3)\n", "Line 4: .* is read as words"),
        (pd.DataFrame({"film": [7, 8], "v": [[1, 0, 3], [0, 1, 3]]}), "save them as floats"),
        ("film,day\n7,31/01/2024\n", "dates in 'day'"),
        ("film,released\n7,45322\n", "'released' .* day numbers"),
        (pd.DataFrame({"film": range(7, 12), "shown": 45322}), "'shown' .* day numbers"),
        ("Films of March\nfilm,n\n7,1\n", "Line 1, 'Films of March', was skipped"),
        ("film,n\n1,1\n2,2\n3,3\n4,4\n7,#DIV/0!\n", "Line 6: '#DIV/0!' .* spreadsheet's error"),
        (",film,n\n0,7,1\n", "Column 0 .* no name"),
    ],
)
def test_doubtful_tables(films, table, message):
    with pytest.warns(UserWarning, match=message):
        films(table)


@pytest.mark.parametrize("option", ["src_features", "dst_features"])
def test_one_kind_of_node(option):
    links, people = pd.DataFrame({"a": [1], "b": [2]}), pd.DataFrame({"id": [3, 2], "n": [5, 6]})
    data = read_edges(links, bipartite=False, **{option: people})
    assert named(data) == {1: {}, 2: {"n": 6}, 3: {"n": 5}}
    with pytest.raises(ValueError, match="one kind of node"):
        read_edges(links, bipartite=False, src_features=people, dst_features=people)


@pytest.mark.parametrize("bipartite", [True, False])
def test_pyg_carries_the_features(bipartite):
    links = pd.DataFrame({"user": range(10), "film": [10, 11] * 5})
    table = pd.DataFrame({"film": [11, 10, 12], "title": ["Up", "Heat", "Big"]})
    data = read_edges(links, dst_features=table, bipartite=bipartite)
    assert data.validate() and repr(data)
    types = {}
    if bipartite:
        types["edge_types"], types["rev_edge_types"] = data.edge_types
    parts = RandomLinkSplit(is_undirected=not bipartite, **types)(data)
    for other in (data.clone(), data.clone().to("cpu"), copy.copy(data), *parts):
        assert other.node_stores[-1].table.equals(data.node_stores[-1].table)
        assert named(other.node_stores[-1]) == named(data.node_stores[-1])


@pytest.mark.filterwarnings("error::UserWarning")
def test_years_and_prices_are_no_day_numbers(films):
    films("film,release_date,price\n7,1995,25000\n8,2001,30000\n")


@pytest.mark.parametrize("as_text", [True, False])
@pytest.mark.parametrize("alone", [True, False])
def test_an_empty_row_clears_a_node_and_a_missing_row_does_not(tmp_path, as_text, alone):
    first = pd.DataFrame({"film": [7, 8, 9], "title": ["Up", "Heat", "Big"], "n": [1, 2, 3]})
    predictor = LinkPredictor(steps=1).fit(read_edges(LINKS, dst_features=first))
    later = pd.DataFrame({"film": [7, 9], "title": [None, "Big"], "n": [None, 3]})[: 2 - alone]
    if as_text:
        later.to_csv(tmp_path / "films.csv", index=False)
        later = tmp_path / "films.csv"
    links = pd.DataFrame({"user": ["c", "c"], "Film": [7, 8]})
    films = predictor.update(read_edges(links, dst_features=later)).fitted.log.features["film"]
    assert films.matrix.sum(axis=1).tolist() == [0, 4, 5]
    assert films.table["title"].fillna("").tolist() == ["", "Heat", "Big"]


@pytest.mark.filterwarnings("error::UserWarning")
def test_ids_that_were_saved_as_floats_find_their_nodes(read, tmp_path):
    (tmp_path / "items.csv").write_text("item,year\n7.0,1995\n8.0,2001\n")
    items = read("user,item\nu1,7\n", dst_features=tmp_path / "items.csv")["item"]
    assert (items.ids, items.x.to_dense().tolist()) == (["7", "8"], [[1995], [2001]])


@pytest.mark.parametrize("first", ["", "index", "line"])
def test_row_numbers_are_not_taken_for_ids(first, tmp_path):
    links, path = pd.DataFrame({"user": "a", "filmId": [1, 7]}), tmp_path / "films.csv"
    path.write_text(f"{first},film_id,year\n0,1,1995\n1,7,2001\n")
    found = named(read_edges(links, dst_features=path)["filmid"])
    assert {one: own["year"] for one, own in found.items()} == {1: 1995, 7: 2001}
    path.write_text(path.read_text().replace("film_id", "movie"))
    with pytest.raises(ValueError, match="Give the ids' column"):
        read_edges(links, dst_features=path)


def test_a_later_table_may_spell_its_names_in_another_case():
    first = pd.DataFrame({"Film": [7, 8], "title": ["Up", "Heat"]})
    predictor = LinkPredictor(steps=1).fit(read_edges(LINKS, dst_features=first))
    predictor.update(predictor.read_edges(dst_features=pd.DataFrame({"film": [8], "Title": "Big"})))
    assert predictor.recommend("b", columns="title").title.tolist() == ["Big"]


@pytest.mark.parametrize(
    "other", [{"id": [1, 2, 3]}, {"rank": [1, 2, 3]}, {"item": ["Oil", "Tea", "Jam"]}]
)
def test_the_links_name_with_id_after_it_names_the_ids(other):
    links = pd.DataFrame({"user": "a", "item": [1, 2, 3]})
    table = pd.DataFrame(other | {"item_id": [3, 1, 2], "year": [1993, 1991, 1992]})
    found = named(read_edges(links, dst_features=table)["item"])
    assert {one: own["year"] for one, own in found.items()} == {1: 1991, 2: 1992, 3: 1993}


def test_a_column_that_only_has_the_links_name_is_not_taken_for_ids():
    links = pd.DataFrame({"citing": [1, 2, 3, 3], "cited": [0, 0, 1, 2]})
    papers = pd.DataFrame({"id": [0, 1, 2, 3], "cited": [120, 14, 7, 3]})
    with pytest.raises(ValueError, match="'id' holds more known ids than 'cited'"):
        read_edges(links, directed=True, src_features=papers)


def test_an_update_finds_the_ids_under_their_name_in_the_fit(tmp_path):
    first = pd.DataFrame({"sku": [7, 8], "stock": [1, 2]})
    LinkPredictor(steps=1).fit(read_edges(LINKS, dst_features=first)).save(tmp_path / "model")
    predictor = LinkPredictor.load(tmp_path / "model")
    for sku in (60, 61):
        later = pd.DataFrame({"sku": [sku], "stock": [7]})
        predictor.update(predictor.read_edges(dst_features=later))
    assert predictor.ids[1] == [7, 8, 60, 61]


def test_one_float_makes_vectors_of_a_column_of_lists(films):
    text = '{"film": 7, "v": [0.5, 0]}\n{"film": 8, "v": [1, 2]}\n'
    assert named(films(text)) == {7: {"v[0]": 0.5}, 8: {"v[0]": 1, "v[1]": 2}}


def test_a_model_with_tensors_in_its_table_is_saved(tmp_path):
    table = pd.DataFrame({"film": [7, 8], "v": list(torch.eye(2))})
    predictor = LinkPredictor(steps=1).fit(read_edges(LINKS, dst_features=table))
    predictor.save(tmp_path / "model")
    assert LinkPredictor.load(tmp_path / "model").recommend().equals(predictor.recommend())


@pytest.mark.parametrize(
    ("linked", "listed", "message"),
    [
        (["001", "002", "003"], [1, 2, 3], "3 of 3 .* '001' where it has '1'"),
        ([f"{i:02}" for i in range(1, 31)], range(1, 31), "9 of 30 .* '01' where it has '1'"),
        (["Up", "heat"], ["Up", "Heat"], "1 of 2 .* 'heat' where it has 'Heat'"),
        (range(10), range(9, 19), "9 of 10 .* such as '0', and it has '10'"),
    ],
)
def test_ids_that_do_not_meet_are_refused(films, linked, listed, message):
    links = pd.DataFrame({"user": "a", "film": linked})
    with pytest.raises(ValueError, match=message):
        films(pd.DataFrame({"film": listed, "n": 1}), links)


def test_ids_meet_however_their_accents_are_encoded(films):
    links = pd.DataFrame({"user": ["a"], "film": ["Am\xe9lie"]})
    assert named(films("film,n\nAme\u0301lie,2\n", links)) == {"Am\xe9lie": {"n": 2}}


@pytest.mark.filterwarnings("ignore:.*was skipped")
@pytest.mark.parametrize(
    "header", ["#node,g", "# node,g", "%film,g", "# Films\n# code,g", "# Films, 2024\nid,g"]
)
def test_a_marked_first_line_is_the_header(films, header):
    found = named(films(f"{header}\n7,a\n8,b\n"))
    assert found == {7: {"g=a": 1, "g:a": 1}, 8: {"g=b": 1, "g:b": 1}}


def test_quotes_may_be_ordinary_characters(films):
    text = 'film\ttitle\n7\t"Heroes" (live)\n'
    with pytest.raises(ValueError, match=r"pass quotes=False\.$"):
        films(text)
    assert films(text, quotes=False).table["title"][0] == '"Heroes" (live)'
    assert films('film,title\n7,"Up, Up"\n', quotes=False).table["title"][0] == "Up, Up"


@pytest.mark.parametrize("layer", [SAGEConv, GCNConv, GATConv])
def test_pygs_layers_take_the_features(layer):
    links = pd.DataFrame({"a": ["ann", "bo", "cy"], "b": ["bo", "cy", "di"]})
    people = pd.DataFrame({"id": ["ann", "bo", "cy", "di"], "age": [3, 4, 5, 6], "town": [*"xyzx"]})
    data = read_edges(links, bipartite=False, src_features=people)
    assert layer(-1, 4)(data.x, data.edge_index).shape == (4, 4)


def test_large_features_are_sparse_if_that_is_smaller(films, monkeypatch):
    words = pd.DataFrame({"film": range(7, 17), "word": [*"abcdefghij"]})
    expected = films(words).x
    monkeypatch.setattr(features, "MAX_DENSE_CELLS", 1)
    x = films(words).x
    assert x.is_sparse and x.to_dense().equal(expected)
    assert not films("film,n\n7,1\n8,2\n").x.is_sparse
