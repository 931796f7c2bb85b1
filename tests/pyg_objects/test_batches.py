"""Loaders' batches and subgraphs, which number their nodes anew."""

import graphs
import pytest
import torch
from pyg_layouts import (
    MOVIES,
    RATES,
    USERS,
    known_pairs,
    pairs,
    stars,
)
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import LinkLoader, NodeLoader, RandomNodeLoader
from torch_geometric.sampler import BaseSampler, HeteroSamplerOutput, SamplerOutput

from pyg_jp import LinkPredictor
from pyg_jp.transforms import LinkSplit

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("key", ["x", "node_id"])
def test_a_subgraph_without_n_id_is_refused(key):
    data = graphs.communities()
    data[key] = torch.rand(160, 2) if key == "x" else torch.arange(160)
    predictor = LinkPredictor(steps=1).fit(data)
    known = known_pairs(predictor)
    for change in (predictor.update, predictor.remove):
        with pytest.raises(ValueError, match="Set `n_id`"):
            change(next(iter(RandomNodeLoader(data, num_parts=2, shuffle=True))))
    data.n_id = torch.arange(160)
    predictor.update(next(iter(RandomNodeLoader(data, num_parts=2, shuffle=True))))
    assert known_pairs(predictor) == known


def test_the_features_of_a_batch_reach_their_nodes():
    data = graphs.communities()
    data.x, none = torch.eye(4).repeat_interleave(40, 0), data.edge_index[:, :0]
    new = torch.eye(4)[[1, 3]]
    whole = Data(torch.cat([data.x, new]), none)
    batch = Data(new[[1, 0, 1]], none, n_id=torch.tensor([161, 160, 161]))
    ours, theirs = (LinkPredictor().fit(data).update(one) for one in (batch, whole))
    assert ours.recommend([160, 161]).equals(theirs.recommend([160, 161]))
    assert (ours.recommend([160, 161], k=3).dst // 40).tolist() == [1, 1, 1, 3, 3, 3]


class Incoming(BaseSampler):
    """The edges that end in the seeds. PyG's own samplers need pyg-lib, but its loaders do not."""

    def __init__(self, edges, twice=False):
        self.edges, self.twice = edges, twice

    def around(self, seeds, metadata):
        edge = torch.isin(self.edges[1], seeds).nonzero().flatten().repeat(1 + self.twice)
        node = torch.cat([self.edges[0, edge], seeds]).unique().flip(0)
        local = torch.zeros(int(node.max()) + 1).long().scatter(0, node, torch.arange(len(node)))
        return SamplerOutput(node, *local[self.edges[:, edge]], edge, metadata=metadata(local))

    def sample_from_nodes(self, index):
        return self.around(index.node, lambda local: (index.input_id, None))

    def sample_from_edges(self, index, neg_sampling=None):
        seeds = torch.stack([index.row, index.col])
        return self.around(
            seeds.flatten(), lambda local: (index.input_id, local[seeds], index.label, None)
        )


@pytest.mark.parametrize("twice", [False, True])
def test_a_batch_of_nodes_is_translated(twice):
    data = graphs.communities()
    data.x, data.edge_weight = torch.rand(160, 2), 1.0 + data.edge_index.sum(0)
    train, _, test = LinkSplit()(data)
    sampler = Incoming(train.edge_index, twice)
    batch = next(iter(NodeLoader(train, sampler, torch.arange(120, 160), batch_size=40)))
    real = batch.n_id[batch.edge_index]
    predictor = LinkPredictor(steps=1).fit(batch)
    assert pairs(predictor.links.index) == pairs(real.sort(0).values)
    assert predictor.links.weight.equal(1.0 + predictor.links.index.sum(0))
    assert predictor.evaluate(test)["links"] == test.edge_label.numel()


def test_a_batch_of_links_is_measured_as_the_whole_split_is():
    train, _, test = LinkSplit(0, 20)(graphs.communities())
    labels = {"edge_label_index": test.edge_label_index, "edge_label": test.edge_label}
    batch = next(iter(LinkLoader(test, Incoming(test.edge_index), **labels, batch_size=20)))
    predictor = LinkPredictor().fit(train)
    assert predictor.evaluate(batch) == predictor.evaluate(test)


@pytest.mark.parametrize("ids", [False, True])
def test_a_batch_adds_no_false_links(ids):
    data = HeteroData(user={"num_nodes": USERS}, movie={"num_nodes": MOVIES})
    data[RATES].edge_index = edges = stars()[0]
    if ids:
        data["user"].ids = 1000 + torch.arange(USERS)

    class Latest(Incoming):
        def sample_from_nodes(self, index):
            (users, row), (movies, col) = (e.unique(return_inverse=True) for e in edges[:, :30])
            parts = ({RATES: part} for part in (row, col, torch.arange(30)))
            nodes = {"user": users, "movie": movies}
            return HeteroSamplerOutput(nodes, *parts, metadata=(index.input_id, None))

    batch, old = next(iter(NodeLoader(data, Latest(edges), "user"))), data.clone()
    old[RATES].edge_index = edges[:, 30:]
    assert pairs(LinkPredictor(steps=1).fit(old).update(batch).links.index) == pairs(edges)
