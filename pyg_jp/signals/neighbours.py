"""A sparse matrix of each destination's strongest neighbours, kept up to date piece by piece."""

import numpy as np
import scipy.sparse as sp

from pyg_jp.ops.csr import strongest
from pyg_jp.ops.rows import row_numbers

#: If the changed destinations have more than this share of the links, computing all is quicker.
WORTH_A_PATCH = 0.1


def is_worth_patching(likes: sp.csr_array, changed: np.ndarray) -> bool:
    in_degree = np.bincount(likes.indices, minlength=likes.shape[1])
    return bool(in_degree[changed].sum() <= WORTH_A_PATCH * likes.nnz)


def patched(
    old: sp.csr_array, changed: np.ndarray, rows: sp.csr_array, columns: sp.csr_array, count: int
) -> sp.csr_array:
    """`old`, with new rows and new columns for the `changed` destinations.

    A changed destination joins another's neighbours if it is as strong as the weakest of them.

    Args:
        rows: The strengths from each changed destination to all.
        columns: The strengths from all to each changed destination, with a row for each of those.
        count: The number of neighbours in a full row.
    """
    size = rows.shape[1]
    is_changed = np.zeros(size, bool)
    is_changed[changed] = True
    kept = old.copy()
    kept.resize((size, size))
    weakest = _weakest(kept, count)
    kept.data[is_changed[kept.indices]] = 0
    for row in changed:
        kept.data[kept.indptr[row] : kept.indptr[row + 1]] = 0

    rows = strongest(rows, count)
    joins = (columns.data >= weakest[columns.indices]) & ~is_changed[columns.indices]
    src = np.concatenate([changed[row_numbers(rows)], columns.indices[joins]], dtype=np.int32)
    dst = np.concatenate([rows.indices, changed[row_numbers(columns)[joins]]], dtype=np.int32)
    strengths = np.concatenate([rows.data, columns.data[joins]], dtype=np.float32)
    return kept + sp.csr_array((strengths, (src, dst)), (size, size))


def _weakest(matrix: sp.csr_array, count: int) -> np.ndarray:
    """The least entry of each full row, and 0 for a row with room."""
    lengths = np.diff(matrix.indptr)
    weakest = np.zeros(len(lengths), np.float32)
    if matrix.nnz:
        weakest[lengths > 0] = np.minimum.reduceat(matrix.data, matrix.indptr[:-1][lengths > 0])
    return np.where(lengths >= count, weakest, 0)
