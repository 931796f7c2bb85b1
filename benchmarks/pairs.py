"""Cora and CiteSeer: our Hits@100, the terms in a GCN, and the layer in an encoder."""

import runpy
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd
import torch
import torch.nn.functional as F
from common import parser, show, timed
from graphs import citations
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv, LGConv
from torch_geometric.utils import add_self_loops

from pyg_jp import LinkPredictor, PropagationConv
from pyg_jp.transforms import AddPairFeatures, LinkSplit

EXAMPLE = Path(__file__).parents[1] / "examples" / "pair_features.py"
#: Each layer's settings, of which the validation links choose one.
LAYERS = {
    "PropagationConv": [[partial(PropagationConv, lr=lr)] for lr in (0.25, 0.5, 1)],
    "LGConv": [[LGConv] * depth for depth in (1, 2, 3)],
    "LGConv with self-loops": [[LGConv] * depth for depth in (1, 2, 3)],
    "GCNConv": [[partial(GCNConv, 64, 64)] * depth for depth in (1, 2, 3)],
}


def hits(data: Data, seed: int) -> dict[str, float]:
    train, val, test = LinkSplit(0.1, 0.2, seed=seed, neg_sampling_ratio=1.0)(data)
    seconds, predictor = timed(lambda: LinkPredictor(seed=seed).fit(train, val))
    result = predictor.evaluate(test, 100)
    linked = predictor.links.linked()[0][test.edge_label_index].all(0)
    scores = predictor.score(*test.edge_label_index[:, linked])
    among_linked = roc_auc_score(test.edge_label[linked], scores)
    figures = {"Hits@100": result["hits@100"], "AUC": result["auc"], "seconds": seconds}
    return figures | {"AUC among linked nodes": among_linked}


def terms(data: Data, seed: int) -> dict[str, float]:
    example = runpy.run_path(str(EXAMPLE))
    parts = LinkSplit(0.05, 0.1, seed=seed, neg_sampling_ratio=1.0)(data)
    parts = AddPairFeatures(seed=seed)(*parts)
    grid = product((32, 128), (0.003, 0.01))
    tuned = max((example["with_gcn"](*parts, False, *one) for one in grid), key=lambda auc: auc[1])
    train, _, test = example["with_gcn"](*parts, terms=True)
    figures = {"tuned GCN": tuned[2], "with terms": test, "with terms, training links": train}
    return figures | {"trees": example["with_trees"](*parts)[2]}


def layers(data: Data, seed: int) -> dict[str, float]:
    parts = LinkSplit(0.05, 0.1, seed=seed, neg_sampling_ratio=1.0)(data)
    links, figures = parts[0].edge_index, {}
    for name, settings in LAYERS.items():
        edges = add_self_loops(links)[0] if "self-loops" in name else links
        figures[name] = max(encoder_auc([new() for new in one], edges, *parts) for one in settings)[
            1
        ]
    return figures


def encoder_auc(convs: list, edges: torch.Tensor, train: Data, *held: Data) -> list[float]:
    """On validation and test links, at the best epoch. The score is a cosine."""
    linear = torch.nn.Linear(train.num_features, 64, bias=False)
    optimizer = torch.optim.Adam(torch.nn.ModuleList([linear, *convs]).parameters(), 0.01)
    x, links, best = train.x.to_sparse(), train.edge_label_index[:, train.edge_label > 0], [0.0]
    for epoch in range(60):
        z = F.normalize(torch.sparse.mm(x, linear.weight.T))
        for conv in convs:
            z = conv(z, edges)
        z = F.normalize(z)

        def score(pairs: torch.Tensor) -> torch.Tensor:
            return 5 * z[pairs].prod(0).sum(1)

        if epoch % 3 == 0:
            aucs = [roc_auc_score(p.edge_label, score(p.edge_label_index).detach()) for p in held]
            best = max(best, aucs)
        optimizer.zero_grad()
        drawn = torch.randint(len(z), links.shape)
        (F.softplus(-score(links)) + F.softplus(score(drawn))).mean().backward()
        optimizer.step()
    return best


PARTS = {"hits": hits, "terms": terms, "layers": layers}

if __name__ == "__main__":
    options = parser(__doc__, PARTS).parse_args()
    torch.manual_seed(0)
    graphs = {name: citations(name, options.root) for name in ("Cora", "CiteSeer")}
    for part in options.only:
        runs = {n: pd.DataFrame([PARTS[part](g, s) for s in range(3)]) for n, g in graphs.items()}
        show(part, pd.DataFrame({name: table.mean() for name, table in runs.items()}))
