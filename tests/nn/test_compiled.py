"""The kernels work in float32 on wide rows. Their twins in torch, in float64, equal the oracle."""

import copy

import pytest
import torch
from torch.testing import assert_close

from pyg_jp import Graph, JustPropagate
from pyg_jp.ops import blocks, dense, jit, simd
from pyg_jp.ops.sparse import Matrix

KINDS = ["bipartite", "undirected", "directed"]
LOSSES = {
    "softmax": {"loss": "softmax"},
    "groups": {"negatives": "groups", "neg_weight": 0.7},
    "uniform": {},
}


def links(size=150, signed=True):
    """With loops, and with nodes that have no link."""
    rng = torch.Generator().manual_seed(0)
    index = (torch.rand(size - 3, size - 3, generator=rng) < 0.1).triu().nonzero().T
    weight = torch.rand(index.size(1), generator=rng) - 0.1 * signed
    return index, (size, size), weight


def stepped(model, graph):
    loss = model.step(graph)
    return [loss, *(parameter.grad for parameter in model.parameters())]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "options",
    [
        {"embedding_dim": 64, "group_size": 1000},
        {"embedding_dim": 19, "group_size": 20, "negative_dims": 3, "init_std": 3},
        {"embedding_dim": 70, "group_size": 70, "negative_dims": 8, "bias": True},
    ],
)
def test_a_compiled_step_equals_the_one_in_torch(kind, loss, options, monkeypatch):
    monkeypatch.setattr(blocks, "LEAST_HEIGHT", 40)
    monkeypatch.setattr(blocks, "BLOCKS", 3)
    monkeypatch.setattr(blocks, "WAITING", 0)
    index, size, weight = links()
    graphs = [Graph.from_links(index, size, kind, weight, t) for t in (torch.float32, torch.double)]
    options = {"init_std": 0.7} | options | LOSSES[loss]
    model = JustPropagate(graphs[0].num_nodes, num_layers=2, seed=0, **options)
    if model.bias is not None:
        model.bias.data = torch.linspace(-1, 1, len(model.bias))
    expected = stepped(copy.deepcopy(model).double(), graphs[1])
    for ours, theirs in zip(stepped(model, graphs[0]), expected, strict=True):
        assert (ours - theirs).norm() < 1e-5 * theirs.norm()


@pytest.mark.skipif(not simd.PAIRS, reason="needs a processor with bfloat16")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{"embedding_dim": 64}, {"embedding_dim": 71, "bias": True}])
def test_compiled_half_precision_is_close_to_the_plain_step(kind, options, monkeypatch):
    monkeypatch.setattr("pyg_jp.nn.objective.fast_dtype", lambda *_: torch.bfloat16)
    index, size, weight = links()
    graph = Graph.from_links(index, size, kind, weight)
    options = options | {"loss": "softmax", "group_size": 75, "init_std": 0.5, "seed": 0}
    plain, half = (
        stepped(JustPropagate(graph.num_nodes, num_layers=1, half_precision=on, **options), graph)
        for on in (False, True)
    )
    for ours, theirs in zip(half, plain, strict=True):
        assert (ours - theirs).norm() < 3e-3 * theirs.norm()
    assert not half[1].equal(plain[1])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", LOSSES)
def test_threads_change_no_bit(kind, loss, monkeypatch, three_threads):
    index, size, weight = links()
    graph = Graph.from_links(index, size, kind, weight)
    model = JustPropagate(graph.num_nodes, 16, 2, group_size=16, seed=0, **LOSSES[loss])
    alone = stepped(copy.deepcopy(model), graph)
    monkeypatch.setattr(jit, "PIECE", 1)
    assert_close(stepped(model, graph), alone, atol=0, rtol=0)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_compiled_step_reports_divergence(loss, value):
    index, size, weight = links(signed=False)
    model = JustPropagate(300, 16, 0, **LOSSES[loss])
    model.embedding.weight.data[index[0, 0]] = value
    with pytest.raises(FloatingPointError):
        model.step(Graph.from_links(index, size, "bipartite", weight))


@pytest.mark.parametrize("loss", LOSSES)
def test_a_compiled_step_without_links_does_nothing(loss):
    graph = Graph.from_links(torch.empty(2, 0, dtype=torch.long), (2, 2), "bipartite")
    assert not any(part.any() for part in stepped(JustPropagate(4, 16, 1, **LOSSES[loss]), graph))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("norm", ["row", "symmetric"])
def test_sorted_links_give_the_graph_that_shuffled_ones_do(kind, norm):
    index, size, weight = links()
    fast = Graph.from_links(index, size, kind, weight)
    plain = Graph.from_links(index.flip(1), size, kind, weight.flip(0))
    assert fast.adjacency.pattern.keys().equal(plain.adjacency.pattern.keys())
    expected = plain.normalized(norm).to_dense()
    assert_close(fast.normalized(norm).to_dense(), expected)
    assert_close(fast.normalized(norm, transpose=True).to_dense(), expected.T)


@pytest.mark.parametrize("width", [16, 21, 64, 66, 150])
def test_the_product_takes_any_width_and_layout(width):
    index, (size, _), weight = links()
    matrix = Matrix.coalescing(*index, weight, size)
    x = torch.randn(size, width + 2, generator=torch.Generator().manual_seed(0))[:, :width]
    for layout in (x, x.contiguous(), x.T.contiguous().T, x[:1].expand_as(x)):
        ours = dense.product(matrix.pattern.ptr, matrix.pattern.col, matrix.value, layout)
        assert_close(ours, matrix.to_dense() @ layout)
