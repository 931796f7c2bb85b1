"""Places a destination with many new links where training has put others like it."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

#: A destination has risen if it has this many more likes than when it was placed, and a fifth more.
RISE = 5
#: The destinations of about its degree that its parameters are regressed on, and the penalty.
PEERS, RIDGE = 100, 0.3


def place_risen(
    parameters: list[Tensor], src_rows: np.ndarray, likes: sp.csr_array, settled: np.ndarray
) -> np.ndarray:
    """Predicts their parameters from the mean row of their sources, in place.

    The old parameters count by the share of the links that are old.

    Args:
        parameters: Each has a row for each destination.
        settled: Each destination's likes when it was last placed. The result has the new counts.
    """
    degree = np.bincount(likes.indices, minlength=likes.shape[1])
    has_risen = (degree - settled >= RISE) & (degree >= 1.2 * settled)
    risen, steady = np.flatnonzero(has_risen), np.flatnonzero(~has_risen & (settled > 0))
    if len(risen) == 0 or len(steady) < PEERS:
        return settled
    sources = likes[: len(src_rows)].T.tocsr()
    band = np.frexp(degree[risen])[1]
    for nodes in (risen[band == one] for one in np.unique(band)):
        distance = abs(np.log(settled[steady] / np.median(degree[nodes])))
        peers = steady[np.argpartition(distance, PEERS - 1)[:PEERS]]
        every = np.concatenate([peers, nodes])
        counts = degree[every, None].clip(min=1)
        shares = _regression(np.hstack([sources[every] @ src_rows / counts, np.log(counts)]))
        old = torch.from_numpy(settled[nodes] / degree[nodes]).float()
        for values in parameters:
            table = values.view(len(values), -1)
            table[nodes] = (shares @ table[peers]).lerp(table[nodes], old[:, None])
    return np.where(has_risen, degree, settled)


def _regression(x: np.ndarray) -> Tensor:
    """For each row after the peers', the shares of the peers' targets that predict its own."""
    centred = torch.from_numpy(x - x[:PEERS].mean(0)).float()
    kernel = centred @ centred[:PEERS].T
    penalty = RIDGE * kernel[:PEERS].diag().mean() + 1e-9
    shares = torch.linalg.solve(kernel[:PEERS] + penalty * torch.eye(PEERS), kernel[PEERS:].T).T
    return (shares + (1 - shares.sum(1, keepdim=True)) / PEERS).float()
