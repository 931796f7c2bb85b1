import math

import oracle
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import CUSTOM, Case
from torch.testing import assert_close

from pyg_jp import Graph, JustPropagate, Method, PropagationConv
from pyg_jp.nn import sampling, weights
from pyg_jp.ops.pairs import Pairs


def rng(seed=0):
    return torch.Generator().manual_seed(seed)


def bipartite(links, size):
    return Graph.from_links(torch.tensor(links), size, "bipartite")


@pytest.mark.parametrize("by_popularity", [False, True])
def test_negatives_are_items_that_the_user_lacks(by_popularity):
    graph = bipartite([[0, 1, 2, 3, 4, 5], [0, 0, 0, 1, 1, 1]], (6, 2))
    drawn = sampling.negatives(graph, graph.pairs, rng(), by_popularity)
    assert (drawn.dst - 6).tolist() == [1, 1, 1, 0, 0, 0]


def test_a_node_linked_to_everything_gets_no_negatives():
    graph = bipartite([[0, 0, 1], [0, 1, 0]], (2, 2))
    assert sampling.negatives(graph, graph.pairs, rng()).weight.tolist() == [0, 0, 1]
    model = JustPropagate(4, 2, 1, num_src=2, seed=0, init_std=0.5)
    assert model.step(graph) > model.step(graph)


@given(seed=st.integers(0, 999), by_popularity=st.booleans())
def test_negatives_are_never_links_or_loops(seed, by_popularity):
    c = Case(seed=seed)
    graph = Graph(c.edge_index, c.size)
    drawn = sampling.negatives(graph, graph.pairs, rng(seed), by_popularity)
    assert not c.a[drawn.src, drawn.dst].any()
    assert (drawn.src != drawn.dst).all()


@pytest.mark.parametrize(
    ("by_popularity", "expected"),
    # Item 0 has a fifth of the links. Draws that fall on it are drawn again, uniformly.
    [(False, [0, 1 / 3, 1 / 3, 1 / 3]), (True, [0, 0.6 + 0.2 / 3, 0.2 + 0.2 / 3, 0.2 / 3])],
)
def test_distribution_of_negatives(by_popularity, expected):
    graph, count = bipartite([[0, 1, 2, 3, 1], [0, 1, 1, 1, 2]], (4, 4)), 20_000
    links = Pairs(torch.zeros(count).long(), torch.full((count,), 4), torch.ones(count), 8)
    drawn = sampling.negatives(graph, links, rng(), by_popularity)
    assert (drawn.dst.bincount()[4:] / count).tolist() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("method", ["deepwalk", CUSTOM, Method(c3=1, a2=2, b2=3)])
def test_walks_average_to_the_exact_weights(method, monkeypatch):
    monkeypatch.setattr(weights, "EXACT_NODES", 0)
    c, copies = Case(weighted=True), 1500
    edges = torch.cat([c.edge_index + copy * c.size for copy in range(copies)], 1)
    graph = Graph(edges, copies * c.size, c.weight.repeat(copies), dtype=torch.float64)
    pairs = weights.positive(Method.resolve(method, window=3), graph, generator=rng())
    half = oracle.dense(torch.stack([pairs.src, pairs.dst]) % c.size, pairs.weight, c.size) / copies
    exact = oracle.matrices(method, c.a, c.b)[1]
    assert_close(half + half.T, (exact + exact.T) / 2, atol=0.008, rtol=0)


def test_walks_give_the_exact_gradient_in_the_weights_on_average(monkeypatch):
    c, copies, layer = Case(weighted=True), 1500, PropagationConv("deepwalk", window=3)
    weight = c.weight.requires_grad_()
    (exact,) = torch.autograd.grad((layer(c.x, c.edge_index, None, weight) * c.x).sum(), weight)
    torch.manual_seed(0)
    edges = torch.cat([c.edge_index + copy * c.size for copy in range(copies)], 1)
    x = c.x.repeat(copies, 1)
    (sampled,) = torch.autograd.grad(
        (layer(x, edges, None, weight.repeat(copies)) * x).sum(), weight
    )
    assert (sampled / copies - exact).norm() < 0.05 * exact.norm()


@pytest.mark.parametrize("kind", ["bipartite", "undirected", "directed"])
def test_groups_average_close_to_the_exact_softmax(kind):
    links = (torch.rand(120, 120, generator=rng()) < 0.1).triu(1).nonzero().T
    graph = Graph.from_links(links, (120, 120), kind)

    def mean_step(size, repeats):
        model = JustPropagate(
            graph.num_nodes, 4, 1, loss="softmax", group_size=size, init_std=0.5, lr=0, seed=0
        )
        runs = [(model.step(graph), model.embedding.weight.grad.clone()) for _ in range(repeats)]
        return [torch.stack(values).mean(0) for values in zip(*runs, strict=True)]

    (loss, exact), (sampled_loss, sampled) = mean_step(120, 1), mean_step(40, 100)
    assert 0 < (sampled - exact).norm() < 0.05 * exact.norm()
    assert float(sampled_loss) == pytest.approx(float(loss), rel=0.01)


