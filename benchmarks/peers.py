"""Recall against training time and peak memory, beside the fastest peers, then a step's costs."""

import math
import os
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import steps
from common import in_new_process, parser, show
from contestants import CONTESTANTS, Clock
from matplotlib.figure import Figure

from pyg_jp import datasets
from pyg_jp.data.labels import held_out, training_links
from pyg_jp.evaluation.report import report
from pyg_jp.evaluation.validation import validation_of
from pyg_jp.scorers.base import Scorer

OURS, ALS = "pyg_jp default", "implicit ALS"


def tune(name: str, options: Any) -> dict[str, Any]:
    """The contestant's best settings on a tenth of the training links."""
    contestant = CONTESTANTS[name]
    if not contestant.grid:
        return contestant.settings
    warnings.filterwarnings("ignore", "Sparse")
    train, val, _ = getattr(datasets, options.dataset)(options.root).splits(num_val=0.1)
    validation, values = validation_of("recall@20", held_out(val, training_links(train)), 0), []
    for settings in contestant.candidates():
        budget = options.budget if contestant.budgeted else math.inf
        clock = Clock(lambda _, scorer: values.append(validation(scorer)), budget, curve=False)
        contestant.train(train, clock, options.device, **settings)
        print(f"{name} {settings}: validation recall@20 {values[-1]:.4f}", flush=True)
    return contestant.candidates()[values.index(max(values))]


def race(name: str, settings: dict[str, Any], options: Any) -> list[dict[str, Any]]:
    warnings.filterwarnings("ignore", "Sparse")
    train, _, test = getattr(datasets, options.dataset)(options.root).splits()
    links, contestant, curve = training_links(train), CONTESTANTS[name], []
    held = held_out(test, links)

    def record(seconds: float, scorer: Scorer) -> None:
        metrics = report(scorer, held, links, 20)
        wanted = {key: metrics[key] for key in ("recall@20", "ndcg@20")}
        curve.append({"name": name, "seconds": seconds} | wanted)

    clock = Clock(record, options.budget if contestant.budgeted else math.inf, curve=True)
    if name in (OURS, ALS):  # The ratios are read off these two curves.
        clock.growth = 1.1
    contestant.train(train, clock, options.device, **settings)
    return curve


def ratios(curves: pd.DataFrame, goal: float) -> dict[str, float]:
    ours, als = curves[curves.name == OURS], curves[curves.name == ALS].iloc[-1]
    return {
        f"our time to {label} / ALS's time": ours.seconds[ours["recall@20"] >= recall].min()
        / als.seconds
        for label, recall in (("ALS's recall", als["recall@20"]), (f"{goal:.3f}", goal))
    }


def plot(curves: pd.DataFrame, title: str) -> Figure:
    figure = Figure(figsize=(8.5, 4.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    for number, (name, curve) in enumerate(curves.groupby("name", sort=False)):
        style = {"linestyle": "-" if str(name).startswith("pyg_jp") else "--", "marker": "o"}
        style |= {"linewidth": 3 if name == OURS else 1.3, "markersize": 4 if len(curve) > 1 else 8}
        color = "black" if name == OURS else f"C{(number - 1) % 10}"
        axes.plot(curve.seconds, curve["recall@20"], label=name, color=color, **style)
    axes.set(xscale="log", xlabel="training time with preparation (s)", ylabel="test Recall@20")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_title(title)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def main() -> None:
    arguments = parser(__doc__, CONTESTANTS | steps.PARTS)
    arguments.add_argument("--dataset", default="Gowalla", choices=["Gowalla", "LastFM2K"])
    arguments.add_argument("--budget", type=float, default=45, help="seconds for open-ended runs")
    arguments.add_argument("--goal", type=float, default=0.18, help="a recall to time the way to")
    arguments.add_argument("--device", default="cpu", help="for ours and PyG's; implicit uses CPU")
    arguments.add_argument("--out", type=Path, default=Path("build/benchmark"))
    options = arguments.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    # implicit has threads of its own, and OpenBLAS under them must not. torch does not use it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    points, rows, texts = [], {}, []
    for name in (name for name in options.only if name in CONTESTANTS):
        settings, _ = in_new_process(tune, name, options)
        curve, peak = in_new_process(race, name, settings, options)
        points += curve
        chosen = {key: settings[key] for key in CONTESTANTS[name].grid}
        rows[name] = curve[-1] | {"peak GB": peak, "chosen": chosen or ""}
    if rows:
        curves = pd.DataFrame(points)
        curves.to_csv(options.out / "curves.csv", index=False)
        plot(curves, options.dataset).savefig(options.out / "recall_time.png")
        texts.append(
            show(options.dataset, pd.DataFrame(rows).T.drop(columns="name").infer_objects())
        )
    if {OURS, ALS} <= rows.keys():
        texts.append(show("Against ALS", ratios(curves, options.goal)))
    for part in (name for name in options.only if name in steps.PARTS):
        texts.append(show(f"Gowalla: {part}", in_new_process(steps.measure, options.root, part)[0]))
    (options.out / "table.txt").write_text("\n".join(texts) + "\n")


if __name__ == "__main__":
    main()
