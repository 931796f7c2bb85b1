"""How many links each end has."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pyg_jp.scorers.per_node import PerNode
from pyg_jp.signals.base import Evidence, Term, signal

#: Popularity always keeps this weight, to order what no other signal tells apart.
LEAST = 0.01
PRIOR = 0.1


@signal("popularity")
def terms(evidence: Evidence) -> Iterator[Term]:
    likes = _log_odds(evidence, "src"), _log_odds(evidence, "dst")
    yield from _both_ends(evidence, "likes", LEAST, *likes)
    if evidence.links.signed:
        dislikes = (-np.log1p(evidence.dislikes.sum(axis)) for axis in (1, 0))
        # They may also count for a destination, by showing that it gets seen.
        yield from _both_ends(evidence, "dislikes", None, *dislikes)


def _both_ends(
    evidence: Evidence, name: str, least: float | None, src: np.ndarray, dst: np.ndarray
) -> Iterator[Term]:
    if evidence.links.kind == "undirected":
        yield Term(name, partial(PerNode, src, dst), PRIOR, least)
    else:
        yield Term(name, partial(PerNode, 0 * src, dst), PRIOR, least)
        yield Term(f"{name} of src", partial(PerNode, src, 0 * dst), ranks=False)


def _log_odds(evidence: Evidence, side: str) -> np.ndarray:
    """Each node's odds of a like. One with features and no links counts as an ordinary node."""
    likes, axis = evidence.likes, 1 if side == "src" else 0
    share = (likes > 0).sum(axis) / (likes.shape[axis] + 1)
    value = np.log1p(likes.sum(axis)) - np.log1p(-share)
    return np.where(evidence.new(side), value.sum() / max(np.count_nonzero(value), 1), value)
