"""Lists links in both directions, in order, without a sort."""

import numpy as np
import torch
from torch import Tensor

from pyg_jp.ops.dense import flat
from pyg_jp.ops.jit import Floats, Longs, OutFloats, OutInts, OutLongs, kernel
from pyg_jp.ops.sparse import Matrix, Pattern


def mirrored(src: Tensor, dst: Tensor, weight: Tensor, size: int) -> Matrix | None:
    """The symmetric matrix of these links, whose nodes must be below ``size``.

    None unless they are sorted and distinct, have ``src <= dst``, and suit the kernels.
    """
    plain = weight.is_cpu and weight.dtype == torch.float32 and not weight.requires_grad
    if not plain or size >= 2**31:
        return None
    links = flat(src), flat(dst)
    ends = np.zeros(size + 1, np.int64)
    if not _count(*links, ends[1:]):
        return None
    ends.cumsum(out=ends)
    row, col = np.empty((2, ends[-1]), np.int32)
    value = np.empty(len(row), np.float32)
    _fill(*links, flat(weight), ends, row, col, value)
    pattern = Pattern(torch.from_numpy(row), torch.from_numpy(col), (size, size))
    return Matrix(pattern, torch.from_numpy(value))


@kernel
def _count(src: Longs, dst: Longs, lengths: OutLongs) -> bool:
    """Counts each row's entries, and returns whether the links are in order."""
    previous = -1
    for link in range(len(src)):
        u, v = src[link], dst[link]
        key = u * len(lengths) + v
        if u > v or key <= previous:
            return False
        previous = key
        lengths[u] += 1
        lengths[v] += u != v
    return True


@kernel
def _fill(
    src: Longs,
    dst: Longs,
    weight: Floats,
    ends: OutLongs,
    row: OutInts,
    col: OutInts,
    out: OutFloats,
) -> None:
    """A row gets all its lower columns before its own links come up, so it fills in order."""
    for node in range(len(ends) - 1):
        for entry in range(ends[node], ends[node + 1]):
            row[entry] = node
    for link in range(len(src)):
        u, v = src[link], dst[link]
        col[ends[u]] = v
        out[ends[u]] = weight[link]
        ends[u] += 1
        if u != v:
            col[ends[v]] = u
            out[ends[v]] = weight[link]
            ends[v] += 1
