import oracle
import pytest
import torch
from torch.testing import assert_close

from pyg_jp import Graph, JustPropagate, LinkPredictor, PropagationConv
from pyg_jp.analysis import step_matrices
from pyg_jp.analysis.kernel import MAX_NODES

EXACT = {"atol": 1e-10, "rtol": 0}


def model_of(case, **settings):
    model = JustPropagate(case.size, 5, 2, window=3, num_src=case.num_src, seed=0, **settings)
    model.double().embedding.weight.data.copy_(case.x)
    return model


@pytest.mark.parametrize("bipartite", [False, True])
@pytest.mark.parametrize("method", [*oracle.METHODS, oracle.CUSTOM])
def test_the_matrices_are_the_formulas_and_give_the_layers_output(method, bipartite):
    case = oracle.Case(bipartite, weighted=True)
    settings = {"method": method, "lr": 0.2, "weight_decay": 0.1, "neg_weight": 0.7}
    found = step_matrices(model_of(case, **settings), case.edge_index, case.neg, case.weight)

    layer = PropagationConv(num_layers=2, window=3, **settings)
    assert_close(found.h @ case.x, layer(case.x, case.edge_index, case.neg, case.weight), **EXACT)
    p, w_pos, w_neg = oracle.matrices(method, case.a, case.b)
    s = p @ case.x @ case.x.T @ p.T
    assert_close(found.p, p, **EXACT)
    assert_close(found.k_pos, (w_pos + w_pos.T) / 2 * (-s).sigmoid(), **EXACT)
    assert_close(found.k_neg, (w_neg + w_neg.T) / 2 * s.sigmoid(), **EXACT)


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "softmax", "group_size": 4, "decay": "degree", "weight_decay": 0.1},
        {"loss": "bpr"},
        {"negatives": "all", "neg_weight": 0.3, "bias": True, "missing": 0.2},
        {"negatives": "fixed", "neg_weight": 0.3, "negative_dims": 2},
    ],
)
def test_h_is_the_next_step_under_any_loss_and_with_dislikes(settings):
    case = oracle.Case()
    weight = torch.ones(case.pos.size(1)).index_fill(0, torch.tensor([0, 3]), -2)
    graph = Graph.from_links(case.pos, (13, 13), "undirected", weight, torch.float64)
    model = model_of(case, **settings)
    model.step(graph)
    sides = [True, False] if "negative_dims" in settings else [False]
    parts = [step_matrices(model, graph, negative_dims=side) for side in sides]
    model.step(graph)
    assert_close(torch.cat([m.h @ m.x for m in parts], 1), model.embedding.weight.data, **EXACT)
    assert parts[0].k_dislike.count_nonzero() == 4


def test_a_predictors_h_gives_the_step_that_it_did_not_take(splits):
    short, longer = (LinkPredictor("lightgcn", steps=n).fit(splits[0]) for n in (3, 4))
    found = step_matrices(short)
    assert_close(found.h @ found.x, longer.fitted.embedding.model.embedding.weight)
    assert found.x.equal(short.fitted.embedding.model.embedding.weight)


def test_refusals_name_their_cure():
    edges = torch.tensor([[0, 1], [1, 0]])
    with pytest.raises(ValueError, match=f"limited to {MAX_NODES:,} nodes.*subgraph"):
        step_matrices(JustPropagate(MAX_NODES + 1, 2, 1), edges)
    with pytest.raises(ValueError, match="pass its edge_index"):
        step_matrices(JustPropagate(2, 2, 1))
    with pytest.raises(ValueError, match="negative_dims=False"):
        step_matrices(JustPropagate(2, 2, 1), edges, negative_dims=True)
    with pytest.raises(RuntimeError, match="not fitted"):
        step_matrices(LinkPredictor())
