"""Small graphs in the layouts of PyG's data sets and loaders, from `fit` to `evaluate`."""

import graphs
import pytest
import torch
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData, TemporalData
from torch_geometric.loader import LinkLoader, NodeLoader, RandomNodeLoader, TemporalDataLoader
from torch_geometric.sampler import BaseSampler, HeteroSamplerOutput, SamplerOutput
from torch_geometric.transforms import RandomLinkSplit, ToUndirected

from pyg_jp import LinkPredictor
from pyg_jp.transforms import LinkSplit

RATES, RATED = ("user", "rates", "movie"), ("movie", "rated_by", "user")
TYPES = {"edge_types": RATES, "rev_edge_types": ("movie", "rev_rates", "user")}
USERS, MOVIES = 90, 60

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def pairs(index):
    return set(map(tuple, index.T.tolist()))


def stars():
    """Users give 4 or 5 stars to the films of their own third, and 0 to 2 to a few others."""
    same = torch.arange(USERS)[:, None] % 3 == torch.arange(MOVIES) % 3
    index = (torch.rand(same.shape) < torch.where(same, 0.6, 0.1)).nonzero().T
    index = index[:, torch.randperm(index.size(1))]
    count = (index.size(1),)
    return index, torch.randint(4, 6, count).where(same[*index], torch.randint(3, count))


def movie_lens():
    data = HeteroData(movie={"x": torch.rand(MOVIES, 4)}, user={"num_nodes": USERS})
    data[RATES].edge_index, data[RATES].edge_label = stars()
    data[RATES].time = torch.randperm(data[RATES].num_edges)
    return data


def movie_lens_100k():
    data = HeteroData(movie={"x": torch.rand(MOVIES, 4)}, user={"x": torch.rand(USERS, 3)})
    index, rating = stars()
    rating, time = rating.clamp(min=1), torch.arange(len(rating) - 200)
    for key, edges in ((RATES, index[:, 200:]), (RATED, index[:, 200:].flip(0))):
        data[key].update({"edge_index": edges, "rating": rating[200:], "time": time})
    data[RATES].edge_label_index, data[RATES].edge_label = index[:, :200], rating[:200].float()
    return data


def ratings_of(predictor):
    table = predictor.links.to_frame()
    return dict(zip(zip(table.src, table.dst, strict=True), table.rating, strict=True))


def by_pair(index, values):
    return dict(zip(map(tuple, index.T.tolist()), values.tolist(), strict=True))


@pytest.mark.parametrize("options", [{}, {"rating_attr": "rating"}])
def test_movie_lens_100k_keeps_its_test_links(options):
    data = movie_lens_100k()
    with pytest.warns(UserWarning, match=r"200 labelled links.*split_role.*`evaluate`"):
        predictor = LinkPredictor(**options).fit(data)
    assert pairs(predictor.links.index) == pairs(data[RATES].edge_index)
    result = predictor.evaluate(data)
    assert result["links"] == 200 and result["recall@20"] > 0.7
    assert result["sign_auc"] > 0.9 and "Unused: rating" not in predictor.summary()
    assert "edge_rating" not in data[RATES] and data[RATES].edge_label.max() == 5


def test_held_out_labels_are_not_trained_on_whatever_val_is():
    _, _, test = RandomLinkSplit(is_undirected=True)(graphs.communities())
    for other in (None, test):
        with pytest.warns(UserWarning, match="Not training on"):
            predictor = LinkPredictor(steps=1).fit(test, other)
        assert predictor.links.num_links == test.num_edges // 2
    with pytest.warns(UserWarning, match="Not training on"):
        assert predictor.update(test).links.num_links == test.num_edges // 2


@pytest.mark.parametrize("split_labels", [False, True])
def test_training_parts_of_random_link_split(split_labels):
    options = {"is_undirected": True, "split_labels": split_labels}

    def trained(*parts):
        return 2 * LinkPredictor(steps=1).fit(*parts).links.num_links

    train, val, _ = RandomLinkSplit(**options)(graphs.communities())
    assert trained(train) == trained(train, val) == val.num_edges
    train, val, _ = RandomLinkSplit(disjoint_train_ratio=0.3, **options)(graphs.communities())
    with pytest.warns(UserWarning, match="disjoint_train_ratio"):
        assert trained(train) == train.num_edges
    assert trained(train, val) == val.num_edges
    train.split_role = "train"
    assert trained(train) == val.num_edges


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
        (("user", "to", "item"), range(1, 6), True),
        (RATES, [0, 1], False),
        (RATES, range(3), False),
        (RATES, range(20), False),
        (RATES, [[0.0, 5.0], [5.0, 1.0]], False),
        (("user", "to", "item"), range(6), False),
        (("user", "to", "item"), [1, 2, 3], False),
        (("plant", "generates", "product"), range(1, 6), False),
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


