import networkx as nx
import oracle
import pytest
import torch
import torch.nn.functional as F
from torch_geometric.utils import from_networkx

from pyg_jp import LinkPredictor
from pyg_jp.analysis import balance, reach, step_matrices


def unit_embedding(predictor):
    return F.normalize(torch.cat(predictor.get_embedding()))


@pytest.mark.parametrize("method", [*oracle.METHODS, oracle.CUSTOM])
def test_reach_on_a_path_follows_the_formula(method):
    _, _, b1, _, b2, *_ = oracle.constants(method, layers=3, window=5)
    predictor = LinkPredictor(method, steps=0).fit(from_networkx(nx.path_graph(40)))
    hops = [m * (2 * b1 + max(1, b2)) for m in (1, 2)]
    assert reach(predictor).to_dict("list") == {"hops": hops, "nodes": [h + 1 for h in hops]}


def test_reach_starts_from_the_users_id_and_finds_each_ring_of_neighbours():
    graph = nx.les_miserables_graph()
    data = from_networkx(nx.Graph(graph.edges))
    data.ids = list(nx.Graph(graph.edges))
    rings = [len(nx.ego_graph(graph, "Napoleon", radius)) for radius in (1, 2, 3)]
    predictor = LinkPredictor("mf", steps=1).fit(data)
    assert reach(predictor, "Napoleon", steps=3)["nodes"].tolist() == rings
    assert reach(predictor, "Valjean", negatives=True)["nodes"][1] > 1 + graph.degree["Valjean"]
    with pytest.raises(ValueError, match="give one src"):
        reach(predictor, ["Napoleon", "Valjean"])


def test_a_softmax_reaches_every_destination_at_once(splits):
    predictor = LinkPredictor(steps=1, num_layers=0).fit(splits[0])
    assert reach(predictor, negatives=True)["nodes"][1] == 1 + 60
    assert reach(predictor)["hops"].tolist() == [1, 2]


def test_balance_equals_the_means_over_all_paths(splits):
    start, trained = (LinkPredictor("mf", steps=n, lr=0.05).fit(splits[0]) for n in (0, 40))
    kernels, table = step_matrices(start), balance(trained, samples=50_000)
    signed = {"+": (kernels.k_pos > 0).float(), "-": (kernels.k_neg > 0).float()}
    before, after = (z @ z.T for z in map(unit_embedding, (start, trained)))
    for signs, row in table.iterrows():
        paths = (signed[signs[0]] @ signed[signs[2]]).fill_diagonal_(0)
        shuffled = torch.block_diag(
            *(
                b.sum(1, keepdim=True) * b.sum(0) / b.sum()
                for b in (paths[:45, :45], paths[45:, 45:])
            )
        ).fill_diagonal_(0)
        columns = {"before": (paths, before), "after": (paths, after), "random": (shuffled, after)}
        for column, (weight, cosine) in columns.items():
            mean = float((weight * cosine).sum() / weight.sum())
            assert row[column] == pytest.approx(mean, abs=0.01)


def test_without_kept_negatives_only_dislikes_are_enemies():
    graph = nx.cycle_graph(8)
    table = balance(LinkPredictor(steps=2).fit(from_networkx(graph)), samples=100)
    assert (table["paths"] > 0).tolist() == [True, False, False]
    assert table.loc["- -", "before":].isna().all()

    nx.set_edge_attributes(graph, 1.0, "edge_weight")
    graph.add_edges_from([(0, 3), (0, 5)], edge_weight=-1.0)
    predictor = LinkPredictor(steps=5, bias=False).fit(from_networkx(graph))
    z = unit_embedding(predictor)
    assert balance(predictor).loc["- -", "after"] == pytest.approx(float(z[3] @ z[5]), abs=1e-5)
