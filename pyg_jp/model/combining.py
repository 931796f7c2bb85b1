"""Fits the combiner of a pipeline: draws negatives for held-out links, and reads the terms."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, compress

import numpy as np
import torch
from torch import Generator, Tensor

from pyg_jp.data.hold_out import Sample
from pyg_jp.data.neighbours import Neighbours
from pyg_jp.data.sampling import count_non_links, sample_non_links
from pyg_jp.model.combiner import Combiner
from pyg_jp.model.examples import NOTHING, RANDOM, Examples
from pyg_jp.model.network import Recipe
from pyg_jp.ops.sharding import Shards
from pyg_jp.ops.threads import one_blas_thread
from pyg_jp.scorers.base import Scorer
from pyg_jp.scorers.mask import Mask
from pyg_jp.scorers.overlap import Overlap
from pyg_jp.scorers.ranking import distinct
from pyg_jp.settings import Settings
from pyg_jp.signals.base import Term
from pyg_jp.signals.pipeline import Pipeline

#: A source's hard negatives are this many of each term's best.
HARD = 30
#: Of all its negatives, the network reads this many: for links, and for events and facts.
KEPT, KEPT_OF_QUERY = 28, 40
#: The most links, and the most non-links, that are read.
PAIRS = 10_000
#: The queries whose terms are held at once. The sum is fitted on the first such part.
PART = 1200


@one_blas_thread()
def fit_combiner(pipeline: Pipeline, sample: Sample | None, network: bool) -> Combiner:
    terms, evidence = pipeline.terms, pipeline.evidence
    if not terms:
        raise ValueError(
            f"the graph has nothing for the signals {evidence.settings.signals}; give it `x`, "
            'side relations or times, or use signals="auto"'
        )
    if sample is None:
        return Combiner.of_priors(terms)
    seed = evidence.settings.seed
    generator = torch.Generator().manual_seed(seed)
    scorers = [term.build() for term in terms.values()]
    ranks = [term.ranks for term in terms.values()]
    pairs = _draw(list(compress(scorers, ranks)), sample, generator)
    examples = _with_hard_links(_read(pairs, scorers, sample.sources), ranks)

    # No node without links has a link that the fit held out, so none may be blamed for that.
    has_src, has_dst = (side.numpy() for side in evidence.links.likes().linked())
    placed = has_src[pairs.links[0]] & has_dst[pairs.links[1]]
    warm = ~evidence.is_cold("dst")[pairs.negatives[1]]
    summed = examples.with_links(placed).with_negatives(warm)
    combiner = Combiner.fit(terms, summed, evidence.shards, seed)
    del scorers  # On a large graph, their matrices set the peak of memory.
    pair_terms = pipeline.pair_terms().values()
    # Where nodes rate each other, the reverse link gives away the sign of most held-out links. A
    # network would gain there, and mistake the signs of pairs that have yet to meet.
    is_misleading = evidence.links.signed and evidence.links.kind == "directed" and not sample.given
    if not (network and pair_terms) or is_misleading:
        return combiner.calibrated(summed)

    if not sample.given:
        is_placed = has_src[pairs.non_links[0]] & has_dst[pairs.non_links[1]]
        examples = examples.with_negatives(has_dst[pairs.negatives[1]]).with_non_links(is_placed)
        pairs = pairs.with_non_links(is_placed)
    weights = np.array(list(combiner.weights.values()))
    kept = examples.thinning(weights, KEPT, generator)

    def described(ends: np.ndarray) -> np.ndarray:
        return np.vstack([one.pairs(*torch.from_numpy(ends)).T.numpy() for one in pair_terms])

    inputs = kept(examples).mapped(lambda rows: rows[weights != 0])
    inputs = inputs.stacked(kept(pairs).mapped(described))
    padded = np.zeros(len(inputs.links))
    padded[: len(combiner.summed)] = weights[weights != 0]
    recipe = Recipe.for_links(evidence.links.kind != "bipartite", sample.given)
    corrected = combiner.with_network(inputs, padded, seed, recipe)
    if corrected is None:
        return combiner.calibrated(summed)
    return corrected if sample.given else corrected.with_usual(inputs)


@one_blas_thread()
def fit_from_parts(
    priors: dict[str, float],
    examples: Callable[[slice], Examples],
    count: int,
    settings: Settings,
    generator: Generator,
) -> Combiner:
    """For events and facts: `count` queries with many terms, whose weights may have any sign."""
    if count == 0:
        return Combiner(priors)
    terms = {name: Term(name, Scorer, prior, least=None) for name, prior in priors.items()}
    first = examples(slice(0, PART))
    combiner = Combiner.fit(terms, first, Shards(), settings.seed)
    if not settings.network:
        return combiner.calibrated(first)
    weights = np.array(list(combiner.weights.values()))
    others = (examples(slice(start, start + PART)) for start in range(PART, count, PART))
    parts = [part.thinned(weights, KEPT_OF_QUERY, generator) for part in chain([first], others)]
    recipe = Recipe.for_sources(count)
    corrected = combiner.with_network(Examples.joined(parts), weights, settings.seed, recipe)
    return corrected or combiner.calibrated(first)


def _draw(ranking: list[Scorer], sample: Sample, generator: Generator) -> Examples:
    """Examples whose two "terms" are the source and the destination."""
    held, sources, every = sample.held, sample.sources, sample.every
    width = held.dst.size
    slot, dst = Neighbours(held.likes()).of(sources)
    some = torch.randperm(len(slot), generator=generator)[:PAIRS]
    slot, links = slot[some], torch.stack([sources[slot[some]], dst[some]])
    non_links = sample_non_links(every, min(PAIRS, count_non_links(every)), generator)

    mask = Mask.of(Neighbours(every).of(sources, own=True), (len(sources), width))
    hardest = [_hardest(scorer, sources, mask) for scorer in ranking]
    columns, log_counts = with_random(hardest, mask, generator)
    return Examples(
        links=links.numpy(),
        source=slot.numpy(),
        negatives=torch.stack([sources[:, None].expand_as(columns), columns]).numpy(),
        log_counts=log_counts.numpy(),
        link_log_counts=np.full(len(slot), math.log(width / RANDOM)),
        non_links=non_links.numpy(),
        dislikes=held.dislikes().index[:, :PAIRS].numpy(),
    )


def with_random(proposed: list[Tensor], mask: Mask, generator: Generator) -> tuple[Tensor, Tensor]:
    """Each source's negatives, and the logarithm of the non-links that each stands for."""
    drawn = torch.randint(mask.width, (mask.hidden.shape[0], RANDOM), generator=generator)
    hard, wasted = distinct(torch.cat([drawn[:, :0], *proposed], dim=1), mask)
    shown = Mask.of_rows(hard.masked_fill(wasted, -1), mask.width)
    counted = ~(shown.rules_out(drawn) | mask.rules_out(drawn))
    counts = torch.cat([~wasted, counted * (mask.width / RANDOM)], dim=1)
    return torch.cat([hard, drawn], dim=1), counts.float().log().clamp(min=NOTHING)


