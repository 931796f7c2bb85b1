import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData

from pyg_jp.data.pyg.edges import links_of

RATES = ("user", "rates", "item")


def index(*pairs):
    return torch.tensor(pairs, dtype=torch.long).view(-1, 2).T


def hetero(relations):
    return HeteroData({key: {"edge_index": value} for key, value in relations.items()})


def table(links):
    values = zip(links.weight.tolist(), links.time.tolist(), strict=True)
    return list(zip(map(tuple, links.index.T.tolist()), values, strict=True))


ROW = st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(-2, 2), st.integers(0, 9))


@pytest.mark.parametrize("directed", [True, False])
@given(rows=st.lists(ROW, max_size=30))
def test_merging_equals_a_dictionary(rows, directed):
    if not directed:
        rows = rows + [(v, u, w, t) for u, v, w, t in rows if u != v]
    merged = {}
    for u, v, w, t in rows:
        total, first = merged.get((u, v), (0, t))
        merged[u, v] = (total + w, min(first, t))
    expected = sorted((p, v) for p, v in merged.items() if directed or p[0] <= p[1])

    columns = torch.tensor(rows, dtype=torch.long).view(-1, 4).T
    before = columns.clone()
    data = Data(edge_index=columns[:2], edge_weight=columns[2, :, None], edge_time=columns[3])
    data.num_nodes = 4
    links = links_of(data, directed=directed)
    assert table(links) == expected
    assert table(links_of(links.to_data(), directed=directed)) == expected
    assert columns.equal(before)
    grid = torch.cartesian_prod(torch.arange(-1, 6), torch.arange(-1, 6))
    linked = [tuple(pair) in merged for pair in grid.tolist()]
    assert links.contains(grid.T).tolist() == linked


def test_repeats_without_weights_are_one_link():
    edges = EdgeIndex([[1, 0, 0, 2], [0, 1, 1, 2]])
    links = links_of(Data(edge_index=edges, time=torch.arange(6), num_nodes=6))
    assert links.index.T.tolist() == [[0, 1], [2, 2]]
    assert type(links.index) is torch.Tensor
    assert (links.weight, links.time, links.src.size) == (None, None, 6)


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({"edge_index": index((0, 1))}, "to_undirected.*directed=True"),
        ({"edge_index": index((0, 3), (3, 0))}, "index 3, out of range"),
        ({"edge_index": index((0, -1), (-1, 0))}, "index -1, out of range"),
        ({"edge_index": torch.zeros(3, 2).long()}, "shape"),
        ({"edge_index": torch.zeros(2, 2)}, "integers"),
        ({"edge_index": None}, "no `edge_index`"),
        ({"edge_weight": torch.tensor([1.0, 2.0])}, "different weights"),
        ({"edge_weight": torch.tensor([1.0, torch.nan])}, "NaN"),
        ({"edge_weight": torch.ones(3)}, "each of 2 links"),
        ({"ids": ["a", "b"]}, "3 nodes but 2 ids"),
    ],
)
def test_bad_graphs_are_refused(attrs, message):
    with pytest.raises(ValueError, match=message):
        links_of(Data(**{"edge_index": index((0, 1), (1, 0)), "num_nodes": 3} | attrs))


@pytest.mark.parametrize("reverse", [None, "rev_rates", "rated_by"])
def test_the_relation_and_node_counts_are_found(reverse):
    edges = index((1, 4), (0, 2))
    back = {("item", reverse, "user"): edges.flip(0, 1)} if reverse else {}
    data = hetero(back | {RATES: edges} if reverse == "rev_rates" else {RATES: edges} | back)
    links = links_of(data)
    assert (links.kind, links.src.name) == ("bipartite", "user")
    assert (links.src.size, links.dst.size) == (2, 5)
    assert links.index.T.tolist() == [[0, 2], [1, 4]]
    assert data.node_types == []


def test_unrelated_relations_need_a_choice():
    seen = ("item", "seen_by", "user")
    data = hetero({RATES: index((0, 1)), seen: index((1, 0), (2, 0))})
    with pytest.raises(ValueError, match="edge_type"):
        links_of(data)
    with pytest.raises(ValueError, match="must name one of"):
        links_of(data, edge_type=("user", "buys", "item"))
    assert links_of(data, edge_type=RATES).num_links == 1
    data[seen].edge_label_index = index((0, 0))
    assert links_of(data).src.name == "item"


def test_a_relation_within_one_type_is_a_plain_graph():
    links = links_of(hetero({("paper", "cites", "paper"): index((0, 1), (1, 0))}))
    assert links.kind == "undirected" and links.src is links.dst and links.num_links == 1
