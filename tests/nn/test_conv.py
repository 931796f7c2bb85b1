import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import oracle
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import CUSTOM, METHODS, Case
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import HeteroConv, Sequential, to_hetero

from pyg_jp import Graph, Method, PropagationConv

EXACT = {"atol": 1e-10, "rtol": 0}
NO_EDGES = torch.empty(2, 0, dtype=torch.long)


def conv(method="lightgcn", **options):
    return PropagationConv(method, num_layers=2, window=3, **options)


@pytest.mark.parametrize("method", [*METHODS, CUSTOM])
@given(seed=st.integers(0, 999), bipartite=st.booleans(), weighted=st.booleans())
def test_is_a_gradient_step(method, seed, bipartite, weighted):
    c = Case(bipartite, weighted, seed)
    neg_weight = torch.linspace(0.5, 2, c.neg.size(1)).double() if weighted else None
    layer = conv(method, lr=0.2, weight_decay=0.3, neg_weight=0.7)
    expected = oracle.layer(method, c.x, c.edge_index, c.neg, c.weight, neg_weight, 0.2, 0.3, 0.7)
    assert_close(layer(c.x, c.edge_index, c.neg, c.weight, neg_weight), expected, **EXACT)


@pytest.mark.parametrize("method", [*METHODS, CUSTOM])
@pytest.mark.parametrize("symmetric", [True, False])
def test_gradients_in_x_and_both_weights(method, symmetric):
    c = Case(weighted=True)
    weight = c.weight if symmetric else torch.linspace(0.3, 2, len(c.weight)).double()
    inputs = [t.requires_grad_() for t in (c.x, weight, torch.ones(c.neg.size(1)).double())]
    x, *weights = inputs
    outputs = (
        conv(method)(x, c.edge_index, c.neg, *weights),
        oracle.layer(method, x, c.edge_index, c.neg, *weights),
    )
    ours, expected = (torch.autograd.grad(out.sin().sum(), inputs) for out in outputs)
    assert_close(ours, expected, **EXACT)


def test_backward_keeps_nothing_quadratic():
    size, saved = 50_000, []
    ring = torch.stack([torch.arange(size), torch.arange(size).roll(1)])
    x, weight = torch.randn(size, 4, requires_grad=True), torch.ones(2 * size, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        out = conv()(x, torch.cat([ring, ring.flip(0)], 1), ring.roll(5) // 2, weight)
    out.sum().backward()
    assert max(t.numel() for t in saved) <= 4 * size
    assert weight.grad.isfinite().all()


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("form", ["EdgeIndex", "coo", "csr", "csc", "Graph", "int32", "repeats"])
def test_forms_of_adjacency(form):
    c = Case(weighted=True)
    edges, weight = {
        "EdgeIndex": (EdgeIndex(c.edge_index), c.weight),
        "coo": (c.a.to_sparse(), None),
        "csr": (c.a.to_sparse_csr(), None),
        "csc": (c.a.to_sparse_csc(), None),
        "Graph": (Graph(c.edge_index, c.size, c.weight, dtype=torch.float64), None),
        "int32": (c.edge_index.int(), c.weight[:, None]),
        "repeats": (c.edge_index.repeat(1, 2), c.weight.repeat(2) / 2),
    }[form]
    expected = oracle.layer("lightgcn", c.x, c.edge_index, c.neg, c.weight)
    assert_close(conv()(c.x, edges, c.neg, weight), expected, **EXACT)


def test_float32_and_more_negatives_than_cells():
    c = Case()
    neg = c.neg.repeat(1, 20)
    expected = oracle.layer("lightgcn", c.x, c.edge_index, neg)
    assert_close(conv()(c.x.float(), c.edge_index, neg), expected.float())


@pytest.mark.parametrize("method", METHODS)
def test_message_equals_the_fused_path(method):
    c, plain, calls = Case(weighted=True), conv(method), []
    plain.fuse = False
    plain.register_message_forward_hook(lambda *_: calls.append(1))
    arguments = (c.x, c.edge_index, c.neg, c.weight)
    assert_close(plain(*arguments), conv(method)(*arguments), **EXACT)
    assert calls


@pytest.mark.parametrize("method", METHODS)
def test_without_links_only_the_decay_acts(method):
    x, layer = torch.randn(4, 3), conv(method, weight_decay=0.5)
    assert_close(layer(x, NO_EDGES), 0.95 * x)
    assert_close(layer(x, NO_EDGES, NO_EDGES), 0.95 * x)
    assert layer(x[:0], NO_EDGES).shape == (0, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"edge_index": [[0, 0], [1, 2]]}, "to_undirected"),
        ({"edge_index": [[0, 3], [3, 0]]}, "node 3"),
        ({"edge_index": [[0, -1], [-1, 0]]}, "node -1"),
        ({"edge_index": [[0.0, 1], [1, 0]]}, "integers"),
        ({"edge_index": [[0, 1], [1, 0], [1, 0]]}, "shape"),
        ({"neg_edge_index": [[0], [7]]}, "neg_edge_index holds node 7"),
        ({"edge_weight": [1.0, -2, 1, -2]}, "negative"),
        ({"edge_weight": [1.0, torch.nan, 1, 1]}, "NaN"),
        ({"edge_weight": [1.0]}, "each of the 4 edges"),
        ({"neg_edge_weight": [1.0]}, "without neg_edge_index"),
    ],
)
def test_bad_input_is_named(arguments, message):
    arguments = {"edge_index": [[0, 0, 1, 2], [1, 2, 0, 0]]} | arguments
    with pytest.raises(ValueError, match=message):
        conv()(torch.ones(3, 2), **{name: torch.tensor(v) for name, v in arguments.items()})


