"""The script that the sharding tests start with torchrun."""

import os
import signal
import sys
from pathlib import Path

import graphs
import pytest

from pyg_jp import LinkPredictor
from pyg_jp.training.loop import Run
from pyg_jp.training.sharding import Shards
from pyg_jp.transforms import LinkSplit

CASES = {
    "softmax": ("bipartite", {"group_size": 16}),
    "bpr": ("bipartite", {"loss": "bpr"}),
    "paper": ("bipartite", {"method": "deepwalk"}),
    "signs and bias": ("unlike", {}),
    "directed": ("directed", {"directed": True, "negatives": "uniform"}),
}


def fit(case, **options):
    kind, settings = CASES[case]
    split = LinkSplit(directed=kind == "directed")
    train, val, _ = split(graphs.KINDS[kind][0]())
    return LinkPredictor(steps=10, eval_every=5, **settings).fit(train, val, record=True, **options)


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


if __name__ == "__main__":
    job, folder, *numbers = sys.argv[1:]
    globals()[job](Path(folder), int(os.environ["RANK"]), *map(int, numbers))
