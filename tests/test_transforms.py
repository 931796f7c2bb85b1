import random
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from decoded import held_out, training_links
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import ToUndirected

from pyg_jp import read_edges
from pyg_jp.transforms import LinkSplit

TO, BACK = ("user", "to", "item"), ("item", "rev_to", "user")


def code(index):
    """A number that tells which pair an attribute belongs to, whichever way it is read."""
    return index.sum(0) * 100 + index.prod(0) + 1


def graph(kind):
    linked = torch.rand(20, 20, generator=torch.Generator().manual_seed(0)) < 0.2
    linked = (linked | linked.T if kind == "undirected" else linked).fill_diagonal_(False)
    index = linked.nonzero().T
    index = torch.cat([index, index], dim=1)  # Every pair is on two rows.
    attrs = {
        "edge_index": index,
        "edge_weight": -code(index).float(),
        "time": code(index) % 17,
        "edge_attr": index.T.clone(),
    }
    nodes = {"num_nodes": 21, "ids": [f"n{i}" for i in range(21)]}
    if kind != "bipartite":
        return Data(**attrs, **nodes)
    return ToUndirected()(HeteroData({"user": nodes, "item": nodes, TO: attrs}))


def edges(data):
    return data[TO] if isinstance(data, HeteroData) else data


def pairs(index):
    return list(map(tuple, index.T.tolist()))


def labels(data, value=1):
    return pairs(edges(data).edge_label_index[:, edges(data).edge_label == value])


@pytest.mark.parametrize("by", ["random", "source", "leave_one_out", "time"])
@pytest.mark.parametrize("kind", ["bipartite", "undirected", "directed"])
def test_parts_are_disjoint_complete_and_aligned(kind, by):
    data, directed = graph(kind), kind == "directed"
    before = edges(data).edge_index.clone()
    splits = LinkSplit(0.2, 0.2, by=by, directed=directed, neg_sampling_ratio=1)(data)
    assert edges(data).edge_index.equal(before) and "edge_label" not in edges(data)

    def both(found):
        return sorted(found + [(v, u) for u, v in found] if kind == "undirected" else found)

    train, val, test = map(labels, splits)
    assert both(train + val + test) == sorted(set(pairs(before)))
    negatives = both([pair for split in splits for pair in labels(split, 0)])
    assert len(set(negatives) - set(pairs(before))) == len(set(pairs(before)))
    for split, known in zip(splits, (train, train, train + val), strict=True):
        store = edges(split)
        assert sorted(pairs(store.edge_index)) == both(known)
        assert store.edge_attr.equal(store.edge_index.T)
        assert store.edge_weight.equal(-2.0 * code(store.edge_index))
        assert store.edge_label_weight.equal(-2 * code(store.edge_label_index) * store.edge_label)
        if kind == "bipartite":
            assert split[BACK].edge_index.equal(store.edge_index.flip(0))
            assert split[BACK].edge_attr.equal(store.edge_attr)
    trained = training_links(splits[0], directed=directed)
    assert trained.src.ids[20] == "n20"
    assert pairs(held_out(splits[2], trained).links.index) == test


