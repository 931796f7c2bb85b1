"""Terms for a user's own model, and hard negatives."""

import graphs
import networkx as nx
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch_geometric.transforms import RandomLinkSplit

from pyg_jp import LinkPredictor
from pyg_jp.transforms import AddPairFeatures, LinkSplit


@pytest.mark.parametrize(
    "split", [LinkSplit(neg_sampling_ratio=1.0), RandomLinkSplit(is_undirected=True)]
)
def test_no_term_tells_a_training_link_of_a_random_graph_from_a_non_link(split):
    torch.manual_seed(0)
    add = AddPairFeatures(4)
    train, val, test = add(*split(graphs.from_networkx(nx.gnm_random_graph(300, 2000, 0))))
    assert [part.edge_label_attr.shape for part in (val, test)] == [
        (len(part.edge_label), len(add.names)) for part in (val, test)
    ]
    for column in train.edge_label_attr.T:
        assert roc_auc_score(train.edge_label, column) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("kind", ["bipartite", "undirected", "directed"])
def test_training_rows_look_like_test_rows(kind):
    make, options = graphs.KINDS[kind]
    add = AddPairFeatures(**options)
    parts = add(*LinkSplit(0.05, 0.2, neg_sampling_ratio=1.0, **options)(make()))
    train, _, test = (part["to"] if kind == "bipartite" else part for part in parts)
    column = add.names.index("embedding/product")
    aucs = [
        roc_auc_score(part.edge_label, part.edge_label_attr[:, column]) for part in (train, test)
    ]
    assert aucs[1] > 0.7 and aucs[0] == pytest.approx(aucs[1], abs=0.05)


def test_pair_features_hold_the_terms_of_the_sum_and_refuse_a_training_link():
    predictor = LinkPredictor(network=False).fit(graphs.tastes())
    lists, weights = predictor.recommend(k=2), predictor.fitted.combiner.weights
    table = predictor.pair_features(lists.src, lists.dst)
    assert (table[list(weights)] @ list(weights.values())).tolist() == pytest.approx(
        lists.score.tolist(), abs=1e-4
    )
    src, dst = predictor.links.to_frame().iloc[0]
    with pytest.raises(ValueError, match="AddPairFeatures"):
        predictor.pair_features(src, dst)


@pytest.mark.parametrize("kind", ["bipartite", "undirected", "directed"])
def test_hard_negatives_are_distinct_non_links_and_harder_than_random_ones(kind):
    make, options = graphs.KINDS[kind]
    train, _, test = LinkSplit(0, 0.1, hard_negatives=12, **options)(make())
    store, whole = (
        test["to"] if kind == "bipartite" else test,
        LinkPredictor(steps=0, **options).fit(make()).links,
    )
    pairs = torch.stack([store.edge_label_index[0].repeat_interleave(12), store.neg_dst.flatten()])
    assert not whole.contains(pairs).any() and (store.neg_dst.sort().values.diff() > 0).all()
    predictor = LinkPredictor(**options).fit(train)
    hard = predictor.evaluate(test)["mrr"]
    every = torch.cartesian_prod(store.edge_label_index[0], torch.arange(whole.dst.size))
    is_free = ~whole.contains(every.T).view(-1, whole.dst.size)
    store.neg_dst = is_free.float().multinomial(12, generator=torch.manual_seed(0))
    assert hard < 0.8 * predictor.evaluate(test)["mrr"]
