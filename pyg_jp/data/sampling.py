"""Seeded draws from a list of links: non-links, and links to hold out."""

import numpy as np
import torch
from torch import Tensor

from pyg_jp.data.links import Links
from pyg_jp.data.splits import HeldOut


def predictable(links: Links) -> Tensor:
    """A mask of the links that can be held out: all but self-loops."""
    if links.kind == "bipartite":
        return torch.ones(links.num_links, dtype=torch.bool)
    return links.index[0] != links.index[1]


def count_non_links(links: Links) -> int:
    """How many pairs of different nodes are not linked. A dislike is a link."""
    return int(_row_lengths(links).sum() - predictable(links).sum())


def sample_non_links(links: Links, count: int, generator: torch.Generator) -> Tensor:
    """`count` distinct non-links, uniformly and in random order, as a [2, count] tensor.

    All candidate pairs are numbered row by row, and the draw is among the free numbers. So
    nothing is rejected, and a dense graph takes no longer than a sparse one.
    """
    available = count_non_links(links)
    if not 0 <= count <= available:
        raise ValueError(
            f"Cannot draw {count} distinct negatives: the graph has only {available} non-links. "
            "Ask for fewer, with a lower `neg_sampling_ratio`."
        )
    if count == 0:
        return torch.empty(2, 0, dtype=torch.long)
    lengths = _row_lengths(links)
    starts = lengths.cumsum(0) - lengths
    src, dst = links.index[:, predictable(links)]
    free_before = starts[src] + dst - _skipped(links, src, dst) - torch.arange(len(src))

    # Unlike `torch.randperm`, NumPy draws without replacement and without listing every pair.
    rng = np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))
    rank = torch.from_numpy(rng.choice(available, count, replace=False))
    number = rank + torch.searchsorted(free_before, rank, right=True)
    src = torch.searchsorted(starts, number, right=True) - 1
    place = number - starts[src]
    return torch.stack([src, place + _skipped(links, src, place)])


def hold_out(links: Links, fraction: float, *, seed: int, negatives: bool) -> tuple[Links, HeldOut]:
    """The links to train on, and a random `fraction` of them (at least one) to validate on.

    With `negatives`, each held-out link gets one non-link, as far as they exist.
    """
    if not 0 < fraction < 1:
        raise ValueError(f"The fraction to hold out must lie between 0 and 1, got {fraction}.")
    candidates = predictable(links).nonzero().squeeze(1)
    if len(candidates) < 2:
        raise ValueError(f"Holding links out needs at least 2 of them, got {len(candidates)}.")
    generator = torch.Generator().manual_seed(seed)
    count = max(1, int(fraction * len(candidates)))
    held = torch.zeros(links.num_links, dtype=torch.bool)
    held[candidates[torch.randperm(len(candidates), generator=generator)[:count]]] = True
    wanted = min(count, count_non_links(links)) if negatives else 0
    non_links = sample_non_links(links, wanted, generator) if wanted else None
    kept = links.select(~held)
    return kept, HeldOut(kept, links.select(held), non_links)


def _row_lengths(links: Links) -> Tensor:
    """The number of candidate targets of each source."""
    if links.kind == "undirected":
        return torch.arange(links.src.size).flip(0)
    return torch.full((links.src.size,), links.dst.size - (links.kind == "directed"))


def _skipped(links: Links, src: Tensor, dst: Tensor) -> Tensor | int:
    """How many targets up to `dst` are no candidates for `src`."""
    if links.kind == "undirected":
        return src + 1
    return (dst >= src).long() if links.kind == "directed" else 0
