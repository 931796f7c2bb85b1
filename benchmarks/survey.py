"""The default beside every simple method, by Recall@20 and by AUC, on real and generated graphs.

With --validation, the splits and seeds are other ones, and no test link is read. Choose defaults
on those. The logs of events follow the graphs, each beside its simple rules.
"""

from pathlib import Path
from typing import Any

import pandas as pd
import torch
from common import parser, show, timed
from events import LOGS
from graphs import CUTOFFS, DIRECTED, GRAPHS, REAL, split
from simple import ItemFilter

from pyg_jp import LinkPredictor
from pyg_jp.data.hold_out import for_tuning
from pyg_jp.data.links import Links
from pyg_jp.data.pyg.held_out import decode_held_out
from pyg_jp.evaluation.baselines import BASELINES, Baseline
from pyg_jp.evaluation.report import Report
from pyg_jp.scorers.base import Scorer

POWERS = (0.3, 0.5, 0.7)


def tuned_filter(links: Links, k: int) -> Scorer:
    """The item-item filter, with the exponent that ranks a tenth of the training links best."""
    held = for_tuning(links, False, torch.Generator().manual_seed(0))
    report = Report(held, held.known, [k], max_sources=2000)
    recall = {power: report(ItemFilter(held.known, power))[f"recall@{k}"] for power in POWERS}
    return ItemFilter(links, max(recall, key=recall.__getitem__))


def measure(name: str, folder: Path, seed: int, options: Any) -> dict[tuple[str, str], float]:
    directed, k = name in DIRECTED, CUTOFFS.get(name, 20)
    train, test = GRAPHS[name](folder, seed)
    if options.validation:
        train, test = split(train, 100 + seed, directed)
    for store in train.node_stores if options.noise else ():
        store.x = torch.randn(store.num_nodes, 32, generator=torch.Generator().manual_seed(seed))
    seconds, predictor = timed(lambda: LinkPredictor(seed=seed, directed=directed).fit(train))
    links, scorers = predictor.links, {"ours": predictor.fitted.scorer}
    if not options.ours:
        scorers |= {baseline: Baseline(baseline, links, None) for baseline in BASELINES}
        scorers["item filter"] = tuned_filter(links, k)
    report, row = (
        Report(decode_held_out(test, predictor.fitted.schema, links), links, [k]),
        {("fit", "seconds"): seconds},
    )
    for method, scorer in scorers.items():
        result = report(scorer)
        row |= {("recall", method): result[f"recall@{k}"], ("auc", method): result["auc"]}
    return row


def verdict(table: pd.DataFrame) -> pd.DataFrame:
    """Ours against the best simple method of each row."""
    columns = {}
    for metric in ("recall", "auc"):
        simple = table[metric].drop(columns="ours")
        columns |= {metric: table[metric, "ours"], f"best simple {metric}": simple.max(axis=1)}
        columns[f"{metric} by"] = simple.idxmax(axis=1)
    result = pd.DataFrame(columns).assign(seconds=table["fit", "seconds"])
    ratio, gain = (
        result.recall / result["best simple recall"],
        result.auc - result["best simple auc"],
    )
    return result.assign(ratio=ratio, within=(ratio >= 0.98) & (gain >= -0.003))


def survey_graphs(names: list[str], options: Any) -> None:
    rows = {}
    for name in names:
        runs = [measure(name, Path(options.root), seed, options) for seed in range(options.seeds)]
        rows[name] = pd.DataFrame(runs).mean()
        print(name, *(f"{' '.join(key)} {v:.4f}," for key, v in rows[name].items()), flush=True)
    table = pd.DataFrame(rows).T
    table.columns = pd.MultiIndex.from_tuples(table.columns)
    if not options.ours:
        result = verdict(table)
        show("Means of the seeds", result)
        real = result.ratio[result.index.isin(REAL)]
        means = {
            "all": real.mean(),
            "without the directed": real[~real.index.isin(DIRECTED)].mean(),
        }
        show("Our recall over the best simple method's, on the real graphs", means)


def main() -> None:
    arguments = parser(__doc__, GRAPHS | LOGS)
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--validation", action="store_true", help="read no test link")
    arguments.add_argument("--ours", action="store_true", help="leave the simple methods out")
    arguments.add_argument("--noise", action="store_true", help="give every node random features")
    options = arguments.parse_args()
    if names := [name for name in options.only if name in GRAPHS]:
        survey_graphs(names, options)
    if options.validation or options.ours or options.noise:
        return  # These are for graphs alone.
    for name in options.only:
        if name in LOGS:
            show(name, LOGS[name](Path(options.root)))


if __name__ == "__main__":
    main()
