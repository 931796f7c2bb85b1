"""What only a real process shows."""

import os
import subprocess
import sys

import torch

from pyg_jp import LinkPredictor, __version__


def python(*args, **keywords):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "timeout": 120}
    return subprocess.run([sys.executable, *args], **options | keywords)


def test_help_and_version_do_not_import_torch():
    script = """
import sys
from pyg_jp.cli import main
for name in "fit evaluate update recommend explain similar export serve".split():
    assert main([name, "--help"]) == 0
assert main([]) == main(["--help"]) == main(["--version"]) == 0
assert not {"torch", "pandas"} & sys.modules.keys()
"""
    result = python("-c", script)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.endswith(f"pyg-jp {__version__}\n")


def test_a_closed_pipe_ends_quietly():
    script = """
import pandas as pd
from pyg_jp.cli.output import Sink
Sink(None, "csv").write(pd.DataFrame({"id": ["a"]}))
"""
    reader, writer = os.pipe()
    os.close(reader)
    result = python("-c", script, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, "")


def test_under_torchrun_only_the_first_process_prints(plays, model):
    launch = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    result = python(*f"{launch} -m pyg_jp fit plays.csv -o out --dim 8 --steps 20".split())
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("popularity") == result.stderr.count("Saved out") == 1
    shared = LinkPredictor.load("out").get_embedding()
    torch.testing.assert_close(shared, model.get_embedding(), atol=1e-3, rtol=0)


def test_recommending_imports_neither_pyg_nor_scikit_learn(model):
    script = """
import sys
from pyg_jp.cli import main
assert main("recommend model u1 --format csv".split()) == 0
assert not {"torch_geometric", "sklearn"} & sys.modules.keys()
"""
    result = python("-c", script)
    assert (result.returncode, result.stderr) == (0, "")
    listed = [line.split(",")[1] for line in result.stdout.splitlines()[1:]]
    assert listed == model.recommend("u1").dst.tolist()
