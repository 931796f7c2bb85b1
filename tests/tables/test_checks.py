import numpy as np
import pandas as pd
import pytest

from pyg_jp import read_edges

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize(
    "text",
    [
        "from,to\n1,2\n2,3\n",
        "id_1,id_2\n1,2\n2,3\n",
        "1 2\n2 1\n2 3\n3 2\n",
        "userID,friendID\n1,2\n2,1\n2,3\n3,2\n",
    ],
)
def test_one_set_of_ids_is_not_taken_for_two(read, refusal, text):
    assert "bipartite=False" in refusal(text)
    assert read(text, bipartite=False).ids == ["1", "2", "3"]
    assert len(read(text, bipartite=True).node_types) == 2


def test_shared_names_are_refused(refusal):
    assert "bipartite=False" in refusal("ann,bo\nbo,cy\ncy,ann\n")


def test_numbers_that_never_meet_themselves_are_reported(read, refusal):
    pairs = np.random.default_rng(0).integers(50, size=(600, 2))

    def text(pairs):
        return "".join(f"{a} {b}\n" for a, b in pairs)

    read(text(pairs))  # As users and items, who share a number now and then.
    read(text([(1, 2), (2, 3), (3, 4)] * 200))
    with pytest.warns(UserWarning, match="bipartite=False"):
        read(text(pairs[pairs[:, 0] != pairs[:, 1]]))
    dense = [(a, b) for a in range(30) for b in range(30) if a != b and (a + 2 * b) % 5]
    assert "bipartite=False" in refusal(text(dense))


@pytest.mark.parametrize("text", ["user,item\n1,2\n2,1\n", "from,to\nu1,a\n", "1 2\n2 3\n1 1\n"])
def test_users_and_items_may_share_numbers(read, text):
    assert len(read(text).node_types) == 2


@pytest.mark.parametrize("header", ["id,user,item", "id,fan,idol", "sale,user,item"])
def test_row_numbers_are_not_taken_for_users(links, refusal, header):
    text = f"{header}\n1,u1,a\n2,u1,b\n"
    assert "src=1, dst=2" in refusal(text)
    assert links(text, 1, 2) == [("u1", "a"), ("u1", "b")]
    assert links(text, 0, 1) == [("1", "u1"), ("2", "u1")]


@pytest.mark.parametrize(
    "header", ["day,stars,item,user", "user,stars,item,day", "item,day,stars,user"]
)
def test_reordered_columns_are_not_taken_by_position(links, refusal, header):
    frame = pd.DataFrame({"user": [1, 1], "item": [7, 8], "stars": [4, 4], "day": [5, 5]})
    frame = frame[header.split(",")]
    for content in (frame.to_csv(index=False), frame.to_parquet()):
        assert "`src` and `dst`" in refusal(content)
        assert len(links(content, "user", "item")) == 2


def test_a_weight_by_position_does_not_hide_the_ids(refusal):
    assert "`src` and `dst`" in refusal("day,stars,item,user\n5,4,7,1\n", weight=2, time=3)


def test_one_chosen_column_does_not_settle_the_other(refusal):
    assert "from 'user' to 'stars'" in refusal("user,stars,item\n1,4,7\n", "user")


def test_names_that_do_not_show_the_ids_are_reported(read):
    text = "fan,day,idol\n1,7,5\n1,8,5\n"
    with pytest.warns(UserWarning, match="from 'fan' to 'day' .* `src` and `dst`"):
        read(text)
    read(text, 0, 1)


@pytest.mark.parametrize(
    ("header", "options", "offer"),
    [
        ("user,stars,item", {}, "src='user', dst='item'"),
        ("user,stars,item", {"rating": "stars"}, "src='user', dst='item'"),
        ("movieId,userId,n", {}, "src='userId', dst='movieId'"),
        ("to,from,n", {"directed": True}, "src='from', dst='to'"),
        ("id,item,user", {}, "src='user', dst='item'"),
        (",item,user", {}, "src='user', dst='item'"),
    ],
)
def test_the_columns_that_are_named_like_ids_are_offered(refusal, header, options, offer):
    assert refusal(f"{header}\n1,7,5\n2,8,5\n", **options).endswith(f"as in {offer}.")


def test_undirected_links_have_no_order(links):
    assert links("to,from\na,b\n", bipartite=False) == [("a", "b"), ("b", "a")]


@pytest.mark.parametrize(
    ("cell", "kind"),
    [
        ("2024-01-05", "dates"),
        ("2010-10-19T23:55:27Z", "dates"),
        ("05/01/2024", "dates"),
        ("1700000000", "times"),
        ("4.5", "ratings"),
    ],
)
def test_other_values_are_not_taken_for_ids(links, refusal, cell, kind):
    text = f"u1,{cell},i1\nu1,{cell},i2\nu2,{cell},i1\n"
    message = refusal(text)
    assert f"Column 1 holds {kind}" in message and "`dst`" in message
    assert links(text, dst=2) == [("u1", "i1"), ("u1", "i2"), ("u2", "i1")]
    assert links(text, dst=1) == [("u1", cell), ("u2", cell)]


