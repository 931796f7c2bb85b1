import threading

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from pyg_jp.ops.best import best
from pyg_jp.ops.threads import in_threads
from pyg_jp.ops.topk import score_rows, top_k

pytestmark = pytest.mark.usefixtures("three_threads")


def rng():
    return torch.Generator().manual_seed(0)


@given(
    height=st.integers(0, 90),
    width=st.integers(1, 3000),
    k=st.integers(1, 25),
    by_column=st.booleans(),
)
def test_top_k_equals_sorting_the_masked_matrix(height, width, k, by_column):
    scores = torch.randperm(height * width, generator=rng()).view(height, width).float()
    hidden = torch.rand(height, width, generator=rng()) < 0.3
    expected, place = scores.masked_fill(hidden, -torch.inf).sort(descending=True)

    def score(rows):
        return scores[rows].T.contiguous().T if by_column else scores[rows]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pyg_jp.ops.topk.CHUNK", 1)
        values, columns = top_k(score, torch.arange(height), width, k, hidden.nonzero().T)
    assert values.equal(expected[:, :k])
    assert columns.equal(place.masked_fill(expected.isinf(), -1)[:, :k])


@given(
    height=st.integers(1, 40),
    width=st.integers(1, 700),
    k=st.integers(1, 40),
    levels=st.sampled_from([1, 3, 1000]),
    rising=st.booleans(),
    by_column=st.booleans(),
)
def test_best_copes_with_ties_and_short_rows(height, width, k, levels, rising, by_column):
    scores = torch.randint(levels, (height, width), generator=rng()) - 1.0
    scores = scores.sort().values if rising else scores
    hidden = torch.rand(height, width, generator=rng()) < torch.linspace(0, 1, height)[:, None]
    scores, k = scores.masked_fill(hidden, -torch.inf), min(k, width)
    values, columns = best(scores.T.contiguous().T if by_column else scores, k)
    assert values.equal(scores.topk(k).values)
    for row, own, places in zip(scores, values, columns, strict=True):
        found = places[own.isfinite()]
        assert row[found].equal(own[own.isfinite()]) and len(found.unique()) == len(found)


@given(height=st.integers(0, 70), width=st.integers(0, 900), depth=st.integers(1, 70))
def test_score_rows_is_the_plain_product(height, width, depth):
    left, right = torch.randn(height + width, depth + 2, generator=rng()).split([height, width])
    left, right = left[:, :depth], right[:, :depth]
    with torch.autocast("cpu"):
        ours = score_rows(left, right)
    assert_close(ours, left @ right.T, atol=1e-4, rtol=1e-4)


def test_each_thread_keeps_to_one_core_and_the_caller_keeps_its_own():
    def work(piece):
        return piece, threading.get_ident(), torch.get_num_threads()

    pieces, threads, cores = zip(*in_threads(work, range(9)), strict=True)
    assert pieces == tuple(range(9)) and threading.get_ident() not in threads
    assert set(cores) == {1} and torch.get_num_threads() == 3


def test_an_error_in_a_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(in_threads(lambda piece: 1 / (piece - 5), range(9)))
