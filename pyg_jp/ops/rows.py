"""Scales the rows and columns of SciPy's CSR matrices, faster than a product with a diagonal."""

import numpy as np
import scipy.sparse as sp

from pyg_jp.ops import csr_kernels


def scaled(
    x: sp.csr_array,
    rows: np.ndarray | None = None,
    columns: np.ndarray | None = None,
    diagonal: float | None = None,
) -> sp.csr_array:
    """``diag(rows) @ x @ diag(columns) + diagonal I`` in float32, in one pass.

    The diagonal is listed first in each row, also where `x` has an entry there.
    """
    x = x.tocsr()
    height, width = x.shape
    extra = int(diagonal is not None)
    ptr = x.indptr + extra * np.arange(height + 1, dtype=x.indptr.dtype)
    indices, data = np.empty(ptr[-1], np.int32), np.empty(ptr[-1], np.float32)
    factors = _factors(rows, height), _factors(columns, width)
    csr_kernels.scale(csr_kernels.parts(x), *factors, extra, indices, data)
    if extra:
        data[ptr[:-1]] = diagonal
    return sp.csr_array((data, indices, ptr), x.shape)


def _factors(given: np.ndarray | None, size: int) -> np.ndarray:
    if given is not None and given.shape != (size,):
        raise ValueError(f"expected {size} factors, not the shape {given.shape}")
    return np.ones(size, np.float32) if given is None else np.ascontiguousarray(given, np.float32)


def inverse(degree: np.ndarray, power: float = 1.0) -> np.ndarray:
    """One over a power of each degree, or 1 where that is 0."""
    return np.where(degree > 0, degree, 1).astype(np.float32) ** -power


def row_numbers(x: sp.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.arange(x.shape[0], dtype=np.int32).repeat(np.diff(x.indptr))
