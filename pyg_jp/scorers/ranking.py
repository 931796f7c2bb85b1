"""The best destinations of some sources, under any scorer."""

from collections.abc import Callable

import torch
from torch import Tensor

from pyg_jp.data.neighbours import Neighbours
from pyg_jp.ops.precision import no_autocast
from pyg_jp.ops.topk import top_k
from pyg_jp.scorers.base import Scorer

#: The most rows in one answer: about 10 GB as a DataFrame.
MAX_ROWS = 200_000_000


def rank(scorer: Scorer, sources: Tensor, known: Neighbours, k: int) -> tuple[Tensor, Tensor]:
    """Each source's ``k`` best scores and destinations, without itself and its known links."""
    return search(scorer.rows, sources, known.width, k, known.of(sources, own=True))


@no_autocast()
def search(
    score: Callable[[Tensor], Tensor],
    sources: Tensor,
    width: int,
    k: int,
    hidden: Tensor,
    allowed: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """``top_k`` among the ``allowed`` destinations, which is a mask."""
    count = width if allowed is None else int(allowed.sum())
    if (size := len(sources) * min(k, count)) > MAX_ROWS:
        raise ValueError(
            f"the answer would have {size:,} rows, and the limit is {MAX_ROWS:,}; "
            "lower k, or ask for fewer ids at a time"
        )
    if allowed is None:
        return top_k(score, sources, width, k, hidden)

    def filtered(chunk: Tensor) -> Tensor:
        scores = score(chunk)
        return scores.masked_fill_(~allowed.to(scores.device), -torch.inf)

    return top_k(filtered, sources, width, min(k, count), hidden)
