import graphs
import pytest
import torch
from oracle import METHODS, Case
from torch.testing import assert_close

from pyg_jp import LinkPredictor, PropagationConv
from pyg_jp.training.loop import Run
from pyg_jp.training.sharding import Shards
from pyg_jp.transforms import LinkSplit

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("method", METHODS)
def test_the_layer_equals_the_cpus(method):
    c, conv = Case(weighted=True), PropagationConv(method)
    arguments = (c.x, c.edge_index, c.neg, c.weight)
    assert_close(conv(*(t.cuda() for t in arguments)).cpu(), conv(*arguments))


@pytest.mark.parametrize("kind", graphs.KINDS)
def test_fit_serve_and_move_between_devices(kind, tmp_path):
    make, options = graphs.KINDS[kind]
    train, val, test = LinkSplit(neg_sampling_ratio=1.0, **options)(make())
    gpu = LinkPredictor(device="cuda", **options).fit(train, val)
    gpu.save(tmp_path / "model")
    cpu, (src, dst) = LinkPredictor.load(tmp_path / "model"), gpu.ids
    assert gpu.evaluate(test)["auc"] > 0.65
    assert gpu.evaluate(test) == pytest.approx(cpu.evaluate(test), abs=0.01)
    for ask in (
        lambda p: p.recommend(src[:3], candidates=dst[:30]).score,
        lambda p: p.recommend(history=dst[:3]).score,
        lambda p: p.similar(dst[0]).score,
        lambda p: p.explain(src[0], dst[1]).contribution,
    ):
        assert ask(gpu).tolist() == pytest.approx(ask(cpu).tolist(), abs=0.01)
    back = LinkPredictor.load(tmp_path / "model", device="cuda").update(train)
    assert back.get_embedding()[0].is_cuda


@pytest.mark.parametrize("kind", graphs.KINDS)
def test_a_step_never_waits_for_the_gpu(kind):
    make, options = graphs.KINDS[kind]
    fitted = LinkPredictor(steps=1, **options).fit(make()).fitted
    run = Run(fitted.links, fitted.settings, Shards(device=torch.device("cuda"))).train()
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = run.model.step(run.graph, optimizer=run.optimizer)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss < run.progress.history[0]["loss"]
