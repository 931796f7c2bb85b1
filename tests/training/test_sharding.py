import os
import runpy
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch.testing import assert_close

from pyg_jp import LinkPredictor

SCRIPT = Path(__file__).with_name("sharded_fit.py")
script = runpy.run_path(str(SCRIPT))
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


def torchrun(count, *arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={count}"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"]
    variables = {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run(
        [*launcher, SCRIPT, *map(str, arguments)],
        env=os.environ | variables | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )


def assert_same_model(path, expected):
    assert_close(
        LinkPredictor.load(path).get_embedding(), expected.get_embedding(), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("count", [2, 3])
def test_ranks_share_the_state_and_give_the_one_process_model(count, tmp_path):
    run = torchrun(count, "everything", tmp_path)
    assert run.returncode == 0, run.stderr
    for case in script["CASES"]:
        alone = script["fit"](case)
        for rank in range(count):
            assert_same_model(tmp_path / f"{case} {rank}", alone)
        records = (
            p.history.to_frame() for p in (alone, LinkPredictor.load(tmp_path / f"{case} 0"))
        )
        pd.testing.assert_frame_equal(*(r.drop(columns="seconds") for r in records), rtol=1e-3)
    whole = 3 * sum(value.numel() for value in alone.fitted.embedding.model.parameters())
    for rank in range(count):
        assert int((tmp_path / f"floats {rank}").read_text()) == pytest.approx(
            whole / count, rel=0.1
        )


@pytest.mark.parametrize("job", ["foreign_group", "slow_disk"])
def test_other_machines(job, tmp_path):
    run = torchrun(2, job, tmp_path)
    assert run.returncode == 0, run.stderr


@pytest.mark.skipif(torch.cuda.device_count() != 1, reason="needs exactly one GPU")
def test_two_processes_on_one_gpu(tmp_path):
    run = torchrun(2, "one_gpu", tmp_path)
    assert run.returncode == 0, run.stderr


def test_a_killed_rank_ends_the_job_and_any_number_of_ranks_resumes(tmp_path):
    assert torchrun(2, "resumable", tmp_path, 7).returncode != 0
    assert len(LinkPredictor.load(tmp_path / "model").history) == 6
    expected, copy = (
        script["fit"]("signs and bias"),
        shutil.copy(tmp_path / "model", tmp_path / "copy"),
    )
    script["fit"]("signs and bias", checkpoint=copy, resume=True)
    assert_same_model(copy, expected)
    # Step 3 is fatal, and must not run again.
    run = torchrun(3, "resumable", tmp_path, 3)
    assert run.returncode == 0, run.stderr
    assert_same_model(tmp_path / "model", expected)
