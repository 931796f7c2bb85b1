"""Memory limits and devices that this machine does not have."""

import graphs
import pytest
import torch

from pyg_jp import JustPropagate, LinkPredictor, PropagationConv
from pyg_jp.model import memory
from pyg_jp.ops import machine
from pyg_jp.ops.sharding import Shards

V2 = {
    "job/memory.max": "9000",
    "job/memory.stat": "anon 1500\nfile 7000\nshmem 500",
    "job/step/memory.max": "max",
    "job/step/task/memory.max": "8000",
    "job/step/task/memory.stat": "anon 100",
}
V1 = {
    "memory/job/memory.limit_in_bytes": "9000",
    "memory/job/memory.stat": "rss 1\ntotal_rss 2000\ntotal_cache 7000",
    "memory/job/step/memory.limit_in_bytes": "9223372036854771712",
}


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step/task", V2),
        ("5:cpu,cpuacct:/other\n4:memory:/job/step\n0::/", V1),
        # A container sees its own group as the root.
        ("4:memory:/docker/1f", {name.replace("job/", "", 1): text for name, text in V1.items()}),
    ],
)
def test_the_tightest_limit_counts(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    assert machine.free_memory() == 7000
    with pytest.raises(MemoryError, match="needs about"):
        LinkPredictor().fit(graphs.tastes())
    (tmp_path / "membership").unlink()
    assert machine.free_memory() > 10**6


def test_processes_on_one_machine_share_its_memory(monkeypatch):
    fitted = LinkPredictor(steps=0).fit(graphs.tastes()).fitted
    needed = memory.estimate(fitted.links, fitted.settings)
    monkeypatch.setattr(memory, "free_memory", lambda: 2 * needed)
    memory.check(fitted.links, fitted.settings, Shards(local=2))
    with pytest.raises(MemoryError, match="this machine's 3 processes"):
        memory.check(fitted.links, fitted.settings, Shards(local=3))


@pytest.mark.parametrize("full", ["cpu", "cuda"])
def test_a_fit_on_a_gpu_needs_both_memories(full, monkeypatch):
    fitted = LinkPredictor(steps=0).fit(graphs.tastes()).fitted
    monkeypatch.setattr(memory, "available", lambda device: 1000 if device.type == full else 10**9)
    with pytest.raises(MemoryError, match=f"GB on {full}"):
        memory.check(fitted.links, fitted.settings, Shards(device=torch.device("cuda")))


def test_mps_is_refused():
    class OnMps(torch.Tensor):
        device = torch.device("mps")

    edges = torch.tensor([[0, 1], [1, 0]]).as_subclass(OnMps)
    with pytest.raises(ValueError, match=r"'mps'.*\.cpu\(\)"):
        PropagationConv()(torch.ones(2, 2), edges)
    with pytest.raises(ValueError, match=r"'mps'.*\.cpu\(\)"):
        JustPropagate(2, 2, 1).step(edges)
    with pytest.raises(ValueError, match=r"'cpu'.*'mps'"):
        LinkPredictor(device="mps")