def test_sizes_are_fractions_or_counts():
    data = graph("bipartite")
    total = len(set(pairs(data[TO].edge_index)))
    _, val, test = LinkSplit(7, 0.25)(data)
    assert (len(labels(val)), len(labels(test))) == (7, total // 4)
    with pytest.raises(ValueError, match="none to train on"):
        LinkSplit(total, 0)(data)


def test_one_seed_fixes_everything_and_global_state_is_untouched():
    def state():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    data, before = graph("undirected"), state()
    a, b, c = (LinkSplit(seed=seed, neg_sampling_ratio=1)(data)[2] for seed in (1, 1, 2))
    assert a.edge_label_index.equal(b.edge_label_index)
    assert labels(a) != labels(c) and labels(a, 0) != labels(c, 0)
    assert state() == before


def test_negatives_have_the_right_type_and_number():
    data = HeteroData({TO: {"edge_index": torch.tensor([range(6), [0, 0, 0, 1, 1, 1]])}})
    drawn = [pair for s in LinkSplit(1, 1, neg_sampling_ratio=1)(data) for pair in labels(s, 0)]
    assert [item for _, item in sorted(drawn)] == [1, 1, 1, 0, 0, 0]
    with pytest.raises(ValueError, match=r"12 distinct.*only 6"):
        LinkSplit(1, 1, neg_sampling_ratio=2)(data)
    train, val, _ = LinkSplit(1, 1, neg_sampling_ratio=2, add_negative_train_samples=False)(data)
    assert (len(labels(train, 0)), len(labels(val, 0))) == (0, 2)


def test_each_source_keeps_a_training_link():
    index = torch.tensor([[0] * 10 + [1, 1, 2], [*range(10), 0, 1, 0]])
    data = HeteroData({TO: {"edge_index": index, "time": -index[1]}})
    splits = LinkSplit(0.2, 0.5, by="source")(data)
    counts = [Counter(user for user, _ in labels(split)) for split in splits]
    assert counts == [{0: 3, 1: 1, 2: 1}, {0: 2}, {0: 5, 1: 1}]
    _, val, test = LinkSplit(by="leave_one_out")(data)
    assert (labels(val), labels(test)) == ([(0, 1)], [(0, 0), (1, 0)])


def test_a_cut_in_time_keeps_ties_together():
    index = torch.stack([torch.zeros(10).long(), torch.arange(1, 11)])
    time = 2**60 + torch.tensor([0, 0, 0, 1, 1, 1, 1, 2, 2, 2])
    splits = LinkSplit(by="time", directed=True)(Data(edge_index=index, edge_time=time))
    assert [(s.edge_label_time - 2**60).tolist() for s in splits] == [[0] * 3, [1] * 4, [2] * 3]
    assert splits[2].edge_time.equal(time[:7])
    with pytest.raises(ValueError, match="3 different times"):
        LinkSplit(by="time", directed=True)(Data(edge_index=index, time=time * 0))
    with pytest.raises(ValueError, match="needs a time"):
        LinkSplit(by="time", directed=True)(Data(edge_index=index))


@pytest.mark.parametrize("by", ["random", "time"])
def test_reciprocal_pairs_can_stay_together(by):
    data = graph("directed")
    data.time = torch.arange(data.num_edges)

    def parted(keep):
        splits = LinkSplit(0.3, 0.3, by=by, directed=True, keep_reciprocal=keep)(data)
        part = {pair: i for i, split in enumerate(splits) for pair in labels(split)}
        return sum(part.get((v, u), i) != i for (u, v), i in part.items())

    assert parted(True) == 0 < parted(False)


def test_self_loops_and_node_attributes_stay():
    index = torch.tensor([[0, 1, 2, 3], [0, 2, 3, 1]])
    data = Data(x=torch.eye(4), edge_index=index, ids=list("abcd"), edge_names=list("wxyz"))
    train, _, _ = LinkSplit(1, 1, directed=True)(data)
    assert (0, 0) in pairs(train.edge_index) and len(labels(train)) == 1
    assert train.x.equal(data.x) and train.ids == data.ids
    assert train.edge_names == ["wxyz"[u] for u in train.edge_index[0]]


@pytest.mark.parametrize(
    "options",
    [
        {"num_val": -1},
        {"num_val": 2.0},
        {"num_val": 0.5, "num_test": 0.5},
        {"by": "user"},
        {"neg_sampling_ratio": -1},
        {"keep_reciprocal": True},
    ],
)
def test_bad_options_are_refused_at_construction(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        LinkSplit(**options)


@pytest.mark.parametrize("directed", [True, False])
def test_a_split_by_time_keeps_later_repeats_out_of_the_weights(directed):
    rows = torch.tensor(
        [(0, 1, 1), (0, 1, 2), (1, 2, 3), (2, 3, 4), (0, 1, 4), (3, 4, 5), (0, 1, 6)]
    )
    rows = rows if directed else torch.cat([rows, rows[:, [1, 0, 2]]])
    data = Data(edge_index=rows[:, :2].T, time=rows[:, 2], edge_weight=torch.ones(len(rows)))
    data.num_nodes = 5
    parts = LinkSplit(1, 1, by="time", directed=directed)(data)
    assert [part.edge_weight[0] for part in parts] == [2, 2, 3]


#: a plays b on days 1, 2, 4 and 6, and on the last has come to dislike it.
PLAYS = pd.DataFrame(
    {
        "user": list("aabcada"),
        "item": list("bbcdbeb"),
        "plays": [1, 2, 1, 1, 4, 1, -20],
        "day": [1, 2, 3, 4, 4, 5, 6],
    }
)


@pytest.mark.parametrize(
    ("reading", "splitting"),
    [
        ({}, {}),
        ({}, {"edge_type": BACK}),
        ({"bipartite": False}, {}),
        ({"directed": True}, {"directed": True}),
    ],
)
def test_a_table_split_by_time_has_the_weights_of_its_past(reading, splitting):
    data = read_edges(PLAYS, weight="plays", time="day", **reading)
    assert data.validate()
    parts = LinkSplit(1, 1, by="time", **splitting)(data.clone().to("cpu"))
    for part, expected in zip(parts, [3, 3, 7], strict=True):
        for store in part.edge_stores:
            assert store.edge_weight[0] == expected


def test_weights_edited_after_reading_do_not_leak():
    data = read_edges(PLAYS, weight="plays", time="day", directed=True)
    data.edge_weight = data.edge_weight.abs() * 10
    train, _, _ = LinkSplit(1, 1, by="time", directed=True)(data)
    assert train.edge_weight.tolist() == [30, 10]


@pytest.mark.parametrize("by", ["time", "leave_one_out"])
@pytest.mark.parametrize("reading", [{}, {"directed": True}])
@given(weights=st.lists(st.integers(-3, 3), min_size=7, max_size=7))
def test_training_is_blind_to_what_came_later(by, reading, weights):
    table = pd.concat([PLAYS, PLAYS[:1].assign(item="e", day=5)]).assign(plays=[*weights, 1])
    other = table.assign(plays=table.plays.where(table.day < 5, -table.plays[:2].sum()))
    split = LinkSplit(0, 2, by=by, **reading)
    first, second = (
        split(read_edges(rows, weight="plays", time="day", **reading))[0].edge_stores[0]
        for rows in (table, other)
    )
    own = first.edge_index[0] == 0  # The source whose links are held out by either rule.
    assert first.edge_index.equal(second.edge_index)
    assert first.edge_weight[own].tolist() == second.edge_weight[own].tolist()
    assert first.edge_weight[0] == weights[0] + weights[1] + weights[4]


def test_other_attributes_follow_the_earliest_event():
    index, time = torch.tensor([[0, 0, 1], [1, 1, 2]]), torch.tensor([9, 1, 5])
    data = Data(edge_index=index, time=time, edge_attr=time * 10, num_nodes=4)
    assert LinkSplit(0, 1, by="time", directed=True)(data)[0].edge_attr.tolist() == [10]


def test_later_repeats_stay_out_of_the_labels_too():
    later = pd.DataFrame({"user": ["c"], "item": ["d"], "plays": [50], "day": [9]})
    data = read_edges(pd.concat([PLAYS, later]), weight="plays", time="day")
    train, val, _ = LinkSplit(1, 1, by="time")(data)
    assert train[TO].edge_label_weight.tolist() == [3, 1]
    assert val[TO].edge_label_weight.tolist() == [1]

    cancelled = read_edges(PLAYS.assign(plays=[1, -1, 1, 1, 4, 1, 9]), weight=2, time=3)
    train, _, _ = LinkSplit(1, 1, by="time")(cancelled)
    assert training_links(train).weight.tolist() == [0, 1]
