"""Trains on one of OGB's link prediction data sets, and prints what its leaderboard asks for.

python examples/ogb_link.py --dataset ogbl-ddi --root DIR --runs 10
"""

import argparse
import json
import sys
import time
from typing import Any

import pandas as pd

from pyg_jp import LinkPredictor
from pyg_jp.data.links import links_of
from pyg_jp.datasets import OGBLinks
from pyg_jp.evaluation.baselines import BASELINES, Baseline

#: Chosen on validation links. The other data sets have only been run with the defaults.
SETTINGS: dict[str, dict[str, Any]] = {
    "ogbl-ddi": {
        "signals": ["embedding"],
        "embedding_dim": 256,
        "negative_dims": 128,
        "num_layers": 0,
        "bias": False,
        "negatives": "all",
        "neg_weight": 3.0,
        "missing": 0.4,
        "decay": "uniform",
        "weight_decay": 6.0,
        "lr": 0.03,
        "max_steps": 120,
    },
}


def run(dataset: OGBLinks, settings: dict[str, Any], with_validation: bool) -> dict[str, float]:
    """Validation chooses where to stop. The test links are read once, at the end."""
    predictor = LinkPredictor(directed=dataset.directed, **settings)
    predictor.fit(dataset.train(), metric=lambda score: dataset.evaluate(score, "valid"))
    valid = dataset.evaluate(predictor.score, "valid")
    if with_validation:  # The same settings and stopping point, now on more links.
        best = predictor.history.to_frame().set_index("step")["validation"].idxmax()
        predictor = LinkPredictor(**predictor.settings)
        predictor.fit(dataset.train(with_validation=True), callback=lambda row: row["step"] == best)
    return {"Validation": valid, "Test": dataset.evaluate(predictor.score, "test")}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="ogbl-ddi")
    parser.add_argument("--root", default="data/ogb", help="the folder that holds ogbl_ddi")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--settings", type=json.loads, default={}, help="JSON for LinkPredictor")
    parser.add_argument("--baseline", choices=BASELINES, help="score this heuristic instead")
    parser.add_argument("--with-validation", action="store_true", help="allowed on collab only")
    options = parser.parse_args(arguments)
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    name = f"ogbl-{options.dataset.removeprefix('ogbl-')}"
    settings = SETTINGS.get(name, {}) | {"device": options.device} | options.settings
    dataset = OGBLinks(name, options.root, None if options.baseline else settings)
    train = dataset.train(options.with_validation)  # Refuses now what OGB's rules forbid.

    results = []
    if options.baseline:
        graphs = {"Validation": ("valid", dataset.train()), "Test": ("test", train)}
        results.append({})
        for name, (split, graph) in graphs.items():
            baseline = Baseline(options.baseline, links_of(graph, directed=dataset.directed))
            results[0][name] = dataset.evaluate(baseline.pairs, split, chunk_size=2**20)
    for seed in range(0 if options.baseline else options.runs):
        start = time.perf_counter()
        results.append(run(dataset, {"seed": seed} | settings, options.with_validation))
        figures = ", ".join(f"{name.lower()} {value:.4f}" for name, value in results[-1].items())
        print(f"run {seed + 1}: {figures}, {time.perf_counter() - start:.0f} s", flush=True)
    for name, values in pd.DataFrame(results).items():
        deviation = values.std() if len(values) > 1 else 0
        print(f"{name} {dataset.metric}: {values.mean():.4f} ± {deviation:.4f}")


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, MemoryError) as error:
        sys.exit(str(error))
