"""Logs in which pairs recur: their terms, their lists, and replays."""

import copy
import functools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import TemporalData

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.cli import main
from pyg_jp.transforms import LinkSplit

KINDS = {"bipartite": {}, "directed": {"directed": True}, "undirected": {"bipartite": False}}
every_kind = pytest.mark.parametrize("kind", KINDS)


def habits(count=3000, seed=0):
    """People mostly return to one of three places of their own. Some come late, and times tie."""
    rng = np.random.default_rng(seed)
    user = (rng.random(count) * np.linspace(30, 40, count)).astype(int)
    step = np.where(
        rng.random(count) < 0.8, rng.geometric(0.6, count).clip(max=3), rng.integers(1, 45, count)
    )
    time = 1_700_000_000 + 60 * np.sort(rng.integers(count, size=count))
    return pd.DataFrame({"user": user, "item": (user + step) % 45, "time": time})


LOG = habits()
CUT = int((LOG.time < LOG.time[2900]).sum())


def graph(rows, kind="bipartite"):
    return read_edges(rows, time="time", **KINDS[kind])


@functools.cache
def fitted(kind):
    return LinkPredictor(directed=kind == "directed").fit(graph(LOG[:CUT], kind))


def model(kind="bipartite"):
    return copy.copy(fitted(kind))


def test_counts_are_those_worked_out_by_hand():
    predictor, now = model("directed"), LOG.time[2000]
    scale, past = predictor.fitted.next_events.clock.scales[2], LOG[LOG.time < now]
    row = predictor.pair_features(3, 4, time=now).iloc[0]
    expected = {
        "repeats": past[(past.user == 3) & (past.item == 4)],
        "replies": past[(past.user == 4) & (past.item == 3)],
        "trend": past[past.item == 4],
        "activity": past[past.user == 3],
    }
    for name, events in expected.items():
        assert row[f"{name}/count"] == pytest.approx(math.log1p(len(events)), rel=1e-5)
        decayed = np.exp((events.time - now) / scale).sum()
        assert row[f"{name}/scale 3"] == pytest.approx(math.log1p(decayed), rel=1e-4, abs=1e-6)


@every_kind
def test_no_event_from_its_own_time_on_changes_an_events_terms(kind):
    user, item, now = LOG.iloc[CUT + 50]
    before, later = LOG[CUT:][LOG.time[CUT:] < now], LOG[LOG.time >= now]
    changed = later.assign(user=user, item=(user + 1 + np.arange(len(later)) % 4) % 45)
    tables = []
    for rest in (later[:0], later, changed):
        predictor = model(kind).update(graph(pd.concat([before, rest]), kind), steps=0)
        tables.append(predictor.pair_features(user, [item, (user + 2) % 45], time=now))
    assert tables[0].equals(tables[1]) and tables[0].equals(tables[2])
    assert not tables[0].equals(predictor.pair_features(user, [item, (user + 2) % 45]))


@pytest.mark.filterwarnings("ignore:Skipping")
@pytest.mark.parametrize(("kind", "batch"), [("bipartite", 1), ("bipartite", 30), ("directed", 7)])
def test_a_replay_is_a_loop_of_score_and_update(kind, batch):
    later = LOG[CUT:].drop_duplicates()
    predictor, ranks = model(kind), []
    result = predictor.evaluate(graph(later, kind), k=3, stream=batch)
    assert predictor.fitted is fitted(kind).fitted
    items = np.array(predictor.ids[1])
    for start in range(0, len(later), batch):
        for user, item, time in later[start : start + batch].itertuples(index=False):
            scores = predictor.score(user, items, time=time).numpy()
            true = later.item[(later.user == user) & (later.time == time)].tolist()
            others = scores[~np.isin(items, true + [user] * (kind == "directed"))]
            own = scores[items == item]
            ranks.append(1 + (others > own).sum() + (others == own).sum() / 2)
        predictor.update(graph(later[start : start + batch], kind), steps=0)
    assert result["mrr"] == pytest.approx(np.mean(1 / np.array(ranks)), abs=1e-6)
    assert result["hits@3"] == pytest.approx(np.mean(np.array(ranks) <= 3))


