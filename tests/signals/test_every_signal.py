"""One suite of checks, for every signal on every kind of graph."""

import functools
import pickle
from dataclasses import dataclass, replace

import graphs
import pytest
import torch
from torch.testing import assert_close

from pyg_jp import LinkPredictor
from pyg_jp.scorers.base import Scorer
from pyg_jp.signals.base import SIGNALS, Signal, Term
from pyg_jp.transforms import LinkSplit

CASES = [(name, kind) for name in ("auto", *SIGNALS) for kind in graphs.KINDS]
CASES = [
    (name, kind)
    for name, kind in CASES
    if name not in ("relations", "kinds") or kind == "bipartite"
]
every_signal = pytest.mark.parametrize(("name", "kind"), CASES)


def with_everything(data):
    for store in data.edge_stores:
        store.time = store.edge_index.prod(0) % 31
    for store in data.node_stores:
        noise = torch.randn(store.num_nodes, 4, generator=torch.Generator().manual_seed(0))
        nodes = torch.arange(store.num_nodes)  # These tell the communities and the camps apart.
        store.x = noise / 9 + torch.stack([nodes // 40, nodes // 50, nodes % 2, nodes // 80], 1)
    if len(data.node_stores) == 2:
        items = torch.arange(45)
        views = torch.arange(600)
        data["user", "views", "item"].edge_index = torch.stack([views % 60, views * 7 % 45])
        data["item", "has", "tag"].edge_index = torch.stack([items, items % 9])
    return data


@functools.cache
def fitted(name, kind):
    """A predictor, its training graph, and a few later links."""
    make, options = graphs.KINDS[kind]
    options = options | ({"edge_type": "to"} if kind == "bipartite" else {})
    train, val, test = LinkSplit(25, 3, **options)(with_everything(make()))
    return LinkPredictor(signals=name, steps=8, **options).fit(train, val), train, test


def all_scores(predictor):
    return predictor.fitted.scorer.rows(torch.arange(predictor.links.src.size)).contiguous()


def copied(predictor):
    return pickle.loads(pickle.dumps(predictor))


@every_signal
def test_pairs_agree_with_rows(name, kind):
    predictor = fitted(name, kind)[0]
    src, dst = torch.tensor([5, 0, 5, 33]), torch.arange(predictor.links.dst.size)
    for term in predictor.fitted.pipeline.terms.values():
        scorer = term.build()
        pairs = scorer.pairs(src.repeat_interleave(len(dst)), dst.repeat(len(src)))
        assert_close(pairs.view(len(src), -1), scorer.rows(src), rtol=1e-4, atol=1e-5)
        assert_close(
            scorer.at(src, dst.expand(len(src), -1)), scorer.rows(src), rtol=1e-4, atol=1e-5
        )


@every_signal
def test_shares_add_up(name, kind):
    predictor = fitted(name, kind)[0]
    for src, dst, _, score in predictor.recommend(predictor.ids[0][:2], k=2).itertuples(False):
        total = predictor.explain(src, dst).contribution.sum()
        assert total == pytest.approx(score, rel=1e-4, abs=1e-5)


@every_signal
def test_a_history_is_served(name, kind):
    predictor = fitted(name, kind)[0]
    history = predictor.ids[1][:3]
    assert len(set(predictor.recommend(history=history, k=5).dst) - set(history)) == 5


@every_signal
def test_state_survives_a_checkpoint_whatever_the_defaults_become(
    name, kind, tmp_path, monkeypatch
):
    predictor = fitted(name, kind)[0]
    history = predictor.ids[1][:3]
    scores, served = all_scores(predictor), predictor.recommend(history=history)
    copied(predictor).save(tmp_path / "model")
    for signal in SIGNALS.values():
        for parameter, default in signal().parameters.items():
            monkeypatch.setitem(signal.__init__.__kwdefaults__, parameter, 2 * default + 1)
    assert SIGNALS["paths"]().own == 1.2
    loaded = LinkPredictor.load(tmp_path / "model")
    assert all_scores(loaded).equal(scores)
    assert loaded.recommend(history=history).equals(served)


@every_signal
def test_an_update_is_close_to_a_refit(name, kind):
    before, _, test = fitted(name, kind)
    store = test["to"] if kind == "bipartite" else test
    columns = store.get("edge_label_weight"), store.edge_label_time
    later = replace(before.links, index=store.edge_label_index, value=columns[0], time=columns[1])
    updated = copied(before).update(later.to_data())
    assert updated.links.num_links == before.links.num_links + 3 and not updated.history

    evidence = updated.fitted.pipeline.evidence
    embedding = updated.fitted.pipeline.signals.get("embedding")
    # Two runs of training differ more than three links do, so the refit starts from the same rows.
    trained = embedding and {
        key: embedding.state[key] for key in embedding.state.keys() - {"untrained"}
    }
    refit = updated.fitted.pipeline.fit(
        type(evidence)(evidence.log, evidence.settings, trained=trained)
    )
    sources = torch.arange(before.links.src.size)
    for term, ours in updated.fitted.pipeline.terms.items():
        old, new = (p.terms[term].build().rows(sources) for p in (before.fitted.pipeline, refit))
        error = (ours.build().rows(sources) - new).norm()
        assert error <= 0.03 * new.norm()
        assert error <= 0.6 * (old - new).norm() + 1e-4


def test_a_propagated_embedding_is_close_to_one_that_was_trained_anew():
    plays = graphs.plays(users=300, items=90).sample(frac=1, random_state=0)

    def fit(rows):
        return LinkPredictor(signals="embedding").fit(graphs.read_edges(rows))

    updated, refit = fit(plays[:-40]).update(graphs.read_edges(plays[-40:])), fit(plays)
    assert not updated.history and updated.ids == refit.ids
    assert (all_scores(updated) - all_scores(refit)).norm() < 0.03 * all_scores(refit).norm()


def test_a_history_gets_the_list_of_the_user_who_has_it():
    plays = graphs.plays()
    predictor = LinkPredictor(signals=["resource_allocation"]).fit(graphs.tastes())
    ours = predictor.recommend(history=plays.item[plays.user == "u3"])
    assert ours.score.tolist() == pytest.approx(predictor.recommend("u3").score.tolist())


class ByDestination(Scorer):
    def __init__(self, values):
        self.values = values

    def pairs(self, src, dst):
        return self.values[dst]

    def rows(self, src):
        return self.values.repeat(len(src), 1)


def test_a_signal_of_ones_own_is_saved_with_its_parameters_and_state(tmp_path, monkeypatch):
    monkeypatch.setitem(SIGNALS, "luck", None)  # So that it is removed again.

    @dataclass(frozen=True, eq=False, kw_only=True)
    class Luck(Signal):
        name = "luck"
        size: float = 3.0

        def fit(self, evidence):
            return replace(self, state={"draw": torch.rand(evidence.links.dst.size)})

        def terms(self, evidence):
            yield Term("draw", lambda: ByDestination(self.size * self.state["draw"]))

    predictor = LinkPredictor(signals=["luck"]).fit(graphs.tastes())
    predictor.save(tmp_path / "model")
    loaded, items = LinkPredictor.load(tmp_path / "model"), predictor.ids[1]
    assert_close(loaded.score("u0", items), predictor.score("u1", items))
    assert loaded.explain("u0", items[0]).contribution.item() == loaded.score("u0", items[0])
