import json
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.cli import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    """Runs a command line in this process, and checks its exit status."""

    def run(line, code=0):
        capsys.readouterr()
        result = Result(main(shlex.split(line)), *capsys.readouterr())
        assert result.code == code, result.err
        return result

    return run


@pytest.fixture
def refused(run):
    """The one line that a mistake gives."""

    def refused(line, code=1):
        result = run(line, code)
        errors = [line for line in result.err.splitlines() if line.startswith("error: ")]
        assert result.out == "" and errors == result.err.splitlines()[-1:]
        return errors[0]

    return refused


@pytest.fixture(scope="session")
def frame():
    """60 users in 4 groups. Each plays 10 of the 15 artists whose number has their remainder."""
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"a{4 * artist + user % 4}", int(rng.integers(2, 9)))
        for user in range(60)
        for artist in rng.permutation(15)[:10]
    ]
    return pd.DataFrame(rows, columns=["user", "artist", "plays"])


@pytest.fixture
def plays(frame):
    frame.to_csv("plays.csv", index=False)
    return Path("plays.csv")


@pytest.fixture(scope="session")
def saved(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model"
    LinkPredictor(embedding_dim=8, steps=20).fit(read_edges(frame)).save(path)
    return path


@pytest.fixture
def model(saved):
    """The predictor in the file `model`."""
    return LinkPredictor.load(shutil.copy(saved, "model"))
