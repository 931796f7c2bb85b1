"""The best destinations of some sources, under any scorer."""

import numpy as np
import torch
from torch import Tensor

from pyg_jp.data.neighbours import Neighbours
from pyg_jp.ops.best import best
from pyg_jp.ops.precision import no_autocast
from pyg_jp.ops.rows import row_numbers
from pyg_jp.scorers.base import Scorer
from pyg_jp.scorers.mask import Mask

#: The most rows in one answer: about 10 GB as a DataFrame.
MAX_ROWS = 200_000_000


def rank(scorer: Scorer, sources: Tensor, known: Neighbours, k: int) -> tuple[Tensor, Tensor]:
    """Each source's ``k`` best scores and destinations, without itself and its known links."""
    mask = Mask.of(known.of(sources, own=True), (len(sources), known.width))
    return search(scorer, sources, k, mask)


@no_autocast()
def search(scorer: Scorer, sources: Tensor, k: int, mask: Mask) -> tuple[Tensor, Tensor]:
    """``Scorer.top``, for an answer of a size that fits in memory."""
    k = min(k, mask.num_allowed)
    if mask.own is not None:
        k = min(k, int(np.diff(mask.own.indptr).max(initial=0)))
    if len(sources) * k > MAX_ROWS:
        raise ValueError(
            f"the answer would have {len(sources) * k:,} rows, and the limit is {MAX_ROWS:,}; "
            "lower k, or ask for fewer ids at a time"
        )
    if mask.own is not None:
        return _among_own(scorer, sources, k, mask)
    return scorer.top(sources, k, mask)


def _among_own(scorer: Scorer, sources: Tensor, k: int, mask: Mask) -> tuple[Tensor, Tensor]:
    """The sources' own candidates may differ widely in number, so they are scored as pairs."""
    assert mask.own is not None
    cells = torch.from_numpy(np.stack([row_numbers(mask.own), mask.own.indices])).long()
    position, dst = cells[:, mask.permits(*cells)]
    values = scorer.pairs(sources[position], dst).cpu().float()
    order = torch.from_numpy(np.lexsort((-values.numpy(), position.numpy())))
    place = torch.arange(len(order)) - torch.searchsorted(position, position)
    kept, where = order[place < k], (position[place < k], place[place < k])
    scores = torch.full((len(sources), k), -torch.inf, dtype=torch.float32)
    columns = torch.full((len(sources), k), -1)
    return scores.index_put_(where, values[kept]), columns.index_put_(where, dst[kept])


def best_among(
    scorer: Scorer, src: Tensor, columns: Tensor, k: int, mask: Mask, depth: int | None = None
) -> tuple[Tensor, Tensor]:
    """``Scorer.top``, among each source's own row of destinations. Those may repeat, or be -1."""
    columns, wasted = distinct(columns, mask)
    scores = scorer.at_best(src, columns, wasted, depth or columns.size(1)).cpu()
    scores = scores.masked_fill_(wasted, -torch.inf)
    scores, place = best(scores, min(k, columns.size(1)))
    return scores, columns.gather(1, place).masked_fill_(scores == -torch.inf, -1)


def completed(
    scorer: Scorer, src: Tensor, k: int, mask: Mask, lists: tuple[Tensor, Tensor]
) -> tuple[Tensor, Tensor]:
    """The lists, with each short one made anew from all destinations, in place."""
    scores, columns = lists
    short = (columns < 0).any(1).nonzero().squeeze(1)
    if len(short):
        scores[short], columns[short] = scorer.exact_top(src[short], k, mask[short])
    return scores, columns


def distinct(columns: Tensor, mask: Mask) -> tuple[Tensor, Tensor]:
    """Rows of valid destinations, and a mask of those that repeat or are ruled out."""
    ordered = np.sort(columns.int().numpy(), axis=1)  # Several times as fast as torch's sort.
    columns = torch.from_numpy(ordered).long()
    wasted = mask.rules_out(columns)
    wasted[:, 1:] |= torch.from_numpy(ordered[:, 1:] == ordered[:, :-1])
    return columns.clamp_(min=0), wasted
