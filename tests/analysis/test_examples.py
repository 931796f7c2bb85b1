import re
import runpy
from pathlib import Path

import pandas as pd
import pytest

from pyg_jp import LinkPredictor
from pyg_jp.datasets import Elect


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / name))


def test_the_table_prints_what_the_predictor_measures(mirror, tmp_path, capsys):
    arguments = ["--root", str(tmp_path), "--dataset", "elect", "--steps", "2", "--seeds", "2"]
    example("lastfm.py")["main"](arguments)
    output = capsys.readouterr().out
    moved, difference = map(float, re.findall(r"\d\.\de-\d+", output))
    assert difference < 1e-4 * moved
    rows = {line[:13].strip(): line[13:].split() for line in output.splitlines()}
    assert "difference" not in rows and "short:" in rows["MF"] and "untuned" in rows["Our default"]
    assert {"Popularity", "MF", "LINE", "DeepWalk", "LightGCN", "Our default", "paper"} < set(rows)

    train, val, test = Elect(tmp_path).splits()
    fits = (LinkPredictor("lightgcn", steps=2, seed=seed).fit(train, val) for seed in (0, 1))
    precision = sum(fit.evaluate(test)["precision@20"] for fit in fits) / 2
    assert float(rows["LightGCN"][0]) == pytest.approx(precision, abs=6e-5)


def test_the_analysis_writes_every_table_and_figure(splits, tmp_path):
    class Small:
        def __init__(self, root):
            self.splits = lambda num_val: splits

    script = example("analysis.py")
    script["DATASETS"]["lastfm"] = Small
    script["main"](["--out", str(tmp_path / "new"), "--steps", "2", "--seeds", "1"])
    figures = {path.stem for path in (tmp_path / "new").glob("*.png")}
    assert figures == {"training", "validation", "ablation"}
    for part in script["PARTS"]:
        assert len(pd.read_csv(tmp_path / "new" / f"{part}.csv")) > 2
