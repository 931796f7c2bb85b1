import graphs
import pandas as pd
import pytest
import torch
from graphs import taste_of
from hypothesis import given
from hypothesis import strategies as st

from pyg_jp import LinkPredictor, read_edges

PLAYS = graphs.plays()
ITEMS = sorted(set(PLAYS.item))


@pytest.fixture(scope="module")
def predictor():
    return LinkPredictor().fit(graphs.tastes())


@given(
    users=st.lists(st.sampled_from(sorted(set(PLAYS.user))), max_size=4),
    k=st.integers(1, 60),
    candidates=st.none() | st.lists(st.sampled_from(ITEMS)),
    exclude=st.none() | st.sets(st.sampled_from(ITEMS)),
)
def test_equals_sorting_the_allowed_scores(predictor, users, k, candidates, exclude):
    expected = []
    for user in users:
        allowed = set(ITEMS if candidates is None else candidates) - set(exclude or ())
        allowed = sorted(allowed - set(PLAYS.item[PLAYS.user == user]))
        order = predictor.score(user, allowed).argsort(descending=True)[:k]
        expected += [(user, allowed[place], rank) for rank, place in enumerate(order, 1)]
    table = predictor.recommend(users, k, candidates=candidates, exclude=exclude)
    assert list(zip(table.src, table.dst, table["rank"], strict=True)) == expected
    scores = predictor.score(table.src, table.dst).tolist()
    assert table.score.tolist() == pytest.approx(scores, abs=1e-5)


@pytest.mark.parametrize("kind", ["undirected", "directed", "signed"])
def test_never_a_known_link_or_the_node_itself(kind):
    make, options = graphs.KINDS[kind]
    data = make()
    table = LinkPredictor(steps=2, **options).fit(data).recommend(k=1000)
    offered = torch.zeros(data.num_nodes, data.num_nodes)
    offered[table.src.tolist(), table.dst.tolist()] += 1
    offered[data.edge_index[0], data.edge_index[1]] += 1
    assert offered.equal(1 - torch.eye(data.num_nodes))


def test_unknown_ids_are_named(predictor):
    for call in (
        lambda: predictor.recommend(["u1", "nobody"]),
        lambda: predictor.similar("nobody"),
        lambda: predictor.explain("u1", "nobody"),
        lambda: predictor.score("nobody", "i1"),
    ):
        with pytest.raises(KeyError, match="'nobody'"):
            call()


def test_similar_nodes_share_a_taste(predictor):
    for one, node_type in (("i4", None), ("u4", "user")):
        found = predictor.similar(one, k=8, node_type=node_type).dst
        assert (taste_of(found), {name[0] for name in found}) == ({1}, {one[0]})
        assert one not in set(found)
    with pytest.raises(KeyError, match="node_type='user'"):
        predictor.similar("u4")


@pytest.mark.parametrize("method", ["auto", "mf", "lightgcn"])
def test_fold_in_finds_the_taste_and_changes_nothing(method):
    predictor = LinkPredictor(method, steps=60).fit(graphs.tastes())
    before = predictor.recommend()
    table = predictor.recommend(history=["i2", "i5", "i8", "i11"], k=5, exclude="i14")
    assert taste_of(table.dst) == {2}
    assert not {"i2", "i5", "i8", "i11", "i14"} & set(table.dst)
    assert predictor.recommend().equals(before)


@pytest.mark.parametrize("seed", [0, 4, 12])
def test_fold_in_on_a_plain_graph(seed):
    """With these seeds, the network's whole correction would lead out of the community."""
    predictor = LinkPredictor(seed=seed).fit(graphs.communities())
    assert set(predictor.recommend(history=[41, 42, 43, 44]).dst // 40) == {1}


def test_update_takes_new_links_users_and_items():
    predictor = LinkPredictor().fit(graphs.tastes())
    old_users, old_items = predictor.ids
    first = predictor.recommend("u0", k=1).dst[0]
    new = [("u0", first), *(("u100", f"i{i}") for i in (1, 4, 7, 10))]
    new += [(f"u{u}", "i101") for u in (2, 5, 8, 11, 14)]
    predictor.update(read_edges(pd.DataFrame(new, columns=["user", "item"])))
    assert predictor.ids == ([*old_users, "u100"], [*old_items, "i101"])
    assert first not in set(predictor.recommend("u0", k=99).dst)
    assert taste_of(predictor.recommend("u0", k=3).dst) == {0}
    assert taste_of(predictor.recommend("u100", k=5).dst) == {1}
    assert taste_of(predictor.similar("i101", k=5).dst) == {2}


@pytest.mark.parametrize("kind", ["undirected", "directed", "signed"])
def test_update_without_steps_keeps_old_rows_in_place(kind):
    make, options = graphs.KINDS[kind]
    data = make()
    predictor, size = LinkPredictor(steps=5, **options).fit(data), data.num_nodes
    before = predictor.score(range(10), range(10, 20))
    apart = type(data)(edge_index=torch.tensor([[size, size + 1], [size + 1, size]]))
    apart.num_nodes = size + 2
    after = predictor.update(apart, steps=0).score(range(10), range(10, 20))
    # Two more nodes lower the odds of a like a little.
    torch.testing.assert_close(after, before, atol=1e-2, rtol=0)


def test_links_without_weights_join_a_weighted_model_as_typical_ones():
    predictor = LinkPredictor(steps=1).fit(read_edges(PLAYS.assign(n=500), weight="n"))
    predictor.update(read_edges(pd.DataFrame({"user": ["u100"], "item": ["i1"]})))
    assert set(predictor.links.weight.tolist()) == {500}


@pytest.mark.parametrize("kind", graphs.KINDS)
def test_contributions_sum_to_the_score(kind):
    make, options = graphs.KINDS[kind]
    predictor = LinkPredictor(**options).fit(make())
    for src, dst, _, score in predictor.recommend(predictor.ids[0][:5], k=2).itertuples(
        index=False
    ):
        parts = predictor.explain(src, dst).contribution
        assert parts.sum() == pytest.approx(score, abs=1e-4)


def test_one_contribution_for_each_known_link(predictor):
    table = predictor.explain("u0", "i3", None).query("signal == 'embedding'")
    assert sorted(table.via.dropna()) == sorted(PLAYS.item[PLAYS.user == "u0"])
    assert table.part[table.via.isna()].tolist() == ["own embedding"]


def test_a_model_without_layers_has_only_its_own_part():
    table = LinkPredictor("mf", steps=1).fit(graphs.tastes()).explain("u0", "i3")
    assert table.part.tolist() == ["own embedding"]


def test_an_update_in_the_other_direction_is_refused():
    table = pd.DataFrame({"fan": ["ann", "bo"], "idol": ["bo", "cy"]})
    predictor = LinkPredictor(steps=1, directed=True).fit(read_edges(table, directed=True))
    with pytest.raises(ValueError, match="from 'fan' to 'idol'"):
        predictor.update(read_edges(table[["idol", "fan"]], directed=True))
