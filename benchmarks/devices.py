"""A default fit on the CPU and on a GPU of one machine: its accuracy, and where its time goes."""

import pandas as pd
from common import parser, show, timed
from graphs import GRAPHS, split
from scaling import generate

from pyg_jp import LinkPredictor

CASES = {name: GRAPHS[name] for name in ("LastFM", "Gowalla", "Facebook", "ogbl-ddi")}
CASES["generated: 3 million links"] = lambda root, seed: split(generate(3_000_000), seed)


def measure(name: str, root: str, devices: list[str], seed: int) -> pd.DataFrame:
    (train, test), rows = CASES[name](root, seed), {}
    for device in devices:
        seconds, predictor = timed(lambda: LinkPredictor(seed=seed, device=device).fit(train))
        rows[name, device] = {
            "recall": predictor.evaluate(test, max_sources=30_000)["recall@20"],
            "step, ms": 1e3 * predictor.history.to_frame().seconds.diff().median(),
            "fit, s": seconds,
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    arguments = parser(__doc__, CASES)
    arguments.add_argument("--devices", nargs="+", default=["cpu", "cuda"])
    arguments.add_argument("--seeds", type=int, default=3)
    options = arguments.parse_args()
    measure("LastFM", options.root, options.devices, 0)  # A GPU loads its kernels on first use.
    for name in options.only:
        runs = [measure(name, options.root, options.devices, s) for s in range(options.seeds)]
        show("Medians of the seeds", pd.concat(runs).groupby(level=[0, 1]).median())
