"""The examples, and the Python in the manual, run as they are written."""

import inspect
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ogb_folders import write_ogb_folder

from pyg_jp import JustPropagate, LinkPredictor, PropagationConv, read_edges
from pyg_jp.datasets import OGBLinks
from pyg_jp.signals.base import SIGNALS
from pyg_jp.transforms import LinkSplit

ROOT = Path(__file__).parents[1]
PAGES = ["layer", "predictor", "scale", "serving", "signals", "tables"]


def example(name):
    return runpy.run_path(str(ROOT / "examples" / name))["main"]


def blocks_of(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    return blocks


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_python_in_the_manual(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(SIGNALS, "closeness", None)  # So that the page's own is removed again.
    for name, text in re.findall(r"```csv (\S+)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S):
        Path(name).write_text(text)
    exec("\n".join(blocks_of(page)), {})


@pytest.mark.parametrize(
    "page", [f"docs/{name}.md" for name in ("data", "ogb", "paper", "analysis")]
)
def test_python_in_the_manual_on_real_data(page, mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("PYG_JP_DATA_MIRROR", str(mirror))
    test_python_in_the_manual(page, tmp_path, monkeypatch)


def test_the_manuals_sequential_runs_once(tmp_path):
    (block,) = (block for block in blocks_of("docs/layer.md") if "Sequential(" in block)
    (tmp_path / "script.py").write_text(block)
    output = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert output == "torch.Size([2, 4])\n"


def test_the_reference_has_every_setting_and_argument(tmp_path):
    pytest.importorskip("pdoc")
    runpy.run_path(str(ROOT / "docs/reference.py"))["main"](tmp_path)
    text = "".join(page.read_text("utf-8") for page in tmp_path.rglob("*.html"))
    described = set(", ".join(re.findall(r"<li><strong>([\w, ]+):</strong>", text)).split(", "))
    for public in (LinkPredictor, JustPropagate, PropagationConv, LinkSplit, OGBLinks, read_edges):
        assert set(inspect.signature(public).parameters) <= described
        assert f'id="{public.__name__}"' in text


def test_links_in_the_manual_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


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