def test_bad_options_are_refused_at_construction():
    with pytest.raises(ValueError, match="'lightgcn', not 'gcn'"):
        PropagationConv("gcn")
    with pytest.raises(ValueError, match="b1"):
        Method(a1=2, b1=1)


def test_sequential_compile_and_pickle():
    c = Case()
    arguments = (c.x.requires_grad_(), c.edge_index, c.neg)
    expected = oracle.layer("lightgcn", *arguments).tanh()
    model = Sequential("x, pos, neg", [(conv(), "x, pos, neg -> x"), torch.nn.Tanh()])
    assert_close(model(*arguments), expected)
    assert_close(torch.compile(model, backend="aot_eager")(*arguments), expected)
    assert_close(pickle.loads(pickle.dumps(conv()))(*arguments).tanh(), expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_torchscript_fails_clearly():
    with pytest.raises(NotImplementedError, match="TorchScript"):
        torch.jit.script(conv())


class Encoder(torch.nn.Module):
    def __init__(self, neg=None):
        super().__init__()
        self.conv, self.neg = conv(), neg

    def forward(self, x, edge_index):
        return self.conv(x, edge_index, self.neg)


def test_to_hetero_equals_one_node_space():
    c = Case(bipartite=True)
    links = c.pos - torch.tensor([[0], [5]])
    edges = {("user", "to", "item"): links, ("item", "rev_to", "user"): links.flip(0)}
    model = to_hetero(Encoder(), (["user", "item"], list(edges)))
    out = model({"user": c.x[:5], "item": c.x[5:]}, edges)
    expected = oracle.layer("lightgcn", c.x, c.edge_index, NO_EDGES)
    assert_close(torch.cat([out["user"], out["item"]]), expected, **EXACT)


def test_several_relations_to_one_type_never_count_x_twice():
    relations = [("user", "buys", "item"), ("user", "views", "item"), ("item", "rev", "user")]
    edges = dict.fromkeys(relations, torch.tensor([[0, 1], [1, 0]]))
    x = {"user": torch.ones(2, 3), "item": torch.ones(2, 3)}
    encoder = Encoder()
    encoder.conv.lr = 0.0
    for wrapped in (
        lambda aggr: to_hetero(encoder, (list(x), relations), aggr),
        lambda aggr: HeteroConv({key: conv(lr=0.0) for key in relations}, aggr),
    ):
        assert_close(wrapped("mean")(x, edges), x)
        with pytest.raises(ValueError, match="aggr='mean'"):
            wrapped("sum")(x, edges)


def test_threads_leave_the_warning_filters_alone():
    c, layer, before = Case(), conv(), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: layer(c.x, c.edge_index, c.neg), range(200)))
    assert warnings.filters == before


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, torch.enable_grad, lambda: torch.autocast("cpu")]
)
def test_a_prepared_graph_gives_the_same_gradients_after_any_use(method, learned, mode):
    c, layer = Case(weighted=True), conv(method)
    x, weight = c.x.float().requires_grad_(), c.weight.float().requires_grad_(learned)
    inputs = [x, weight][: 1 + learned]
    expected = torch.autograd.grad(layer(x, c.edge_index, c.neg, weight).sin().sum(), inputs)
    graph = Graph(c.edge_index, c.size, weight)
    with mode():
        layer(x, graph, c.neg)
    for _ in range(2):
        assert_close(torch.autograd.grad(layer(x, graph, c.neg).sin().sum(), inputs), expected)


def test_explainer_masks_act_as_edge_weights():
    c = Case()
    explainer = Explainer(
        Encoder(c.neg),
        GNNExplainer(epochs=3),
        explanation_type="model",
        edge_mask_type="object",
        model_config={"mode": "regression", "task_level": "node", "return_type": "raw"},
    )
    mask = explainer(c.x.float(), c.edge_index).edge_mask.double()
    masked = explainer.get_masked_prediction(c.x, c.edge_index, edge_mask=mask)
    assert_close(masked, oracle.layer("lightgcn", c.x, c.edge_index, c.neg, mask), **EXACT)


def test_import_is_lean_and_a_call_is_silent():
    program = """
import sys, torch, torch_geometric.metrics
before = set(sys.modules)  # With torchmetrics installed, PyG itself imports matplotlib.
import pyg_jp, pyg_jp.datasets
[getattr(pyg_jp, name) for name in pyg_jp.__all__]
pyg_jp.PropagationConv()(torch.ones(2, 2), torch.tensor([[0, 1], [1, 0]]))
print([name for name in ("ogb", "matplotlib") if name in sys.modules.keys() - before])
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("[]\n", "")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("device", ["cpu", "cuda"][: 1 + torch.cuda.is_available()])
def test_under_autocast_the_layer_works_in_float32(device, dtype):
    c, conv = Case(weighted=True), PropagationConv()
    x, weight = c.x.to(device, dtype), c.weight.float().to(device).requires_grad_()

    def with_gradient(x):
        out = conv(x, c.edge_index.to(device), c.neg.to(device), weight)
        return out, torch.autograd.grad(out.square().sum(), weight)

    exact = with_gradient(x.float())
    with torch.autocast(device, dtype):
        assert_close(with_gradient(x), exact)
