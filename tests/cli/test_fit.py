import itertools
from pathlib import Path

import graphs
import numpy as np
import pandas as pd
import pytest
import torch

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.data import hold_out
from pyg_jp.data.pyg.edges import links_of
from pyg_jp.model import tuning
from pyg_jp.signals.embedding.loop import Run, Validation
from pyg_jp.transforms import LinkSplit

FIT = "fit plays.csv --dim 8 --steps 20 --format jsonl"


def same(a, b):
    return all(map(torch.equal, a.get_embedding(), b.get_embedding()))


def test_reports_held_out_quality_and_saves_a_fit_on_every_link(run, plays, model):
    ours, baseline = run(f"{FIT} --src user --dst artist -k 6 -o out").rows
    train, _, test = LinkSplit(0, 0.1)(read_edges(plays))
    expected = LinkPredictor(embedding_dim=8, steps=20).fit(train).evaluate(test, 6, baselines=True)
    for row, name in ((ours, "model"), (baseline, "popularity")):
        assert row.pop("scorer") == name
        assert row == pytest.approx(expected.loc[name, ["recall@6", "ndcg@6"]].to_dict())
    assert ours["recall@6"] > 0.8 > 0.3 > baseline["recall@6"]
    assert same(LinkPredictor.load("out"), model)


@pytest.mark.parametrize("flag, kind", [("--no-bipartite", "undirected"), ("--directed", None)])
def test_one_kind_of_node(run, plays, flag, kind):
    rows = run(f"{FIT} {flag} -o out").rows
    assert [row["scorer"] for row in rows] == ["model", "adamic_adar"]
    assert rows[0]["auc"] > 0.8
    assert LinkPredictor.load("out").links.kind == (kind or "directed")


@pytest.mark.parametrize("flags", ["", "--tune", "--directed"])
def test_a_tiny_table_still_gives_a_model(run, flags):
    Path("tiny.csv").write_text("user,item\nu1,a1\nu2,a2\n")
    result = run(f"fit tiny.csv -o out --steps 2 {flags}")
    assert result.out == "" and "Too few links" in result.err
    assert LinkPredictor.load("out").links.num_links == 2


@pytest.mark.parametrize("path", ["plays.csv", ".", "plays.csv/model"])
def test_a_bad_output_is_refused_before_training(refused, plays, monkeypatch, path):
    before = plays.read_bytes()
    monkeypatch.delattr(LinkPredictor, "fit")
    assert "choose another" in refused(f"{FIT} -o {path}")
    assert plays.read_bytes() == before


def test_table_options_and_settings_arrive(run):
    text = "title\nday;2024;wer;was\n01/02/2024;1,5;Jörg;x\n02/02/2024;2,5;Ann;y\n"
    Path("t.csv").write_text(text, encoding="cp1252")
    run(
        "fit t.csv -o out --src 2 --dst was --weight name:2024 --time day --dayfirst --skip 1 "
        "--sep ';' --decimal , --encoding cp1252 --steps 1 --seed 7 --num-layers 2 --set bias=True"
    )
    predictor = LinkPredictor.load("out")
    assert predictor.ids == (["Jörg", "Ann"], ["x", "y"])
    assert predictor.links.weight.tolist() == [1.5, 2.5]
    assert predictor.links.time.diff().tolist() == [86400]
    assert predictor.settings.items() >= {"seed": 7, "num_layers": 2, "bias": True}.items()


def test_tuning_never_sees_the_links_that_are_measured(run, plays, monkeypatch):
    seen = []

    def better(self, parts):
        seen.append(self.links)
        return True

    monkeypatch.setattr(tuning, "_moves", lambda _: [[lambda _: {"weight_decay": 0.05}]])
    monkeypatch.setattr(tuning, "_decay", lambda _: lambda _: {})
    monkeypatch.setattr(tuning.Search, "_beyond_noise", better)
    values = itertools.count()
    monkeypatch.setattr(Validation, "__call__", lambda *_: next(values))
    assert "After 2 trials" in run(f"{FIT} --tune -o out").err
    held = LinkSplit(0, 0.1)(read_edges(plays))[2]["to"].edge_label_index
    assert seen and not any(links.contains(held).any() for links in seen)
    final = LinkPredictor.load("out")
    assert final.links.num_links == 600
    assert 0.03 < final.settings["weight_decay"] < 0.05  # All links need a little less.
    assert "weight_decay" not in final.given  # So that it keeps following the degrees.


def test_an_interrupted_fit_resumes_to_the_same_model(run, plays, model, monkeypatch):
    real, steps = Run._step, []

    def step(self, record):
        steps.append(self.links.num_links)
        if len(steps) == 20 + 13:
            raise KeyboardInterrupt
        return real(self, record)

    monkeypatch.setattr(Run, "_step", step)
    assert "error" not in run(f"{FIT} -o out --checkpoint-every 4", 130).err
    assert len(LinkPredictor.load("out").history) == 12
    run(f"{FIT} -o out --resume")
    assert len(steps[33:]) == 8
    assert same(LinkPredictor.load("out"), model)


def test_a_large_table_is_measured_on_a_sample_of_sources(run, plays, monkeypatch):
    monkeypatch.setattr("pyg_jp.cli.training.SOURCES", 7)
    assert "Measured 7 known and 0 new sources" in run(f"{FIT} -o out").err


def test_quality_by_time_is_measured_without_later_plays(frame, run, monkeypatch):
    frame = frame.assign(day=frame.index)
    pd.concat([frame, frame[:1].assign(plays=1000, day=599)]).to_csv("plays.csv", index=False)
    real, weights = LinkPredictor.fit, []

    def fit(self, data, **options):
        weights.append(links_of(data).weight[0].item())
        return real(self, data, **options)

    monkeypatch.setattr(LinkPredictor, "fit", fit)
    run(f"{FIT} -o out --weight plays --time day --split time")
    assert weights == [frame.plays[0], frame.plays[0] + 1000]  # The measured fit, and the saved.


def test_a_self_loop_is_warned_of_once(frame, run):
    pd.concat([frame, frame[:1].assign(artist="u0")]).to_csv("plays.csv", index=False)
    assert run(f"{FIT} -o out --no-bipartite").err.count("self-loop") == 1


@pytest.mark.parametrize("split", ["", "--split random"])
def test_the_measured_model_is_fitted_as_the_saved_one_is(run, monkeypatch, split):
    plays = graphs.plays(users=150, items=90)
    plays.assign(day=np.random.default_rng(0).permutation(len(plays))).to_csv("t.csv", index=False)
    real, latest = hold_out.for_combiner, []
    monkeypatch.setattr(hold_out, "for_combiner", lambda *a: latest.append(a[1]) or real(*a))
    result = run(f"fit t.csv --time day -o model --intervals --plot a.svg --format jsonl {split}")
    assert latest == [True, True]
    assert [row["scorer"] for row in result.rows] == ["model", "popularity", "difference"]
    assert result.rows[2]["recall@20_low"] > 0 and "<svg" in Path("a.svg").read_text()
    assert ".png" in run("fit t.csv -o model --plot a.txt", 1).err
