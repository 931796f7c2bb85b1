"""The terms' values at held-out links and at non-links: all that the combiner is fitted on."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pyg_jp.data.hold_out import HeldOut
from pyg_jp.data.neighbours import Neighbours
from pyg_jp.data.sampling import count_non_links, sample_non_links
from pyg_jp.scorers.base import Scorer
from pyg_jp.scorers.mask import Mask
from pyg_jp.scorers.overlap import Overlap
from pyg_jp.scorers.ranking import distinct
from pyg_jp.signals.base import Term

#: A source's negatives are each term's best, and a random sample that stands for the rest.
HARD, RANDOM = 30, 60
#: The most links, and the most non-links, that are read.
PAIRS = 10_000


@dataclass(frozen=True, eq=False)
class Examples:
    """The first axis of each array of values runs over the terms."""

    #: [terms, links], and the position of each link's source among those that are ranked.
    links: np.ndarray
    source: np.ndarray
    #: One over the number of held-out links of each link's source, so that each source counts once.
    share: np.ndarray
    #: [terms, sources, negatives], and the logarithm of the non-links that each stands for.
    negatives: np.ndarray
    log_counts: np.ndarray
    #: [terms, pairs]: non-links drawn uniformly from the whole graph, and held-out dislikes.
    non_links: np.ndarray
    dislikes: np.ndarray


def examples_of(
    terms: list[Term], held: HeldOut, sources: Tensor, cold: np.ndarray, seed: int
) -> Examples:
    """`cold` destinations are no negatives. None has a held-out link, so they would be buried."""
    generator = torch.Generator().manual_seed(seed)
    scorers = [term.build() for term in terms]
    every = held.known.union(held.links)

    def at(pairs: Tensor) -> np.ndarray:
        return torch.stack([scorer.pairs(*pairs).cpu().float() for scorer in scorers]).numpy()

    slot, dst = Neighbours(held.links.likes()).of(sources)
    some = torch.randperm(len(slot), generator=generator)[:PAIRS]
    non_links = sample_non_links(every, min(PAIRS, count_non_links(every)), generator)
    allowed = torch.from_numpy(~cold) if cold.any() else None
    mask = Mask.of(Neighbours(every).of(sources, own=True), (len(sources), len(cold)), allowed)
    ranking = [scorer for scorer, term in zip(scorers, terms, strict=True) if term.ranks]
    columns, log_counts = _negatives(ranking, sources, mask, generator)
    negatives = torch.stack([scorer.at(sources, columns).cpu().float() for scorer in scorers])
    return Examples(
        links=at(torch.stack([sources[slot[some]], dst[some]])),
        source=slot[some].numpy(),
        share=1 / slot.bincount()[slot[some]].numpy(),
        negatives=negatives.numpy(),
        log_counts=log_counts.numpy(),
        non_links=at(non_links),
        dislikes=at(held.links.dislikes().index[:, :PAIRS]),
    )


def _negatives(
    scorers: list[Scorer], src: Tensor, mask: Mask, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Each source's negatives, and the logarithm of the non-links that each stands for."""
    drawn = torch.randint(mask.width, (len(src), RANDOM), generator=generator)
    proposed = [_hardest(scorer, src, mask) for scorer in scorers]
    hard, wasted = distinct(torch.cat([drawn[:, :0], *proposed], dim=1), mask)
    is_hard = (drawn[:, :, None] == hard.masked_fill(wasted, -1)[:, None]).any(2)
    counts = torch.cat([~wasted, ~(is_hard | mask.rules_out(drawn)) * (mask.width / RANDOM)], dim=1)
    return torch.cat([hard, drawn], dim=1), counts.float().log().clamp(min=-1e4)


def _hardest(scorer: Scorer, src: Tensor, mask: Mask) -> Tensor:
    if isinstance(scorer, Overlap):  # Its candidates are exact, and far cheaper than its rows.
        return scorer.candidates(src, HARD, mask)
    return scorer.top(src, min(HARD, mask.num_allowed), mask)[1]
