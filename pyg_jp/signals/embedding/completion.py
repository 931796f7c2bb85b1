"""Rows for the nodes that their links place nowhere."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.data.links import Links
from pyg_jp.signals.vectors import TESTABLE, Vectors, is_clearly_positive, normalize

#: Of conjugate gradients.
ITERATIONS = 10


def with_isolated_as_average(rows: Tensor, links: Links, width: int, own_share: float) -> Tensor:
    """Users who share no like with anyone get the others' mean row, and a share of their own.

    That row's list is about as good as the most popular items. A bias follows the first `width`
    columns, and stays.
    """
    likes = links.likes()
    src, dst = likes.index.numpy()
    placed = np.zeros(links.src.size, bool)
    placed[src[(likes.in_degree().numpy() > 1)[dst]]] = True
    if placed.all() or not placed.any():
        return rows
    rows, is_placed = rows.clone(), torch.from_numpy(placed).to(rows.device)
    own = rows[:, :width]
    own[~is_placed] = own[is_placed].mean(0) + own_share * own[~is_placed]
    return rows


def imputed(
    rows: Tensor, liked: np.ndarray, cold: np.ndarray, vectors: list[Vectors], ridge: float
) -> Tensor:
    """Gives each `cold` node the direction that its features predict, at an ordinary length."""
    if not liked.any():
        return rows
    x, result = _joined(vectors), rows.cpu().numpy().copy()
    mean = result[liked].mean(0)
    target = result[liked] - mean
    length = np.linalg.norm(target, axis=1).mean()
    result[cold] = mean + length * normalize(x[cold] @ _ridge(x[liked], target, ridge))
    return torch.from_numpy(result).to(rows.device)


def are_predictive(rows: Tensor, liked: np.ndarray, vectors: list[Vectors], ridge: float) -> bool:
    """Whether features predict the rows of half of the nodes with likes, given the other half."""
    x = _joined(vectors)
    nodes = np.random.default_rng(0).permutation(np.flatnonzero(liked & (abs(x).sum(1) > 0)))
    if len(nodes) < TESTABLE:
        return True
    x, y = x[nodes], rows.cpu().numpy()[nodes]
    train, test = (half - half.mean(0) for half in (y[::2], y[1::2]))
    predicted = x[1::2] @ _ridge(x[::2], train, ridge)
    return is_clearly_positive((normalize(predicted - predicted.mean(0)) * normalize(test)).sum(1))


def _joined(vectors: list[Vectors]) -> sp.csr_array:
    return normalize(sp.hstack([sp.csr_array(rows) for rows in vectors], "csr"))


def _ridge(x: sp.csr_array, y: np.ndarray, penalty: float) -> np.ndarray:
    """Ridge regression by conjugate gradients. scikit-learn's takes one column at a time."""
    residual = x.T @ y
    w = np.zeros_like(residual)
    direction = residual.copy()
    error = (residual**2).sum(0)
    for _ in range(ITERATIONS):
        image = x.T @ (x @ direction) + penalty * direction
        step = error / (direction * image).sum(0).clip(1e-30)
        w += step * direction
        residual -= step * image
        before, error = error, (residual**2).sum(0)
        direction = residual + error / before.clip(1e-30) * direction
    return w
