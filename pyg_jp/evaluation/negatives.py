"""Hard negatives for each link, in the manner of HeaRT (Li et al. 2023)."""

import numpy as np
import torch
from torch import Generator, Tensor

from pyg_jp.data.links import Links
from pyg_jp.data.neighbours import Neighbours
from pyg_jp.evaluation.baselines import Baseline
from pyg_jp.ops.csr import strongest_products
from pyg_jp.ops.rows import inverse, scaled
from pyg_jp.scorers.mask import Mask
from pyg_jp.scorers.overlap import Overlap


def hardest(known: Links, every: Links, held: Links, count: int, generator: Generator) -> Tensor:
    """``[links, count]``: non-links of each source, by their best rank under two heuristics.

    Those are Resource Allocation and a walk of three links. Random non-links fill a short row.
    """
    sources, position = held.index[0].unique(return_inverse=True)
    width = every.dst.size
    mask = Mask.of(Neighbours(every).of(sources, own=True), (len(sources), width))
    taken = np.diff(mask.hidden.indptr).max(initial=0)
    if width - taken < count:
        raise ValueError(
            f"A source has only {width - taken} non-links. Lower `hard_negatives` to that."
        )
    likes = known.like_matrix
    forth, back = scaled(likes, inverse(likes.sum(1))), scaled(likes.T, inverse(likes.sum(0)))
    walk = Overlap(forth, strongest_products(back, forth, max(count, 64)))
    ranked = [
        one.top(sources, count, mask) for one in (Baseline("resource_allocation", known), walk)
    ]
    by_rank = torch.stack([columns.where(scores > 0, -1) for scores, columns in ranked], dim=2)

    rng = np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))
    rows = np.empty((len(sources), count), np.int64)
    for row, proposed in enumerate(by_rank.flatten(1).numpy()):
        linked = mask.hidden.indices[mask.hidden.indptr[row] : mask.hidden.indptr[row + 1]]
        drawn = rng.choice(width, min(count + len(linked), width), replace=False)
        offered = np.concatenate([proposed[proposed >= 0], drawn[~np.isin(drawn, linked)]])
        rows[row] = offered[np.sort(np.unique(offered, return_index=True)[1])[:count]]
    return torch.from_numpy(rows)[position]
