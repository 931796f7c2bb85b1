"""The examples run, and print what they promise."""

import re
import runpy
import shutil
from pathlib import Path

import pytest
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
    assert float(re.fullmatch(r"Test mrr: (\S+) .*", test)[1]) > 0.5  # Chance gives 0.17.
