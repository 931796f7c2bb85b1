import pytest
import torch
from decoded import held_out, training_links
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import RandomLinkSplit
from torch_geometric.utils import to_undirected

from pyg_jp.transforms import LinkSplit

RATES, RATED = ("user", "rates", "item"), ("item", "rated_by", "user")
RING = torch.stack([torch.arange(40), (torch.arange(40) + 1) % 40])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def ring(**attrs):
    return Data(edge_index=to_undirected(RING), num_nodes=40, **attrs)


def ratings():
    data = HeteroData(user={"num_nodes": 40}, item={"num_nodes": 40})
    data[RATES].edge_index, data[RATED].edge_index = RING, RING.flip(0)
    return data


def pairs(index):
    return set(map(tuple, index.T.tolist()))


@pytest.mark.parametrize("split_labels", [False, True])
@pytest.mark.parametrize("disjoint", [0.0, 0.5])
@pytest.mark.parametrize("attrs", [{}, {"edge_label": torch.arange(80) % 3}])
def test_every_layout_of_random_link_split(split_labels, disjoint, attrs):
    train, val, test = RandomLinkSplit(
        4, 8, is_undirected=True, split_labels=split_labels, disjoint_train_ratio=disjoint
    )(ring(**attrs))
    trained = training_links(train, val=val)
    parts = [trained, held_out(val, trained).links, held_out(test, trained).links]
    assert [part.num_links for part in parts] == [28, 4, 8]
    assert set().union(*(pairs(part.index) for part in parts)) == pairs(RING.sort(0).values)
    assert held_out(test, trained).negatives.shape == (2, 8)
    assert held_out(test, trained).known.num_links == 32


def test_labels_do_not_double_weights():
    train, _, _ = LinkSplit()(ring(edge_weight=torch.full((80,), 3.0)))
    assert training_links(train).weight.tolist() == [3.0] * 32


def test_a_label_in_both_directions_is_one_link():
    data = ring(edge_label_index=torch.tensor([[0, 5, 9], [5, 0, 2]]))
    data.edge_label_weight = torch.tensor([2.0, 2.0, -1.0])
    links = held_out(data, training_links(data)).links
    assert (links.index.T.tolist(), links.weight.tolist()) == ([[0, 5], [2, 9]], [2, -1])


def test_bare_labels_are_test_links():
    data = ratings()
    data[RATES].edge_label_index = torch.tensor([[0], [7]])
    trained = training_links(data)
    assert pairs(trained.index) == pairs(RING)
    assert pairs(held_out(data, trained).links.index) == {(0, 7)}


@pytest.mark.parametrize("graph", [ring, ratings])
def test_splits_in_the_wrong_place_are_refused(graph):
    train, val, test = LinkSplit()(graph())
    for split in (val, test):
        with pytest.raises(ValueError, match="held out"):
            training_links(split)
    with pytest.raises(ValueError, match=r"leaks.*own `edge_index`"):
        held_out(train, training_links(train))
    with pytest.raises(ValueError, match=r"leaks: 4 of its 4.*training links"):
        held_out(test, training_links(graph()))
    with pytest.raises(ValueError, match="trained on 32 of these 40 links"):
        held_out(graph(), training_links(train))


def test_a_forgotten_reverse_relation_is_a_leak():
    train, val, _ = RandomLinkSplit(edge_types=RATES)(ratings())
    with pytest.raises(ValueError, match=r"leaks.*rev_edge_types"):
        held_out(val, training_links(train))
    train, val, _ = RandomLinkSplit(edge_types=RATES, rev_edge_types=RATED)(ratings())
    assert held_out(val, training_links(train)).links.num_links == 4


def test_a_reverse_pair_leaks_unless_directed():
    train, val, _ = RandomLinkSplit()(ring())
    with pytest.raises(ValueError, match=r"leaks.*is_undirected=True"):
        training_links(train)
    assert held_out(val, training_links(train, directed=True)).links.num_links == 8
    train.edge_index = val.edge_index = to_undirected(train.edge_index)
    with pytest.raises(ValueError, match="leaks"):
        held_out(val, training_links(train))


def test_a_later_repeat_is_no_leak():
    data = ring(time=torch.full((80,), 5), edge_label_index=RING[:, :1])
    data.edge_label_time = torch.tensor([6])
    with pytest.raises(ValueError, match="known=True"):
        held_out(data, training_links(data))
    data.neg_dst = torch.tensor([[7, 9]])
    assert held_out(data, training_links(data)).links.num_links == 1
    data.edge_label_time = torch.tensor([5])
    with pytest.raises(ValueError, match="leaks"):
        held_out(data, training_links(data))


def test_signs_must_survive_the_split():
    data = ring(edge_weight=-torch.ones(80))
    train, val, _ = RandomLinkSplit(is_undirected=True)(data)
    with pytest.raises(ValueError, match="edge_label_weight"):
        held_out(val, training_links(train))
    train, val, _ = RandomLinkSplit(is_undirected=True, disjoint_train_ratio=0.5)(data)
    assert training_links(train, val=val).weight.tolist() == [-1] * 28  # `val` has them all.
    train.split_role = "train"
    with pytest.raises(ValueError, match="edge_label_weight"):
        training_links(train)


def test_self_loops_are_dropped_with_a_count():
    data = Data(edge_index=torch.tensor([[0, 1, 2, 0], [0, 1, 0, 2]]))
    with pytest.warns(UserWarning, match="2 self-loops"):
        assert pairs(training_links(data).index) == {(0, 2)}


def test_a_split_is_matched_by_id():
    trained = training_links(Data(edge_index=torch.tensor([[0, 1], [1, 0]]), ids=list("abc")))
    split = Data(edge_index=torch.tensor([[2, 1], [1, 2]]), ids=list("cba"))
    split.edge_label_index = torch.tensor([[0, 0], [2, 1]])
    split.edge_label = torch.tensor([1, 0])
    part = held_out(split, trained)
    assert (pairs(part.known.index), pairs(part.links.index)) == ({(0, 1)}, {(0, 2)})
    assert pairs(part.negatives) == {(2, 1)}
    split.ids = list("zba")
    with pytest.raises(ValueError, match=r"does not match.*'z'"):
        held_out(split, trained)
    del split.ids
    split.num_nodes = 9
    with pytest.raises(ValueError, match=r"9 nodes.*has 3"):
        held_out(split, trained)
