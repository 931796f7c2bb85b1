"""The paper's table, beside our measurements of its four methods and of our default.

python examples/lastfm.py                                    # three seeds, untuned
python examples/lastfm.py --tune --seeds 5                   # the paper's whole protocol
python examples/lastfm.py --tune --seeds 5 --dataset elect
"""

import argparse
from collections.abc import Sequence

import pandas as pd
from torch_geometric.data import HeteroData

from pyg_jp import LinkPredictor
from pyg_jp.datasets import Elect, LastFM2K

DATASETS = {"lastfm": LastFM2K, "elect": Elect}
NAMES = {
    "mf": "MF",
    "line": "LINE",
    "deepwalk": "DeepWalk",
    "lightgcn": "LightGCN",
    "auto": "Our default",
}
METRICS = ["precision@20", "recall@20", "ndcg@20"]
#: Appendix E of arXiv:2410.21325, in the order of METRICS. It has no LINE and no DeepWalk.
PUBLISHED = {
    "lastfm": {"mf": (0.0302, 0.1112, 0.0767), "lightgcn": (0.0557, 0.1981, 0.1468)},
    "elect": {"mf": (0.0079, 0.0547, 0.0321), "lightgcn": (0.0157, 0.1125, 0.0652)},
}


def fit_seeds(
    method: str, train: HeteroData, val: HeteroData, args: argparse.Namespace
) -> list[LinkPredictor]:
    """One fit for each seed. The first tunes, if asked to, and the others reuse its settings."""
    tune = args.tune and method != "auto"  # Our default is shown as it comes.
    first = LinkPredictor(method, steps=args.steps).fit(train, val, tune=tune)
    settings = first.settings
    del settings["seed"], settings["max_steps"]  # Each seed finds its own stopping point.
    others = (LinkPredictor(seed=seed, **settings) for seed in range(1, args.seeds))
    return [first, *(predictor.fit(train, val) for predictor in others)]


def show(name: str, cells: Sequence[str], note: str = "") -> None:
    print(f"{name:<13}{''.join(f'{cell:<19}' for cell in cells)}{note}".rstrip(), flush=True)


def summary(values: pd.Series) -> str:
    return f"{values.mean():.4f}" + (f" +- {values.std():.4f}" if len(values) > 1 else "")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--root", default="data", help="where the data sets are kept")
    parser.add_argument("--dataset", choices=DATASETS, default="lastfm")
    parser.add_argument("--methods", choices=NAMES, nargs="+", default=list(NAMES))
    parser.add_argument("--tune", action="store_true", help="tune the presets' rate and layers")
    parser.add_argument("--seeds", type=int, default=3, help="average over this many seeds")
    parser.add_argument("--steps", type=int, help="run only this many steps, for a quick look")
    args = parser.parse_args(argv)
    if args.seeds < 1:
        parser.error("--seeds must be at least 1")
    return args


def main(argv: Sequence[str] | None = None) -> None:
    args = parse(argv)
    train, val, test = DATASETS[args.dataset](args.root).splits(num_val=0.1)
    assert val is not None

    show(args.dataset, METRICS)
    baselines = LinkPredictor(steps=0).fit(train).evaluate(test, baselines=True)
    show("Popularity", [f"{baselines.loc['popularity', metric]:.4f}" for metric in METRICS])
    for method in args.methods:
        predictors = fit_seeds(method, train, val, args)
        results = pd.DataFrame([predictor.evaluate(test) for predictor in predictors])[METRICS]
        shown = ["lr", "num_layers"] if method in ("lightgcn", "auto") else ["lr"]
        note = ", ".join(f"{name}={predictors[0].settings[name]}" for name in shown)
        show(NAMES[method], [summary(results[metric]) for metric in METRICS], note)
        if published := PUBLISHED[args.dataset].get(method):
            show("  paper", [f"{value:.4f}" for value in published])
            gaps = results.mean().to_numpy() / published - 1
            show("  difference", [f"{gap:+.1%}" for gap in gaps])


if __name__ == "__main__":
    main()
