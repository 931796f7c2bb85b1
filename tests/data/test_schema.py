"""Later input is read as the first was, or refused with the difference named."""

import datetime
import uuid

import graphs
import pandas as pd
import pytest
import torch
from torch_geometric.data import HeteroData

from pyg_jp import LinkPredictor, read_edges

PLAYS = graphs.plays()
NEW = pd.DataFrame({"user": ["u0"], "item": ["fresh"], "n": [3], "day": [1_700_000_500]})
BUYS = ("user", "buys", "item")


def fit(data, **settings):
    return LinkPredictor(steps=1, embedding_dim=4, **settings).fit(data)


def shop(name="buys", pairs=((0, 0), (0, 1), (1, 1), (2, 2))):
    data = HeteroData(user={"num_nodes": 3}, item={"num_nodes": 3})
    data["user", name, "item"].edge_index = torch.tensor(pairs).T
    return data


def test_the_schema_is_shown_and_saved(tmp_path):
    genres = pd.DataFrame({"item": PLAYS.item.unique(), "Genre": "jazz"})
    table = PLAYS.assign(stars=PLAYS.index % 5 + 1, day="2024-03-01")
    predictor = fit(read_edges(table, rating="stars", time="day", dst_features=genres))
    predictor.save(tmp_path / "model")
    assert LinkPredictor.load(tmp_path / "model").fitted.schema == predictor.fitted.schema
    assert predictor.summary().splitlines()[1] == (
        "Schema: bipartite relation ('user', 'to', 'item'); string ids for 'user'; string ids for "
        "'item'; ratings from 1 to 5; times in seconds; features ['genre'] for 'item'."
    )


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        ({}, {"time": "day"}, "model has none.*fit again"),
        ({}, {"weight": "n"}, "model has none.*fit again"),
        ({"weight": "n"}, {"rating": "n"}, "ratings"),
    ],
)
def test_a_column_that_the_model_lacks_is_refused(first, later, message):
    predictor = fit(read_edges(PLAYS.assign(n=20), **first))
    with pytest.raises(ValueError, match=message):
        predictor.update(read_edges(NEW, **later))


@pytest.mark.parametrize("time", [20240301, 1_700_000_000_000, 5])
@pytest.mark.parametrize("call", ["update", "evaluate"])
def test_times_in_another_unit_are_refused(time, call):
    predictor = fit(read_edges(PLAYS.assign(day="2024-01-05"), time="day"))
    later = read_edges(NEW, time="day")
    later["to"].time = torch.tensor([time])
    with pytest.raises(ValueError, match=r"\(seconds\).*Convert"):
        getattr(predictor, call)(later)


def test_a_misspelt_column_of_features_is_named():
    genres = pd.DataFrame({"item": PLAYS.item.unique(), "genres": "jazz|soul"})
    predictor = fit(read_edges(PLAYS, dst_features=genres))
    later = pd.DataFrame({"item": ["fresh"], "genre": ["jazz"]})
    with pytest.raises(ValueError, match=r"\['genre'\].*lack \['genres'\]"):
        predictor.update(predictor.read_edges(dst_features=later))
    predictor.update(predictor.read_edges(dst_features=later.rename(columns={"genre": "GENRES"})))
    assert "fresh" in predictor.ids[1]


def test_another_relation_is_not_added_as_the_predicted_one():
    predictor = fit(shop())
    with pytest.raises(ValueError, match=r"predicts.*buys.*views"):
        predictor.update(shop("views", [(2, 0)]))
    assert predictor.update(shop("to", [(2, 0)])).links.num_links == 5


def test_dislikes_are_not_measured_as_likes():
    predictor = fit(read_edges(PLAYS.assign(n=PLAYS.index % 3 * 10 - 10), weight="n"))
    with pytest.raises(ValueError, match="`weight`"):
        predictor.evaluate(predictor.read_edges(NEW))


def test_features_that_come_by_update_are_weighed_as_in_a_fit():
    data = graphs.tastes(users=300, items=150)
    predictor = LinkPredictor(steps=4).fit(data)
    noise = pd.DataFrame(torch.randn(150, 8, generator=torch.Generator().manual_seed(0)).numpy())
    later = predictor.read_edges(dst_features=noise.add_prefix("f").assign(item=data["item"].ids))
    assert predictor.update(later, steps=0).blend["features"] == 0
    assert predictor.update(later).blend["features"] == 0 and len(predictor.history) == 4


def test_removed_links_are_not_measured_until_a_whole_fit(tmp_path):
    predictor, gone = fit(read_edges(PLAYS)), read_edges(PLAYS.sample(5, random_state=0))
    predictor.remove(gone).save(tmp_path / "model")
    predictor = LinkPredictor.load(tmp_path / "model")
    with pytest.raises(ValueError, match="before they were removed"):
        predictor.evaluate(gone)
    assert predictor.forget("u59").evaluate(gone)["links"] > 0


def test_a_given_setting_wins_over_like():
    other = LinkPredictor(embedding_dim=16, seed=7, steps=1).fit(read_edges(PLAYS))
    chosen = LinkPredictor(embedding_dim=64, seed=0).fit(read_edges(PLAYS), like=other).settings
    assert (chosen["embedding_dim"], chosen["seed"], chosen["steps"]) == (64, 0, 1)
    assert LinkPredictor().fit(read_edges(PLAYS), like=other).settings["seed"] == 7


@pytest.mark.parametrize(
    "ids",
    [
        [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
        [pd.Timestamp("2024-01-01"), pd.Timestamp("2024-01-02 12:00")],
        [uuid.UUID(int=1), uuid.UUID(int=2)],
        [b"a", b"\xff"],
        [("a", 1), ("a", 2)],
    ],
)
def test_ids_of_other_types_come_back_as_they_were(ids, tmp_path):
    data = shop()
    data["day"].ids = ids
    data["item", "on", "day"].edge_index = torch.tensor([[0, 1, 2], [0, 1, 0]])
    data["user"].x, data["user"].feature_names = torch.eye(3, 2), ids
    fit(data, edge_type=BUYS).save(tmp_path / "model")
    log = LinkPredictor.load(tmp_path / "model").update(data).fitted.log
    assert log.nodes["day"].ids.tolist() == log.features["user"].names == ids


def test_an_accent_in_another_encoding_is_the_same_id():
    predictor = fit(read_edges(pd.DataFrame({"user": ["Zo\u00eb", "bo"], "item": ["x", "y"]})))
    predictor.update(read_edges(pd.DataFrame({"user": ["Zoe\u0308"], "item": ["y"]})))
    assert predictor.ids[0] == ["Zo\u00eb", "bo"] and predictor.links.num_links == 3


def test_an_unfinished_fit_says_so(tmp_path):
    def stop(row):
        if row["step"] == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        LinkPredictor(steps=8).fit(
            read_edges(PLAYS), checkpoint=tmp_path / "model", checkpoint_every=1, callback=stop
        )
    with pytest.warns(UserWarning, match="unfinished.*resume=True"):
        LinkPredictor.load(tmp_path / "model")
