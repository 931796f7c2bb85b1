"""Scales the rows and columns of SciPy's CSR matrices, faster than a product with a diagonal."""

import numpy as np
import scipy.sparse as sp


def scaled(
    x: sp.csr_array, rows: np.ndarray | None = None, columns: np.ndarray | None = None
) -> sp.csr_array:
    """``diag(rows) @ x @ diag(columns)`` in float32."""
    data = x.data.astype(np.float32)
    if rows is not None:
        data *= rows.astype(np.float32).repeat(np.diff(x.indptr))
    if columns is not None:
        data *= columns.astype(np.float32).take(x.indices)
    return sp.csr_array((data, x.indices.copy(), x.indptr.copy()), x.shape)


def inverse(degree: np.ndarray, power: float = 1.0) -> np.ndarray:
    """One over a power of each degree, or 1 where that is 0."""
    return np.where(degree > 0, degree, 1).astype(np.float32) ** -power


def row_numbers(x: sp.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.arange(x.shape[0], dtype=np.int32).repeat(np.diff(x.indptr))
