import copy

import graphs
import pytest
import torch
from oracle import METHODS, Case
from torch.testing import assert_close
from torch_geometric.transforms import RandomLinkSplit

from pyg_jp import JustPropagate, LinkPredictor, PropagationConv, read_edges
from pyg_jp.analysis import balance, step_matrices
from pyg_jp.ops.sharding import Shards
from pyg_jp.signals.embedding.loop import Run
from pyg_jp.transforms import LinkSplit

GPU = "cuda"
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("method", METHODS)
def test_the_layer_and_its_gradients_equal_the_cpus(method):
    c, conv = Case(weighted=True), PropagationConv(method)

    def on(device):
        x, weight = (t.to(device, copy=True).requires_grad_() for t in (c.x, c.weight))
        out = conv(x, c.edge_index.to(device), c.neg.to(device), weight)
        return out, *torch.autograd.grad(out.square().sum(), (x, weight))

    assert_close(on(GPU), on("cpu"), check_device=False)


@pytest.mark.parametrize("bipartite", [False, True])
@pytest.mark.parametrize("loss", ["logistic", "bpr", "softmax", "all"])
def test_the_models_steps_equal_the_cpus(loss, bipartite):
    c = Case(bipartite, weighted=True)
    options = {"negatives": "all"} if loss == "all" else {"loss": loss}
    start = JustPropagate(c.size, 5, 2, num_src=c.num_src, negative_dims=2, bias=True, **options)
    given = {"logistic": {"neg": c.neg}, "bpr": {"neg": c.neg, "pos": c.pos}}.get(loss, {})

    def on(device):
        model, edges = copy.deepcopy(start).double().to(device), c.edge_index.to(device)
        model.embedding.weight.data.copy_(c.x)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
        pairs = {f"{sign}_edge_index": index.to(device) for sign, index in given.items()}
        losses = [model.step(edges, optimizer=optimizer, **pairs) for _ in range(3)]
        return losses, model(edges), model.recommend(edges, k=3)

    assert_close(on(GPU), on("cpu"), check_device=False)


@pytest.mark.parametrize("kind", graphs.KINDS)
def test_fit_serve_and_move_between_devices(kind, tmp_path):
    make, options = graphs.KINDS[kind]
    train, val, test = LinkSplit(neg_sampling_ratio=1.0, **options)(make())
    gpu = LinkPredictor(device=GPU, **options).fit(train, val)
    gpu.save(tmp_path / "model")
    cpu, (src, dst) = LinkPredictor.load(tmp_path / "model"), gpu.ids
    assert gpu.evaluate(test)["auc"] > 0.65
    assert gpu.evaluate(test) == pytest.approx(cpu.evaluate(test), rel=0.01, abs=0.01)
    for ask in (
        lambda p: p.recommend(src[:3], candidates=dst[:30], novelty=0.5).score,
        lambda p: p.recommend(history=dst[:3]).score,
        lambda p: p.similar(dst[0]).score,
        lambda p: p.explain(src[0], dst[1]).contribution,
        lambda p: p.predict_proba(src[0], dst[:5]),
    ):
        assert ask(gpu).tolist() == pytest.approx(ask(cpu).tolist(), abs=0.01)
    back = LinkPredictor.load(tmp_path / "model", device=GPU).update(train)
    assert back.get_embedding()[0].device.type == GPU


def test_features_ratings_and_times(tmp_path):
    table = graphs.plays().assign(stars=lambda t: t.index % 4 + 2, day=lambda t: t.index % 50)
    items = graphs.plays(items=48)[["item"]].drop_duplicates()
    items["genre"] = [f"genre {int(item[1:]) % 3}" for item in items.item]
    first, later = (
        read_edges(rows, rating="stars", time="day", dst_features=items)
        for rows in (table[:-3], table[-3:])
    )
    gpu = LinkPredictor(device=GPU).fit(first, tune=2, record=True)
    gpu.update(later).save(tmp_path / "model")
    cpu, (_, dst) = LinkPredictor.load(tmp_path / "model"), gpu.ids
    assert_close(gpu.score("u0", dst), cpu.score("u0", dst), check_device=False)
    assert graphs.taste_of(gpu.forget("u1").recommend("u0", k=3).dst) == {0}


@pytest.mark.parametrize("device", ["cpu", GPU])
@pytest.mark.parametrize("split", [LinkSplit(seed=0), RandomLinkSplit(is_undirected=True)])
def test_a_graph_may_be_on_the_gpu_already(split, device):
    data = graphs.communities()
    data.x, data.edge_weight = torch.eye(4).repeat_interleave(40, 0), torch.ones(data.num_edges)
    data.edge_time = data.edge_index.sum(0)
    train, val, test = split(data.to(GPU))
    moved = LinkPredictor(device=device).fit(train, val)
    plain = LinkPredictor(device=device).fit(train.clone().cpu(), val.clone().cpu())
    assert moved.evaluate(test) == pytest.approx(plain.evaluate(test), rel=0.01, abs=0.01)
    some = torch.arange(5, device=GPU)
    assert_close(moved.score(some, some + 1), plain.score(range(5), range(1, 6)), atol=0.01, rtol=0)
    assert set(moved.recommend(some, candidates=some + 40, exclude=some + 41).dst) == {40}
    assert len(moved.recommend(history=some)) == 10


def test_balance_reads_the_negatives_that_the_gpu_drew():
    start, trained = (
        LinkPredictor("mf", steps=n, device=GPU).fit(graphs.tastes()) for n in (0, 40)
    )
    enemies, z = (step_matrices(start).k_neg > 0).float(), torch.cat(trained.get_embedding())
    paths, z = (enemies @ enemies).fill_diagonal_(0), torch.nn.functional.normalize(z)
    mean = float((paths * (z @ z.T)).sum() / paths.sum())
    assert balance(trained).loc["- -", "after"] == pytest.approx(mean, abs=0.01)


def test_a_resumed_fit_ends_where_a_whole_one_does(tmp_path):
    def fit(**options):
        return LinkPredictor(device=GPU).fit(graphs.tastes(), **options).get_embedding()

    def crash(row):
        if row["step"] == 15:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        fit(checkpoint=tmp_path / "model", callback=crash)
    assert_close(fit(checkpoint=tmp_path / "model", resume=True), fit(), atol=1e-3, rtol=0)


def test_mixed_precision_changes_no_score():
    def answers():
        predictor = LinkPredictor(device=GPU).fit(graphs.tastes())
        lists = predictor.recommend("u0"), predictor.recommend(history=["i0"])
        return [one.score.tolist() for one in lists], predictor.explain(
            "u0", "i0"
        ).contribution.sum()

    exact = answers()
    with torch.autocast(GPU):
        assert_close(answers(), exact, atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", graphs.KINDS)
def test_a_step_never_waits_for_the_gpu(kind):
    make, options = graphs.KINDS[kind]
    fitted = LinkPredictor(steps=1, **options).fit(make()).fitted
    run = Run(fitted.links, fitted.settings, Shards(device=torch.device(GPU))).train()
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = run.model.step(run.graph, optimizer=run.optimizer)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss < run.progress.history[0]["loss"]
