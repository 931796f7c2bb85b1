"""The AUC for the sign of held-out links on Bitcoin Alpha, beside PyG's SignedGCN."""

from pathlib import Path

import pandas as pd
import torch
from common import parser, show
from sklearn.metrics import roc_auc_score
from torch_geometric import seed_everything
from torch_geometric.data import Data
from torch_geometric.nn import SignedGCN

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.transforms import LinkSplit


def signed(root: Path) -> pd.DataFrame:
    """Directed, with reciprocal pairs kept together."""
    data, rows = read_edges(root / "bitcoin/soc-sign-bitcoinalpha.csv", weight=2, directed=True), []
    for seed in range(3):
        split = LinkSplit(0.1, 0.2, seed=seed, directed=True, keep_reciprocal=True)
        train, val, test = split(data)
        ours = LinkPredictor(seed=seed, directed=True).fit(train).evaluate(test)["sign_auc"]
        rows.append({"ours": ours, "SignedGCN": signed_gcn(train, val, test, seed)})
    return pd.DataFrame(rows).agg(["mean", "std"])


def signed_gcn(train: Data, val: Data, test: Data, seed: int) -> float:
    """As PyG's example trains it, for 200 epochs, and read at its best validation epoch."""
    seed_everything(seed)
    pos, neg = (train.edge_index[:, sign * train.edge_weight > 0] for sign in (1, -1))
    model, readings = SignedGCN(64, 64, num_layers=2, lamb=5), []
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    x = model.create_spectral_features(pos, neg, train.num_nodes)

    @torch.no_grad()
    def auc(split: Data) -> float:
        log_chances = model.discriminate(model(x, pos, neg), split.edge_label_index)
        return roc_auc_score(split.edge_label_weight > 0, log_chances[:, 0] - log_chances[:, 1])

    for epoch in range(1, 201):
        optimizer.zero_grad()
        model.loss(model(x, pos, neg), pos, neg).backward()
        optimizer.step()
        if epoch % 10 == 0:
            readings.append((auc(val), auc(test)))
    return max(readings, key=lambda reading: reading[0])[1]


if __name__ == "__main__":
    show("Sign AUC", signed(Path(parser(__doc__).parse_args().root)))
