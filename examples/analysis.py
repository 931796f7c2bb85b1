"""The paper's analyses, and three that it left out. Prints tables and writes them and the figures.

python examples/analysis.py --out results
python examples/analysis.py --out results --dataset elect --only training balance
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from pyg_jp import LinkPredictor, analysis
from pyg_jp.analysis.studies import Variants
from pyg_jp.datasets import Elect, LastFM2K

DATASETS = {"lastfm": LastFM2K, "elect": Elect}
METHODS = {"MF": "mf", "LINE": "line", "DeepWalk": "deepwalk", "LightGCN": "lightgcn"}
PARTS = ["training", "balance", "reach", "scale", "normalization", "ablation"]


class Experiments:
    """One method for each of ``PARTS``. Each returns a table, and some write figures."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.out, self.seeds, self.steps = args.out, args.seeds, args.steps
        self.train, self.val, self.test = DATASETS[args.dataset](args.root).splits(num_val=0.1)

    def training(self) -> pd.DataFrame:
        """Figure 1. MF also runs at LightGCN's rate, to tell the method from the rate."""
        lightgcn = self._fit("lightgcn", record=True)
        fits = [
            ("MF", self._fit("mf", record=True, lr=lr)) for lr in (lightgcn.settings["lr"], None)
        ]
        fits.append(("LightGCN", lightgcn))
        histories = {f"{name}, lr={fit.settings['lr']}": fit.history for name, fit in fits}
        analysis.plot_training(histories).savefig(self.out / "training.png", dpi=110)
        analysis.plot_validation(histories).savefig(self.out / "validation.png", dpi=110)
        return pd.DataFrame({name: summary(one.to_frame()) for name, one in histories.items()})

    def balance(self) -> pd.DataFrame:
        return pd.concat({name: analysis.balance(self._fit(m)) for name, m in METHODS.items()})

    def reach(self) -> pd.DataFrame:
        """On a path, where hops cannot run out, and on the data with and without negatives."""
        nodes = torch.arange(40)
        path = Data(edge_index=to_undirected(torch.stack([nodes[:-1], nodes[1:]])), num_nodes=40)
        cases = {
            "path": (path, False),
            "links": (self.train, False),
            "links and negatives": (self.train, True),
        }
        tables = {
            (case, name): analysis.reach(LinkPredictor(method, steps=0).fit(data), negatives=both)
            for case, (data, both) in cases.items()
            for name, method in METHODS.items()
        }
        return pd.concat(tables).unstack("step", sort=False)

    def scale(self) -> pd.DataFrame:
        names = ("MF", "LightGCN")
        return pd.concat({n: self._compare(analysis.initial_scales(METHODS[n])) for n in names})

    def normalization(self) -> pd.DataFrame:
        return self._compare(analysis.normalizations(self.train))

    def ablation(self) -> pd.DataFrame:
        table = self._compare(analysis.ablation())
        analysis.plot_comparison(table).savefig(self.out / "ablation.png", dpi=110)
        return table

    def _fit(self, method: str, record: bool = False, lr: float | None = None) -> LinkPredictor:
        # The presets' own limit on steps would end some runs before validation does.
        predictor = LinkPredictor(method, steps=self.steps, lr=lr, max_steps=300)
        return predictor.fit(self.train, self.val, record=record)

    def _compare(self, variants: Variants) -> pd.DataFrame:
        splits = self.train, self.val, self.test
        return analysis.compare(variants, *splits, seeds=self.seeds, steps=self.steps)


def summary(history: pd.DataFrame) -> dict[str, float]:
    """The numbers behind the claims about Figure 1."""
    history = history.set_index("step")
    best = history["recall@20"].idxmax()
    norms = history[["norm", "norm_1", "norm_2", "norm_3", "norm_4"]]
    growth = history["norm_4"] - history["norm"]
    result = {
        "steps": len(history),
        "best step": best,
        "best recall@20": history["recall@20"].max(),
        "mean K+ at the best step": history["k_pos"][best],
        "steps to halve mean K+": history.index[history["k_pos"] < history["k_pos"][1] / 2].min(),
        "norm at the best step": history["norm_4"][best],
        "largest growth of the norm": growth.max(),
        "smallest growth of the norm": growth.min(),
    }
    for number in range(1, 5):
        gain = norms.iloc[:, number] / norms.iloc[:, number - 1]
        result[f"substep {number}: least gain"] = gain.min()
        result[f"substep {number}: most gain"] = gain.max()
    return result


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, required=True, help="the folder for the results")
    parser.add_argument("--root", default="data", help="where the data sets are kept")
    parser.add_argument("--dataset", choices=DATASETS, default="lastfm")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--seeds", type=int, default=3, help="seeds for each compared variant")
    parser.add_argument("--steps", type=int, help="run only this many steps, for a quick look")
    args = parser.parse_args(argv)
    if args.seeds < 1 or (args.steps is not None and args.steps < 1):
        parser.error("--seeds and --steps must be at least 1")

    args.out.mkdir(parents=True, exist_ok=True)
    experiments = Experiments(args)
    for part in args.only:
        table = getattr(experiments, part)()
        table.to_csv(args.out / f"{part}.csv")
        print(f"{part}\n{table.to_string(float_format='{:.4g}'.format)}\n", flush=True)


if __name__ == "__main__":
    main()
