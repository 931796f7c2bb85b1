"""Every public call and command on a small and a large generated input, in µs for each unit.

A call whose time for each unit grows with the input, or stands far above its like, needs work.
"""

import contextlib
import copy
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch
from common import parser, show, timed

from pyg_jp import JustPropagate, LinkPredictor, PropagationConv, cli, read_edges
from pyg_jp.transforms import AddPairFeatures, LinkSplit

#: A name, the number of links, pairs, lists or calls that it handles, their unit, and the call.
Call = tuple[str, int, str, Callable[[], Any]]


def log_of(links: int) -> pd.DataFrame:
    """Twenty events for each user. Half go to the user's own few items, so that some recur."""
    rng, side = np.random.default_rng(0), links // 20
    user = rng.integers(side, size=links)
    own = (user // 10 * 10 + rng.integers(20, size=links)) % side
    item = np.where(rng.random(links) < 0.5, own, (rng.random(links) ** 3 * side).astype(int))
    action = rng.choice(["buy", "view", "cart"], links)
    return pd.DataFrame({"user": user, "item": item, "time": range(links), "action": action})


def of_links(log: pd.DataFrame, folder: Path) -> Iterator[Call]:
    table, count = log[["user", "item"]], len(log)
    table.to_csv(path := folder / "links.csv", index=False)
    data = read_edges(table)
    train, val, test = LinkSplit(0.05, 0.1)(data)
    model, (users, items) = LinkPredictor().fit(train), table.to_numpy().T
    model.save(saved := folder / "model")
    few, lists = read_edges(table.sample(5, random_state=0).assign(item=range(5))), len(set(users))
    new = model.recommend(k=5)
    yield "read_edges", count, "link", lambda: read_edges(path)
    yield "LinkSplit", count, "link", lambda: LinkSplit(neg_sampling_ratio=1.0)(data)
    yield "hard negatives", count, "link", lambda: LinkSplit(hard_negatives=50)(data)
    yield "AddPairFeatures", count, "link", lambda: AddPairFeatures(3)(train, test)
    yield "fit", count, "link", lambda: LinkPredictor().fit(train)
    yield "fit with val", count, "link", lambda: LinkPredictor().fit(train, val)
    yield "evaluate", count, "link", lambda: model.evaluate(test)
    yield "evaluate, baselines", count, "link", lambda: model.evaluate(test, baselines=True)
    yield "evaluate, intervals", count, "link", lambda: model.evaluate(test, intervals=True)
    yield "update", count, "link", lambda: copy.copy(model).update(few)
    yield "remove", count, "link", lambda: copy.copy(model).remove(read_edges(table[:5]))
    yield "save", count, "link", lambda: model.save(saved, overwrite=True)
    yield "load", count, "link", lambda: LinkPredictor.load(saved)
    yield "score", count, "pair", lambda: model.score(users, items)
    yield "predict_proba", count, "pair", lambda: model.predict_proba(users, items)
    yield "pair_features", len(new), "pair", lambda: model.pair_features(new.src, new.dst)
    yield "recommend, all", lists, "list", model.recommend
    yield "similar, all", lists, "list", lambda: model.similar(model.ids[1])
    yield "recommend", 1, "call", lambda: model.recommend(users[0])
    yield "recommend, dst", 1, "call", lambda: model.recommend(dst=items[0])
    yield "recommend, history", 1, "call", lambda: model.recommend(history=items[:10])
    yield "explain", 1, "call", lambda: model.explain(users[0], items[1])
    for line in (f"fit {path} -o {saved}", f"recommend {saved} -o {folder}/lists.csv"):
        yield f"pyg-jp {line.split()[0]}", count, "link", lambda: command(line)

    wide = copy.copy(train)
    for store in wide.node_stores:
        store.x = torch.randn(store.num_nodes, 512)
    described = LinkPredictor().fit(wide)
    yield "fit, 512 features", count, "link", lambda: LinkPredictor().fit(wide)
    yield "recommend, features", 1, "call", lambda: described.recommend(features=torch.randn(512))

    edges = train.to_homogeneous().edge_index
    x, layer = torch.randn(train.num_nodes, 64), JustPropagate(train.num_nodes, 64, 3)
    yield "PropagationConv", count, "link", lambda: PropagationConv()(x, edges)
    yield "JustPropagate.step", count, "link", lambda: layer.step(edges)


def of_events(log: pd.DataFrame, _: Path) -> Iterator[Call]:
    columns, count = {"src": "user", "dst": "item", "time": "time"}, len(log)
    train, later = read_edges(log[:-1000], **columns), read_edges(log[-1000:], **columns)
    later["to"].neg_dst = torch.randint(later["item"].num_nodes, (1000, 100))
    model = LinkPredictor().fit(train)
    yield "events: fit", count, "link", lambda: LinkPredictor().fit(train)
    yield "events: recommend, all", count // 20, "list", lambda: model.recommend(known=True)
    yield "events: replay", 101_000, "pair", lambda: model.evaluate(later, stream=1)
    yield "events: append 1,000", 1, "call", lambda: copy.copy(model).update(later, steps=0)


def of_relations(log: pd.DataFrame, _: Path) -> Iterator[Call]:
    data, count = read_edges(log, "user", "item", relation="action"), len(log)
    yield "kinds: fit", count, "link", lambda: LinkPredictor(edge_type="buy").fit(data)
    model = LinkPredictor(steps=10).fit(data)
    yield "facts: fit, 10 steps", count, "link", lambda: LinkPredictor(steps=10).fit(data)
    yield "facts: recommend", 1, "call", lambda: model.recommend(log.user[0], relation="buy")


def command(line: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert cli.main(line.split()) == 0


def sweep(links: int, parts: list[str]) -> dict[tuple[str, str], float]:
    """Each call runs twice, and the second is timed."""
    times = {}
    with TemporaryDirectory() as folder:
        for part in parts:
            for name, count, unit, call in PARTS[part](log_of(links), Path(folder)):
                call()
                times[name, unit] = 1e6 * timed(call)[0] / count
    return times


PARTS = {"links": of_links, "events": of_events, "relations": of_relations}

if __name__ == "__main__":
    arguments = parser(__doc__, PARTS)
    arguments.add_argument("--links", type=int, nargs=2, default=[30_000, 300_000])
    options = arguments.parse_args()
    small, large = (sweep(links, options.only) for links in options.links)
    table = pd.DataFrame({"small": small, "large": large})
    show("Microseconds for each unit", table.assign(growth=table.large / table.small))
