"""Features as rows that can be compared, and what they say of a node without links."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.data.features import Features
from pyg_jp.ops.csr import strongest

#: Entries in a sparse row. More gain nothing.
KEPT = 200
#: Of dense rows. On Cora, 64 loses 3% of recall, and 256 loses .007 of AUC.
WIDTH = 128
#: Of the map from features to embeddings. Penalties from 1 to 4 are within 3% of each other.
RIDGE, ITERATIONS = 2.0, 10
#: With fewer links or linked nodes, features cannot be tested, and are trusted.
TESTABLE = 100


@dataclass(frozen=True, eq=False)
class Vectors:
    features: Features
    #: Of length 1, or 0 for a node without features. Dense only if the features nearly are.
    rows: sp.csr_array | np.ndarray

    @cached_property
    def narrow(self) -> np.ndarray:
        return _narrowed(self.rows) if sp.issparse(self.rows) else self.rows


def vectors_of(features: Features) -> Vectors:
    """Rows in which no column's unit matters."""
    x = sp.csc_array(features.matrix, dtype=np.float64)
    size, count = x.shape[0], np.diff(x.indptr)
    # A column that most nodes have is a measurement. Centring it at most doubles its entries.
    measured = count > size / 2
    numbers, given = x[:, measured].toarray(), np.diff(features.matrix.indptr) > 0
    if given.any():
        spread = np.where(np.ptp(numbers[given], axis=0) > 0, numbers[given].std(0), np.inf)
        numbers = (numbers - numbers[given].mean(0)) / spread * given[:, None]
    # Any other is a word, and gets TF-IDF of its root. One that a single node has matches nothing.
    shared = ~measured & (count > 1)
    words, count = x[:, shared], count[shared]
    words.data = np.sign(words.data) * abs(words.data) ** 0.5
    words = words.multiply((1 + np.log((1 + size) / (1 + count))) * count / abs(words).sum(0))
    x = sp.hstack([words, sp.csc_array(numbers), sp.csc_array((size, 1))], "csr", np.float32)
    if 4 * x.nnz >= size * x.shape[1]:
        return Vectors(features, _narrowed(normalize(x.toarray())))
    return Vectors(features, normalize(strongest(x, KEPT)))


def imputed(rows: Tensor, linked: np.ndarray, new: np.ndarray, vectors: list[Vectors]) -> Tensor:
    """Gives each ``new`` node the direction that its features predict, at an ordinary length."""
    if not (new.any() and linked.any()):
        return rows
    x, result = _joined(vectors), rows.cpu().numpy().copy()
    mean = result[linked].mean(0)
    target = result[linked] - mean
    length = np.linalg.norm(target, axis=1).mean()
    result[new] = mean + length * normalize(x[new] @ _ridge(x[linked], target))
    return torch.from_numpy(result).to(rows.device)


def telling(rows: Tensor, known: np.ndarray, vectors: list[Vectors]) -> Tensor:
    """Whether features predict the rows of half of the ``known`` nodes, given the other half."""
    nodes = np.random.default_rng(0).permutation(np.flatnonzero(known))
    if len(nodes) < TESTABLE:
        return torch.tensor(True)
    x, y = _joined(vectors)[nodes], rows.cpu().numpy()[nodes]
    taught, asked = (part - part.mean(0) for part in (y[::2], y[1::2]))
    guess = x[1::2] @ _ridge(x[::2], taught)
    cosines = (normalize(guess - guess.mean(0)) * normalize(asked)).sum(1)
    return torch.tensor(bool(cosines.mean() > 3 * cosines.std() / len(cosines) ** 0.5))


def normalize(x: Any) -> Any:
    """Dense or sparse rows, scaled to length 1."""
    from sklearn import preprocessing

    return preprocessing.normalize(x)


def _joined(vectors: list[Vectors]) -> sp.csr_array:
    return normalize(sp.hstack([sp.csr_array(one.rows) for one in vectors], "csr"))


def _narrowed(x: sp.csr_array | np.ndarray) -> np.ndarray:
    """Centred rows of length 1 and at most ``WIDTH`` wide."""
    if x.shape[1] > WIDTH:
        from sklearn.utils.extmath import randomized_svd

        x = x @ randomized_svd(x, WIDTH, n_iter=2, random_state=0)[2].T
    dense = x if isinstance(x, np.ndarray) else x.toarray()
    return normalize((dense - dense.mean(0)) * dense.any(1, keepdims=True))


def _ridge(x: sp.csr_array, y: np.ndarray) -> np.ndarray:
    """Ridge regression by conjugate gradients. scikit-learn's takes one column at a time."""
    residual = x.T @ y
    w, direction, error = np.zeros_like(residual), residual.copy(), (residual**2).sum(0)
    for _ in range(ITERATIONS):
        image = x.T @ (x @ direction) + RIDGE * direction
        step = error / (direction * image).sum(0).clip(1e-30)
        w += step * direction
        residual -= step * image
        before, error = error, (residual**2).sum(0)
        direction = residual + error / before.clip(1e-30) * direction
    return w
