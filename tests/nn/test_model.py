import copy

import oracle
import pytest
import torch
from oracle import METHODS, Case
from torch.testing import assert_close
from torch_geometric.nn import LightGCN

from pyg_jp import Graph, JustPropagate

EXACT = {"atol": 1e-10, "rtol": 0}
OPTIMIZERS = {
    "plain": None,
    "momentum": lambda p: torch.optim.SGD(p, lr=0.05, momentum=0.9),
    "adam": lambda p: torch.optim.Adam(p, lr=0.05),
    "adagrad": lambda p: torch.optim.Adagrad(p, lr=0.05),
    "lbfgs": lambda p: torch.optim.LBFGS(p, lr=0.1, max_iter=2),
}


def model_on(c, **options):
    model = JustPropagate(c.size, 5, 2, num_src=c.num_src, window=3, **options).double()
    model.embedding.weight.data.copy_(c.x)
    return model


def dense_loss(c, loss, s, w_pos, w_neg):
    if loss == "logistic":
        return oracle.logistic(s, w_pos, w_neg)
    return oracle.softmax(s, c.a, c.num_src) if loss == "softmax" else bpr(c, s)


def bpr(c, s):
    # The loss runs over ordered pairs and is halved, so a self-loop counts a half.
    return oracle.bpr(s, c.a - c.a.diag().diag() / 2, c.pos, c.neg)