def test_a_model_without_time_signals_is_replayed_by_updates():
    once = LOG.drop_duplicates(["user", "item"])
    predictor = LinkPredictor().fit(graph(once[:-20]))
    assert predictor.fitted.next_events is None
    ranks = []
    result = predictor.evaluate(graph(once[-20:]), stream=10)
    for batch in (once[-20:-10], once[-10:]):
        for user, item, time in batch.itertuples(index=False):
            scores = predictor.score(user, [item, *set(range(45)) - {item}], time=time + 1)
            ranks.append(int((scores >= scores[0]).sum()))
        predictor.update(graph(batch), steps=0)
    assert result["mrr"] == pytest.approx(np.mean(1 / np.array(ranks)), abs=0.01)
    with pytest.raises(ValueError, match="next_events=True"):
        predictor.score(0, 1, time=LOG.time[100])


@every_kind
def test_it_beats_edgebank_and_trends_and_new_nodes_count(kind):
    later = pd.concat([LOG[CUT:], LOG[-1:].assign(user=99, item=98, time=LOG.time.max() + 1)])
    table = model(kind).evaluate(graph(later, kind), baselines=True, stream=1)
    assert list(table.index) == ["model", "edgebank", "latest", "frequent", "trending"]
    assert table.events.eq(len(later)).all() and table.events_of_new_nodes.eq(1).all()
    assert table.mrr["model"] > max(1.5 * table.mrr["edgebank"], table.mrr["trending"])


def test_an_event_is_ranked_among_its_own_negatives():
    src, dst, time = (torch.tensor(LOG[name].to_numpy()) for name in LOG)
    events = TemporalData(src, dst + 100, time)
    predictor, later = LinkPredictor().fit(events[:CUT]), events[CUT : CUT + 20]
    later.neg_dst = 100 + (later.dst[:, None] - 100 + torch.tensor([1, 2, 9, 20, 43, 44])) % 45
    asked = zip(later.src, torch.cat([later.dst[:, None], later.neg_dst], 1), later.t, strict=True)
    scores = torch.stack([predictor.score(*one) for one in asked])
    ranks = 1 + ((scores[:, 1:] - scores[:, :1]).sign() + 1).sum(1) / 2
    assert predictor.evaluate(later, stream=20)["mrr"] == pytest.approx((1 / ranks).mean().item())


@every_kind
def test_lists_scores_and_explanations_agree(kind):
    predictor = model(kind)
    both, new = predictor.recommend(k=5, known=True), predictor.recommend(k=5)
    assert predictor.links.contains(
        torch.stack(
            [n.rows(both[e]) for n, e in zip(predictor.ends(), ("src", "dst"), strict=True)]
        )
    ).any()
    assert new.merge(predictor.links.to_frame(), on=["src", "dst"]).empty
    for lists in (both, new):
        assert_close(
            predictor.score(lists.src, lists.dst), torch.tensor(lists.score), atol=1e-4, rtol=0
        )
    src, dst, _, score = both.iloc[0]
    assert predictor.explain(src, dst).contribution.sum() == pytest.approx(score, abs=1e-4)
    if kind == "undirected":
        assert_close(
            predictor.score(both.dst, both.src), torch.tensor(both.score), atol=1e-4, rtol=0
        )
    assert "are repeats" in predictor.summary() and "known=True" in predictor.summary()


def test_what_comes_next_is_ones_habit_also_for_a_history():
    assert model().recommend(5, k=1, known=True).dst.item() == 6
    assert model().recommend(history=[6, 7, 6, 6, 8, 6, 6, 30], k=1, known=True).dst.item() == 6
    assert 6 not in set(model().recommend(history=[6, 7, 6]).dst)


