import graphs
import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric.data import HeteroData

from pyg_jp import LinkPredictor
from pyg_jp.ops.sharding import Shards
from pyg_jp.signals.embedding.loop import Run


class Waits(TorchDispatchMode):
    """Collects the operations that would make the CPU wait for a GPU, or copy to it."""

    NAMES = ("_local_scalar_dense", "nonzero", "unique", "equal", "masked_select", "lift_fresh")

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        masks = name.startswith(("index.", "index_put")) and any(
            index is not None and index.dtype == torch.bool for index in args[1]
        )
        self.seen += [name] * (masks or any(word in name for word in self.NAMES))
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("kind", graphs.KINDS)
@pytest.mark.parametrize("settings", [{}, {"loss": "bpr"}, {"method": "deepwalk"}])
def test_a_step_reads_no_value_back(kind, settings, monkeypatch):
    """Stands in for the GPU's own test where there is no GPU."""
    monkeypatch.setattr("pyg_jp.ops.dense.is_compiled", lambda _: False)
    monkeypatch.setattr("pyg_jp.nn.weights.EXACT_NODES", 0)
    make, options = graphs.KINDS[kind]
    fitted = LinkPredictor(steps=1, **options, **settings).fit(make()).fitted
    run = Run(fitted.links, fitted.settings, Shards()).train()
    with Waits() as waits:
        run.model.step(run.graph, optimizer=run.optimizer)
    assert waits.seen == ["_local_scalar_dense.default"]  # The CPU's own test for divergence.


@pytest.mark.parametrize(("users", "items", "width"), [(1000, 300, 64), (100_000, 30_000, 8)])
def test_nodes_without_links_are_no_divergence(users, items, width):
    data = HeteroData(user={"num_nodes": users}, item={"num_nodes": items})
    data["user", "to", "item"].edge_index = torch.tensor([[0, 1, users - 1], [0, 2, items - 1]])
    predictor = LinkPredictor(steps=3, embedding_dim=width).fit(data)
    assert predictor.score(0, [0, 1, 2]).argmax() == 0
    with pytest.raises(FloatingPointError, match="lr=50"):
        LinkPredictor(steps=3, embedding_dim=width, lr=50).fit(data)


def test_global_modes_and_numpy_settings_change_nothing():
    data = graphs.tastes()
    expected = LinkPredictor(steps=3, seed=1).fit(data).recommend()
    with torch.inference_mode():
        assert (
            LinkPredictor(steps=np.int64(3), seed=np.int64(1))
            .fit(data)
            .recommend()
            .equals(expected)
        )
    with torch.autocast("cpu"):
        predictor = LinkPredictor(steps=3, seed=1).fit(data)
        served, stranger = predictor.recommend(), predictor.recommend(history=["i1"])
        parts = predictor.explain("u0", "i1")
    assert parts.equals(predictor.explain("u0", "i1"))
    assert served.equals(expected) and stranger.equals(predictor.recommend(history=["i1"]))
    torch.set_default_dtype(torch.float64)
    try:
        assert LinkPredictor(steps=3, seed=1).fit(data).recommend().equals(expected)
    finally:
        torch.set_default_dtype(torch.float32)
