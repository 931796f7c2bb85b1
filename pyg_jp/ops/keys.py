"""Node pairs as single integers, `src * width + dst`, which sort and search fast."""

import numpy as np
import torch
from torch import Tensor


def encode(index: Tensor, width: int) -> Tensor:
    """One key per column of `index`, where `width` is the number of target nodes."""
    return torch.add(index[1], index[0], alpha=width)


def decode(keys: Tensor, width: int) -> Tensor:
    """The inverse of `encode`."""
    index = np.empty((2, len(keys)), dtype=np.int64)
    # NumPy divides by a constant several times faster than torch.
    np.floor_divide(keys.numpy(), max(width, 1), out=index[0])
    result = torch.from_numpy(index)
    torch.sub(keys, result[0], alpha=width, out=result[1])
    return result


def ordered(index: Tensor) -> Tensor:
    """Each pair with its smaller node first."""
    return torch.stack([torch.minimum(index[0], index[1]), torch.maximum(index[0], index[1])])


def unique(keys: Tensor) -> Tensor:
    """The distinct keys in order. On a CPU, NumPy sorts several times faster than torch."""
    if not keys.is_cpu:
        return keys.unique()
    ordered = np.sort(keys.numpy())
    is_first = np.r_[True, ordered[1:] != ordered[:-1]][: len(ordered)]
    return torch.from_numpy(ordered if is_first.all() else ordered[is_first])


def locate(sorted_keys: Tensor, keys: Tensor) -> Tensor:
    """The position of each of `keys` in `sorted_keys`, or -1."""
    if len(sorted_keys) == 0:
        return torch.full_like(keys, -1)
    position = torch.searchsorted(sorted_keys, keys).clamp_(max=len(sorted_keys) - 1)
    return position.masked_fill_(sorted_keys[position] != keys, -1)


def take(values: Tensor | None, which: Tensor) -> Tensor | None:
    """`values[which]`, for a column that may be absent."""
    return None if values is None else values[which]
