"""The network's kernels and its gradient, against torch and autograd."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from pyg_jp.model.batch import FOLDS, Batch
from pyg_jp.ops import jit
from pyg_jp.ops.perceptron import Perceptrons


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


def tracked(members):
    return [torch.tensor(one).double().requires_grad_() for one in members]


def outputs(first, last, skip, x):
    x = F.pad(torch.tensor(x).double(), (0, 0, 0, 1), value=1)
    return torch.einsum("mu,mur->mr", last, (first @ x).relu()) + skip @ x


def assert_same(ours, theirs):
    assert_close(torch.tensor(ours).double(), theirs.detach(), atol=1e-3, rtol=1e-4)


@given(
    count=st.integers(1, 3),
    units=st.integers(1, 18),
    terms=st.integers(1, 20),
    rows=st.integers(0, 200),
    piece=st.sampled_from([1, jit.PIECE]),
)
def test_kernels_equal_autograd(three_threads, count, units, terms, rows, piece):
    layers = (count, units, terms + 1), (count, units), (count, terms + 1)
    *layers, x, slopes, limits = normal(*layers, (terms, rows), (count, rows), (terms, 2))
    members, parameters, limits = Perceptrons(*layers), tracked(layers), np.sort(limits)
    (outputs(*parameters, x) * torch.tensor(slopes)).sum().backward()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jit, "PIECE", piece)
        assert_same(members.outputs(x), outputs(*parameters, x))
        held = x.clip(limits[:, :1], limits[:, 1:])
        assert_same(members.outputs(x, limits), outputs(*parameters, held))
        for ours, parameter in zip(members.gradient(x, slopes), parameters, strict=True):
            assert_same(ours, parameter.grad)


def test_other_terms_are_refused():
    *layers, x = normal((1, 4, 3), (1, 4), (1, 3), (5, 9))
    with pytest.raises(ValueError, match="expected 2 terms"):
        Perceptrons(*layers).outputs(x)


@pytest.mark.parametrize("rivals", [1, 2])
def test_a_batchs_gradient_is_that_of_its_loss(rivals):
    source = np.array([0, 0, 1, 2, 4, 4, 4])
    links, sources, negatives, across = len(source), 5, 6, 0.3
    rows = links * (1 + rivals) + negatives * sources
    shapes = (FOLDS, 5, 4), (FOLDS, 5), (FOLDS, 4), (3, rows), rows, (negatives, sources), links
    *layers, x, sums, log_counts, link_log_counts = normal(*shapes)
    share = (1 / np.bincount(source)[source]).astype(np.float32)
    batch = Batch(x, sums, log_counts, source, share, link_log_counts, focus=0)

    parameters, loss = tracked(layers), 0
    for member, scores in enumerate(torch.tensor(sums) + outputs(*parameters, x)):
        own, *others = scores[: -log_counts.size].view(-1, links)
        counted = scores[-log_counts.size :].view(log_counts.shape) + torch.tensor(log_counts)
        for link in np.flatnonzero(source % FOLDS != member):
            first = own[link] + link_log_counts[link]
            chances = torch.cat([first[None], counted[:, source[link]]]).log_softmax(0)
            loss -= share[link] / share.mean() * chances[0]
            loss -= across * sum(F.logsigmoid(own[link] - one[link]) for one in others)
    loss.backward()
    for ours, theirs in zip(batch.gradient(Perceptrons(*layers), across), parameters, strict=True):
        assert_same(ours, theirs.grad)
