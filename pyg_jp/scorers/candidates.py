"""Makes lists at a cost that follows their number, by scoring only each source's candidates."""

from typing import NamedTuple

import torch
from torch import Tensor

from pyg_jp.ops.threads import in_threads
from pyg_jp.scorers.base import Scorer
from pyg_jp.scorers.mask import Mask
from pyg_jp.scorers.ranking import best_among, completed

#: The sources on which lists from candidates are compared with those from scoring everything.
SAMPLE = 256
#: The share of their entries that the two must have in common, with room for the sample's noise.
AGREEMENT = 0.995
#: Proposing and scoring one candidate takes about as long as this many scores of a whole row.
COST = 40
#: Each try has this share more candidates.
GROWTH = 0.4
#: The share of the lists that may be made anew. Few paths leave their sources, so they end lowest.
WEAKEST = 0.05
#: Candidates that a thread holds at once.
CHUNK = 2**17


class Effort(NamedTuple):
    candidates: int
    #: How many of the candidates `at_best` scores in full.
    depth: int
    #: A list that ends at this score or below is made anew from all destinations.
    floor: float


def top_from_candidates(scorer: Scorer, src: Tensor, k: int, mask: Mask) -> tuple[Tensor, Tensor]:
    """`Scorer.top`. It scores everything wherever that is quicker, or a list would be short."""
    effort = _enough(scorer, src, k, mask)
    if effort is None:
        return scorer.exact_top(src, k, mask)

    def search(part: slice) -> tuple[Tensor, Tensor]:
        proposed = scorer.candidates(src[part], effort.candidates, mask[part])
        return best_among(scorer, src[part], proposed, k, mask[part], effort.depth)

    scores = torch.full((len(src), k), -torch.inf, dtype=torch.float32)
    columns = torch.full((len(src), k), -1)
    height = CHUNK // effort.candidates + 1
    parts = [slice(start, start + height) for start in range(0, len(src), height)]
    for part, found in zip(parts, in_threads(search, parts), strict=True):
        for whole, own in zip((scores, columns), found, strict=True):
            whole[part, : own.size(1)] = own
    columns[scores[:, -1] <= effort.floor] = -1
    return completed(scorer, src, k, mask, (scores, columns))


def _enough(scorer: Scorer, src: Tensor, k: int, mask: Mask) -> Effort | None:
    """The least that gives a sample of the sources their exact lists, nearly. None is all."""
    count = shallow = 3 * max(k, 10)
    if len(src) < 15 * SAMPLE or COST * count > mask.width or k == 0:
        return None
    # Evenly spaced. A draw could repeat the one that seeded a scorer's clusters, and flatter it.
    some = torch.linspace(0, len(src) - 1, SAMPLE, dtype=torch.float64).long()
    src, mask = src[some], mask[some]
    exact = scorer.exact_top(src, k, mask)[0]
    least = exact[:, -1:] - 1e-5 * exact[:, -1:].abs()  # A tie is as good, up to rounding.
    while COST * count <= mask.width:
        proposed = scorer.candidates(src, count, mask)
        is_cheaper_anew = WEAKEST * mask.width <= GROWTH * COST * count
        for depth in sorted({shallow, min(count, 4 * shallow)}):
            found = best_among(scorer, src, proposed, k, mask, depth)[0]
            ends = found[:, -1:]
            weak = float(ends.flatten().kthvalue(round(WEAKEST * SAMPLE)).values)
            for floor in (-torch.inf, weak) if is_cheaper_anew else (-torch.inf,):
                agrees = (found >= least) | (ends <= floor)
                if found.shape == exact.shape and agrees.float().mean() >= AGREEMENT:
                    return Effort(count, depth, floor)
        count += round(GROWTH * count)
    return None