def _hardest(scorer: Scorer, src: Tensor, mask: Mask) -> Tensor:
    if isinstance(scorer, Overlap):  # Its candidates are exact, and far cheaper than its rows.
        return scorer.candidates(src, HARD, mask)
    return scorer.top(src, min(HARD, mask.num_allowed), mask)[1]


def _read(pairs: Examples, scorers: list[Scorer], sources: Tensor) -> Examples:
    def at(index: np.ndarray) -> np.ndarray:
        return _matrix([scorer.pairs(*torch.from_numpy(index)) for scorer in scorers])

    columns = torch.from_numpy(pairs.negatives[1])
    return replace(
        pairs,
        links=at(pairs.links),
        negatives=_matrix([scorer.at(sources, columns) for scorer in scorers]),
        non_links=at(pairs.non_links),
        dislikes=at(pairs.dislikes),
    )


def _with_hard_links(examples: Examples, ranks: list[bool]) -> Examples:
    """A link that a term would have proposed as a hard negative stands for itself alone."""
    is_counted = examples.log_counts[:, :-RANDOM] > NOTHING
    if is_counted.size == 0:
        return examples
    hard = examples.negatives[ranks, :, :-RANDOM]
    hard += np.float32(NOTHING) * ~is_counted
    last = max(hard.shape[2] - HARD, 0)
    hard.partition(last)
    is_hard = (examples.links[ranks] > hard[:, examples.source, last]).any(0)
    return replace(examples, link_log_counts=np.where(is_hard, 0, examples.link_log_counts))


def _matrix(values: list[Tensor]) -> np.ndarray:
    return torch.stack([one.cpu().float() for one in values]).numpy()