def test_repeats_count_as_hits():
    later, lists = LOG[CUT:], model().recommend(k=3, known=True)
    truth = later[["user", "item"]].drop_duplicates().set_axis(["src", "dst"], axis=1)
    expected = (truth.merge(lists).src.value_counts() / truth.src.value_counts()).fillna(0).mean()
    assert model().evaluate(graph(later), 3, known=True)["recall@3"] == pytest.approx(expected)
    for options in ({"known": True}, {"stream": 1}):
        with pytest.raises(ValueError, match="was trained on"):
            model().evaluate(graph(LOG[CUT - 50 :]), **options)


def test_the_unit_of_time_changes_nothing_and_a_date_is_a_time():
    logs = (graph(LOG[:CUT].assign(time=LOG.time[:CUT] * unit)) for unit in (1, 10**9))
    seconds, nanoseconds = (LinkPredictor(network=False).fit(log) for log in logs)
    ours = nanoseconds.score(3, range(45), time="2023-11-16T12:00:00")
    assert_close(ours, seconds.score(3, range(45), time=1_700_136_000), atol=0.05, rtol=0)


def test_baskets_without_dates():
    rng = np.random.default_rng(0)
    rows = [
        (user, item, number, 2 + user % 5 - number)
        for user in range(400)
        for number in range(3 + user % 5)
        for item in {user % 50, *rng.integers(50, size=2)}
    ]
    table = pd.DataFrame(rows, columns=[*LOG, "to_go"])
    predictor = LinkPredictor().fit(graph(table[table.to_go > 0]))
    assert not predictor.fitted.next_events.clock.shared
    assert predictor.evaluate(graph(table[table.to_go == 0]), 1, known=True)["precision@1"] > 0.9


def test_appended_events_are_saved_and_then_settled(tmp_path):
    later = pd.concat([LOG[CUT : CUT + 9], LOG[-1:].assign(user=99, item=98)])
    predictor = model().update(graph(later))
    assert predictor.fitted.appended and len(predictor.get_embedding()[1]) == 46
    predictor.save(tmp_path / "model")
    loaded = LinkPredictor.load(tmp_path / "model")
    assert loaded.recommend(known=True).equals(predictor.recommend(known=True))
    assert loaded.predict_proba(99, [98, 3]).isfinite().all()
    loaded.update(graph(LOG[CUT + 9 : -1]))
    whole = LinkPredictor(steps=1).fit(graph(pd.concat([LOG[:-1], later[-1:]])))
    assert not loaded.fitted.appended and loaded.links.to_frame().equals(whole.links.to_frame())


@every_kind
def test_a_split_with_repeats_keeps_every_event(kind):
    directed = {"directed": kind == "directed"}
    parts = LinkSplit(0.1, 0.1, by="time", repeats=True, **directed)(graph(LOG, kind))
    train, val, test = (part["to"] if kind == "bipartite" else part for part in parts)
    assert sum(len(part.edge_label) for part in (train, val, test)) == len(LOG)
    assert (
        train.time.max() < val.edge_label_time.min() <= test.time.max() < test.edge_label_time.min()
    )
    predictor = LinkPredictor(**directed).fit(*parts[:2])
    assert predictor.fitted.log.events.count == len(train.edge_label)
    assert predictor.evaluate(parts[2], stream=1)["mrr"] > (0.25 if kind == "undirected" else 0.5)


def test_the_command_line(tmp_path, capsys):
    for name, rows in (("log", LOG[:CUT]), ("later", LOG[CUT:])):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    assert (
        main(f"fit {tmp_path}/log.csv --time time -o {tmp_path}/m --plot {tmp_path}/a.png".split())
        == 0
    )
    assert "frequent" in capsys.readouterr().out and (tmp_path / "a.png").stat().st_size > 10_000
    line = f"evaluate {tmp_path}/m {tmp_path}/later.csv --time time --stream 5 -o {tmp_path}/r.csv"
    assert main(line.split()) == 0
    expected = LinkPredictor.load(tmp_path / "m")
    expected = expected.evaluate(expected.read_edges(tmp_path / "later.csv", time="time"), stream=5)
    assert pd.read_csv(tmp_path / "r.csv").mrr[0] == pytest.approx(expected["mrr"])
