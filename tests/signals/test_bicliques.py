import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.metrics import roc_auc_score
from torch.testing import assert_close
from torch_geometric.data import Data

from pyg_jp import LinkPredictor
from pyg_jp.signals.bicliques import Bicliques
from pyg_jp.transforms import LinkSplit


def test_a_step_is_autograds_gradient():
    generator, signal = torch.Generator().manual_seed(0), Bicliques()
    own, other = (torch.rand(n, 5, generator=generator, dtype=torch.float64) for n in (30, 30))
    linked = (torch.rand(30, 30, generator=generator) < 0.3).fill_diagonal_(False)
    rates = own.requires_grad_() @ other.T
    of_links = -torch.log(1 - torch.exp(-rates - signal.background))
    of_others = -signal.neg_weight * torch.log(0.2 + 0.8 * torch.exp(-rates))
    losses = of_links.where(linked, of_others) * (1 - torch.eye(30))
    (expected,) = torch.autograd.grad(losses.sum(), own)
    likes = sp.csr_array(linked.numpy())
    assert_close(signal.gradient(own.detach(), other, likes, 0.2, one_kind=True), expected)


def test_it_finds_planted_bicliques_also_for_a_history():
    left, right = np.random.default_rng(0).random((2, 200, 12)) < 0.12
    linked = (left @ right.T) | (right @ left.T)
    np.fill_diagonal(linked, False)
    data = Data(edge_index=torch.tensor(np.argwhere(linked).T), num_nodes=200)
    train, _, test = LinkSplit(0, 0.2, neg_sampling_ratio=1.0)(data)
    predictor = LinkPredictor(signals="bicliques").fit(train)
    assert predictor.evaluate(test)["auc"] > 0.99
    assert predictor.num_parameters == 200 * 2 * 26

    node = linked.sum(1).argsort()[100]
    others = predictor.recommend(history=np.flatnonzero(linked[node])[::2], k=200)
    assert roc_auc_score(linked[node, others.dst], others.score) > 0.95


def test_too_many_pairs_are_refused():
    data = Data(edge_index=torch.tensor([[0, 1], [1, 0]]), num_nodes=30_000)
    with pytest.raises(ValueError, match="leave it out of `signals`"):
        LinkPredictor(signals="bicliques").fit(data)