@pytest.mark.parametrize("ratio", [0.0, 0.3])
def test_a_default_fit_survives_labels_that_lost_their_ratings(ratio):
    split = RandomLinkSplit(100, 200, disjoint_train_ratio=ratio, edge_types=RATES)
    train, val, test = split(labelled(RATES, range(1, 6), "rating"))
    with pytest.warns(UserWarning, match="dropped the ratings"):
        predictor = LinkPredictor(steps=1).fit(train, val)
        assert predictor.evaluate(test)["links"] == 200
    assert predictor.links.signed and predictor.links.num_links == val.num_edges


def test_a_default_fit_survives_ratings_that_it_cannot_read():
    train, val, test = RandomLinkSplit(100, 200, disjoint_train_ratio=0.3, edge_types=RATES)(
        movie_lens()
    )
    with pytest.warns(UserWarning, match="look like stars"):
        assert LinkPredictor(steps=1).fit(train, val).evaluate(test)["links"] == 200
    for odd in (99.0, torch.nan):
        data = labelled(RATES, [1.0, 3.0, 5.0], "rating")
        data[RATES].rating[0] = odd
        with pytest.warns(UserWarning, match="Not reading `rating`"):
            assert "Unused: rating" in LinkPredictor(steps=1).fit(data).summary()


def test_amazon_book():
    index, rating = stars()
    index = index[:, rating > 3]
    data = HeteroData(user={"num_nodes": USERS}, book={"num_nodes": MOVIES})
    data["user", "rates", "book"].edge_index = index[:, 200:]
    data["book", "rated_by", "user"].edge_index = index[:, 200:].flip(0)
    data["user", "rates", "book"].edge_label_index = index[:, :200]
    predictor = LinkPredictor().fit(data)
    assert pairs(predictor.links.index) == pairs(index[:, 200:])
    assert predictor.evaluate(data)["recall@20"] > 0.9


def test_bitcoin_otc():
    index = ((torch.rand(120, 120) < 0.2) & ~torch.eye(120, dtype=torch.bool)).nonzero().T
    trust = torch.randint(1, 11, (index.size(1),)) * torch.where(index.sum(0) % 2 == 0, 1, -1)
    data = Data(edge_index=index, edge_attr=trust, num_nodes=120)
    options = {"directed": True, "weight_attr": "edge_attr"}
    assert LinkPredictor(steps=1, **options).fit(data).links.weight.equal(trust.float())
    train, val, test = LinkSplit(**options)(data)
    assert LinkPredictor(**options).fit(train, val).evaluate(test)["sign_auc"] > 0.9
    for train, val, _ in (LinkSplit(directed=True)(data), RandomLinkSplit()(data)):
        with pytest.raises(ValueError, match="dislikes would count as likes"):
            LinkPredictor(**options).fit(train, val)


