"""One suite for every scorer."""

import graphs
import pytest
import torch
from torch.testing import assert_close

from pyg_jp import LinkPredictor
from pyg_jp.scorers.base import Scorer
from pyg_jp.signals.base import SIGNALS, Term, signal
from pyg_jp.transforms import LinkSplit


def with_everything(data):
    for store in data.edge_stores:
        store.time = store.edge_index.prod(0) % 31
    for store in data.node_stores:
        noise = torch.randn(store.num_nodes, 4, generator=torch.Generator().manual_seed(0))
        nodes = torch.arange(store.num_nodes)  # These tell the communities and the camps apart.
        store.x = noise / 9 + torch.stack([nodes // 40, nodes // 50, nodes % 2, nodes // 80], 1)
    if len(data.node_stores) == 2:
        data["item", "has", "tag"].edge_index = torch.stack(
            [torch.arange(45), torch.arange(45) % 9]
        )
    return data


CASES = [(n, k) for n in ("auto", *SIGNALS) for k in graphs.KINDS if n != "relations"]


@pytest.mark.parametrize(("name", "kind"), [*CASES, ("relations", "bipartite")])
def test_a_scorer_ranks_explains_and_is_saved(name, kind, tmp_path):
    make, options = graphs.KINDS[kind]
    options = options | ({"edge_type": "to"} if kind == "bipartite" else {})
    train, _, test = LinkSplit(0.0, 0.1, **options)(with_everything(make()))
    predictor = LinkPredictor(signals=name, steps=3, **options).fit(train)
    table = predictor.recommend(predictor.ids[0][:4], k=3)
    assert table.score.tolist() == pytest.approx(
        predictor.score(table.src, table.dst).tolist(), rel=1e-4, abs=1e-5
    )
    for src, dst, _, score in table.itertuples(index=False):
        total = predictor.explain(src, dst).contribution.sum()
        assert total == pytest.approx(score, rel=1e-4, abs=1e-5)
    history = predictor.ids[1][:3]
    assert len(set(predictor.recommend(history=history, k=5).dst) - set(history)) == 5
    predictor.save(tmp_path / "model")
    assert LinkPredictor.load(tmp_path / "model").evaluate(test) == predictor.evaluate(test)


def test_a_history_gets_the_list_of_the_user_who_has_it():
    plays = graphs.plays()
    predictor = LinkPredictor(signals=["resource_allocation"]).fit(graphs.tastes())
    ours = predictor.recommend(history=plays.item[plays.user == "u3"])
    assert ours.score.tolist() == pytest.approx(predictor.recommend("u3").score.tolist())


class Luck(Scorer):
    def __init__(self, evidence):
        self.luck = evidence.keep("luck", lambda: torch.rand(evidence.links.dst.size))

    def pairs(self, src, dst):
        return self.luck[dst]

    def rows(self, src):
        return self.luck.repeat(len(src), 1)


def test_a_new_scorer_takes_one_class(tmp_path, monkeypatch):
    monkeypatch.setitem(SIGNALS, "luck", None)  # So that it is removed again.
    signal("luck")(lambda evidence: [Term("draw", lambda: Luck(evidence))])
    predictor = LinkPredictor(signals=["luck"]).fit(graphs.tastes())
    predictor.save(tmp_path / "model")
    loaded, items = LinkPredictor.load(tmp_path / "model"), predictor.ids[1]
    assert_close(loaded.score("u0", items), predictor.score("u1", items))
    assert loaded.explain("u0", items[0]).contribution.item() == loaded.score("u0", items[0])
