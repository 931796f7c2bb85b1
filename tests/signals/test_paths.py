import graphs
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.ops import csr
from pyg_jp.scorers.mask import Mask
from pyg_jp.signals.paths import Paths


def term(data, name, **options):
    fitted = LinkPredictor(signals=["paths"], **options).fit(data).fitted
    return fitted.pipeline.terms[f"paths/{name}"].build(), fitted.links.like_matrix


def test_three_links_are_the_dense_filter():
    scorer, likes = term(graphs.tastes(), "three links")
    r = torch.tensor(likes.toarray())
    users, items = r.sum(1, keepdim=True), r.sum(0)
    similar = ((r * items**-0.6).T @ (r * users**-0.5 * items**-0.25)).fill_diagonal_(0) ** 1.5
    f = (r / users) @ (similar * items / (items @ similar) + 0.1 * torch.eye(len(items)))
    assert_close(scorer.rows(torch.arange(len(r))), (f / f[f > 0].mean()).log1p())


@pytest.mark.parametrize("neighbours", [20, 64])
def test_each_item_is_reached_as_often_as_it_is_liked(neighbours):
    scorer, likes = term(graphs.tastes(), "three links", neighbours=neighbours)
    reached = likes.sum(1) @ (scorer.left @ scorer.right)
    assert reached == pytest.approx((1 + Paths().own) * likes.sum(0), rel=1e-4)


def test_two_links_are_resource_allocation():
    graph = nx.karate_club_graph()
    scorer, _ = term(graphs.from_networkx(graph), "two links")
    u, v, expected = zip(*nx.resource_allocation_index(graph), strict=True)
    ours = scorer.pairs(torch.tensor(u), torch.tensor(v)).expm1() * float(scorer.unit)
    assert ours.tolist() == pytest.approx(expected, rel=1e-4)


def test_a_link_is_likely_to_be_returned():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(300, size=(900, 2)), columns=["a", "b"]).query("a != b")
    back = table[:700].rename(columns={"a": "b", "b": "a"})
    data = read_edges(pd.concat([table, back]), directed=True)
    predictor, rest = LinkPredictor(directed=True).fit(data), table[700:]
    lists = predictor.recommend(rest.b, k=5).groupby("src").dst.agg(set)
    assert np.mean([a in lists[b] for a, b in rest.to_numpy()]) > 0.95


@pytest.mark.parametrize("bipartite", [True, False])
def test_work_around_a_hub_stays_linear(bipartite, monkeypatch):
    """Counts the products behind the similar destinations, which a hub would square."""
    real, work = csr.strongest_products, []

    def counted(a, b, count, **options):
        work.append(int(np.diff(b.indptr)[a.tocsr().indices].sum()))
        return real(a, b, count)

    monkeypatch.setattr("pyg_jp.signals.paths.strongest_products", counted)
    monkeypatch.setitem(Paths.__init__.__kwdefaults__, "max_degree", 50)
    for size in (2000, 8000):
        pairs = np.random.default_rng(0).integers(1, size, size=(2 * size, 2))
        hub = np.stack([np.zeros(size - 1, int), np.arange(1, size)], 1)
        table = pd.DataFrame(np.concatenate([pairs[pairs[:, 0] != pairs[:, 1]], hub]))
        LinkPredictor(signals=["paths"]).fit(read_edges(table, bipartite=bipartite))
    assert work[-1] < 5.5 * work[0]


def test_the_products_for_a_gpu_give_the_same_lists(monkeypatch):
    data = graphs.tastes(users=1200, items=150)
    compiled = LinkPredictor(signals="paths").fit(data).recommend()
    monkeypatch.setattr("pyg_jp.ops.csr._compiled_for", lambda device: False)
    in_torch = LinkPredictor(signals="paths").fit(data).recommend()
    assert len(compiled.merge(in_torch, on=["src", "dst"])) > 0.99 * len(compiled)


@pytest.mark.parametrize("signals", ["auto", "embedding"])
def test_lists_from_candidates_are_those_from_scoring_everything(mirror, signals):
    lines = (mirror / "citeulike_t/users.dat").read_text().splitlines()
    rows = [(user, int(item)) for user, line in enumerate(lines) for item in line.split()[1:]]
    data = read_edges(pd.DataFrame(rows, columns=["user", "item"]))
    predictor = LinkPredictor(signals=signals, steps=12).fit(data)
    lists, users = predictor.recommend(k=20), torch.arange(len(lines))
    fitted = predictor.fitted
    mask = Mask.of(fitted.known.of(users), (len(users), fitted.links.dst.size))
    least = fitted.scorer.exact_top(users, 20, mask)[0][:, -1:]
    ours = torch.tensor(lists.score.to_numpy()).view(-1, 20)
    assert (ours >= least - 1e-4).float().mean() >= 0.99
    # With a network, `exact_top` takes a short cut of its own. Whole rows are too slow for all.
    some = users[::20]
    least = mask[some].top_k(fitted.scorer.rows, some, 20)[0][:, -1:]
    assert (ours[some] >= least - 1e-4).float().mean() >= 0.99
    assert predictor.score(lists.src, lists.dst).tolist() == pytest.approx(
        lists.score.tolist(), abs=1e-3
    )
