"""The next event on real and generated logs, beside simple rules tuned on earlier events."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import parser, show, timed

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.data.pyg.later_events import decode_later_events
from pyg_jp.evaluation.intervals import everything
from pyg_jp.evaluation.replay import Replay
from pyg_jp.serving.evaluate import report_of
from pyg_jp.signals.events.scorer import RULES, Rule
from pyg_jp.signals.events.segment import Moments

COLUMNS = ["user", "item", "time"]
#: Each rule, at each of the time scales that "lately" may mean.
TRIED = [(name, scale) for name in (*RULES, "transitions") for scale in range(6)]


def graph(table: pd.DataFrame, directed: bool = False):
    return read_edges(table, *COLUMNS[:2], time="time", time_format="%s", directed=directed)


def rule_mrr(fitted, later, batch: int, most: int | None, tried) -> dict[tuple[str, int], float]:
    held = decode_later_events(later, fitted.schema, fitted.log).held
    terms = fitted.event_terms.followed_by(held)
    now = terms.counts.clock.read(held.time.numpy())
    moments = Moments(held.index[0].numpy(), now, np.arange(held.count) // batch * batch)
    asked = np.sort(np.random.default_rng(0).permutation(held.count)[:most])
    replay = Replay(held, asked, None, [])

    def mrr(rule: Rule) -> float:
        measure = replay.measure(lambda some, columns: rule.scores(moments.select(some), columns))
        return measure(everything)["mrr"]

    return {one: mrr(Rule(terms, *one)) for one in tried}


def best_of_each(values: dict[tuple[str, int], float]) -> list[tuple[str, int]]:
    return pd.Series(values).groupby(level=0).idxmax().tolist()


def stream(table: pd.DataFrame, batches: list[int], directed: bool = False) -> pd.DataFrame:
    """MRR on the last 15% of the events. The 15% before them are appended, and tune the rules."""
    part = np.digitize(table.time, table.time.quantile([0.7, 0.85]), right=True)
    train, val, test = (graph(table[part == number], directed) for number in range(3))
    seconds, predictor = timed(lambda: LinkPredictor(directed=directed).fit(train))
    before, rows = predictor.fitted, {}
    seconds += timed(lambda: predictor.update(val, steps=0))[0]
    for batch in batches:
        replay, result = timed(lambda: predictor.evaluate(test, stream=batch))
        tuned = best_of_each(rule_mrr(before, val, batch, 1500, TRIED))
        rules = rule_mrr(predictor.fitted, test, batch, None, tuned)
        rows[f"batches of {batch}"] = {"model": result["mrr"], "seconds": seconds + replay} | {
            name: value for (name, _), value in rules.items()
        }
    return pd.DataFrame(rows)


def wikipedia(root: Path) -> pd.DataFrame:
    table = pd.read_csv(root / "wikipedia_edits/events.txt.gz", sep=" ", names=COLUMNS)
    return stream(table, [1, 200])


def college(root: Path) -> pd.DataFrame:
    table = pd.read_csv(root / "networks/college_messages.txt", sep=" ", names=COLUMNS)
    return stream(table, [1], directed=True)


def baskets(root: Path) -> dict[str, float]:
    """Recall@10 on Ta-Feng's last baskets. The rules are tuned on the baskets before those."""
    users = json.loads(gzip.decompress((root / "tafeng/baskets.json.gz").read_bytes()))
    rows = [
        (user, item, number, len(own) - number)
        for user, own in users.items()
        for number, basket in enumerate(own)
        for item in basket
    ]
    table = pd.DataFrame(rows, columns=[*COLUMNS, "to_go"])

    def rules(to_go: int, tried, most: int | None) -> dict[tuple[str, int], float]:
        fitted = LinkPredictor(signals="popularity").fit(graph(table[table.to_go > to_go])).fitted
        later = graph(table[table.to_go == to_go])
        report = report_of(fitted, later, [10], known=True, max_sources=most)
        return {one: report(Rule(fitted.event_terms, *one))["recall@10"] for one in tried}

    seconds, predictor = timed(lambda: LinkPredictor().fit(graph(table[table.to_go > 1])))
    ours = predictor.evaluate(graph(table[table.to_go == 1]), 10, known=True)["recall@10"]
    # Baskets have no dates, so "lately" has no scale to tune.
    tuned = rules(1, [(name, 0) for name in (*RULES, "transitions")], None)
    return {"model": ours, "fit, s": seconds} | {name: value for (name, _), value in tuned.items()}


