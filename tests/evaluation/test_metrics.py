import math

import graphs
import networkx as nx
import pytest
import torch
from torch_geometric.data import Data

from pyg_jp.data.hold_out import HeldOut
from pyg_jp.data.links import Links
from pyg_jp.data.nodes import Nodes
from pyg_jp.data.pyg.edges import links_of
from pyg_jp.datasets.ogb_loader import import_ogb
from pyg_jp.evaluation.baselines import BASELINES, Baseline
from pyg_jp.evaluation.metrics import pair_metrics, ranking_metrics
from pyg_jp.evaluation.report import Report
from pyg_jp.scorers.factors import Factors


def links(pairs, users=2, items=4):
    sides = Nodes("user", users), Nodes("item", items)
    return Links.merged("bipartite", *sides, torch.tensor(pairs).T)


def test_padding_is_no_hit():
    predicted, truth = torch.tensor([[0, 1], [0, -1]]), torch.tensor([[0, 1], [2, 1]])
    assert ranking_metrics(predicted, truth, 3, 2, ["recall"]) == {"recall@2": 0}


@pytest.mark.parametrize("k", [2, 50])
def test_precision_divides_by_k(k):
    result = ranking_metrics(torch.tensor([[1]]), torch.tensor([[0], [1]]), 3, k, ["precision"])
    assert result[f"precision@{k}"] == pytest.approx(1 / k)


def test_a_report_worked_out_by_hand():
    # A sigmoid would tie these. User 0 ranks 1, 2, 3 and user 1 ranks 0, 2, 3.
    model = Factors(torch.ones(2, 1), torch.tensor([[50.0], [40], [30], [20]]))
    known, held = links([(0, 0), (1, 1)]), links([(0, 2), (0, 3), (1, 0)])
    second = 1 / math.log2(3)
    assert Report(HeldOut(known, held), known, [2])(model) == pytest.approx(
        {
            "recall@2": (1 / 2 + 1) / 2,
            "precision@2": 1 / 2,
            "ndcg@2": (second / (1 + second) + 1) / 2,
            "map@2": (1 / 4 + 1) / 2,
            "hit_ratio@2": 1,
            "mrr@2": (1 / 2 + 1) / 2,
            "coverage@2": 3 / 4,
            "popularity@2": 1 / 2,
            "sources": 2,
            "known_sources": 2,
            "new_sources": 0,
            "links": 3,
            "cold_links": 2,
            "unknown_links": 0,
        }
    )


def test_hits_and_mrr_equal_ogbs_with_ties():
    rng, evaluator = torch.Generator().manual_seed(0), import_ogb().Evaluator
    pos, neg = (torch.randint(top, (90,), generator=rng).float() for top in (40, 30))
    ours = pair_metrics(pos, neg, 20)
    hits = evaluator("ogbl-ddi").eval({"y_pred_pos": pos, "y_pred_neg": neg})["hits@20"]
    mrr = evaluator("ogbl-citation2").eval({"y_pred_pos": pos, "y_pred_neg": neg.expand(90, 90)})
    assert (ours["hits@20"], ours["mrr"]) == pytest.approx((hits, float(mrr["mrr_list"].mean())))
    assert "hits@20" not in pair_metrics(pos, neg[:19], 20)


def test_baselines_equal_networkx(monkeypatch):
    monkeypatch.setattr("pyg_jp.evaluation.baselines.CHUNK", 1)
    graph = nx.karate_club_graph()
    pairs = list(nx.non_edges(graph))
    expected = {
        "common_neighbours": [len(nx.common_neighbors(graph, *pair)) for pair in pairs],
        "adamic_adar": [score for *_, score in nx.adamic_adar_index(graph, pairs)],
        "resource_allocation": [score for *_, score in nx.resource_allocation_index(graph, pairs)],
        "popularity": [(graph.degree[u] + 1) * graph.degree[v] for u, v in pairs],
    }
    src, dst = torch.tensor(pairs).T
    for name in BASELINES:
        baseline = Baseline(name, links_of(graphs.from_networkx(graph)))
        assert baseline.pairs(src, dst).tolist() == pytest.approx(expected[name])
        assert baseline.rows(torch.arange(34))[src, dst].tolist() == pytest.approx(expected[name])


def test_bipartite_baselines_count_paths_of_three_links():
    known = links([(0, 0), (1, 0), (1, 1), (1, 2)])  # 0 - item 0 - 1 - item 1, through degrees 2, 3
    scores = [Baseline(name, known).rows(torch.tensor([0]))[0, 1] for name in BASELINES[1:]]
    assert scores == pytest.approx([1, 1 / math.log(2) / math.log(3), 1 / 6])


def test_dislikes_are_no_paths():
    data = Data(edge_index=torch.tensor([[0, 1], [1, 2]]), edge_weight=torch.tensor([1.0, -1]))
    data.num_nodes = 3
    baseline = Baseline("common_neighbours", links_of(data, directed=True))
    assert baseline.pairs(torch.tensor([0]), torch.tensor([2])) == 0
