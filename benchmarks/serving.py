"""Histories and updates against retraining, and the times of answers and of tuning."""

import copy
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import torch
from common import median_seconds, parser, show, timed
from graphs import GRAPHS, read_lists, split_links

from pyg_jp import LinkPredictor, read_edges


def fold_in(root: Path) -> dict[str, float]:
    """Recall@20 of a tenth of LastFM's users, left out of training or not, over five seeds."""
    train, test = GRAPHS["LastFM"](root, 0)
    links, held = split_links(train, test)
    known, truth = (
        pd.Series(part.index[1]).groupby(part.index[0].numpy()).agg(set) for part in (links, held)
    )
    rows = []
    for seed in range(5):
        order = torch.randperm(links.src.size, generator=torch.Generator().manual_seed(seed))
        out = order[: len(order) // 10]
        rest = links.select(~torch.isin(links.index[0], out)).to_data()
        without, retrained = (LinkPredictor(seed=seed).fit(data) for data in (rest, train))
        for user in set(out.tolist()) & set(known.index) & set(truth.index):
            lists = {
                "fold-in": without.recommend(history=known[user], k=20),
                "retrained": retrained.recommend(user, k=20),
            }
            rows.append(
                {n: t.dst.isin(truth[user]).sum() / len(truth[user]) for n, t in lists.items()}
            )
    recall = pd.DataFrame(rows).mean()
    return dict(recall) | {"fold-in / retrained": recall["fold-in"] / recall["retrained"]}


def updates(root: Path) -> pd.DataFrame:
    tables = {
        "MovieLens": pd.read_csv(root / "movielens/ratings.csv", usecols=[0, 1]),
        "CiteULike": read_lists("citeulike_t/users.dat", root),
    }
    return pd.DataFrame({name: _updates(table) for name, table in tables.items()})


def _updates(table: pd.DataFrame) -> dict[str, float]:
    """A tenth of the links is the test. The model gets the last of the others in 100 batches."""
    table = table.sample(frac=1, random_state=0)
    test, train = read_edges(table[: len(table) // 10]), table[len(table) // 10 :]
    retrained = LinkPredictor().fit(read_edges(train)).evaluate(test)["recall@20"]
    row = {}
    for name, size in (("0.5%", len(train) // 200), ("five links", 5)):
        first = len(train) - 100 * size
        data = read_edges(train[:first])
        fit_seconds, predictor = timed(lambda: LinkPredictor().fit(data))
        start, seconds = copy.deepcopy(predictor), []
        for top in range(first, len(train), size):
            batch = read_edges(train[top : top + size])
            seconds.append(timed(lambda: predictor.update(batch))[0])
        row[f"recall after 100 of {name} / retrained"] = (
            predictor.evaluate(test)["recall@20"] / retrained
        )
        row[f"median update of {name} / fit"] = pd.Series(seconds).median() / fit_seconds
    before, kept = start.recommend()[["src", "dst"]], []
    for place in range(-5, 0):
        after = copy.deepcopy(start).update(read_edges(train.iloc[[place]])).recommend()
        kept.append(len(before.merge(after)) / len(before))
    return row | {"top-10 entries kept after one link, least of five": min(kept)}


def answers(root: Path) -> dict[str, float]:
    """Milliseconds for one call on Gowalla."""
    predictor = LinkPredictor().fit(GRAPHS["Gowalla"](root, 0)[0])
    history = predictor.links.to_frame().query("src == 1").dst
    calls = {
        "recommend": lambda: predictor.recommend(1, k=20),
        "history": lambda: predictor.recommend(history=history, k=20),
        "explain": lambda: predictor.explain(1, 0),
    }
    return {name: 1e3 * median_seconds({name: call}, 50)[name] for name, call in calls.items()}


def command(root: Path) -> dict[str, float]:
    """Seconds for ``pyg-jp recommend`` on Gowalla, from a new process to its end."""

    def python(*arguments: str) -> None:
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    with TemporaryDirectory() as folder:
        LinkPredictor().fit(GRAPHS["Gowalla"](root, 0)[0]).save(model := f"{folder}/model")
        works = {
            "recommend": partial(python, "-m", "pyg_jp", "recommend", model, "1"),
            "importing torch and pandas": partial(python, "-c", "import torch, pandas"),
        }
        return _with_ratio(median_seconds(works, 3))


def tuning(root: Path) -> dict[str, float]:
    """Seconds for a fit on Gowalla."""
    fit = partial(LinkPredictor().fit, GRAPHS["Gowalla"](root, 0)[0])
    return _with_ratio(median_seconds({"tune=True": partial(fit, tune=True), "default": fit}, 3))


def _with_ratio(seconds: dict[str, float]) -> dict[str, float]:
    first, second = seconds.values()
    return seconds | {"ratio": first / second}


PARTS = {
    "fold-in": fold_in,
    "updates": updates,
    "answers": answers,
    "command": command,
    "tuning": tuning,
}

if __name__ == "__main__":
    options = parser(__doc__, PARTS).parse_args()
    for name in options.only:
        show(name, PARTS[name](Path(options.root)))