def sessions(root: Path, share: float = 1.0) -> dict[str, float]:
    """MRR@20 on Diginetica's test cases, each of which is served as a history."""
    lines = gzip.decompress((root / "diginetica/train.txt.gz").read_bytes()).decode().splitlines()
    train = [list(map(int, line.split())) for line in lines]
    test = [list(map(int, line.split())) for line in (root / "diginetica/test.txt").open()]

    def fit(own: list[list[int]], **settings):
        rows = [(number, item) for number, session in enumerate(own) for item in session]
        table = pd.DataFrame(rows, columns=COLUMNS[:2]).assign(time=range(len(rows)))
        return LinkPredictor(**settings).fit(graph(table))

    def cases(own: list[list[int]], share: float) -> list[tuple[list[int], int]]:
        every = [(session[:n], session[n]) for session in own for n in range(1, len(session))]
        return every[:: round(1 / share)]

    def rule_mrr20(predictor, own, one: tuple[str, int]) -> float:
        """Among the history, its followers and the rising items, which hold any rule's top 20."""
        nodes, total = predictor.links.dst, 0.0
        terms = predictor.fitted.event_terms
        everything_now = Moments.at(np.array([terms.newcomer]), terms.end)
        trend = Rule(terms, "trending", one[1]).rows(torch.tensor([0]))[0].topk(40).indices.numpy()
        follows = terms.settled.segment.transitions.totals(np.eye(4)[0], (nodes.size,) * 2)
        for history, item in own:
            rows = nodes.find(history).numpy()
            rows = rows[rows >= 0]
            after = follows[rows[-1:]]
            columns = np.unique(np.concatenate([rows, trend, after.indices[after.data > 0]]))
            scores = Rule(terms.with_history(rows), *one).scores(everything_now, columns[None])[0]
            best = columns[scores.argsort(descending=True)[:20].numpy()]
            total += (1 / (1 + np.flatnonzero(best == int(nodes.find(item))))).sum()
        return total / len(own)

    cut = len(train) * 9 // 10
    earlier, val = fit(train[:cut], signals="popularity"), cases(train[cut:], share / 100)
    tuned = best_of_each({one: rule_mrr20(earlier, val, one) for one in TRIED[6:]})
    seconds, predictor = timed(lambda: fit(train))
    own, total = cases(test, share), 0.0
    for history, item in own:
        lists = predictor.recommend(history=history, k=20, known=True)
        total += (1 / lists["rank"][lists.dst == item]).sum()
    result = {"model": total / len(own), "fit, s": seconds, "cases": len(own)}
    return result | {one[0]: rule_mrr20(predictor, own, one) for one in tuned}


def news_log(events: int, tastes: bool, seed: int = 0) -> pd.DataFrame:
    """Generated. Each day brings 60 stories on 6 topics, which fade within a day."""
    rng, days = np.random.default_rng(seed), events // 2000
    born, topic = np.sort(rng.random(60 * days)) * days, rng.integers(6, size=60 * days)
    appeal = rng.lognormal(0, 1, len(born))
    time, user = np.sort(1 + rng.random(events) * (days - 1)), rng.integers(1000, size=events)
    live = born.searchsorted(time)[:, None] - 1 - np.arange(100)
    age = time[:, None] - born[live]
    chance = appeal[live] * np.exp(-2 * age) * (age < 1) * (live >= 0)
    chance *= 1 + 9 * tastes * (topic[live] == user[:, None] % 6)
    pick = (chance / rng.exponential(size=chance.shape)).argmax(1)
    table = pd.DataFrame(
        {"user": user, "item": live[np.arange(events), pick], "time": time * 86400}
    )
    return table.drop_duplicates(COLUMNS[:2])


def news(_: Path) -> pd.DataFrame:
    """The mean of three generated logs."""
    columns = {}
    for name, tastes in (("no tastes", False), ("tastes", True)):
        runs = [stream(news_log(40_000, tastes, seed), [1]) for seed in range(3)]
        columns[name] = pd.concat(runs, axis=1).mean(axis=1)
    return pd.DataFrame(columns)


def growth(_: Path) -> dict[str, float]:
    """Seconds for a fit, an update and a replay with 20 negatives, on generated logs."""

    def seconds(events: int) -> float:
        table = news_log(events, True)
        train, test = graph(table[: -events // 10]), graph(table[-events // 10 :])
        test["to"].neg_dst = torch.randint(test["item"].num_nodes, (test["to"].num_edges, 20))
        return timed(lambda: LinkPredictor().fit(train).evaluate(test, stream=1))[0]

    seconds(20_000)
    small, large = seconds(100_000), seconds(1_000_000)
    return {"100,000 events": small, "1,000,000 events": large, "ratio": large / small}


LOGS = {"Wikipedia": wikipedia, "college": college, "Ta-Feng": baskets, "Diginetica": sessions}
LOGS |= {"news": news}
PARTS = LOGS | {"growth": growth}

if __name__ == "__main__":
    options = parser(__doc__, PARTS).parse_args()
    for name in options.only:
        show(name, PARTS[name](Path(options.root)))
