"""The examples run, and print what they promise."""

import re
import runpy
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from ogb_folders import write_ogb_facts, write_ogb_folder

ROOT = Path(__file__).parents[1]


def example(name):
    return runpy.run_path(str(ROOT / "examples" / name))["main"]


def test_quickstart(capsys):
    example("quickstart.py")()
    output = capsys.readouterr().out
    auc = dict(re.findall(r"^(model|popularity) .* (\S+)$", output, re.MULTILINE))
    assert float(auc["model"]) > float(auc["popularity"]) + 0.1
    assert len(re.findall(r"^Cosette ", output, re.MULTILINE)) == 3


def test_features(mirror, tmp_path, capsys):
    (tmp_path / "Cora").mkdir()
    shutil.copytree(mirror / "planetoid/Cora/raw", tmp_path / "Cora/raw")
    example("features.py")(["--root", str(tmp_path)])
    without, with_x = map(float, re.findall(r"AUC (\S+),", capsys.readouterr().out))
    assert with_x > max(0.95, without + 0.03)


def test_pyg_loop(capsys):
    example("pyg_loop.py")()
    aucs = re.findall(r"^with_\w+ +(\S+)$", capsys.readouterr().out, re.MULTILINE)
    assert [float(auc) > 0.7 for auc in aucs] == [True] * 3


@pytest.mark.parametrize(
    ("name", "metric", "extra"),
    [
        ("ogbl-collab", "hits@50", ["--with-validation"]),
        ("ogbl-ppa", "hits@100", []),
        ("ogbl-citation2", "mrr", []),
        ("ogbl-vessel", "rocauc", ["--baseline", "adamic_adar"]),
    ],
)
def test_ogb_example_on_generated_folders(name, metric, extra, tmp_path, capsys):
    write_ogb_folder(tmp_path, name)
    options = ["--dataset", name, "--root", str(tmp_path), "--runs", "2", *extra]
    example("ogb_link.py")([*options, "--settings", '{"steps": 3}'])
    *_, valid, test = capsys.readouterr().out.splitlines()
    assert re.fullmatch(rf"Validation {metric}: [01]\.\d{{4}} ± 0\.\d{{4}}", valid)
    assert re.fullmatch(rf"Test {metric}: [01]\.\d{{4}} ± 0\.\d{{4}}", test)


@pytest.mark.parametrize("name", ["ogbl-biokg", "ogbl-wikikg2"])
def test_ogb_example_on_generated_facts(name, tmp_path, capsys):
    write_ogb_facts(tmp_path, name)
    example("ogb_link.py")(["--dataset", name, "--root", str(tmp_path), "--runs", "1"])
    test = capsys.readouterr().out.splitlines()[-1]
    assert float(re.fullmatch(r"Test mrr: (\S+) .*", test)[1]) > 0.4  # Chance gives 0.17.


def test_pair_features(mirror, tmp_path, capsys):
    shutil.copytree(mirror / "planetoid/Cora/raw", tmp_path / "Cora/raw")
    example("pair_features.py")(["--root", str(tmp_path)])
    rows = re.findall(r"AUC (\S+) on test links, (\S+) on", capsys.readouterr().out)
    (plain, _), (test, train), (trees, _) = np.array(rows, float)
    assert min(test, trees) > plain + 0.02 and train < test + 0.04


def habits(count=600):
    user = np.random.default_rng(0).integers(20, size=count)
    return pd.DataFrame({"user": user, "item": 20 + user // 2, "time": np.arange(count)})


def test_stream_on_a_table(tmp_path, capsys):
    habits().to_csv(tmp_path / "events.csv", index=False)
    example("stream.py")([str(tmp_path / "events.csv"), "--time", "time"])
    assert re.search(r"^model +1\.0", capsys.readouterr().out, re.MULTILINE)


def test_stream_on_a_stand_in_for_tgb(monkeypatch, capsys):
    log, part = habits(), np.digitize(np.arange(600), [560, 580])
    log.loc[599, ["user", "item"]] = 31, 30  # Nodes that training lacks.
    dataset = mock.Mock(eval_metric="mrr")
    dataset.src, dataset.dst, dataset.ts = torch.tensor(log.to_numpy()).T
    dataset.train_mask, dataset.val_mask, dataset.test_mask = (
        torch.tensor(part == n) for n in range(3)
    )
    dataset.negative_sampler.query_batch = lambda src, dst, t, split_mode: [
        [20 + (int(one) + 1) % 10] for one in dst
    ]
    evaluator = mock.Mock(
        eval=lambda given: {"mrr": given["y_pred_pos"][0] > given["y_pred_neg"][0]}
    )
    tgb = mock.Mock(PyGLinkPropPredDataset=lambda **_: dataset, Evaluator=lambda name: evaluator)
    for name in ("", ".linkproppred", ".linkproppred.dataset_pyg", ".linkproppred.evaluate"):
        monkeypatch.setitem(sys.modules, f"tgb{name}", tgb)
    example("stream.py")(["--tgb", "tgbl-wiki", "--batch", "7"])
    assert re.fullmatch(r"val mrr: 1.0000\ntest mrr: (1.0|0.95)0+\n", capsys.readouterr().out)