@pytest.mark.parametrize("split", [RandomLinkSplit(is_undirected=True), LinkSplit()])
def test_planetoid(split):
    masks = {f"{part}_mask": torch.rand(163) < 0.3 for part in ("train", "val", "test")}
    edges = graphs.communities().edge_index  # As in CiteSeer, some nodes have no link.
    data = Data(x=torch.rand(163, 8), edge_index=edges, y=torch.arange(163) // 40, **masks)
    train, val, test = split(data)
    predictor = LinkPredictor().fit(train, val)
    assert len(predictor.ids[0]) == 163
    assert predictor.evaluate(test, non_links=200)["auc"] > 0.7


def test_nodes_are_counted_as_pyg_counts_them():
    edges = graphs.communities().edge_index
    hetero = HeteroData(user={"node_id": torch.arange(100)}, movie={"node_id": torch.arange(70)})
    hetero[RATES].edge_index = stars()[0]
    for data, split, sizes in (
        (hetero, RandomLinkSplit(edge_types=RATES), (100, 70)),
        (Data(edge_index=edges, node_id=torch.arange(170)), LinkSplit(), (170, 170)),
        (Data(edge_index=EdgeIndex(edges, sparse_size=(170, 170))), LinkSplit(), (170, 170)),
    ):
        train, val, test = split(data)
        predictor = LinkPredictor(steps=1).fit(train, val)
        assert tuple(map(len, predictor.ids)) == sizes
        assert predictor.evaluate(test)["links"] > 50


def stream(src, dst):
    return TemporalData(src, dst, torch.arange(len(src)), torch.rand(len(src), 4))


def known_pairs(predictor):
    return set(predictor.links.to_frame().iloc[:, :2].itertuples(index=False, name=None))


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("kinds", [1, 2])
def test_temporal_data(kinds, directed):
    index, rating = stars()
    src, dst = index[:, rating > 3] + torch.tensor([[0], [USERS]])  # JODIE's one range of nodes.
    if kinds == 1:
        src[0], dst[0] = 0, 1
    data = stream(src, dst)
    train, val, test = data.train_val_test_split(0.1, 0.1)
    predictor = LinkPredictor(directed=directed).fit(train, val)
    assert (predictor.links.kind == "bipartite") == (kinds == 2 and not directed)
    assert known_pairs(predictor) == pairs(train.edge_index)
    assert predictor.evaluate(test)["recall@20"] > 0.5
    for batch in TemporalDataLoader(val, batch_size=60):  # Its `n_id` translates nothing.
        predictor.update(batch)
    assert known_pairs(predictor) == pairs(train.edge_index) | pairs(val.edge_index)
    assert known_pairs(predictor.remove(val)) == pairs(train.edge_index)
    before, _, after = LinkSplit(0, 50, by="time", directed=directed)(data)
    predictor = LinkPredictor(directed=directed, steps=1).fit(before)
    assert known_pairs(predictor) == pairs(data[:-50].edge_index)
    assert predictor.evaluate(after)["links"] == 50


def test_a_stream_of_users_and_items_recommends_only_items():
    events = stream(torch.tensor([0, 0, 1, 1, 2]), torch.tensor([3, 4, 3, 5, 3]))
    lists = LinkPredictor().fit(events).recommend()
    assert set(zip(lists.src, lists.dst, strict=True)) == {(0, 5), (1, 4), (2, 4), (2, 5)}


def test_a_stream_that_turns_out_to_have_one_kind_is_refused():
    events = stream(torch.tensor([0, 1, 2, 3]), torch.tensor([2, 3, 1, 2]))
    for later in (events[2:], events[2:3]):
        with pytest.raises(ValueError, match="at both ends"):
            LinkPredictor(steps=1).fit(events[:2]).update(later)
    predictor = LinkPredictor(steps=1, directed=True).fit(events[:2]).update(events[2:])
    assert known_pairs(predictor) == pairs(events.edge_index)


@pytest.mark.parametrize("key", ["x", "node_id"])
def test_a_subgraph_without_n_id_is_refused(key):
    data = graphs.communities()
    data[key] = torch.rand(160, 2) if key == "x" else torch.arange(160)
    predictor = LinkPredictor(steps=1).fit(data)
    known = known_pairs(predictor)
    for change in (predictor.update, predictor.remove):
        with pytest.raises(ValueError, match="Set `n_id`"):
            change(next(iter(RandomNodeLoader(data, num_parts=2, shuffle=True))))
    data.n_id = torch.arange(160)
    predictor.update(next(iter(RandomNodeLoader(data, num_parts=2, shuffle=True))))
    assert known_pairs(predictor) == known


def test_the_features_of_a_batch_reach_their_nodes():
    data = graphs.communities()
    data.x, none = torch.eye(4).repeat_interleave(40, 0), data.edge_index[:, :0]
    new = torch.eye(4)[[1, 3]]
    whole = Data(torch.cat([data.x, new]), none)
    batch = Data(new[[1, 0, 1]], none, n_id=torch.tensor([161, 160, 161]))
    ours, theirs = (LinkPredictor().fit(data).update(one) for one in (batch, whole))
    assert ours.recommend([160, 161]).equals(theirs.recommend([160, 161]))
    assert (ours.recommend([160, 161], k=3).dst // 40).tolist() == [1, 1, 1, 3, 3, 3]


def test_thumbs_in_the_labels_of_a_split_are_not_taken_for_likes():
    data = movie_lens()
    data[RATES].edge_label = (data[RATES].edge_label > 3).long()
    train, _, test = RandomLinkSplit(neg_sampling_ratio=0, **TYPES)(ToUndirected()(data))
    with pytest.raises(ValueError, match="rating_attr='edge_label'"):
        LinkPredictor().fit(train)
    assert LinkPredictor(rating_attr="edge_label").fit(train).evaluate(test)["sign_auc"] > 0.9


def test_a_split_that_ignored_the_reverse_edges_is_not_told_to_be_directed():
    with pytest.raises(ValueError, match=r"is_undirected=True.* Only if .*directed=True"):
        LinkPredictor().fit(RandomLinkSplit()(graphs.communities())[0])


class Incoming(BaseSampler):
    """The edges that end in the seeds. PyG's own samplers need pyg-lib, but its loaders do not."""

    def __init__(self, edges, twice=False):
        self.edges, self.twice = edges, twice

    def around(self, seeds, metadata):
        edge = torch.isin(self.edges[1], seeds).nonzero().flatten().repeat(1 + self.twice)
        node = torch.cat([self.edges[0, edge], seeds]).unique().flip(0)
        local = torch.zeros(int(node.max()) + 1).long().scatter(0, node, torch.arange(len(node)))
        return SamplerOutput(node, *local[self.edges[:, edge]], edge, metadata=metadata(local))

    def sample_from_nodes(self, index):
        return self.around(index.node, lambda local: (index.input_id, None))

    def sample_from_edges(self, index, neg_sampling=None):
        seeds = torch.stack([index.row, index.col])
        return self.around(
            seeds.flatten(), lambda local: (index.input_id, local[seeds], index.label, None)
        )


@pytest.mark.parametrize("twice", [False, True])
def test_a_batch_of_nodes_is_translated(twice):
    data = graphs.communities()
    data.x, data.edge_weight = torch.rand(160, 2), 1.0 + data.edge_index.sum(0)
    train, _, test = LinkSplit()(data)
    sampler = Incoming(train.edge_index, twice)
    batch = next(iter(NodeLoader(train, sampler, torch.arange(120, 160), batch_size=40)))
    real = batch.n_id[batch.edge_index]
    predictor = LinkPredictor(steps=1).fit(batch)
    assert pairs(predictor.links.index) == pairs(real.sort(0).values)
    assert predictor.links.weight.equal(1.0 + predictor.links.index.sum(0))
    assert predictor.evaluate(test)["links"] == test.edge_label.numel()


def test_a_batch_of_links_is_measured_as_the_whole_split_is():
    train, _, test = LinkSplit(0, 20)(graphs.communities())
    labels = {"edge_label_index": test.edge_label_index, "edge_label": test.edge_label}
    batch = next(iter(LinkLoader(test, Incoming(test.edge_index), **labels, batch_size=20)))
    predictor = LinkPredictor().fit(train)
    assert predictor.evaluate(batch) == predictor.evaluate(test)


@pytest.mark.parametrize("ids", [False, True])
def test_a_batch_adds_no_false_links(ids):
    data = HeteroData(user={"num_nodes": USERS}, movie={"num_nodes": MOVIES})
    data[RATES].edge_index = edges = stars()[0]
    if ids:
        data["user"].ids = 1000 + torch.arange(USERS)

    class Latest(Incoming):
        def sample_from_nodes(self, index):
            (users, row), (movies, col) = (e.unique(return_inverse=True) for e in edges[:, :30])
            parts = ({RATES: part} for part in (row, col, torch.arange(30)))
            nodes = {"user": users, "movie": movies}
            return HeteroSamplerOutput(nodes, *parts, metadata=(index.input_id, None))

    batch, old = next(iter(NodeLoader(data, Latest(edges), "user"))), data.clone()
    old[RATES].edge_index = edges[:, 30:]
    assert pairs(LinkPredictor(steps=1).fit(old).update(batch).links.index) == pairs(edges)


def test_an_absurd_index_gets_one_refusal():
    data = Data(edge_index=torch.tensor([[0, 2**40], [2**40, 0]]))
    fitted = LinkPredictor(steps=1).fit(graphs.communities())
    for call in (LinkPredictor().fit, fitted.update, fitted.evaluate, LinkSplit()):
        with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB.*`ids`"):
            call(data)
