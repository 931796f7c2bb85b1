"""SciPy's sparse matrices as the named tensors that a checkpoint stores."""

import scipy.sparse as sp
import torch
from torch import Tensor

_PARTS = ("data", "indices", "indptr")


def to_tensors(name: str, matrix: sp.csr_array) -> dict[str, Tensor]:
    parts = {f"{name}/{part}": torch.from_numpy(getattr(matrix, part)) for part in _PARTS}
    return parts | {f"{name}/shape": torch.tensor(matrix.shape)}


def from_tensors(name: str, tensors: dict[str, Tensor]) -> sp.csr_array:
    parts = tuple(tensors[f"{name}/{part}"].numpy() for part in _PARTS)
    return sp.csr_array(parts, tuple(tensors[f"{name}/shape"].tolist()))


def check_matrices(tensors: dict[str, Tensor]) -> None:
    """Sparse kernels trust their indices, so those from a file must be checked."""
    for name in (key.removesuffix("/indptr") for key in tensors if key.endswith("/indptr")):
        from_tensors(name, tensors).check_format()
