"""The time and memory of examples/ogb_link.py on generated graphs of OGB's published sizes."""

import argparse
import runpy
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from common import in_new_process, show, timed

#: The split's folder, the nodes, the training, validation and test links, and the negatives.
SIZES = {
    "ogbl-collab": ("time", 235_868, 1_179_052, 60_084, 46_329, 100_000),
    "ogbl-ppa": ("throughput", 576_289, 21_231_931, 6_062_562, 3_031_780, 3_000_000),
}
EXAMPLE = Path(__file__).parents[1] / "examples" / "ogb_link.py"


def generate(name: str, root: Path, share: float) -> None:
    """Communities of 500 nodes with uneven degrees. A tenth of the links leave their community."""
    rule, *sizes = SIZES[name]
    nodes, *counts, negatives = (round(share * size) for size in sizes)
    rng, drawn = np.random.default_rng(0), 2 * sum(counts)
    ends = rng.integers(nodes // 500 + 1, size=drawn) * 500 + rng.random((2, drawn)) ** 2 * 500
    ends = ends.astype(np.int64) % nodes
    ends[1] = np.where(rng.random(drawn) < 0.1, rng.permutation(ends[1]), ends[1])
    ends = np.sort(rng.permutation(nodes)[ends], axis=0)
    keys = rng.permutation(np.unique((ends[0] * nodes + ends[1])[ends[0] < ends[1]]))
    assert len(keys) >= sum(counts)

    folder = root / name.replace("-", "_")
    for part in ("raw", f"split/{rule}"):
        (folder / part).mkdir(parents=True)
    for part, own in zip(
        ("train", "valid", "test"), np.split(keys, np.cumsum(counts)), strict=False
    ):
        split = {"edge": np.stack(np.divmod(own, nodes), 1)}
        if part != "train":
            split["edge_neg"] = rng.integers(nodes, size=(negatives, 2))
        if name == "ogbl-collab":
            split["weight"] = rng.integers(1, 4, len(own))
        torch.save(
            {k: torch.from_numpy(v) for k, v in split.items()}, folder / f"split/{rule}/{part}.pt"
        )
    np.savetxt(folder / "raw/num-node-list.csv.gz", [nodes], fmt="%d")
    np.savetxt(folder / "raw/num-edge-list.csv.gz", [counts[0]], fmt="%d")
    (folder / "RELEASE_v1.txt").write_text("Generated data.\n")


def run(name: str, root: str) -> float:
    main = runpy.run_path(str(EXAMPLE))["main"]
    return timed(lambda: main(["--dataset", name, "--root", root, "--runs", "1"]))[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--share", type=float, default=1.0, help="of the published sizes")
    options, rows = parser.parse_args(), {}
    for name in options.only:
        with TemporaryDirectory() as root:
            in_new_process(generate, name, Path(root), options.share)
            rows[name] = in_new_process(run, name, root)
    show("Generated graphs", pd.DataFrame(rows, index=["seconds", "peak GB"]).T)
