"""Sets links aside within a fit, to tune on and to weigh signals on."""

import torch
from torch import Generator, Tensor

from pyg_jp.data import partition
from pyg_jp.data.labels import HeldOut
from pyg_jp.data.links import Links
from pyg_jp.data.neighbours import Neighbours

#: The share of the links that is held out.
SHARE = 0.1
#: Weights from fewer links are noisy, so a small graph gives up to twice the share.
WANTED = 500
#: Weights are fitted on this many sources at most.
SOURCES = 1500


def for_tuning(links: Links, latest: bool, generator: Generator) -> HeldOut:
    if latest and links.time is not None and (held := _latest(links, generator)).any():
        return HeldOut(links.select(~held), links.select(held))
    count = max(1, int(SHARE * links.num_links))
    held = partition.at_random(links, count, 0, generator) == partition.VAL
    return HeldOut(links.select(~held), links.select(held))


def for_weighing(links: Links, latest: bool, generator: Generator) -> tuple[HeldOut, Tensor]:
    """Some links of a few sources, and those sources. Every node keeps a like.

    Otherwise a node without links would be sure to have a held-out one, and the weights would
    learn that.
    """
    share = min(max(SHARE, WANTED / links.num_links), 2 * SHARE)
    held = torch.rand(links.num_links, generator=generator, dtype=torch.float32) < share
    held = _latest(links, generator) if latest and links.time is not None else held
    like = links.confidences() > 0
    held &= _both_linked(links.select(like & ~held), links) | ~like
    sources = Neighbours(links.select(held & like)).sources(SOURCES, generator)
    ends = links.index[: 2 if links.kind == "undirected" else 1]
    # A dislike is scored as a pair, so its source need not be among those that are ranked.
    chance = SOURCES / max(int((held & ~like).sum()), 1)
    spare = torch.rand(links.num_links, generator=generator, dtype=torch.float32) < chance
    held &= torch.where(like, torch.isin(ends, sources).any(0), spare)
    return HeldOut(links.select(~held), links.select(held)), sources


def from_given(held: HeldOut, trained: Links, generator: Generator) -> tuple[HeldOut, Tensor]:
    """`for_weighing`, from links that were held out already."""
    links = held.links.select(~trained.contains(held.links.index))
    links = links.select(_both_linked(trained.likes(), links))
    return HeldOut(trained, links), Neighbours(links.likes()).sources(SOURCES, generator)


def _latest(links: Links, generator: Generator) -> Tensor:
    """Each source's latest share: at least one link, and never all."""
    return partition.per_source(links, 0, SHARE, generator, latest=True, least=1) == partition.TEST


def _both_linked(known: Links, links: Links) -> Tensor:
    src, dst = known.linked()
    return src[links.index[0]] & dst[links.index[1]]