@pytest.mark.parametrize("prefix", ["Q", ""])
def test_relations_of_triples_are_not_taken_for_ids(links, refusal, prefix):
    text = "Q1 P31 Q5\nQ2 P31 Q5\nQ1 P19 Q9\nQ9 P17 Q3\nQ2 P19 Q9\nQ3 P31 Q7\n"
    text = text.replace(" ", "\t").replace("Q", prefix)
    message = refusal(text, directed=True)
    assert "Columns 0 and 2 share ids" in message and "src=0, dst=2" in message
    assert len(links(text, 0, 2, directed=True)) == 6


def test_counts_that_equal_ids_make_no_triples(links):
    assert len(links("1,a,2\n2,b,1\n1,b,1\n")) == 3


def test_columns_that_leave_no_choice_are_not_doubted(read):
    read("fan,idol,n\n1,7,50\n1,8,50\n", weight="n")


def test_users_may_each_have_one_link(links):
    assert len(links("user,item,n\n1,a,1\n2,a,1\n3,b,1\n")) == 3


@pytest.mark.parametrize("sep", [" ", ",", "\t"])
def test_lists_of_links_get_a_call_that_reads_them(tmp_path, sep):
    path = tmp_path / "lists.txt"
    path.write_text("# a note, or two\n" + "u0 1 2 3\nu1 4\n\nu2 5 6\n".replace(" ", sep))
    with pytest.raises(ValueError) as caught:
        read_edges(path)
    call = str(caught.value).split(", pass ")[-1].removesuffix(".")
    scope = {"pandas": pd, "path": path, "open": lambda path: path.read_text().splitlines(True)}
    assert read_edges(eval(call, scope))["to"].edge_index[0].tolist() == [0, 0, 0, 1, 2, 2]

    path.write_text("0 11 12\n1 14 15\n2 11 17\n")
    with pytest.warns(UserWarning, match="lists a node and then its links"):
        read_edges(path)


@pytest.mark.parametrize("text", ["5 3\n1 2\n2 4\n1 5\n", "Plays 2024\nu1 2\nu2 4\nu1 5\n"])
def test_a_size_or_title_that_passes_for_a_link_is_refused(links, refusal, text):
    assert "skip=1" in refusal(text)
    assert len(links(text, skip=1)) == 3
    assert len(links(text, header=False)) == 4


def weighted(weights):
    return pd.DataFrame({"user": range(len(weights)), "item": "a", "n": weights})


@pytest.mark.parametrize(
    "stars", [[1, 2, 3, 4, 5], [0.5, 3, 3.5, 4, 4, 5], [1, 5, 7, 8, 8, 10], [3, 4, 5]]
)
def test_stars_as_weights_are_reported(stars):
    with pytest.warns(UserWarning, match="rating="):
        read_edges(weighted(stars * 4), weight="n")
    read_edges(weighted(stars * 4), rating="n")


@pytest.mark.parametrize(
    "weights", [[1, 1, 1, 1, 2, 2, 3, 5], [1], [-1, 1], [0.2, 3.1, 4.7], [1, 4, 5, 80]]
)
def test_other_weights_are_not(weights):
    read_edges(weighted(weights * 4), weight="n")


@pytest.mark.parametrize("code", [99, 999, -99, 255])
@pytest.mark.parametrize("scale", [[-9.5, -4, 0.5, 3, 8, 9.5], [1, 2, 3, 4, 5, 5]])
def test_a_code_far_off_the_scale_is_refused(scale, code):
    frame = weighted([*scale, *[code] * 4])
    with pytest.raises(ValueError, match=f"Row 6 .* far off the scale .* unrated={code} "):
        read_edges(frame, rating="n")
    assert read_edges(frame, rating="n", unrated=code)["to"].edge_rating.tolist() == scale
    assert len(read_edges(frame, rating="n", unrated=[])["to"].edge_rating) == 10


@pytest.mark.parametrize("code", [0, -1])
def test_a_crowd_below_the_scale_is_reported(code):
    stars = [5, 6, 7, 7, 8, 8, 9, 10]
    frame = weighted([code] * 12 + stars)
    with pytest.warns(UserWarning, match=f"Most rows .* rating {code}, .* 'not rated'"):
        read_edges(frame, rating="n")
    assert read_edges(frame, rating="n", unrated=code)["to"].edge_rating.tolist() == stars


@pytest.mark.parametrize(
    "ratings", [[0, 1, 2, 3, 4, 5], [10, 40, 75, 99], [5, 10, 100], [-1, 0, 0, 0, 1], [1, 99]]
)
def test_whole_scales_have_no_codes(ratings):
    assert read_edges(weighted(ratings), rating="n")["to"].edge_rating.tolist() == ratings