def supervision(c, loss):
    return {
        "logistic": {"neg_edge_index": c.neg},
        "bpr": {"neg_edge_index": c.neg, "pos_edge_index": c.pos},
        "softmax": {},
    }[loss] | {"edge_weight": c.weight}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("loss", ["logistic", "bpr", "softmax"])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("bipartite", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_steps_equal_autograd(method, loss, optimizer, bipartite, weighted):
    c, make = Case(bipartite, weighted), OPTIMIZERS[optimizer]
    model, x = model_on(c, method=method, loss=loss, weight_decay=0.2), c.x.requires_grad_()
    ours = make and make(model.parameters())
    theirs = make([x]) if make else torch.optim.SGD([x], lr=0.1)
    p, w_pos, w_neg = oracle.matrices(method, c.a, c.b)

    def closure():
        x.grad = None
        total = dense_loss(c, loss, p @ x @ x.T @ p.T, w_pos, w_neg) + 0.1 * x.square().sum()
        total.backward()
        return total

    for _ in range(3):
        with torch.autograd.graph.saved_tensors_hooks(pytest.fail, pytest.fail):
            value = model.step(c.edge_index, optimizer=ours, **supervision(c, loss))
        assert value.grad_fn is None
        assert_close(value, theirs.step(closure), **EXACT)
        assert_close(model.embedding.weight, x, **EXACT)


@pytest.mark.parametrize("loss", ["logistic", "bpr", "softmax", "all"])
@pytest.mark.parametrize("bipartite", [False, True])
def test_signs_bias_and_degree_decay_equal_autograd(loss, bipartite):
    c = Case(bipartite, weighted=True)
    options = {"negatives": "all"} if loss == "all" else {"loss": loss}
    model = model_on(
        c, negative_dims=2, bias=True, bias_decay=0.4, weight_decay=0.2, decay="degree", **options
    )
    x, b = c.x.requires_grad_(), torch.linspace(-1, 1, c.size).double().requires_grad_()
    model.bias.data.copy_(b)
    tilde = oracle.normalize(c.a, "symmetric")
    unlike, like = oracle.powers(-tilde, 0, 2) @ x[:, :2], oracle.powers(tilde, 0, 2) @ x[:, 2:]
    s = like @ like.T - unlike @ unlike.T + b + b[:, None]
    assert_close(model(c.edge_index, c.neg, c.weight), s[c.neg[0], c.neg[1]], **EXACT)

    if loss == "all":
        free = ((c.a == 0) & ~torch.eye(c.size, dtype=torch.bool)).double()
        if bipartite:
            free[:5, :5], free[5:, 5:] = 0, 0
        total = oracle.logistic(s, c.a, free * c.a.sum() / free.sum())
    else:
        total = dense_loss(c, loss, s, c.a, c.b)
    degree = c.a.sum(1) + (c.a.sum(1) == 0)
    total = total + 0.1 * degree @ x.square().sum(1) + 0.2 * b.square().sum()
    total.backward()
    arguments = supervision(c, "softmax" if loss == "all" else loss)
    assert_close(model.step(c.edge_index, **arguments), total, **EXACT)
    assert_close((model.embedding.weight.grad, model.bias.grad), (x.grad, b.grad), **EXACT)


@pytest.mark.parametrize("kind", ["undirected", "directed", "bipartite"])
@pytest.mark.parametrize("loss", ["softmax", "all"])
def test_dislikes_and_direction_over_several_blocks(kind, loss, monkeypatch):
    monkeypatch.setattr("pyg_jp.nn.kernel.Block.SCORES", 1)
    rng, size = torch.Generator().manual_seed(0), 300
    r = torch.randn(size, size, generator=rng).double().add(0.5).fill_diagonal_(0)
    r *= torch.rand(size, size, generator=rng) < 0.05
    r = r.triu() if kind == "undirected" else r
    graph = Graph.from_links(r.nonzero().T, (size, size), kind, r[r != 0], torch.float64)

    def joined(block):
        zero = torch.zeros_like(block)
        full = block if kind == "undirected" else torch.cat([torch.cat([zero, block], 1)] * 2)
        full = full.triu(1) if kind == "undirected" else full * (torch.arange(600) < size)[:, None]
        return full + full.T

    options = {"negatives": "all"} if loss == "all" else {"loss": loss}
    model = JustPropagate(graph.num_nodes, 4, 0, init_std=0.5, seed=0, **options).double()
    x = model.embedding.weight.detach().clone().requires_grad_()
    a, s = joined(r.clamp(min=0)), x @ x.T
    total = oracle.logistic(s, 0, joined(-r.clamp(max=0)))
    if loss == "softmax":
        total += oracle.softmax(s, a, graph.num_src, directed=kind == "directed")
    else:
        free = (r == 0).double()
        free = joined(free if kind == "bipartite" else free.fill_diagonal_(0))
        total += oracle.logistic(s, a, free * a.sum() / free.sum())
    total.backward()
    assert_close(model.step(graph), total, atol=1e-9, rtol=0)
    assert_close(model.embedding.weight.grad, x.grad, **EXACT)


@pytest.mark.parametrize("method", ["lightgcn", "line"])
@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_batches_add_up_to_the_whole(method, loss):
    c = Case(bipartite=True, weighted=True)

    def gradient(pos):
        model = model_on(c, method=method, loss=loss)
        neg = c.neg[:, :0] if loss == "logistic" else None
        model.step(c.edge_index, neg, pos_edge_index=pos, edge_weight=c.weight)
        return model.embedding.weight.grad

    assert_close(gradient(c.pos[:, :4]) + gradient(c.pos[:, 4:].flip(0)), gradient(None), **EXACT)


@pytest.mark.parametrize("alpha", [None, 0.4, torch.tensor([0.1, 0.5, 0.3])])
@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("one_way", [False, True])
def test_replaces_pyg_lightgcn(alpha, normalize, one_way):
    c = Case(weighted=True)
    keep = slice(7 if one_way else 0, None)  # As `dropout_edge` would leave it.
    edges, weight, results = c.edge_index[:, keep], c.weight[keep].float() / 3, []
    for kind in (LightGCN, JustPropagate):
        torch.manual_seed(0)
        model = kind(c.size, 8, 2, alpha, normalize=normalize)
        loss = model.recommendation_loss(model(edges, c.pos, weight), model(edges, c.neg, weight))
        loss.backward()
        results.append(
            [
                model.state_dict(),
                model.get_embedding(edges, weight),
                model(edges),
                model.predict_link(edges, c.neg, prob=True),
                model.recommend(edges, None, torch.arange(4), torch.arange(3, 12), k=3),
                model.embedding.weight.grad,
                torch.rand(1),
            ]
        )
    assert_close(*results, atol=1e-6, rtol=0 if normalize else 1e-6)  # Unnormalised scores pass 10.


@pytest.mark.parametrize(
    "index",
    [torch.tensor(1), 1, [0, 1], torch.arange(13) > 9, [True] * 13, slice(2, 5)],
)
def test_recommend_takes_the_indices_that_lightgcn_does(index):
    c, ours, theirs = Case(), JustPropagate(13, 8, 1, seed=0), LightGCN(13, 8, 1)
    theirs.load_state_dict(ours.state_dict())
    for dst in (None, torch.arange(3, 9)):
        given = c.edge_index, None, index, dst, 2
        assert ours.recommend(*given).equal(theirs.recommend(*given))


@pytest.mark.parametrize("fuse", [True, False])
def test_buffered_steps_equal_the_layer(fuse, monkeypatch):
    monkeypatch.setattr("pyg_jp.ops.sparse.PIECE", 17)
    c = Case(weighted=True)
    model, x = model_on(c), c.x
    model.conv.fuse = fuse
    for _ in range(10):
        model.step(c.edge_index, c.neg, edge_weight=c.weight)
        x = model.conv(x, c.edge_index, c.neg, c.weight)
    assert_close(model.embedding.weight, x, **EXACT)


@pytest.mark.parametrize("scale", [1, 8, 40])
def test_softmax_is_right_at_any_size_of_score(scale):
    c = Case(bipartite=True)
    c.x = c.x * scale
    model, x = model_on(c, method="mf", loss="softmax").float(), c.x.requires_grad_()
    total = oracle.softmax(x @ x.T, c.a, c.num_src)
    total.backward()
    ours = (model.step(c.edge_index), model.embedding.weight.grad)
    assert_close(ours, (total.float(), x.grad.float()), atol=1e-4 * scale, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", ["to_dense", "to_sparse", "to_sparse_csr"])
@pytest.mark.parametrize("loss", ["logistic", "bpr", "softmax"])
def test_a_map_of_features_equals_autograd(loss, layout):
    c = Case(bipartite=True, weighted=True)
    features = torch.randn(c.size, 4, generator=torch.Generator().manual_seed(0)).clamp(min=0)
    model = model_on(c, loss=loss, weight_decay=0.2, features=getattr(features, layout)())
    e, w = c.x.requires_grad_(), torch.zeros(4, 5).double().requires_grad_()
    theirs = torch.optim.SGD([e, w], lr=0.1)
    p, w_pos, w_neg = oracle.matrices("lightgcn", c.a, c.b)
    for _ in range(3):
        z = p @ (e + features.double() @ w)
        assert_close(model.get_embedding(c.edge_index, c.weight), z, **EXACT)
        total = dense_loss(c, loss, z @ z.T, w_pos, w_neg) + 0.1 * torch.cat([e, w]).square().sum()
        theirs.zero_grad()
        total.backward()
        theirs.step()
        with torch.autograd.graph.saved_tensors_hooks(pytest.fail, pytest.fail):
            value = model.step(c.edge_index, **supervision(c, loss))
        assert_close(value, total, **EXACT)
    assert_close((model.embedding.weight, model.feature_map), (e, w), **EXACT)


def test_missing_links_equal_autograd():
    c = Case()
    model, x = model_on(c, method="mf", negatives="all", missing=0.3), c.x.requires_grad_()
    s, free = x @ x.T, (c.a == 0).double().fill_diagonal_(0)
    pushed = -(free * (1 - 0.7 * s.sigmoid()).log()).sum() / 0.7 / 2
    total = oracle.logistic(s, c.a, 0) + pushed * c.a.sum() / free.sum()
    total.backward()
    assert_close((model.step(c.edge_index), model.embedding.weight.grad), (total, x.grad), **EXACT)


def test_training_reaches_the_fused_path():
    c, fused, plain = Case(), [], []
    model = model_on(c)
    model.conv.register_message_and_aggregate_forward_hook(lambda *_: fused.append(1))
    model.conv.register_message_forward_hook(lambda *_: plain.append(1))
    model.step(c.edge_index)
    assert (len(fused), len(plain)) == (2 + 4 + 2, 0)


@pytest.mark.parametrize("negatives", ["fixed", "uniform", "popularity"])
def test_only_fixed_negatives_repeat(negatives):
    c, state = Case(bipartite=True), torch.get_rng_state()
    model = model_on(c, lr=0, negatives=negatives, seed=1)
    losses = [float(model.step(c.edge_index)) for _ in range(3)]
    assert (len(set(losses)) == 1) == (negatives == "fixed")
    assert copy.deepcopy(model).step(c.edge_index) == model.step(c.edge_index)
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("loss", ["logistic", "bpr", "softmax"])
def test_empty_graph(method, loss):
    model = JustPropagate(4, 2, 1, method=method, loss=loss)
    before = model.embedding.weight.clone()
    assert model.step(torch.empty(2, 0, dtype=torch.long)) == 0
    assert model.embedding.weight.equal(before)


def test_sparse_adam_learns():
    c = Case()
    model = model_on(c)
    optimizer = torch.optim.SparseAdam(model.parameters(), lr=0.1)
    losses = [model.step(c.edge_index, c.neg, optimizer=optimizer) for _ in range(5)]
    assert losses[-1] < losses[0]


def test_divergence_names_the_rate():
    c, model = Case(), JustPropagate(13, 4, 0, lr=1e6)
    with pytest.raises(FloatingPointError, match=r"lr=1e\+06"):
        for _ in range(50):
            model.step(c.edge_index)


def test_misuse_is_named():
    c = Case(bipartite=True)
    with pytest.raises(ValueError, match="to_undirected"):
        model_on(c).step(c.pos)
    with pytest.raises(ValueError, match="same sources"):
        model_on(c, loss="bpr").step(c.edge_index, c.neg.flip(1), pos_edge_index=c.pos)
    with pytest.raises(ValueError, match="its own negatives"):
        model_on(c, loss="softmax").step(c.edge_index, c.neg)
    with pytest.raises(ValueError, match="num_src=5"):
        model_on(c).step(Case().edge_index)
    with pytest.raises(ValueError, match="another model's"):
        model_on(c).step(c.edge_index, optimizer=torch.optim.SGD(model_on(c).parameters()))
    with pytest.raises(IndexError, match="src_index holds node -1"):
        model_on(c).recommend(c.edge_index, src_index=torch.tensor([-1]))
    with pytest.raises(ValueError, match="prepare it again"):
        model_on(c).step(Graph(c.edge_index, c.size))


@pytest.mark.parametrize("form", ["labels", "triplets", "two types"])
def test_a_loaders_batch_steps_as_its_links_do(form):
    """The batch numbers the nodes 3, 0, 4 and 1 from 0, and lists each edge one way."""
    from torch_geometric.data import Data, HeteroData

    index = torch.tensor
    batch = Data(edge_index=index([[0, 2, 2], [1, 1, 3]]), n_id=index([3, 0, 4, 1]))
    if form == "labels":
        batch.update({"edge_label_index": index([[1, 3], [0, 0]]), "edge_label": index([1.0, 0.0])})
    elif form == "triplets":
        batch.update(
            {"src_index": index([1]), "dst_pos_index": index([0]), "dst_neg_index": index([2])}
        )
    else:
        batch = HeteroData(user={"n_id": index([0, 1])}, item={"n_id": index([1, 2])})
        labels = {"edge_label_index": index([[0, 1], [0, 0]]), "edge_label": index([1.0, 0.0])}
        batch["user", "to", "item"].update({"edge_index": index([[0], [0]])} | labels)
        batch["item", "rev_to", "user"].edge_index = index([[1, 1], [0, 1]])
    ours, plain = (JustPropagate(5, 4, 2, num_src=2, seed=0) for _ in range(2))
    edges = index([[0, 0, 1, 3, 4, 4], [3, 4, 4, 0, 0, 1]])
    negatives = index([[0], [4]] if form == "triplets" else [[1], [3]])
    assert ours.step(batch) == plain.step(edges, negatives, pos_edge_index=index([[0], [3]]))
    assert ours.embedding.weight.equal(plain.embedding.weight)
