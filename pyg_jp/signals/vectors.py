"""Features as vectors that can be compared, whatever the units of their columns."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from pyg_jp.ops.csr import strongest

Vectors: TypeAlias = sp.csr_array | np.ndarray

#: With fewer samples, features cannot be tested, and are trusted.
TESTABLE = 100


def vectors_of(features: sp.csr_array, max_entries: int, width: float) -> Vectors:
    """Rows of length 1, or 0 for a node without features. Dense only if the features nearly are."""
    x = sp.csc_array(features, dtype=np.float64)
    size, count = x.shape[0], np.diff(x.indptr)
    # A column that most nodes have is a measurement. Centring it at most doubles its entries.
    described = np.diff(features.indptr) > 0
    measured = count > size / 2
    numbers = _standardised(x[:, measured].toarray(), described)
    # Any other is a word. One that a single node has matches nothing.
    words = _tf_idf(x[:, ~measured & (count > 1)])
    x = sp.hstack([words, sp.csc_array(numbers), sp.csc_array((size, 1))], "csr", np.float32)
    if 4 * x.nnz >= size * x.shape[1]:
        return narrowed(normalize(x.toarray()), width)
    return normalize(strongest(x, max_entries))


def narrowed(x: Vectors, width: float) -> np.ndarray:
    """Dense, centred rows of length 1 and at most this wide."""
    if x.shape[1] > width:
        from sklearn.utils.extmath import randomized_svd

        x = x @ randomized_svd(x, width, n_iter=2, random_state=0)[2].T
    dense = x if isinstance(x, np.ndarray) else x.toarray()
    return normalize((dense - dense.mean(0)) * dense.any(1, keepdims=True))


def normalize(x: Any) -> Any:
    """Dense or sparse rows, scaled to length 1."""
    from sklearn import preprocessing

    return preprocessing.normalize(x)


def padded(x: Vectors, size: int) -> Vectors:
    """With rows of zeros for new nodes."""
    extra = size - x.shape[0]
    if extra == 0:
        return x
    if isinstance(x, np.ndarray):
        return np.pad(x, ((0, extra), (0, 0)))
    return sp.csr_array(
        (x.data, x.indices, np.pad(x.indptr, (0, extra), "edge")), (size, x.shape[1])
    )


def is_clearly_positive(values: np.ndarray) -> bool:
    """Whether the mean is three standard errors above 0."""
    return bool(values.mean() > 3 * values.std() / len(values) ** 0.5)


def _standardised(numbers: np.ndarray, described: np.ndarray) -> np.ndarray:
    """With a mean of 0 and a spread of 1. An unknown number, which is NaN, counts as the mean."""
    known = described[:, None] & ~np.isnan(numbers)
    masked = np.ma.array(numbers, mask=~known)
    varies = np.ma.filled(masked.max(0) > masked.min(0), False)
    spread = np.where(varies, masked.std(0), np.inf)
    return np.ma.filled((masked - masked.mean(0)) / spread, 0)


def _tf_idf(words: sp.csc_array) -> sp.sparray:
    """Of the counts' roots, with each column's counts scaled to a mean of 1."""
    counts = np.nan_to_num(words.data)
    words.data = np.sign(counts) * abs(counts) ** 0.5
    nodes = np.diff(words.indptr)
    rarity = 1 + np.log((1 + words.shape[0]) / (1 + nodes))
    return words.multiply(rarity * nodes / abs(words).sum(0).clip(1e-30))
