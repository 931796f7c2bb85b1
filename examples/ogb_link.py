"""Trains on one of OGB's link prediction data sets, and prints what its leaderboard asks for.

python examples/ogb_link.py --dataset ogbl-ddi --root DIR --runs 10

If DIR lacks the data set, it is downloaded first.
"""

import argparse
import json
import os
import platform
import re
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
import torch

from pyg_jp import LinkPredictor, __version__
from pyg_jp.data.pyg.edges import links_of
from pyg_jp.datasets import OGBLinks, download_ogb
from pyg_jp.evaluation.baselines import BASELINES, Baseline

#: Chosen on validation links. The other data sets have only been run with the defaults.
SETTINGS: dict[str, dict[str, Any]] = {
    "ogbl-ddi": {"signals": ["bicliques", "paths", "popularity"], "network": False},
}


def run(dataset: OGBLinks, settings: dict[str, Any], with_validation: bool) -> dict[str, float]:
    """Validation links choose where to stop, and weigh the signals. Test links are read last."""
    predictor = LinkPredictor(directed=dataset.directed, **settings)
    metric = None if dataset.has_facts else lambda score: dataset.evaluate(score, "valid")
    predictor.fit(dataset.train(features=True), dataset.val(), metric=metric)
    valid = dataset.evaluate(predictor.score, "valid")
    if with_validation:  # The same settings, now on more links.
        predictor = LinkPredictor(**predictor.settings).fit(dataset.train(True, features=True))
    test = dataset.evaluate(predictor.score, "test")
    return {"Validation": valid, "Test": test, "Parameters": predictor.num_parameters}


def hardware(device: str) -> str:
    processor = platform.processor() or platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():  # Only this names the model on Linux.
        names = re.findall(r"model name\s*: (.+)", cpuinfo.read_text())
        processor = names[0] if names else processor
    host = f"{processor}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB"
    if torch.device(device).type != "cuda":
        return f"{host}, no GPU"
    gpu = torch.cuda.get_device_properties(device)
    return f"{gpu.name} ({gpu.total_memory / 2**30:.0f} GiB), with {host}"


def print_form(
    dataset: OGBLinks, options: argparse.Namespace, settings: dict[str, Any], results: pd.DataFrame
) -> None:
    """The entries of the leaderboard's form, but for those about the person who submits it."""
    given = {name: value for name, value in settings.items() if name != "device"}
    form = {
        "Dataset": dataset.name,
        "OGB version": version("ogb"),
        "Method": options.baseline or f"Just Propagate (pyg_jp {__version__})",
        "Paper": "none" if options.baseline else "https://arxiv.org/abs/2410.21325",
        "External data": "no",
        "Trained on validation links": "yes" if options.with_validation else "no",
        "Hyperparameters": "none" if options.baseline else json.dumps(given or "the defaults"),
        "Parameters": results["Parameters"].max(),
        "Hardware": hardware("cpu" if options.baseline else settings["device"]),
        "Runs": len(results),
    }
    for split in ("Validation", "Test"):
        values = results[split]
        deviation = values.std() if len(values) > 1 else 0
        form[f"{split} {dataset.metric}"] = f"{values.mean():.4f} ± {deviation:.4f}"
    for entry, value in form.items():
        print(f"{entry}: {value}")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="ogbl-ddi")
    parser.add_argument("--root", default="data/ogb", help="where data sets are kept")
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
    download_ogb(name, options.root)
    dataset = OGBLinks(name, options.root, None if options.baseline else settings)
    train = dataset.train(options.with_validation)  # Refuses now what OGB's rules forbid.

    results = []
    if options.baseline:
        graphs = {"Validation": ("valid", dataset.train()), "Test": ("test", train)}
        results.append({"Parameters": 0})
        for name, (split, graph) in graphs.items():
            baseline = Baseline(options.baseline, links_of(graph, directed=dataset.directed))
            results[0][name] = dataset.evaluate(baseline.pairs, split, chunk_size=2**20)
    for seed in range(0 if options.baseline else options.runs):
        start = time.perf_counter()
        results.append(run(dataset, {"seed": seed} | settings, options.with_validation))
        figures = "validation {Validation:.4f}, test {Test:.4f}".format(**results[-1])
        print(f"run {seed + 1}: {figures}, {time.perf_counter() - start:.0f} s", flush=True)
    print_form(dataset, options, settings, pd.DataFrame(results))


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, MemoryError) as error:
        sys.exit(str(error))
