"""Operations on SciPy's sparse matrices whose cost stays linear around hubs."""

import numpy as np
import scipy.sparse as sp
import torch
from sparse_dot_topn import sp_matmul_topn
from torch import Tensor

from pyg_jp.ops.sparse import product
from pyg_jp.ops.threads import in_threads

#: Entries that are looked up at once.
LOOKUPS = 2**20


def row_products(a: sp.csr_array, b: sp.csr_array, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """``a[i[k]] · b[j[k]]`` for each k. The columns of both must be sorted.

    Each entry of the shorter row is sought in the longer, so a hub costs only its logarithm.
    """
    shorter = np.diff(a.indptr)[i] <= np.diff(b.indptr)[j]
    sums = np.zeros(len(i), np.float32)
    sums[shorter] = _walk(a, b, i[shorter], j[shorter])
    sums[~shorter] = _walk(b, a, j[~shorter], i[~shorter])
    return sums


def _walk(short: sp.csr_array, long: sp.csr_array, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    def sums(part: np.ndarray) -> np.ndarray:
        walked = short[i[part]].tocoo()
        if walked.nnz == 0:
            return np.zeros(len(part))
        # SciPy searches by bisection only where it is asked for many of a matrix's entries.
        rows, slot = np.unique(j[part], return_inverse=True)
        found = long[rows][slot[walked.row], walked.col]
        return np.bincount(walked.row, walked.data * found, len(part))

    work = np.diff(short.indptr)[i].cumsum()
    parts = np.split(np.arange(len(i)), np.flatnonzero(np.diff(work // LOOKUPS)) + 1)
    return np.concatenate(list(in_threads(sums, parts)))


@torch.no_grad()
def times_dense(a: sp.csr_array, x: np.ndarray) -> Tensor:
    """``a @ x`` on all cores."""
    return product(*map(torch.from_numpy, (a.indptr, a.indices, a.data, x)))


def strongest_products(a: sp.csr_array, b: sp.csr_array, count: int) -> sp.csr_array:
    """The ``count`` largest entries in each row of ``a @ b``, which is never held whole."""
    threads = torch.get_num_threads()
    top = sp_matmul_topn(sp.csr_matrix(a), sp.csr_matrix(b), count, n_threads=threads)
    return sp.csr_array(top)


def strongest(x: sp.csr_array, count: int) -> sp.csr_array:
    """The ``count`` entries of each row that are largest in size."""
    x = x.copy()
    for row in np.flatnonzero(np.diff(x.indptr) > count):
        values = x.data[x.indptr[row] : x.indptr[row + 1]]
        values[np.argpartition(-abs(values), count)[count:]] = 0
    x.eliminate_zeros()
    return x


def over(degree: np.ndarray, power: float = 1.0) -> sp.dia_array:
    """The diagonal matrix that divides by a power of each degree that is not 0."""
    return sp.diags_array(np.where(degree > 0, degree, 1).astype(np.float32) ** -power)


def one_row(columns: np.ndarray, values: np.ndarray, width: int) -> sp.csr_array:
    parts = values.astype(np.float32), columns.astype(np.int32), np.array([0, len(columns)], "i4")
    return sp.csr_array(parts, (1, width))
