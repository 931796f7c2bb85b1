"""The layouts of PyG's data sets and splits, from `fit` to `evaluate`."""

import graphs
import pytest
import torch
from pyg_layouts import (
    MOVIES,
    RATES,
    USERS,
    movie_lens_100k,
    pairs,
    stars,
)
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import RandomLinkSplit

from pyg_jp import LinkPredictor
from pyg_jp.transforms import LinkSplit

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("options", [{}, {"rating_attr": "rating"}])
def test_movie_lens_100k_keeps_its_test_links(options):
    data = movie_lens_100k()
    with pytest.warns(UserWarning, match=r"200 labelled links.*split_role.*`evaluate`"):
        predictor = LinkPredictor(**options).fit(data)
    assert pairs(predictor.links.index) == pairs(data[RATES].edge_index)
    result = predictor.evaluate(data)
    assert result["links"] == 200 and result["recall@20"] > 0.7
    assert result["sign_auc"] > 0.9 and "Unused: rating" not in predictor.summary()
    assert "edge_rating" not in data[RATES] and data[RATES].edge_label.max() == 5


def test_held_out_labels_are_not_trained_on_whatever_val_is():
    _, _, test = RandomLinkSplit(is_undirected=True)(graphs.communities())
    for other in (None, test):
        with pytest.warns(UserWarning, match="Not training on"):
            predictor = LinkPredictor(steps=1).fit(test, other)
        assert predictor.links.num_links == test.num_edges // 2
    with pytest.warns(UserWarning, match="Not training on"):
        assert predictor.update(test).links.num_links == test.num_edges // 2


@pytest.mark.parametrize("split_labels", [False, True])
def test_training_parts_of_random_link_split(split_labels):
    options = {"is_undirected": True, "split_labels": split_labels}

    def trained(*parts):
        return 2 * LinkPredictor(steps=1).fit(*parts).links.num_links

    train, val, _ = RandomLinkSplit(**options)(graphs.communities())
    assert trained(train) == trained(train, val) == val.num_edges
    train, val, _ = RandomLinkSplit(disjoint_train_ratio=0.3, **options)(graphs.communities())
    with pytest.warns(UserWarning, match="disjoint_train_ratio"):
        assert trained(train) == train.num_edges
    assert trained(train, val) == val.num_edges
    train.split_role = "train"
    assert trained(train) == val.num_edges


def test_amazon_book():
    index, rating = stars()
    index = index[:, rating > 3]
    data = HeteroData(user={"num_nodes": USERS}, book={"num_nodes": MOVIES})
    data["user", "rates", "book"].edge_index = index[:, 200:]
    data["book", "rated_by", "user"].edge_index = index[:, 200:].flip(0)
    data["user", "rates", "book"].edge_label_index = index[:, :200]
    predictor = LinkPredictor().fit(data)
    assert pairs(predictor.links.index) == pairs(index[:, 200:])
    assert predictor.evaluate(data)["recall@20"] > 0.9


def test_bitcoin_otc():
    index = ((torch.rand(120, 120) < 0.2) & ~torch.eye(120, dtype=torch.bool)).nonzero().T
    trust = torch.randint(1, 11, (index.size(1),)) * torch.where(index.sum(0) % 2 == 0, 1, -1)
    data = Data(edge_index=index, edge_attr=trust, num_nodes=120)
    options = {"directed": True, "weight_attr": "edge_attr"}
    assert LinkPredictor(steps=1, **options).fit(data).links.weight.equal(trust.float())
    train, val, test = LinkSplit(**options)(data)
    assert LinkPredictor(**options).fit(train, val).evaluate(test)["sign_auc"] > 0.9
    for train, val, _ in (LinkSplit(directed=True)(data), RandomLinkSplit()(data)):
        with pytest.raises(ValueError, match="dislikes would count as likes"):
            LinkPredictor(**options).fit(train, val)


@pytest.mark.parametrize("split", [RandomLinkSplit(is_undirected=True), LinkSplit()])
def test_planetoid(split):
    masks = {f"{part}_mask": torch.rand(163) < 0.3 for part in ("train", "val", "test")}
    edges = graphs.communities().edge_index  # As in CiteSeer, some nodes have no link.
    data = Data(x=torch.rand(163, 8), edge_index=edges, y=torch.arange(163) // 40, **masks)
    train, val, test = split(data)
    predictor = LinkPredictor().fit(train, val)
    assert len(predictor.ids[0]) == 163
    assert predictor.evaluate(test, non_links=200)["auc"] > 0.7


def test_nodes_are_counted_as_pyg_counts_them():
    edges = graphs.communities().edge_index
    hetero = HeteroData(user={"node_id": torch.arange(100)}, movie={"node_id": torch.arange(70)})
    hetero[RATES].edge_index = stars()[0]
    for data, split, sizes in (
        (hetero, RandomLinkSplit(edge_types=RATES), (100, 70)),
        (Data(edge_index=edges, node_id=torch.arange(170)), LinkSplit(), (170, 170)),
        (Data(edge_index=EdgeIndex(edges, sparse_size=(170, 170))), LinkSplit(), (170, 170)),
    ):
        train, val, test = split(data)
        predictor = LinkPredictor(steps=1).fit(train, val)
        assert tuple(map(len, predictor.ids)) == sizes
        assert predictor.evaluate(test)["links"] > 50


def test_a_split_that_ignored_the_reverse_edges_is_not_told_to_be_directed():
    with pytest.raises(ValueError, match=r"is_undirected=True.* Only if .*directed=True"):
        LinkPredictor().fit(RandomLinkSplit()(graphs.communities())[0])


def test_an_absurd_index_gets_one_refusal():
    data = Data(edge_index=torch.tensor([[0, 2**40], [2**40, 0]]))
    fitted = LinkPredictor(steps=1).fit(graphs.communities())
    for call in (LinkPredictor().fit, fitted.update, fitted.evaluate, LinkSplit()):
        with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB.*`ids`"):
            call(data)
