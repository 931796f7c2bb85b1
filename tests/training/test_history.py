import oracle
import pytest
import torch
from torch_geometric.data import Data

from pyg_jp import JustPropagate, LinkPredictor
from pyg_jp.data.links import Links
from pyg_jp.data.nodes import Nodes
from pyg_jp.signals.embedding import loop
from pyg_jp.signals.embedding.history import History
from pyg_jp.signals.embedding.recorder import Recorder
from pyg_jp.transforms import LinkSplit

RECORDED = ["k_pos", "k_neg", "norm", "norm_1", "norm_2", "norm_3", "norm_4"]


@pytest.fixture(scope="module")
def splits():
    linked = torch.rand(30, 40, generator=torch.Generator().manual_seed(0)) < 0.2
    links = Links.merged("bipartite", Nodes("user", 30), Nodes("item", 40), linked.nonzero().T)
    return LinkSplit(0.2, 0.1, seed=0)(links.to_data())


def expected(x, p, k_pos, k_neg, lr, decay=0.0, neg_weight=1.0):
    k_pos, k_neg = (k_pos + k_pos.T) / 2, (k_neg + k_neg.T) / 2
    m = (k_pos - neg_weight * k_neg) @ p @ x
    means = [k[k != 0].mean() for k in (k_pos, k_neg)]
    norms = [v.norm() for v in (x, p @ x, m, p.T @ m, (1 - lr * decay) * x + lr * p.T @ m)]
    return dict(zip(RECORDED, map(float, means + norms), strict=True))


def record(case, *negatives, **settings):
    model = JustPropagate(case.size, 5, 2, window=3, num_src=case.num_src, **settings).double()
    model.embedding.weight.data.copy_(case.x)
    recorder = Recorder(case.x)
    model.step(case.edge_index, *negatives, edge_weight=case.weight, observer=recorder)
    return recorder.means() | {name: float(v.sqrt()) for name, v in recorder.squares.items()}


@pytest.mark.parametrize("bipartite", [False, True])
@pytest.mark.parametrize("method", [*oracle.METHODS, oracle.CUSTOM])
def test_the_record_equals_the_dense_formulas(method, bipartite):
    case = oracle.Case(bipartite, weighted=True)
    p, w_pos, w_neg = oracle.matrices(method, case.a, case.b)
    s = p @ case.x @ case.x.T @ p.T
    wanted = expected(case.x, p, w_pos * (-s).sigmoid(), w_neg * s.sigmoid(), 0.2, 0.1, 0.7)
    found = record(case, case.neg, method=method, lr=0.2, weight_decay=0.1, neg_weight=0.7)
    assert found == pytest.approx(wanted, abs=1e-10)


def test_the_record_of_a_softmax_covers_its_dense_block():
    case = oracle.Case(bipartite=True, weighted=True)
    p = oracle.matrices("lightgcn", case.a, case.b)[0]
    s, push = p @ case.x @ case.x.T @ p.T, torch.zeros_like(case.a)
    push[:5, 5:] = case.a[:5].sum(1, keepdim=True) * s[:5, 5:].softmax(1)
    wanted = expected(case.x, p, case.a, push + push.T, 0.2)
    assert record(case, loss="softmax", lr=0.2) == pytest.approx(wanted, abs=1e-10)


def test_each_row_of_a_fit_describes_its_own_step():
    case = oracle.Case()
    edges = case.edge_index[:, case.edge_index[0] != case.edge_index[1]]
    data, a = Data(edge_index=edges, num_nodes=case.size), oracle.dense(edges, None, case.size)
    free = (1 - a).fill_diagonal_(0)
    p = oracle.matrices("lightgcn", a, a)[0]

    def fit(steps):
        settings = {"num_layers": 2, "negatives": "all", "init_std": 0.5, "lr": 0.3}
        return LinkPredictor("lightgcn", steps=steps, **settings).fit(data, record=True)

    for step, row in enumerate(fit(3).history):
        x = fit(step).fitted.embedding.model.embedding.weight.double()
        s = p @ x @ x.T @ p.T
        wanted = expected(x, p, a * (-s).sigmoid(), free * a.sum() / free.sum() * s.sigmoid(), 0.3)
        assert {name: row[name] for name in RECORDED} == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("method", [*oracle.METHODS, "auto"])
def test_recording_changes_no_bit(splits, method):
    plain, recorded = (
        LinkPredictor(method, steps=6, eval_every=2).fit(*splits[:2], record=on)
        for on in (False, True)
    )
    assert all(map(torch.equal, plain.get_embedding(), recorded.get_embedding()))
    columns = ["step", "loss", "recall@20"]
    assert plain.history.to_frame()[columns].equals(recorded.history.to_frame()[columns])
    assert set(recorded.history[0]) - set(plain.history[0]) == set(RECORDED)


def test_no_recorder_is_built_unless_asked_for(splits, monkeypatch):
    monkeypatch.setattr(loop, "Recorder", None)
    assert len(LinkPredictor(steps=2).fit(splits[0]).history) == 2


def test_a_callback_sees_every_row_and_cannot_change_it(splits):
    seen = []

    def log(row):
        seen.append(dict(row))
        row.clear()

    predictor = LinkPredictor("mf", steps=4).fit(*splits[:2], record=True, callback=log)
    assert seen == predictor.history
    assert [row["step"] for row in seen] == [1, 2, 3, 4]


def test_a_callback_stops_the_run(splits):
    stopped = LinkPredictor("mf").fit(splits[0], callback=lambda row: row["step"] == 3)
    short = LinkPredictor("mf", steps=3).fit(splits[0])
    assert len(stopped.history) == 3
    assert all(map(torch.equal, stopped.get_embedding(), short.get_embedding()))


def test_the_frame_has_gaps_where_validation_was_not_read(splits):
    predictor = LinkPredictor("mf", steps=4, eval_every=2).fit(*splits[:2])
    frame = predictor.history.to_frame()
    assert frame["recall@20"].notna().tolist() == [False, True, False, True]
    assert frame["recall@20"].max() == pytest.approx(predictor.evaluate(splits[1])["recall@20"])
    assert frame["seconds"].is_monotonic_increasing
    assert list(History().to_frame()) == ["step", "seconds", "loss"]