@pytest.mark.parametrize("kind", ["bipartite", "undirected", "directed"])
def test_a_grouped_step_equals_autograd_on_the_same_groups(kind, monkeypatch):
    links = (torch.rand(47, 47, generator=rng()) < 0.2).triu(1).nonzero().T
    weight = torch.rand(links.size(1), generator=rng(), dtype=torch.float64)
    graph = Graph.from_links(links, (47, 47), kind, weight, torch.float64)
    a = graph.adjacency.to_dense()
    groups = sampling.groups(graph, a[:47].sum(1).nonzero().squeeze(1), 8, rng())
    monkeypatch.setattr(sampling, "groups", lambda *_: groups)
    model = JustPropagate(len(a), 3, 0, loss="softmax", init_std=1.0, seed=0).double()
    x = model.embedding.weight.detach().clone().requires_grad_()
    s, dealt = x @ x.T, []
    total = 0
    for src, dst, real, spare in zip(*groups[:4], strict=True):
        dst = dst[: len(dst) - spare.sum()].tolist()
        dealt += dst
        for u in src[real].tolist():
            others = [v for v in dst if kind == "bipartite" or v != u + graph.destinations.start]
            degree, mean, extra = a[u].sum(), a[u] @ s[u] / a[u].sum(), a[u].sign().sum() * 5 / 6
            odds = (6 * (s[u, others] - mean).exp().sum() + extra) / (47 + extra)
            total += degree * (math.log(47) + (1 + extra / 47) * odds.log())
    total /= 2 if kind == "undirected" else 1
    total.backward()
    assert sorted(dealt) == list(graph.destinations)
    assert_close((model.step(graph), model.embedding.weight.grad), (total, x.grad))


def test_groups_do_not_pull_a_lone_link_without_bound():
    """Its two ends share a group at one step in fifty."""
    graph = Graph.from_links(torch.arange(400).expand(2, -1), (400, 400), "bipartite")

    def mean_score(size):
        model = JustPropagate(800, 16, 0, loss="softmax", group_size=size, weight_decay=0.1, seed=0)
        for _ in range(300):
            model.step(graph)
        return float(model(graph).mean())

    assert mean_score(8) == pytest.approx(mean_score(400), rel=0.2)


def test_pairs_may_be_repeated_and_unsorted():
    x, (src, dst) = torch.randn(5, 19, generator=rng()), torch.randint(5, (2, 40), generator=rng())
    assert_close(Pairs(src, dst, torch.ones(40), 5).scores(x, x), (x[src] * x[dst]).sum(1))


@pytest.mark.parametrize("kind", ["bipartite", "undirected", "directed"])
def test_negatives_in_groups_average_to_all_negatives(kind):
    links = (torch.rand(50, 50, generator=rng()) < 0.2).triu(1).nonzero().T
    signs = torch.where(torch.rand(links.size(1), generator=rng()) < 0.2, -1, 1)
    graph = Graph.from_links(links, (50, 50), kind, signs, torch.float64)

    def mean_step(repeats, **options):
        model = JustPropagate(graph.num_nodes, 4, 1, init_std=1, lr=0, seed=0, **options).double()
        runs = [(model.step(graph), model.embedding.weight.grad.clone()) for _ in range(repeats)]
        return [torch.stack(values).mean(0) for values in zip(*runs, strict=True)]

    loss, exact = mean_step(1, negatives="all")
    assert_close(mean_step(1, negatives="groups"), [loss, exact])
    sampled_loss, sampled = mean_step(300, negatives="groups", group_size=16)
    assert 0 < (sampled - exact).norm() < 0.03 * exact.norm()
    assert float(sampled_loss) == pytest.approx(float(loss), rel=0.005)


@pytest.mark.parametrize(("unable", "dtype"), [(0, torch.bfloat16), (1, torch.float32)])
def test_processes_agree_on_one_precision(unable, dtype, monkeypatch):
    """The other process adds 1 to the vote if its CPU lacks bfloat16."""
    monkeypatch.setattr("pyg_jp.nn.objective.fast_dtype", lambda *_: torch.bfloat16)
    exchanged = set()

    def all_reduce(part):
        if part.dim() == 3:
            exchanged.add(part.dtype)
        return part + unable if part.shape == (1,) else part

    options = {"loss": "softmax", "group_size": 4, "half_precision": True}
    model = JustPropagate(16, 8, 1, all_reduce=all_reduce, **options)
    model.step(bipartite([range(8), range(8)], (8, 8)))
    assert exchanged == {dtype}


def test_half_precision_is_close_to_the_plain_step(monkeypatch):
    monkeypatch.setattr("pyg_jp.nn.objective.fast_dtype", lambda *_: torch.bfloat16)
    links = (torch.rand(120, 120, generator=rng()) < 0.1).nonzero().T
    graph, results = Graph.from_links(links, (120, 120), "bipartite"), []
    for half in (False, True):
        options = {"loss": "softmax", "group_size": 40, "init_std": 1, "half_precision": half}
        model = JustPropagate(240, 8, 3, seed=0, **options)
        results.append((float(model.step(graph)), model.embedding.weight.grad))
    (loss, plain), (half_loss, half) = results
    assert 0 < (half - plain).norm() < 0.02 * plain.norm()
    assert half_loss == pytest.approx(loss, rel=2e-3)
