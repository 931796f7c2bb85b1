"""Held-out links, and how a fit sets some aside to tune on and to fit the combiner on."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from pyg_jp.data import partition
from pyg_jp.data.links import Links
from pyg_jp.data.neighbours import Neighbours

#: The share of the links that is held out.
SHARE = 0.1
#: Weights from fewer links are noisy, so a small graph gives up to twice the share.
WANTED = 500
#: Weights are fitted on this many sources at most.
SOURCES = 1500


class OwnNegatives(NamedTuple):
    """Links, each with the destinations that it is ranked among."""

    #: [2, L]. An undirected link begins at the end that its negatives share.
    links: Tensor
    #: [L, K].
    dst: Tensor

    @property
    def pairs(self) -> Tensor:
        """[2, L * K], link by link."""
        return torch.stack([self.links[0].repeat_interleave(self.dst.size(1)), self.dst.flatten()])


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Links to predict, the `known` links to hide when ranking, and any [2, M] non-links."""

    known: Links
    links: Links
    negatives: Tensor | None = None
    #: How many more links were left out because an id of theirs is unknown.
    unknown: int = 0
    #: The likes among those whose source alone is unknown, under any numbering of such sources.
    of_unknown_sources: Tensor = field(default_factory=lambda: torch.empty(2, 0, dtype=torch.long))
    #: The `negatives` by link, if each link has its own.
    own_negatives: OwnNegatives | None = None


class Sample(NamedTuple):
    """Held-out links, and the sources whose lists the combiner is fitted on."""

    held: Links
    sources: Tensor
    #: The known links and the held-out ones.
    every: Links
    #: Whether the user held them out. Only then do they show if nodes without links get some.
    given: bool = False


def for_tuning(links: Links, latest: bool, generator: Generator) -> HeldOut:
    held = torch.full((links.num_links,), False)
    if latest and links.time is not None:
        held = _latest(links, generator)
    if not held.any():
        count = max(1, int(SHARE * links.num_links))
        held = partition.at_random(links, count, 0, generator) == partition.VAL
    return HeldOut(links.select(~held), links.select(held))


def for_combiner(links: Links, latest: bool, generator: Generator) -> Sample:
    """Some links of a few sources. Every node keeps a like.

    Otherwise a node without links would be sure to have a held-out one, and the weights would
    learn that.
    """
    if latest and links.time is not None:
        drawn = _latest(links, generator)
    else:
        share = min(max(SHARE, WANTED / links.num_links), 2 * SHARE)
        drawn = _with_chance(share, links.num_links, generator)
    position = drawn.nonzero().squeeze(1)
    held = links.select(position)
    like = links.confidences()[position] > 0

    # Counted by subtraction, since a copy of all other links would cost more than all of this.
    degrees = zip(links.likes().degrees(), held.select(like).degrees(), strict=True)
    src_left, dst_left = (every > own for every, own in degrees)
    if links.kind != "bipartite":
        src_left = dst_left = src_left | dst_left
    spare = like & src_left[held.index[0]] & dst_left[held.index[1]]

    sources = Neighbours(held.select(spare)).sources(SOURCES, generator)
    ends = held.index[: 2 if links.kind == "undirected" else 1]
    chosen = spare & torch.isin(ends, sources).any(0)
    # A dislike is scored as a pair, so its source need not be among those that are ranked.
    chosen |= ~like & _with_chance(SOURCES / max(int((~like).sum()), 1), len(like), generator)
    return Sample(held.select(chosen), sources, links)


def from_given(held: Links, trained: Links, generator: Generator) -> Sample:
    """`for_combiner`, from links that were held out already."""
    links = held.select(~trained.contains(held.index))
    sources = Neighbours(links.likes()).sources(SOURCES, generator)
    return Sample(links, sources, trained.union(links), given=True)


def is_negligible(held: Links, links: Links) -> bool:
    """Whether so few links were held out that a fit need not learn anew when they come back."""
    return held.num_links < 0.025 * links.num_links


def _with_chance(chance: float, count: int, generator: Generator) -> Tensor:
    return torch.rand(count, generator=generator, dtype=torch.float32) < chance


def _latest(links: Links, generator: Generator) -> Tensor:
    """Each source's latest share: at least one link, and never all."""
    return partition.per_source(links, 0, SHARE, generator, latest=True, least=1) == partition.TEST
