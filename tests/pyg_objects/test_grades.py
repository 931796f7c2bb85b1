"""Stars and thumbs that PyG keeps in `edge_label` or `rating`."""

import pytest
import torch
from pyg_layouts import MOVIES, RATES, TYPES, USERS, movie_lens, pairs, stars
from torch_geometric.data import HeteroData
from torch_geometric.transforms import RandomLinkSplit, ToUndirected

from pyg_jp import LinkPredictor
from pyg_jp.transforms import LinkSplit

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def ratings_of(predictor):
    table = predictor.links.to_frame()
    return dict(zip(zip(table.src, table.dst, strict=True), table.rating, strict=True))


def by_pair(index, values):
    return dict(zip(map(tuple, index.T.tolist()), values.tolist(), strict=True))


@pytest.mark.parametrize("ratio", [0.0, 1.0])
def test_half_a_star_is_a_link(ratio):
    data = ToUndirected()(movie_lens())
    train, val, test = RandomLinkSplit(100, 200, neg_sampling_ratio=ratio, **TYPES)(data)
    result = LinkPredictor().fit(train, val).evaluate(test)
    assert result["links"] == 200
    assert result["auc"] > 0.7 if ratio else "auc" not in result


@pytest.mark.parametrize(
    "options",
    [
        {"neg_sampling_ratio": 0.0},
        {},
        {"split_labels": True},
        {"add_negative_train_samples": 0},
        {"disjoint_train_ratio": 0.3},
    ],
)
@pytest.mark.parametrize("named", [{}, {"rating_attr": "edge_label"}])
def test_stars_through_random_link_split(options, named):
    data = ToUndirected()(movie_lens())
    train, val, test = RandomLinkSplit(100, 200, **options, **TYPES)(data)
    predictor = LinkPredictor(**named).fit(train, val)
    truth = by_pair(data[RATES].edge_index, data[RATES].edge_label)
    assert ratings_of(predictor) == {pair: truth[pair] for pair in pairs(val[RATES].edge_index)}
    result = predictor.evaluate(test)
    assert result["links"] == 200 and result["sign_auc"] > 0.9


@pytest.mark.parametrize("named", [{}, {"rating_attr": "edge_label"}])
def test_stars_of_an_unsplit_graph(named, tmp_path):
    data = movie_lens()
    predictor = LinkPredictor(steps=1, **named).fit(data)
    assert "edge_label" not in predictor.summary() and "edge_rating" not in data[RATES]
    assert ratings_of(predictor) == by_pair(data[RATES].edge_index, data[RATES].edge_label)
    train, val, test = LinkSplit(by="time", **named)(data)
    for options in ({}, {"rating_attr": "edge_label"}):
        LinkPredictor(**options).fit(train, val).save(tmp_path / "model")
        assert LinkPredictor.load(tmp_path / "model").evaluate(test)["sign_auc"] > 0.9


def test_lost_or_misnamed_grades_are_refused():
    data, predictor = ToUndirected()(movie_lens()), LinkPredictor(rating_attr="edge_label")
    with pytest.raises(ValueError, match=r"'stars'.*edge_label"):
        LinkPredictor(rating_attr="stars").fit(data)
    with pytest.raises(ValueError, match="not both"):
        LinkPredictor(rating_attr="edge_label", weight_attr="time").fit(data)
    with pytest.raises(ValueError, match="`LinkSplit`"):
        predictor.fit(
            *RandomLinkSplit(disjoint_train_ratio=0.3, edge_types=RATES)(movie_lens())[:2]
        )
    data[RATES].edge_label %= 3
    with pytest.warns(UserWarning, match="rating_attr"):
        train, _, _ = LinkSplit()(data)
    with pytest.raises(ValueError, match="rating_attr='edge_label'"):
        predictor.fit(train)


def labelled(edge_type, values, attr="edge_label"):
    data, index = HeteroData(), stars()[0]
    data[edge_type[0]].num_nodes, data[edge_type[2]].num_nodes = USERS, MOVIES
    data[edge_type].edge_index = index
    data[edge_type][attr] = torch.tensor(values)[torch.arange(index.size(1)) % len(values)]
    return data


