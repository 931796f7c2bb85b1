import graphs
import numpy as np
import pandas as pd
import pytest
import torch
from graphs import taste_of
from torch.testing import assert_close
from torch_geometric.data import Data

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.data.descriptions import descriptions_of
from pyg_jp.transforms import LinkSplit

GENRE = ("item", "has", "genre")


def catalogue(items):
    return pd.DataFrame({"item": [f"i{i}" for i in items], "genre": ["abc"[i % 3] for i in items]})


def sparse_tastes():
    """So few links that the items' genres tell more than the links do."""
    return read_edges(graphs.plays(users=300, items=240).sample(900, random_state=0))


def genres_of(data):
    return torch.tensor([int(one[1:]) % 3 for one in data["item"].ids])


def recall(data, **options):
    train, _, test = LinkSplit(0.0, 0.2, **options)(data)
    return LinkPredictor(**options).fit(train).evaluate(test, k=60)["recall@60"]


def test_genres_help_alike_as_x_and_as_a_relation():
    with_x, with_relation = sparse_tastes(), sparse_tastes()
    genres = genres_of(with_x)
    with_x["item"].x = torch.eye(3)[genres]
    with_relation[GENRE].edge_index = torch.stack([torch.arange(len(genres)), genres])
    assert recall(with_relation, edge_type="to") == pytest.approx(recall(with_x), rel=0.01)
    gains = [recall(with_x, seed=seed) / recall(sparse_tastes(), seed=seed) for seed in range(3)]
    assert sum(gains) / 3 > 1.2


def test_a_sparse_x_gives_the_dense_ones_scores_and_stays_sparse():
    data, scores = graphs.communities(), []
    words = torch.arange(160) // 40 * 7 + torch.arange(160) % 7
    x = torch.sparse_coo_tensor(torch.stack([torch.arange(160), words]), torch.ones(160), (160, 28))
    for data.x in (x.to_dense(), x, x.to_sparse_csr()):
        scores.append(LinkPredictor(steps=4).fit(data).score(0, range(160)))
    assert_close(scores[1:], scores[:1] * 2)
    data.x = x.coalesce().sparse_resize_((160, 10**7), 2, 0)  # 6 GB if it were dense.
    assert_close(LinkPredictor(steps=4).fit(data).score(0, range(160)), scores[0])


def test_noise_costs_nothing():
    data = graphs.tastes(users=300, items=240)
    before, generator = recall(data), torch.Generator().manual_seed(0)
    for store in data.node_stores:
        store.x = torch.randn(store.num_nodes, 20, generator=generator)
    assert recall(data) > 0.99 * before


@pytest.mark.parametrize("make", [graphs.communities, lambda: graphs.tastes(users=300, items=240)])
def test_noise_gets_no_weight_and_no_confident_answer(make):
    data = make()
    store = data.node_stores[-1]
    store.num_nodes = store.num_nodes + 20  # Nodes without links.
    store.pop("ids", None)
    plain = LinkPredictor().fit(data)
    store.x = torch.randn(store.num_nodes, 20, generator=torch.Generator().manual_seed(0))
    noisy = LinkPredictor().fit(data)
    assert noisy.blend["features"] == 0
    assert_close(noisy.get_embedding(), plain.get_embedding())


@pytest.mark.parametrize("when", ["fit", "update"])
def test_a_new_item_is_recommended_and_found(when, tmp_path):
    plays, everything = graphs.plays(users=150), catalogue(range(48))
    known = everything if when == "fit" else everything[:45]
    predictor = LinkPredictor().fit(read_edges(plays, dst_features=known))
    if when == "update":
        predictor.save(tmp_path / "model")
        predictor = LinkPredictor.load(tmp_path / "model")
        predictor.update(predictor.read_edges(plays[:1], dst_features=everything[:44:-1]))
    table = predictor.recommend("u1", k=48, columns="genre")
    own = table[table.genre == "b"]
    assert "i46" in set(own.dst) and own["rank"].max() <= len(own) + 1
    assert table.dst[0] != "i46" or table.score[0] < table.score[1] + 1
    assert taste_of(predictor.similar("i46", k=5).dst) == {1}
    total = predictor.explain("u1", "i46").contribution.sum()
    assert total == pytest.approx(float(predictor.score("u1", "i46")), abs=1e-4)


def test_a_new_user_is_served_from_features():
    users = catalogue(range(63)).assign(item=[f"u{u}" for u in range(63)])
    data = read_edges(graphs.plays(), src_features=users.rename(columns={"item": "user"}))
    predictor = LinkPredictor().fit(data)
    assert taste_of(predictor.recommend("u62", k=5).dst) == {2}
    total = predictor.explain("u62", "i2").contribution.sum()
    assert total == pytest.approx(float(predictor.score("u62", "i2")), abs=1e-4)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (torch.full((160, 2), torch.nan), "NaN or infinite"),
        (torch.ones(159, 2), r"shape \[160, num_features\]"),
        (torch.ones(160, 2, 2), r"shape \[160, num_features\]"),
    ],
)
def test_bad_features_are_named(x, message):
    data = graphs.communities()
    data.x = x
    with pytest.raises(ValueError, match=message):
        LinkPredictor().fit(data)


@pytest.mark.parametrize("x", [torch.ones(160, 3), torch.zeros(160, 0), torch.arange(160)])
def test_odd_features_give_finite_scores(x):
    data = Data(edge_index=graphs.communities().edge_index, x=x)
    assert LinkPredictor(steps=4).fit(data).recommend().score.notna().all()


