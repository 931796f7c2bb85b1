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


def test_shared_names_are_reported(read):
    with pytest.warns(UserWarning, match="bipartite=False"):
        read("ann,bo\nbo,cy\ncy,ann\n")


def test_numbers_that_never_meet_themselves_are_reported(read):
    pairs = np.random.default_rng(0).integers(50, size=(600, 2))

    def text(pairs):
        return "".join(f"{a} {b}\n" for a, b in pairs)

    read(text(pairs))  # As users and items, who share a number now and then.
    read(text([(1, 2), (2, 3), (3, 4)] * 200))
    with pytest.warns(UserWarning, match="bipartite=False"):
        read(text(pairs[pairs[:, 0] != pairs[:, 1]]))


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


@pytest.mark.parametrize("header", ["movieId,userId,n", "to,from,n", "fan,day,idol"])
def test_a_doubtful_order_of_columns_is_reported(read, header):
    text, (first, second, _) = f"{header}\n1,7,5\n1,8,5\n", header.split(",")
    with pytest.warns(UserWarning, match=f"from {first!r} to {second!r} .* `src` and `dst`"):
        read(text)
    read(text, 0, 1)


def test_columns_that_leave_no_choice_are_not_doubted(read):
    read("fan,idol,n\n1,7,50\n1,8,50\n", weight="n")


def test_users_may_each_have_one_link(links):
    assert len(links("user,item,n\n1,a,1\n2,a,1\n3,b,1\n")) == 3


def test_lists_of_links_get_a_call_that_reads_them(tmp_path):
    path = tmp_path / "lists.txt"
    path.write_text("u0 1 2 3\nu1 4\nu2 5 6\n")
    with pytest.raises(ValueError) as caught:
        read_edges(path)
    call = str(caught.value).split(", pass ")[-1].removesuffix(".")
    scope = {"pandas": pd, "path": path, "open": lambda path: path.read_text().splitlines()}
    assert read_edges(eval(call, scope))["to"].edge_index[0].tolist() == [0, 0, 0, 1, 2, 2]

    path.write_text("0 11 12\n1 14 15\n2 11 17\n")
    with pytest.warns(UserWarning, match="lists a node and then its links"):
        read_edges(path)


@pytest.mark.parametrize("text", ["5 3\n1 2\n2 4\n1 5\n", "Plays 2024\nu1 2\nu2 4\nu1 5\n"])
def test_a_size_or_title_that_passes_for_a_link_is_reported(links, text):
    with pytest.warns(UserWarning, match="Line 1, .* skip=1"):
        links(text)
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
