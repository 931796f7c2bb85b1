import numpy as np
import pandas as pd
import pytest

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.transforms import LinkSplit


def walks(shuffle=False):
    """Each user goes eight steps round a ring of 100 items."""
    start = np.random.default_rng(0).integers(100, size=400)
    rows = [(user, (first + t) % 100, t) for user, first in enumerate(start) for t in range(8)]
    table = pd.DataFrame(rows, columns=["user", "item", "day"])
    return table.sample(frac=1, random_state=0) if shuffle else table


def test_order_tells_what_comes_next():
    train, _, test = LinkSplit(0, 1, by="leave_one_out")(read_edges(walks(True), time="day"))
    timed, blind = (
        LinkPredictor(signals=signals).fit(train).evaluate(test, k=1)["recall@1"]
        for signals in ("auto", ["embedding", "paths", "popularity"])
    )
    assert timed > 0.95 and blind < 0.7


def test_a_history_is_read_in_order():
    predictor = LinkPredictor().fit(read_edges(walks(), time="day"))
    assert predictor.recommend(history=[20, 21, 60, 61], k=1).dst.item() == 62
    assert predictor.recommend(history=[60, 61, 20, 21], k=1).dst.item() == 22


def test_equal_times_take_no_order_from_the_rows():
    predictor = LinkPredictor().fit(read_edges(walks().assign(day=0), time="day"))
    onward = sum(predictor.recommend(history=[i, i + 1], k=1).dst.item() > i for i in range(5, 95))
    assert 25 < onward < 65


def test_links_without_times_join_as_the_latest():
    predictor = LinkPredictor().fit(read_edges(walks(), time="day"))
    predictor.update(read_edges(pd.DataFrame({"user": [999], "item": [3]})))
    assert predictor.links.to_frame().query("src == 999").time.item() == 7
    assert "recency" in predictor.blend


def test_a_split_takes_each_sources_latest_share_or_cuts_at_dates():
    table = walks().assign(day=lambda t: pd.to_datetime("2024-01-01") + pd.to_timedelta(t.day, "D"))
    data = read_edges(table, time="day")
    latest = LinkSplit(0.125, 0.25, by="latest")(data)
    dated = LinkSplit(val_from="2024-01-06", test_from="2024-01-07")(data)
    for parts in (latest, dated):
        days = [set(pd.to_datetime(p["to"].edge_label_time.numpy(), unit="s").day) for p in parts]
        assert days == [{1, 2, 3, 4, 5}, {6}, {7, 8}]
    with pytest.raises(ValueError, match="No link comes before"):
        LinkSplit(test_from="2023-01-01")(data)
    with pytest.raises(ValueError, match="a date like"):
        LinkSplit(test_from="01/02/2024")
