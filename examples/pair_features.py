"""The terms that describe a pair, as inputs to boosted trees and to the decoder of a GCN."""

import argparse

import torch
import torch.nn.functional as F
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import GCN, MLP

from pyg_jp.transforms import AddPairFeatures, LinkSplit


class Model(torch.nn.Module):
    """Without terms, it is a plain graph autoencoder."""

    def __init__(self, features: int, terms: int, width: int) -> None:
        super().__init__()
        self.encoder = GCN(features, 2 * width, 2, width)
        self.decoder = MLP([terms, 32, 1], norm=None) if terms else None

    def forward(self, data: Data) -> Tensor:
        src, dst = self.encoder(data.x, data.edge_index)[data.edge_label_index]
        score = (src * dst).sum(1)
        if self.decoder is None:
            return score
        # The encoder has seen the training links, so unbounded it would explain them all alone.
        return score.tanh() + self.decoder(data.edge_label_attr).squeeze(1)


def with_gcn(
    train: Data, val: Data, test: Data, terms: bool, width: int = 64, lr: float = 0.01
) -> list[float]:
    """The AUC on the three parts, at the epoch with the best one on validation links."""
    model = Model(train.num_features, train.edge_label_attr.size(1) * terms, width)
    optimizer, best = torch.optim.Adam(model.parameters(), lr), [0.0] * 3
    for epoch in range(100):
        batch = train if terms else with_new_negatives(train)
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(model(batch), batch.edge_label).backward()
        optimizer.step()
        if epoch % 5 == 4:
            with torch.no_grad():
                aucs = [roc_auc_score(part.edge_label, model(part)) for part in (train, val, test)]
            best = max(best, aucs, key=lambda one: one[1])
    return best


def with_new_negatives(train: Data) -> Data:
    drawn = torch.randint(train.num_nodes, train.edge_label_index.shape)
    index = train.edge_label_index.where(train.edge_label > 0, drawn)
    return Data(train.x, train.edge_index, edge_label_index=index, edge_label=train.edge_label)


def with_trees(train: Data, val: Data, test: Data) -> list[float]:
    trees = HistGradientBoostingClassifier(max_depth=3, max_iter=60)
    trees.fit(train.edge_label_attr, train.edge_label)
    parts = (train, val, test)
    return [roc_auc_score(p.edge_label, trees.decision_function(p.edge_label_attr)) for p in parts]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data", help="where data sets are kept")
    parser.add_argument("--dataset", default="Cora", choices=["Cora", "CiteSeer"])
    options = parser.parse_args(arguments)
    torch.manual_seed(0)
    data = Planetoid(options.root, options.dataset)[0]
    parts = AddPairFeatures()(*LinkSplit(0.05, 0.1, neg_sampling_ratio=1.0)(data))
    results = {
        "GCN": with_gcn(*parts, terms=False),
        "GCN with terms": with_gcn(*parts, terms=True),
        "trees on terms": with_trees(*parts),
    }
    for name, (train, _, test) in results.items():
        print(f"{name}: AUC {test:.3f} on test links, {train:.3f} on training links")


if __name__ == "__main__":
    main()
