"""Features as vectors that can be compared, whatever the units of their columns."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from pyg_jp.ops.csr import strongest

Vectors: TypeAlias = sp.csr_array | np.ndarray

#: With fewer samples, features cannot be tested, and are trusted.
TESTABLE = 100


class Units(NamedTuple):
    """How the columns of some nodes' features are put on one scale."""

    #: A column that most nodes have is a measurement. Centring it at most doubles its entries.
    is_measured: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    #: Any other is a word, and is weighed by TF-IDF.
    is_word: np.ndarray
    weight: np.ndarray

    @staticmethod
    def of(features: sp.csr_array, least_nodes: int) -> "Units":
        """Without the words that fewer than `least_nodes` have."""
        x = sp.csc_array(features, dtype=np.float64)
        size, count = x.shape[0], np.diff(x.indptr)
        is_measured = count > size / 2
        numbers = np.ma.masked_invalid(_numbers(x, is_measured))
        varies = np.ma.filled(numbers.max(0) > numbers.min(0), False)
        spread = np.where(varies, numbers.std(0), np.inf)
        is_word = ~is_measured & (count >= least_nodes)
        rarity = 1 + np.log((1 + size) / (1 + count[is_word]))
        weight = rarity * count[is_word] / abs(_roots(x, is_word)).sum(0).clip(1e-30)
        return Units(is_measured, np.ma.filled(numbers.mean(0), 0), spread, is_word, weight)

    def scaled(self, features: sp.csr_array) -> sp.csr_array:
        """An unknown number counts as the mean."""
        x = sp.csc_array(features, dtype=np.float64)
        numbers = np.nan_to_num((_numbers(x, self.is_measured) - self.mean) / self.spread)
        words = _roots(x, self.is_word).multiply(self.weight)
        columns = [words, sp.csc_array(numbers), sp.csc_array((x.shape[0], 1))]
        return sp.hstack(columns, "csr", np.float32)


def vectors_of(features: sp.csr_array, max_entries: int, width: float) -> Vectors:
    """Rows of length 1, or 0 for a node without features. Dense only if the features nearly are."""
    x = Units.of(features, least_nodes=2).scaled(features)  # A single node's word matches nothing.
    size = x.shape[0]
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


def _numbers(x: sp.csc_array, columns: np.ndarray) -> np.ndarray:
    """With NaN for a node without any features."""
    numbers = x[:, columns].toarray()
    numbers[np.bincount(x.indices, minlength=len(numbers)) == 0] = np.nan
    return numbers


def _roots(x: sp.csc_array, columns: np.ndarray) -> sp.csc_array:
    words = x[:, columns]
    counts = np.nan_to_num(words.data)
    words.data = np.sign(counts) * abs(counts) ** 0.5
    return words
