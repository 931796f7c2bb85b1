import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pyg_jp

FORKS = """
import multiprocessing, sys, warnings
from concurrent.futures import ThreadPoolExecutor
import graphs, torch
from pyg_jp import LinkPredictor, PropagationConv
from pyg_jp.ops.threads import in_threads

def answers():
    assert list(in_threads(abs, [-1] * 9)) == [1] * 9  # The parent's threads are gone.
    total = float(torch.ones(10**6).exp().sum())  # Large enough for torch's threads.
    return total, torch.get_num_threads(), model.recommend("u0").dst.tolist()

def serve():
    with ThreadPoolExecutor(3) as pool:
        found = [answers(), *pool.map(lambda _: answers(), range(6))]
    sys.exit(any(one != expected for one in found))

torch.set_num_threads(2)
model = LinkPredictor(steps=2).fit(graphs.tastes())
expected = answers()
for _ in range(2):
    child = multiprocessing.get_context("fork").Process(target=serve, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0
    assert answers() == expected
"""

KERNEL = """
import numpy as np
from pyg_jp.ops import mirror
print(mirror._count(np.array([0]), np.array([1]), np.zeros(2, np.int64)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_a_forked_child_answers_with_all_its_threads():
    paths = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    subprocess.run(
        [sys.executable, "-c", FORKS], check=True, env=os.environ | {"PYTHONPATH": paths}
    )


def test_kernels_are_cached_wherever_they_can_be(tmp_path):
    """A file in a folder's place blocks it even for root."""
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(pyg_jp.__file__).parent, tmp_path / "pyg_jp", ignore=ignored)
    (tmp_path / "pyg_jp/ops/__pycache__").touch()
    (tmp_path / "blocked").touch()

    def notice(home):
        folders = {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
        command = [sys.executable, "-c", KERNEL]
        run = subprocess.run(
            command, cwd=tmp_path, env=os.environ | folders, capture_output=True, text=True
        )
        assert run.stdout == "True\n"
        return run.stderr

    assert "NUMBA_CACHE_DIR" in notice(tmp_path / "blocked")
    assert "first run only" in notice(tmp_path / "home")
    assert notice(tmp_path / "home") == ""