@pytest.mark.parametrize(
    ("edge_type", "values", "rated"),
    [
        (RATES, [0.5, 2.0, 4.5], True),
        (("reader", "has_reviewed", "book"), range(1, 11), True),
        (RATES, [0, 1], False),
        (RATES, range(3), False),
        (RATES, range(20), False),
        (RATES, [[0.0, 5.0], [5.0, 1.0]], False),
        (("user", "to", "item"), range(6), False),
        (("user", "to", "item"), [1, 2, 3], False),
    ],
)
def test_stars_are_told_from_classes(edge_type, values, rated):
    data = labelled(edge_type, values)
    predictor = LinkPredictor(steps=1).fit(data)
    assert predictor.links.signed == rated == ("edge_label" not in predictor.summary())
    assert predictor.links.num_links == data.num_edges


def test_later_stars_are_read_as_the_model_read_its_own():
    data, later = movie_lens(), HeteroData()
    plain = data.clone()
    del plain[RATES].edge_label
    new = sorted({(0, movie) for movie in range(MOVIES)} - pairs(data[RATES].edge_index))[:2]
    later[RATES].edge_index = torch.tensor(new).T
    predictor = LinkPredictor(steps=1).fit(data)
    later[RATES].edge_label = torch.tensor([0, 4])
    assert "sign_auc" in predictor.evaluate(later)
    later[RATES].edge_label = torch.tensor([1, 4])
    assert "sign_auc" not in LinkPredictor(steps=1).fit(plain).evaluate(later)
    assert [ratings_of(predictor.update(later))[pair] for pair in new] == [1, 4]


@pytest.mark.parametrize("rated", [False, True])
@pytest.mark.parametrize("values", [[0, 4], [1, 5]])
def test_an_update_is_read_as_the_fit_was(rated, values):
    predictor = LinkPredictor(steps=1).fit(labelled(RATES, range(6) if rated else [0, 1]))
    later = HeteroData()
    later[RATES].edge_index = torch.tensor([[USERS, USERS], [0, 1]])
    later[RATES].edge_label = torch.tensor(values)
    table = predictor.update(later).links.to_frame().query(f"src == {USERS}")
    assert len(table) == 2 and list(table.get("rating", [])) == values * rated


def test_a_split_hands_on_ratings_that_it_found():
    train, val, test = LinkSplit()(labelled(RATES, range(1, 6), "rating"))
    assert train[RATES].rating.equal(train[RATES].edge_rating.long())
    for named in ({}, {"rating_attr": "rating"}):
        assert "sign_auc" in LinkPredictor(steps=1, **named).fit(train, val).evaluate(test)


@pytest.mark.parametrize("source", ["user", "customer"])
@pytest.mark.parametrize("values", [range(1, 6), [0.5, 2.0, 4.5]])
def test_no_node_type_decides_what_a_label_means(source, values):
    data = labelled((source, "generates", "item"), values)
    with pytest.raises(ValueError, match="rating_attr='edge_label'"):
        LinkPredictor().fit(data)
    assert LinkPredictor(steps=1, rating_attr="edge_label").fit(data).links.signed


@pytest.mark.parametrize("ratio", [0.0, 0.3])
def test_labels_that_lost_their_ratings_are_not_measured_as_likes(ratio):
    split = RandomLinkSplit(100, 200, disjoint_train_ratio=ratio, edge_types=RATES)
    train, val, _ = split(labelled(RATES, range(1, 6), "rating"))
    with pytest.raises(ValueError, match="LinkSplit"):
        LinkPredictor(steps=1).fit(train, val)


def test_ratings_that_cannot_be_read_are_not_taken_for_likes():
    split = RandomLinkSplit(100, 200, disjoint_train_ratio=0.3, edge_types=RATES)
    with pytest.raises(ValueError, match="LinkSplit"):
        LinkPredictor(steps=1).fit(*split(movie_lens())[:2])
    for odd, cure in ((99.0, "neutral_rating"), (torch.nan, "NaN")):
        data = labelled(RATES, [1.0, 3.0, 5.0], "rating")
        data[RATES].rating[0] = odd
        with pytest.raises(ValueError, match=cure):
            LinkPredictor(steps=1).fit(data)


def test_thumbs_in_the_labels_of_a_split_are_not_taken_for_likes():
    data = movie_lens()
    data[RATES].edge_label = (data[RATES].edge_label > 3).long()
    train, _, test = RandomLinkSplit(neg_sampling_ratio=0, **TYPES)(ToUndirected()(data))
    with pytest.raises(ValueError, match="rating_attr='edge_label'"):
        LinkPredictor().fit(train)
    assert LinkPredictor(rating_attr="edge_label").fit(train).evaluate(test)["sign_auc"] > 0.9
