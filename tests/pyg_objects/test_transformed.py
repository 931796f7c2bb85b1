"""What PyG's transforms and objects hold is kept, or is refused."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data, HeteroData, TemporalData
from torch_geometric.loader import RandomNodeLoader
from torch_geometric.transforms import AddMetaPaths, RandomLinkSplit, ToUndirected

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.transforms import LinkSplit

BUYS, VIEWS = ("user", "buys", "item"), ("item", "viewed_by", "user")
QUICK = {"steps": 1, "embedding_dim": 4}


def near(count):
    """Each of 20 users with the next `count` of 20 items."""
    users = torch.arange(20).repeat_interleave(count)
    return torch.stack([users, (users + torch.arange(count).repeat(20)) % 20])


def band(**attrs):
    data = HeteroData(user={"num_nodes": 20}, item={"num_nodes": 20})
    data[BUYS].update({"edge_index": near(5), **attrs})
    return data


def split(data, seed=0, **options):
    torch.manual_seed(seed)
    return RandomLinkSplit(edge_types=BUYS, **options)(data)


@pytest.mark.parametrize(
    "options",
    [{}, {"neg_sampling_ratio": 0}, {"disjoint_train_ratio": 0.3, "neg_sampling_ratio": 0}],
)
def test_every_link_keeps_its_sign_or_the_split_is_refused(options):
    kept = 0
    for seed in range(20):
        train, val, _ = split(band(edge_label=torch.tensor([-1, 1] * 50)), seed, **options)
        try:
            links = LinkPredictor(weight_attr="edge_label", signals="paths").fit(train, val).links
        except ValueError as error:
            assert "LinkSplit" in str(error)
            continue
        user, item = links.index
        assert links.weight.equal(((5 * user + (item - user) % 20) % 2 * 2 - 1).float())
        kept += 1
    assert kept == 20 or options != {"neg_sampling_ratio": 0}


@pytest.mark.parametrize("ratio", [0, 1])
@pytest.mark.parametrize("disjoint", [0.0, 0.3])
@pytest.mark.parametrize(("down", "cure"), [(0, "rating_attr"), (-1, "weight_attr")])
def test_thumbs_are_refused_with_negatives_as_without(down, cure, disjoint, ratio):
    data = band(edge_label=torch.tensor([down, 1] * 50))
    train, val, _ = split(data, neg_sampling_ratio=ratio, disjoint_train_ratio=disjoint)
    with pytest.raises(ValueError, match=f"{cure}='edge_label'"):
        LinkPredictor(**QUICK).fit(train, val)


def test_a_metapath_does_not_carry_held_out_links():
    linked = torch.rand(200, 200, generator=torch.Generator().manual_seed(0)) < 0.025
    data = HeteroData(user={"num_nodes": 200}, item={"num_nodes": 200})
    data[BUYS].edge_index = linked.nonzero().T
    data = AddMetaPaths([[("item", "user"), ("user", "item")]])(ToUndirected()(data))
    ours = LinkSplit(edge_type=BUYS, neg_sampling_ratio=1)(data)
    assert len(ours[0].edge_types) == 2 and len(data.edge_types) == 3
    for train, _, test in (ours, split(data, rev_edge_types=("item", "rev_buys", "user"))):
        assert LinkPredictor(edge_type=BUYS, steps=4).fit(train).evaluate(test)["auc"] < 0.65


@pytest.mark.parametrize("seen", [7, 10])
def test_views_from_items_to_users_are_a_side_relation(seen):
    data = band()
    data[VIEWS].edge_index = near(seen).flip(0)
    train, val, test = split(data)
    predictor = LinkPredictor(**QUICK).fit(train, val)
    assert "item viewed_by user" in predictor.summary().split("Used:")[1]
    assert predictor.evaluate(test)["links"] == 20
    data[BUYS].edge_label_index = torch.tensor([[0], [9]])
    train = LinkSplit()(data)[0]
    assert train[VIEWS].num_edges == 20 * seen - 20  # Less the held-out pairs.


def test_disjoint_training_labels_get_their_times_from_val():
    train, val, _ = split(band(time=torch.arange(100)), disjoint_train_ratio=0.3)
    links = LinkPredictor(**QUICK).fit(train, val).links
    user, item = links.index
    assert links.num_links == 70 and links.time.equal(5 * user + (item - user) % 20)
    train.split_role = "train"
    with pytest.warns(UserWarning, match="times are lost"):
        LinkPredictor(**QUICK).fit(train)


@pytest.mark.parametrize("by", ["time", "latest", "leave_one_out"])
def test_unsigned_times(by):
    data = band(time=torch.from_numpy(np.arange(100, dtype=np.uint32)))
    assert LinkSplit(by=by, num_test=0.2)(data)[2][BUYS].edge_label_time.max() == 99
    later = band(time=np.arange(100, 200, dtype=np.uint32))
    assert LinkPredictor(**QUICK).fit(data).update(later).fitted.log.events.count == 200


def test_each_edge_keeps_the_message_of_its_own_event():
    src, dst = torch.tensor([[0, 1, 2, 3, 0, 1], [1, 2, 3, 0, 2, 3]])
    events = TemporalData(src=src, dst=dst, t=torch.arange(6), msg=torch.arange(6.0)[:, None])
    for held in (2, 3):
        train = LinkSplit(0, held, by="time")(events)[0]
        assert train.msg.flatten().tolist() == train.edge_time.tolist()
        assert train.msg.max() == 5 - held


def test_users_and_items_of_a_stream_get_their_features():
    src, dst = torch.tensor([[0, 1, 2, 0, 1], [3, 4, 5, 4, 5]])
    events = TemporalData(src=src, dst=dst, t=torch.arange(5), x=torch.arange(1.0, 7)[:, None])
    features = LinkPredictor(**QUICK).fit(events).fitted.log.features
    assert features["dst"].matrix.toarray().ravel().tolist() == [4, 5, 6]


def test_a_stream_with_two_numberings_is_not_read_as_one(mirror):
    ratings = pd.read_csv(mirror / "movielens/ratings.csv")
    for numbered in (lambda ids: pd.factorize(ids)[0], np.array):
        src, dst = (torch.tensor(numbered(ratings[name])) for name in ("userId", "movieId"))
        with pytest.raises(ValueError, match="users and items"):
            LinkPredictor().fit(TemporalData(src=src, dst=dst, t=torch.tensor(ratings.timestamp)))


def test_the_advice_for_one_way_edges_keeps_ratings_and_times():
    data = Data(edge_index=torch.tensor([[0, 1, 1, 2], [1, 0, 2, 3]]), num_nodes=5)
    data.edge_rating, data.time = torch.tensor([2.0, 2, 5, 1]), torch.tensor([100, 100, 150, 160])
    with pytest.raises(ValueError, match=r"ToUndirected\(reduce='max'\)"):
        LinkPredictor(**QUICK).fit(data)
    links = LinkPredictor(**QUICK).fit(ToUndirected(reduce="max")(data)).links
    assert (links.value.tolist(), links.time.tolist()) == ([2, 5, 1], [100, 150, 160])


def test_a_subgraph_keeps_the_ids_and_features_of_its_nodes():
    rows = pd.DataFrame({"user": list("aabbc"), "item": list("xyyzx")})
    kinds = pd.DataFrame({"item": list("xyz"), "kind": ["one", "two", "three"]})
    data = read_edges(rows, dst_features=kinds)
    part = data.subgraph({"item": torch.tensor([0, 2])})
    assert part["item"].ids == ["x", "z"]
    lists = LinkPredictor(**QUICK).fit(part).recommend("a", columns="kind")
    assert lists.kind.tolist() == ["three"]
    batches = RandomNodeLoader(read_edges(rows), 2)
    assert sorted(one for batch in batches for one in batch["item"].ids) == ["x", "y", "z"]


def test_a_split_keeps_the_names_of_all_features():
    ring = pd.DataFrame({"a": list("vwxyz"), "b": list("wxyzv")})
    features = pd.DataFrame(np.ones((5, 10))).add_prefix("f").assign(a=ring.a)
    data = read_edges(ring, bipartite=False, src_features=features)
    assert all(part.feature_names == data.feature_names for part in LinkSplit(0, 1)(data))


def test_a_missing_number_counts_as_unknown():
    rng = np.random.default_rng(0)
    items = pd.DataFrame({"item": range(600), "year": rng.integers(1950, 2020, 600)})
    items["price"] = rng.random(600)
    near_enough = abs(rng.integers(1950, 2020, (400, 1)) - items.year.to_numpy()) <= 7
    liked = near_enough & (rng.random((400, 600)) < 0.2)
    links = pd.DataFrame(np.argwhere(liked[:, :500]), columns=["user", "item"])
    gaps = items.assign(year=items.year.where(items.index % 20 > 0))
    predictor = LinkPredictor(steps=8).fit(read_edges(links, dst_features=gaps, bipartite=True))
    users, new = np.indices((400, 100)).reshape(2, -1)
    scores, truth = predictor.score(users, new + 500), torch.tensor(liked[:, 500:].ravel())
    assert (scores[truth][:, None] > scores[~truth][::20]).float().mean() > 0.72
