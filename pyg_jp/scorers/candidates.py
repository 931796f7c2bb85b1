"""Makes lists at a cost that follows their number, by scoring only each source's candidates."""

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
COST = 25
#: Candidates that are held at once.
CHUNK = 2**17


def top_from_candidates(scorer: Scorer, src: Tensor, k: int, mask: Mask) -> tuple[Tensor, Tensor]:
    """`Scorer.top`. It scores everything wherever that is quicker, or a list would be short."""
    effort = _enough(scorer, src, k, mask)
    if effort is None:
        return scorer.exact_top(src, k, mask)
    count, depth = effort

    def search(part: slice) -> tuple[Tensor, Tensor]:
        proposed = scorer.candidates(src[part], count, mask[part])
        return best_among(scorer, src[part], proposed, k, mask[part], depth)

    scores = torch.full((len(src), k), -torch.inf, dtype=torch.float32)
    columns = torch.full((len(src), k), -1)
    height = CHUNK // count + 1
    parts = [slice(start, start + height) for start in range(0, len(src), height)]
    for part, found in zip(parts, in_threads(search, parts), strict=True):
        for whole, own in zip((scores, columns), found, strict=True):
            whole[part, : own.size(1)] = own
    return completed(scorer, src, k, mask, (scores, columns))


def _enough(scorer: Scorer, src: Tensor, k: int, mask: Mask) -> tuple[int, int] | None:
    """The fewest candidates that give a sample of the sources their exact lists, nearly.

    The second number is how many of them `at_best` must score in full. None is everything.
    """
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
        for depth in sorted({shallow, count}):
            found = best_among(scorer, src, proposed, k, mask, depth)[0]
            agrees = (found >= least) | (found[:, -1:] == -torch.inf)  # A short list is made anew.
            if found.shape == exact.shape and agrees.float().mean() >= AGREEMENT:
                return count, depth
        count = count * 7 // 5
    return None
