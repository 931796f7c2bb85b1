import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyg_jp.ops import csr, csr_kernels, csr_torch, jit

SEEDS = st.integers(0, 999)


@pytest.fixture(params=["one piece", "threads", "torch"], scope="module")
def device(request, three_threads):
    """The keywords that choose each way to compute. The GPU's code runs on the CPU here."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "threads":
            patch.setattr(jit, "PIECE", 5)
        if request.param == "torch":
            patch.setattr(csr, "_compiled_for", lambda device: False)
            patch.setattr(csr_torch, "CHUNK", 40)
        gpu = request.param == "torch" and torch.cuda.is_available()
        yield torch.device("cuda" if gpu else "cpu")


def whole_numbers(rng, height, width):
    """Sums of these are exact, and they tie and cancel. Rows range from empty to full."""
    present = rng.random((height, width)) < rng.random((height, 1)) ** 2
    return (rng.integers(-2, 4, (height, width)) * present).astype(np.float32)


def sparse(dense, rng):
    """With either type of index, and read-only, as a mapped checkpoint's arrays are."""
    x, dtype = sp.csr_array(dense), rng.choice([np.int32, np.int64])
    x.indptr, x.indices = x.indptr.astype(dtype), x.indices.astype(dtype)
    x.data.flags.writeable = bool(rng.integers(2))
    return x


def largest(dense, sizes, count):
    order = np.argsort(-np.where(dense != 0, sizes, -np.inf), axis=1, kind="stable")
    return dense * (order.argsort(1) < count)


@given(seed=SEEDS, count=st.sampled_from([0, 1, 4, 25, 10**12]), hide=st.booleans())
def test_strongest_products_equal_the_dense_ones(device, seed, count, hide):
    rng = np.random.default_rng(seed)
    a, b = whole_numbers(rng, seed % 13, 9), whole_numbers(rng, 9, 60)
    hidden = (rng.random((len(a), 60)) < 0.3) & hide
    mask = sparse(hidden, rng) if hide else None
    ours = csr.strongest_products(sparse(a, rng), sparse(b, rng), count, mask, device)
    shown = a @ b * ~hidden
    expected = largest(shown, shown, count)
    assert np.array_equal(ours.toarray(), expected)
    assert ours.nnz == np.count_nonzero(expected)


@given(seed=SEEDS)
def test_products_at_equal_the_dense_ones(device, seed):
    rng = np.random.default_rng(seed)
    a, b = whole_numbers(rng, seed % 13, 9), whole_numbers(rng, 9, 20)
    columns = rng.integers(-1, 20, (len(a), seed % 7))
    ours = csr.products_at(sparse(a, rng), sparse(b, rng), columns, device)
    assert np.array_equal(ours, np.take_along_axis(a @ b, columns, 1) * (columns >= 0))


@given(seed=SEEDS)
def test_row_products_equal_the_dense_ones(device, seed):
    rng = np.random.default_rng(seed)
    a, b = whole_numbers(rng, 9, 30), whole_numbers(rng, 9, 30)
    i, j = rng.integers(9, size=(2, seed % 30))
    ours = csr.row_products(sparse(a, rng), sparse(b, rng), i, j, device)
    assert np.array_equal(ours, (a[i] * b[j]).sum(1))


def test_the_three_products_agree_on_values_of_any_size(device):
    rng = np.random.default_rng(0)
    a = sp.random_array((20, 50), density=0.4, rng=rng, dtype=np.float32).tocsr()
    b = sp.random_array((50, 900), density=0.3, rng=rng, dtype=np.float32).tocsr()
    b.data **= 12
    top = csr.strongest_products(a, b, 30, device=device)
    columns, values = top.indices.reshape(20, 30), top.data.reshape(20, 30)
    assert np.sort(values) == pytest.approx(np.sort((a @ b).toarray())[:, -30:], rel=1e-5)
    assert np.array_equal(csr.products_at(a, b, columns, device), values)
    pairs = csr.row_products(a, b.T.tocsr(), np.arange(20).repeat(30), top.indices, device)
    assert pairs == pytest.approx(top.data, rel=1e-5)


@given(seed=SEEDS, count=st.sampled_from([0, 1, 4, 99]))
def test_strongest_keeps_the_largest_sizes(seed, count):
    rng = np.random.default_rng(seed)
    x = whole_numbers(rng, 8, 30)
    assert np.array_equal(csr.strongest(sparse(x, rng), count).toarray(), largest(x, abs(x), count))


def test_offsets_beyond_32_bits_are_read_whole():
    a, work = sp.csr_array(np.ones((1, 2), np.float32)), np.empty(1, np.int64)
    ptr = np.array([0, 2**31 + 1, 2**33 + 5])
    csr_kernels.count_products(csr_kernels.parts(a), csr_kernels.words(ptr), work)
    assert work[0] == 2**33 + 5


def test_what_a_kernel_would_read_out_of_bounds_is_refused():
    x, wide = sp.eye_array(3, format="csr"), sp.eye_array(4, format="csr")
    with pytest.raises(ValueError, match="no product"):
        csr.strongest_products(wide, x, 1)
    with pytest.raises(ValueError, match="hidden"):
        csr.strongest_products(x, x, 1, wide)
    with pytest.raises(IndexError):
        csr.products_at(x, x, np.full((3, 1), 3))
    with pytest.raises(IndexError):
        csr.row_products(x, x, np.array([0]), np.array([-1]))
