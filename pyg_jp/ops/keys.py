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


def locate(sorted_keys: Tensor, keys: Tensor) -> Tensor:
    """The position of each of `keys` in `sorted_keys`, or -1."""
    if len(sorted_keys) == 0:
        return torch.full_like(keys, -1)
    position = torch.searchsorted(sorted_keys, keys).clamp_(max=len(sorted_keys) - 1)
    return position.masked_fill_(sorted_keys[position] != keys, -1)


def take(values: Tensor | None, which: Tensor) -> Tensor | None:
    """`values[which]`, for a column that may be absent."""
    return None if values is None else values[which]


def merge(
    keys: Tensor, weight: Tensor | None, time: Tensor | None, latest: bool = False
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Sort keys and merge repeats: weights add up, or the `latest` stands. The first time stays."""
    if latest and time is not None:
        order = time.argsort(stable=True)
        keys, weight, time = keys[order], take(weight, order), time[order]
    # NumPy's vectorised sorts are several times faster than torch's.
    if (keys[1:] < keys[:-1]).any():
        if weight is None and time is None:
            keys = torch.from_numpy(np.sort(keys.numpy()))
        else:
            order = torch.from_numpy(np.argsort(keys.numpy(), stable=latest))
            keys, weight, time = keys[order], take(weight, order), take(time, order)

    differs = (keys[1:] != keys[:-1]).numpy()
    if not differs.all():
        starts = np.flatnonzero(np.r_[True, differs])
        keys = keys[torch.from_numpy(starts)]
        if weight is not None and latest:
            weight = weight[torch.from_numpy(np.r_[starts[1:], len(weight)] - 1)]
        elif weight is not None:
            total = np.add.reduceat(weight.numpy(), starts, dtype=np.float64)
            weight = torch.from_numpy(total).float()
        if time is not None:
            time = torch.from_numpy(np.minimum.reduceat(time.numpy(), starts))

    if weight is not None and weight.isinf().any():
        raise ValueError("The weights of a repeated pair overflow float32. Scale them down.")
    return keys, weight, time
