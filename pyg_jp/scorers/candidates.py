"""Makes lists at a cost that follows their number, by scoring only each source's candidates."""

import torch
from torch import Tensor

from pyg_jp.scorers.base import Scorer
from pyg_jp.scorers.mask import Mask
from pyg_jp.scorers.ranking import best_among, completed

#: The sources on which lists from candidates are compared with those from scoring everything.
SAMPLE = 192
#: The share of their entries that the two must have in common, with room for the sample's noise.
AGREEMENT = 0.994
#: Proposing and scoring one candidate takes about as long as this many scores of a whole row.
COST = 25
#: Candidates that are held at once.
CHUNK = 2**19


def top_from_candidates(scorer: Scorer, src: Tensor, k: int, mask: Mask) -> tuple[Tensor, Tensor]:
    """`Scorer.top`. It scores everything wherever that is quicker, or a list would be short."""
    count = _enough_candidates(scorer, src, k, mask)
    if count is None:
        return scorer.exact_top(src, k, mask)
    scores = torch.full((len(src), k), -torch.inf, dtype=torch.float32)
    columns = torch.full((len(src), k), -1)
    height = CHUNK // count + 1
    for start in range(0, len(src), height):
        part = slice(start, start + height)
        found = _from_candidates(scorer, src[part], k, count, mask[part])
        for whole, own in zip((scores, columns), found, strict=True):
            whole[part, : own.size(1)] = own
    return completed(scorer, src, k, mask, (scores, columns))


def _enough_candidates(scorer: Scorer, src: Tensor, k: int, mask: Mask) -> int | None:
    """The fewest that give a sample of the sources their exact lists, nearly. None is all."""
    count = 2 * max(k, 10)
    if len(src) < 20 * SAMPLE or COST * count > mask.width or k == 0:
        return None
    some = torch.randperm(len(src), generator=torch.Generator().manual_seed(0))[:SAMPLE]
    src, mask = src[some], mask[some]
    exact = scorer.exact_top(src, k, mask)[0]
    least = exact[:, -1:] - 1e-5 * exact[:, -1:].abs()  # A tie is as good, up to rounding.
    while COST * count <= mask.width:
        found = _from_candidates(scorer, src, k, count, mask)[0]
        is_short = found[:, -1:] == -torch.inf
        if found.shape == exact.shape and ((found >= least) | is_short).float().mean() >= AGREEMENT:
            return count
        count = count * 3 // 2
    return None


def _from_candidates(
    scorer: Scorer, src: Tensor, k: int, count: int, mask: Mask
) -> tuple[Tensor, Tensor]:
    return best_among(scorer, src, scorer.candidates(src, count, mask), k, mask, count * 4 // 5)
