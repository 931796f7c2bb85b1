"""Times `read_edges` against `pandas.read_csv(dtype=str)` on one generated file.

python benchmarks/reading.py --rows 10000000
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as pv
import torch_geometric  # noqa: F401  The first call to read_edges would import it on the clock.

from pyg_jp import read_edges


def generate(path: Path, rows: int, columns: int) -> None:
    """Shuffled plays, about 20 a user, with a long tail of artists and some repeated pairs."""
    rng = np.random.default_rng(0)
    artists = (rng.random(rows) ** 3 * (rows // 100 + 1)).astype(np.int64)
    table = {
        "user": "u" + pd.Series(rng.integers(rows // 20 + 1, size=rows)).astype(str),
        "artist": "a" + pd.Series(artists).astype(str),
        "plays": rng.integers(1, 1000, size=rows),
        "time": rng.integers(1_500_000_000, 1_700_000_000, size=rows).astype("datetime64[s]"),
    }
    pv.write_csv(
        pa.table(table).select(range(columns)), path, pv.WriteOptions(quoting_style="none")
    )


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument(
        "--columns", type=int, choices=(2, 3, 4), default=3, help="user, artist, plays, time"
    )
    args = parser.parse_args()
    weight = "plays" if args.columns > 2 else None
    when = "time" if args.columns > 3 else None

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "plays.csv")
        generate(path, args.rows, args.columns)
        size = path.stat().st_size / 1e6
        print(f"Generated file: {args.rows:,} rows, {args.columns} columns, {size:,.0f} MB")

        works = [
            partial(pd.read_csv, path, dtype=str),
            partial(read_edges, path, "user", "artist", weight=weight, time=when),
        ]
        # Memory that the system hands out for the first time can double a single reading.
        baseline, ours = np.median([list(map(cpu_seconds, works)) for _ in range(3)], axis=0)

    print(f"pandas.read_csv(dtype=str)  {baseline:6.2f} s of CPU time")
    print(f"read_edges                  {ours:6.2f} s")
    print(f"ratio                       {ours / baseline:6.2f}    (target: at most 1.5)")


if __name__ == "__main__":
    main()
