import numpy as np
import pandas as pd
import pytest
import torch

from pyg_jp.data.nodes import Nodes, UnknownIdError


def named(*ids):
    return Nodes("user", len(ids), pd.Index(ids))


@pytest.mark.parametrize("wrap", [list, tuple, np.array, torch.tensor, pd.Series, set, iter])
@pytest.mark.parametrize("count", [0, 3, 100])
def test_rows_take_any_collection(wrap, count):
    nodes = named(*range(1000, 800, -1))
    ids = list(range(850, 850 + count))
    rows = nodes.rows(wrap(ids))
    assert rows.dtype == torch.long
    assert rows.tolist() == [1000 - one for one in ids]
    assert nodes.labels(rows).tolist() == ids


def test_lookalike_ids_stay_apart():
    nodes = named("007", "7", "NA", "null")
    assert [nodes.rows(one).tolist() for one in ("null", "NA", "7", "007")] == [[3], [2], [1], [0]]


@pytest.mark.parametrize("nodes", [Nodes("user", 5), named(0, 1, 2, 3, 4)])
@pytest.mark.parametrize("bad", [-1, 5, 1.5, True, None, "x", 10**30])
@pytest.mark.parametrize("others", [0, 50])
def test_unknown_ids_are_named(nodes, bad, others):
    with pytest.raises(UnknownIdError, match=r"^Unknown id .* for node type 'user'") as caught:
        nodes.rows([2] * others + [bad])
    assert isinstance(caught.value, KeyError) and isinstance(caught.value, ValueError)


def test_a_wrong_id_type_gets_a_hint():
    with pytest.raises(UnknownIdError, match="did you mean '7'"):
        named("7").rows(7)
    with pytest.raises(UnknownIdError, match=r"did you mean 7\?"):
        named(7).rows("7")


def test_ids_must_be_one_per_node():
    with pytest.raises(ValueError, match="'a' twice"):
        named("a", "a")
    with pytest.raises(ValueError, match="3 nodes but 1 ids"):
        Nodes("user", 3, pd.Index(["a"]))
    with pytest.raises(IndexError):
        named("a").labels(torch.tensor([-1]))


def test_union_keeps_old_rows():
    joined, rows = named("b", "a").union(named("c", "a", "d"))
    assert joined.ids.tolist() == ["b", "a", "c", "d"]
    assert rows.tolist() == [2, 1, 3]
    assert Nodes("user", 5).union(Nodes("user", 3))[0].size == 5
    with pytest.raises(ValueError, match="only one"):
        named("a").union(Nodes("user", 1))
    assert named("8", "7").union(named(7))[1].tolist() == [1]
    with pytest.raises(ValueError, match="'007' is not"):
        named(7).union(named("7", "007"))