@pytest.mark.parametrize("way", [("user", "saw", "item"), ("item", "seen_by", "user")])
def test_a_second_relation_does_not_leak_held_out_links(way):
    rng = np.random.default_rng(0)
    data = read_edges(pd.DataFrame(rng.integers(200, size=(3000, 2)), columns=["user", "item"]))
    seen = torch.cat([data["to"].edge_index, torch.tensor(rng.integers(200, size=(2, 500)))], 1)
    data[way].edge_index = seen if way[0] == "user" else seen.flip(0)
    train, _, test = LinkSplit(0.0, 0.2, edge_type="to", neg_sampling_ratio=1.0)(data)
    left = train[way].edge_index if way[0] == "user" else train[way].edge_index.flip(0)
    held = test["to"].edge_label_index[:, test["to"].edge_label == 1]
    assert not torch.isin(held[0] * 200 + held[1], left[0] * 200 + left[1]).any()
    train[way].edge_index = data[way].edge_index  # As another tool's split would leave it.
    predictor = LinkPredictor(edge_type="to").fit(train)
    assert predictor.evaluate(test)["auc"] < 0.55 and "a copy of the links" in predictor.summary()


def test_a_split_by_time_cuts_side_relations_too():
    plays = graphs.plays()
    data = read_edges(plays.assign(day=range(len(plays))), time="day")
    data["user", "knows", "user"].edge_index = torch.tensor([[0, 1], [1, 2]])
    data["knows"].time = torch.tensor([5, 450])
    train, _, test = LinkSplit(val_from=300, test_from=460, edge_type="to")(data)
    assert (train["knows"].time.tolist(), test["knows"].time.tolist()) == ([5], [5, 450])


def test_a_signal_without_evidence_is_named():
    with pytest.raises(ValueError, match="nothing for the signals"):
        LinkPredictor(signals=["features"]).fit(graphs.tastes())


def test_the_summary_says_what_was_used(tmp_path):
    data = read_edges(graphs.plays(), dst_features=catalogue(range(45)))
    data["to"].edge_attr = torch.ones(data["to"].num_edges, 2)
    data["shop", "near", "town"].edge_index = torch.tensor([[0], [0]])
    LinkPredictor(steps=4, edge_type="to").fit(data).save(tmp_path / "model")
    _, signals, _, used, unused = repr(LinkPredictor.load(tmp_path / "model")).splitlines()
    assert all(name in signals for name in ("embedding", "paths", "popularity", "features"))
    assert "x of item" in used and unused == "Unused: edge_attr, shop near town."
    assert "Unused: x of item" in LinkPredictor("mf", steps=1, edge_type="to").fit(data).summary()


def test_a_side_relation_stays_blind_to_links_that_come_by_update():
    table = pd.DataFrame(
        np.random.default_rng(0).integers(99, size=(900, 2)), columns=["user", "item"]
    )
    data, views = read_edges(table[:600]), ("user", "saw", "item")
    rows = [pd.Index(data[side].ids).get_indexer(table[side]) for side in table]
    data[views].edge_index = torch.tensor(np.stack(rows))[:, (np.stack(rows) >= 0).all(0)]
    predictor = LinkPredictor(steps=2, edge_type="to").fit(data)
    assert descriptions_of(predictor.fitted.log)[0].matrix.nnz > 200
    assert descriptions_of(predictor.update(read_edges(table[600:])).fitted.log)[0].matrix.nnz == 0


def test_features_without_entries_are_saved(tmp_path):
    data = Data(edge_index=graphs.communities().edge_index, x=torch.zeros(160, 3))
    predictor = LinkPredictor(steps=2).fit(data)
    predictor.save(tmp_path / "model")
    assert LinkPredictor.load(tmp_path / "model").recommend().equals(predictor.recommend())


def test_an_update_may_bring_features_alone():
    predictor = LinkPredictor().fit(read_edges(graphs.plays(), dst_features=catalogue(range(45))))
    predictor.update(predictor.read_edges(dst_features=catalogue([46]).assign(note="new")))
    assert taste_of(predictor.similar("i46", k=3).dst) == {1}
    table = predictor.recommend("u0", candidates=["i46"], columns=["genre", "note"])
    assert table[["genre", "note"]].to_numpy().tolist() == [["b", "new"]]


def test_a_fit_with_other_features_or_times_is_not_resumed(tmp_path):
    saving, plays = {"checkpoint": tmp_path / "model", "resume": True}, graphs.plays()
    LinkPredictor(steps=2).fit(read_edges(plays), **saving)
    with pytest.raises(ValueError, match="other features"):
        LinkPredictor(steps=2).fit(read_edges(plays, dst_features=catalogue(range(45))), **saving)
    with pytest.raises(ValueError, match="other links"):
        LinkPredictor(steps=2).fit(read_edges(plays.assign(day=1), time="day"), **saving)


def test_an_item_with_only_dislikes_is_not_promoted_as_new():
    plays = pd.concat(
        [graphs.plays().assign(n=20), pd.DataFrame({"user": ["u4", "u7"], "item": "i46", "n": -20})]
    )
    data = read_edges(plays, weight="n", dst_features=catalogue([*range(45), 46, 49]))
    disliked, new = LinkPredictor().fit(data).score("u1", ["i46", "i49"])
    assert disliked < new - 1
