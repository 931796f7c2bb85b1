"""The layer inside your own encoder, and the two-line change from a LightGCN loop.

Both run on generated graphs with four communities.
"""

import torch
import torch.nn.functional as F
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch_geometric import seed_everything
from torch_geometric.data import Data
from torch_geometric.nn import LightGCN
from torch_geometric.transforms import RandomLinkSplit
from torch_geometric.utils import negative_sampling, stochastic_blockmodel_graph

from pyg_jp import JustPropagate, PropagationConv


class Encoder(torch.nn.Module):
    """Turns features into embeddings, then lets one training step of LightGCN refine them."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(in_channels, out_channels)
        self.conv = PropagationConv("lightgcn", num_layers=2, lr=1.0)

    def forward(self, x: Tensor, edge_index: Tensor, neg_edge_index: Tensor) -> Tensor:
        return self.conv(self.linear(x), edge_index, neg_edge_index)


def with_features(train: Data, test: Data) -> Tensor:
    encoder = Encoder(train.num_features, 16)
    optimizer = torch.optim.Adam(encoder.parameters(), lr=0.02)
    negatives = negative_sampling(train.edge_index, train.num_nodes, train.num_edges // 2)

    def scores(pairs: Tensor) -> Tensor:
        z = encoder(train.x, train.edge_index, negatives)
        return (z[pairs[0]] * z[pairs[1]]).sum(dim=-1)

    for _ in range(60):
        optimizer.zero_grad()
        loss = F.binary_cross_entropy_with_logits(scores(train.edge_label_index), train.edge_label)
        loss.backward()  # Through the layer, like any other.
        optimizer.step()
    return scores(test.edge_label_index)


def with_backpropagation(train: Data, test: Data) -> Tensor:
    model = LightGCN(train.num_nodes, 16, num_layers=3)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(30):
        optimizer.zero_grad()
        scores = model(train.edge_index, train.edge_label_index)
        model.link_pred_loss(scores, train.edge_label).backward()
        optimizer.step()
    return model(train.edge_index, test.edge_label_index)


def with_propagation(train: Data, test: Data) -> Tensor:
    model = JustPropagate(train.num_nodes, 16, num_layers=3)  # The first change.
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(30):
        model.step(train.edge_index, optimizer=optimizer)  # The second.
    return model(train.edge_index, test.edge_label_index)


def main() -> None:
    seed_everything(0)
    edge_index = stochastic_blockmodel_graph([100] * 4, torch.eye(4) * 0.1 + 0.003)
    hints = torch.eye(4).repeat_interleave(100, dim=0) + 0.5 * torch.randn(400, 4)
    split = RandomLinkSplit(num_val=0.0, num_test=0.2, is_undirected=True)
    train, _, test = split(Data(x=hints, edge_index=edge_index))
    print("Test AUC on a generated graph")
    for run in (with_features, with_backpropagation, with_propagation):
        print(f"{run.__name__:22} {roc_auc_score(test.edge_label, run(train, test).detach()):.3f}")


if __name__ == "__main__":
    main()
