"""The best few columns of each row of a score matrix that is never held whole."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_jp.ops.best import best
from pyg_jp.ops.precision import no_autocast
from pyg_jp.ops.threads import in_threads

#: Scores in one chunk. At 24 MB the allocator reuses a chunk's memory; from 32 MB it maps anew.
CHUNK = 6 * 2**20
#: Scores that stay in the cache. A chunk holds no more, unless that leaves it too few rows.
CACHED, LEAST_HEIGHT = 2**21, 128


def fast_width(width: int) -> int:
    """The next odd number of cache lines, in floats.

    Rows off a cache line halve the speed of a wide product, and rows a power of two apart cost a
    transposed one a third.
    """
    return (width + 15) // 16 * 16 | 16


def fast_dtype(x: Tensor, width: int) -> torch.dtype:
    """bfloat16 for wide products on a CPU that has instructions for it, and is 4 times as fast."""
    abilities: dict = getattr(torch.cpu, "get_capabilities", dict)()  # Older releases cannot tell.
    native = abilities.get("avx512_bf16") or abilities.get("amx_bf16")
    return (
        torch.bfloat16
        if native and x.is_cpu and width >= 512 and x.dtype == torch.float32
        else x.dtype
    )


def dense_scores(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right.T``, in rows that lie ``fast_width`` apart."""
    padded = right.new_empty(len(left), fast_width(len(right)))
    return padded[:, : len(right)].addmm_(left, right.T, beta=0)


@no_autocast()
def score_rows(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right.T``, which may lie in memory column by column.

    On a CPU, a convolution is the one way to oneDNN's float32 kernels. On AMD's processors they
    are three times as fast as the usual product.
    """
    if not left.is_cpu or min(len(left), len(right)) < 16:
        return left.new_empty(len(left), len(right)).addmm_(left, right.T, beta=0)
    image = right[None, None].permute(0, 3, 1, 2)
    # The image is one pixel high, so the stride only makes a lone thread choose oneDNN too.
    return F.conv2d(image, left[:, :, None, None], stride=(2, 1))[0, :, 0]


def top_k(
    score: Callable[[Tensor], Tensor],
    rows: Tensor,
    width: int,
    k: int,
    hidden: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The scores and columns of each row's ``k`` best, best first. Column -1 fills short rows.

    Args:
        score: Gives a new ``[len(chunk), width]`` matrix for a chunk of ``rows``, on any device.
        hidden: ``[2, M]`` cells to leave out, as (position in ``rows``, column), by position.
    """
    k = min(k, width)
    scores_at_once = min(max(CACHED, LEAST_HEIGHT * width), CHUNK) if rows.is_cpu else CHUNK
    height = max(scores_at_once // max(width, 1) // 16, 1) * 16
    chunks = rows.split(height)
    hidden = rows.new_empty(2, 0) if hidden is None else hidden
    starts = torch.arange(len(chunks) + 1, device=rows.device) * height
    bounds = torch.searchsorted(hidden[0].contiguous(), starts).tolist()

    def search(number: int) -> tuple[Tensor, Tensor]:
        scores = score(chunks[number])
        row, col = hidden[:, bounds[number] : bounds[number + 1]]
        scores[row - number * height, col] = -torch.inf
        return best(scores, k)

    # Results go straight to their place: small tensors kept between large ones would stop the
    # allocator from reusing the large ones.
    columns = rows.new_empty(len(rows), k)
    values = torch.empty_like(columns, dtype=torch.float32)
    for number, found in enumerate(in_threads(search, range(len(chunks)))):
        place = slice(number * height, (number + 1) * height)
        values[place], columns[place] = found
    return values, columns.masked_fill_(values == -torch.inf, -1)
