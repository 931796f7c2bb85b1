"""Training descends, however long it runs and however rare a group's pushes are."""

import functools

import numpy as np
import pandas as pd
import pytest

from pyg_jp import LinkPredictor, PropagationConv, read_edges
from pyg_jp.signals.embedding import loop
from pyg_jp.transforms import LinkSplit


def long_tail(bipartite=True):
    """A few heavy users with many rare items, as in tables of ratings."""
    rng = np.random.default_rng(0)
    user = (rng.random(2500) ** 3 * 60).astype(int)
    item = 100 + (rng.random(2500) ** 3 * 250).astype(int) * 4 + user % 4
    return read_edges(pd.DataFrame({"user": user, "item": item}), bipartite=bipartite)


def rise(data, **settings):
    """The final loss over the lowest, both as means of ten steps."""
    settings |= {"embedding_dim": 16, "group_size": 24, "weight_decay": 0.01}
    # Alone, so that no held-out links join the loss on the way.
    predictor = LinkPredictor(lr=0.05, max_steps=400, signals=["embedding"], **settings)
    loss = predictor.fit(data).history.to_frame().loss.rolling(10).mean()
    return loss.iloc[-1] / loss.min()


@pytest.mark.parametrize("loss", ["softmax", "logistic", "bpr"])
@pytest.mark.parametrize("bipartite", [True, False])
def test_a_long_fit_ends_near_its_lowest_loss(loss, bipartite):
    assert rise(long_tail(bipartite), loss=loss) < 1.05


def test_a_short_second_moment_would_climb(monkeypatch):
    monkeypatch.setattr(loop, "BETAS", (0.5, 0.9))
    assert rise(long_tail()) > 1.05


def test_the_default_stops_early():
    falling = iter(range(100, 0, -1))
    predictor = LinkPredictor().fit(long_tail(False), metric=lambda score: next(falling))
    assert len(predictor.history) < predictor.settings["max_steps"]


def test_updates_of_one_link_leave_recall_where_it_was(mirror):
    table = pd.read_csv(mirror / "movielens" / "ratings.csv").sample(frac=1, random_state=0)
    train, _, test = LinkSplit(0.0, 0.2)(read_edges(table[40:]))
    predictor = LinkPredictor().fit(train)
    before = predictor.evaluate(test)["recall@20"]
    for row in range(40):
        predictor.update(read_edges(table[row : row + 1]))
    assert predictor.evaluate(test)["recall@20"] > 0.99 * before


@pytest.mark.parametrize("large", [False, True])
def test_every_hop_of_a_fit_is_message_passing(large, monkeypatch):
    if large:
        monkeypatch.setattr("pyg_jp.ops.sparse.PIECE", 999)
    real, hops, counts = PropagationConv.message_and_aggregate, [], []

    @functools.wraps(real)
    def counted(*arguments, **keywords):
        hops.append(1)
        return real(*arguments, **keywords)

    monkeypatch.setattr(PropagationConv, "message_and_aggregate", counted)
    predictor = LinkPredictor(steps=3).fit(long_tail(), callback=lambda _: counts.append(len(hops)))
    # P, the pull to the users and to the items, and P transposed.
    assert counts[1] - counts[0] == 2 * predictor.settings["num_layers"] + 2
