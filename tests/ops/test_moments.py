import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyg_jp.ops.moments import covariance


@given(terms=st.integers(1, 9), samples=st.integers(2, 7), groups=st.integers(1, 150))
def test_covariance_is_the_sum_of_numpys_for_each_group(terms, samples, groups):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(5, size=(terms, samples, groups)), rng.random((samples, groups))
    means = (x * weights).sum(1) / weights.sum(0)
    each = [w.sum() * np.cov(x[..., g], aweights=w, ddof=0) for g, w in enumerate(weights.T)]
    expected = np.sum(each, axis=0).reshape(terms, terms)
    assert covariance(x, means, weights) == pytest.approx(expected, abs=1e-3)
