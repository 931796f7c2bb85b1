"""Seeded draws of non-links."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pyg_jp.data.hold_out import HeldOut
from pyg_jp.data.links import Links


def count_non_links(links: Links) -> int:
    """How many pairs of different nodes are not linked. A dislike is a link."""
    return int(_row_lengths(links).sum() - (~links.loops).sum())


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
    src, dst = links.index[:, ~links.loops]
    free_before = starts[src] + dst - _skipped(links, src, dst) - torch.arange(len(src))

    # Unlike `torch.randperm`, NumPy draws without replacement and without listing every pair.
    rng = np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))
    rank = torch.from_numpy(rng.choice(available, count, replace=False))
    number = rank + torch.searchsorted(free_before, rank, right=True)
    src = torch.searchsorted(starts, number, right=True) - 1
    place = number - starts[src]
    return torch.stack([src, place + _skipped(links, src, place)])


def with_non_links(held: HeldOut, count: int, generator: torch.Generator) -> HeldOut:
    """`held`, with up to `count` drawn non-links if it has none."""
    if held.negatives is not None or count == 0:
        return held
    every = held.known.union(held.links)
    count = min(count, count_non_links(every))
    return replace(held, negatives=sample_non_links(every, count, generator) if count else None)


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
