"""The script that the sharding tests start with torchrun."""

import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import graphs
import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

from pyg_jp import LinkPredictor
from pyg_jp.checkpoints import storage
from pyg_jp.evaluation.metrics import catalogue_metrics, ranking_metrics
from pyg_jp.nn.sampling import seeded
from pyg_jp.ops.sharding import Shards
from pyg_jp.signals.embedding.loop import Run
from pyg_jp.transforms import LinkSplit

CASES = {
    "softmax": ("bipartite", {"group_size": 16}),
    "bpr": ("bipartite", {"loss": "bpr"}),
    "paper": ("bipartite", {"method": "deepwalk"}),
    "signs and bias": ("unlike", {}),
    "directed": ("directed", {"directed": True, "negatives": "uniform"}),
}


def fit(case, where=None, **options):
    kind, settings = CASES[case]
    split = LinkSplit(directed=kind == "directed")
    train, val, _ = split(graphs.KINDS[kind][0]())
    predictor = LinkPredictor(steps=10, eval_every=5, **settings, **where or {})
    return predictor.fit(train, val, record=True, **options)


def everything(folder, rank):
    for case in CASES:
        predictor = fit(case)
        predictor.save(folder / f"{case} {rank}")
    shards = Shards.join(predictor.device, True)
    run = Run(predictor.links, predictor.fitted.settings, shards).train()
    state = [
        *run.parameters.values(),
        *(t for s in run.optimizer.state.values() for t in s.values()),
    ]
    (folder / f"floats {rank}").write_text(str(sum(tensor.numel() for tensor in state)))
    with pytest.raises(ValueError, match="different links"):
        LinkPredictor().fit(graphs.tastes(seed=rank))


def resumable(folder, rank, fatal_step):
    def callback(row):
        if rank == 1 and row["step"] == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    options = {"checkpoint": folder / "model", "checkpoint_every": 3, "resume": True}
    fit("signs and bias", callback=callback, **options)


def foreign_group(folder, rank):
    """What can go wrong between processes, in a group that the program started itself."""
    dist.init_process_group("cuda:gloo")
    with pytest.raises(ValueError, match=r"cuda:gloo.*distributed=False"):
        fit("softmax")
    # With torchmetrics, PyG's metrics would give both processes the mean.
    recall = ranking_metrics(torch.tensor([[rank]]), torch.tensor([[0], [1]]), 2, 1, ["recall"])
    assert recall == {"recall@1": rank}
    assert catalogue_metrics(torch.tensor([[rank]]), torch.ones(2), 1)["coverage@1"] == 0.5
    assert seeded(0, torch.device("cuda")).device.type == "cpu"

    with patch.multiple(
        torch.cuda,
        set_device=lambda device: None,
        current_device=lambda: 0,
        device_count=lambda: 2,
        get_device_properties=lambda device: SimpleNamespace(uuid=device.index),
    ):
        with pytest.raises(ValueError, match=r"share one GPU, here cuda:1"):
            Shards.join(torch.device("cuda:1"), True)
        own = torch.device("cuda", rank)
        for device in (own, torch.device("cuda")):
            assert Shards.join(device, True) == Shards(rank, 2, own, local=2)
    dist.destroy_process_group()


def one_gpu(folder, rank):
    """NCCL needs a card for each process, so gloo carries the GPU's tensors here."""
    dist.init_process_group("gloo")
    with pytest.raises(ValueError, match="share one GPU"):
        LinkPredictor(device="cuda").fit(graphs.tastes())
    with patch.object(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(uuid=rank)):
        for case in CASES:
            shared = fit(case, {"device": "cuda"})
            alone = fit(case, {"device": "cuda", "distributed": False})
            assert_close(shared.get_embedding(), alone.get_embedding(), atol=1e-3, rtol=0)
    dist.destroy_process_group()


def slow_disk(folder, rank):
    # The first fit imports much, which must not count against so short a timeout.
    LinkPredictor(steps=1, distributed=False).fit(graphs.tastes())
    (folder / str(rank)).touch()
    while not (folder / str(1 - rank)).exists():
        time.sleep(0.01)
    dist.init_process_group("gloo", timeout=timedelta(seconds=3))
    write = storage.write

    def slowly(*arguments):
        time.sleep(4)
        write(*arguments)

    with patch.object(storage, "write", slowly):  # Once during the fit, and once at its end.
        fit("softmax", checkpoint=folder / "model", checkpoint_every=6).update(graphs.tastes())
    dist.destroy_process_group()


if __name__ == "__main__":
    job, folder, *numbers = sys.argv[1:]
    globals()[job](Path(folder), int(os.environ["RANK"]), *map(int, numbers))
