"""Fits the score of the next event, by replaying the last events of the log."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor

from pyg_jp.data.events import Events
from pyg_jp.data.log import EventLog
from pyg_jp.model.combiner import Combiner
from pyg_jp.model.combining import fit_from_parts, with_random
from pyg_jp.model.examples import Examples
from pyg_jp.scorers.mask import Mask
from pyg_jp.settings import Settings
from pyg_jp.signals.events.clock import Clock
from pyg_jp.signals.events.segment import Moments
from pyg_jp.signals.events.terms import EventTerms, Settled, matrix_of

#: A log is one of events if this share of them are repeats, or go to destinations that are new.
REPEATS, TURNOVER = 0.05, 0.3
#: The share of the log that is replayed, and the most events of it that are learned from.
SHARE, EVENTS = 0.15, 24_000
#: The share of those that are described as if their source were new.
NEWCOMERS = 0.15
#: The most times that a pair's first event is learned from again.
MOST_COPIES = 6
#: The weights where there are too few events to learn them.
PRIORS = {"links/score": 0.5, "repeats/count": 1.5, "repeats/recency": 0.2, "trend/count": 0.2}
PRIORS |= {"repeats/few steps": 1.0, "follows/next last step": 0.3, "trend/scale 3": 0.5}


@dataclass(frozen=True)
class NextEvents:
    """What a fit has learned of next events."""

    clock: Clock
    combiner: Combiner


def is_log_of_events(log: EventLog, settings: Settings, forecast: bool) -> bool:
    """Whether the next event is worth a model of its own. A second rating is no second event."""
    events = log.events
    if settings.next_events and events.time is None:
        raise ValueError("next_events=True needs times; read the links with `time`")
    if settings.next_events is not None or events.time is None:
        return bool(settings.next_events)
    if not forecast or events.rated or log.links.signed or "recency" not in settings.signals:
        return False
    if repeat_share(log) >= REPEATS:
        return True
    is_late = _latest(events.time)
    earlier = events.index[1, ~is_late].bincount(minlength=events.dst.size)
    # A new destination that is chosen several times is a trend, and one that is not is noise.
    late = events.index[1, is_late].bincount(minlength=events.dst.size)
    return bool(late[(earlier == 0) & (late > 3)].sum() > TURNOVER * max(int(is_late.sum()), 100))


def repeat_share(log: EventLog) -> float:
    return 1 - log.links.num_links / max(log.events.count, 1)


def held_out(events: Events, clock: Clock, generator: Generator) -> Tensor:
    """A mask of the latest events. If sources count their own steps, those from a random one on."""
    assert events.time is not None
    if clock.shared:
        return _latest(events.time)
    src, time = events.index[0], events.time.double() - clock.origin
    last = time.new_zeros(events.src.size).scatter_reduce_(0, src, time, "amax")
    chances = torch.rand(2, len(last), generator=generator, dtype=torch.float64)
    # A longer history is drawn more often, as it holds more of the events to predict.
    share = min(2 * SHARE, EVENTS / max(int((last > 0).sum()), 1))
    is_cut = (chances[0] < share * last / last.mean()) & (last > 0)
    return is_cut[src] & (time > (chances[1] * last).floor()[src])


def fit_next_events(settled: Settled, log: EventLog, held: Events) -> NextEvents:
    """`settled` has seen the log without the `held` events."""
    evidence, clock = settled.pipeline.evidence, settled.clock
    generator = torch.Generator().manual_seed(evidence.settings.seed)
    terms = EventTerms.of(settled, log if clock.shared else evidence.log)
    moments, dst, slot = _targets(held, clock, terms.end, generator)
    if clock.shared:
        terms = terms.followed_by(held)
    names = terms.at(Moments.at(np.zeros(1, int), 0.0), np.zeros((1, 1), int))
    priors = {name: PRIORS.get(name, 0.0) for name in names}

    def examples(part: slice) -> Examples:
        own = (part.start <= slot) & (slot < part.stop)
        return _examples(terms, moments.select(part), dst[own], slot[own] - part.start, generator)

    combiner = fit_from_parts(priors, examples, len(moments.src), evidence.settings, generator)
    return NextEvents(clock, combiner)


def _latest(time: Tensor) -> Tensor:
    """A mask of the latest share, which keeps equal times together and leaves some out."""
    kept = len(time) - min(int(SHARE * len(time)), 4 * EVENTS)
    first = time.kthvalue(min(kept + 1, len(time))).values
    return time >= first if first > time.min() else time > first


def _targets(
    held: Events, clock: Clock, end: float, generator: Generator
) -> tuple[Moments, np.ndarray, np.ndarray]:
    """Moments in random order, the destinations that came then, and the moment of each."""
    if held.weight is not None:
        held = held.select(held.weight > 0)
    held = held.both_ways()
    assert held.time is not None
    (src, dst), time = held.index.numpy(), clock.read(held.time.numpy())
    if not clock.shared:  # Only each source's next step follows what is known.
        first = np.full(held.src.size, np.inf)
        np.minimum.at(first, src, time)
        src, dst = src[time == first[src]], dst[time == first[src]]
        time = np.full(len(src), end)
    distinct, slot = np.unique(np.stack([src, time], axis=1), axis=0, return_inverse=True)
    order = torch.randperm(len(distinct), generator=generator).numpy()
    slot = order.argsort()[slot.ravel()]
    src, time = distinct[order[:EVENTS]].T
    return Moments.at(src.astype(np.int64), time), dst[slot < EVENTS], slot[slot < EVENTS]


def _examples(
    terms: EventTerms, moments: Moments, dst: np.ndarray, slot: np.ndarray, generator: Generator
) -> Examples:
    count, width = len(moments.src), terms.counts.width
    hidden = np.stack([slot, dst])
    if terms.counts.kind != "bipartite":
        hidden = np.hstack([hidden, np.stack([np.arange(count), moments.src])])
    mask = Mask.of(torch.from_numpy(hidden[:, hidden[0].argsort()]), (count, width))
    proposed = terms.candidates(moments, 24)
    columns, log_counts = with_random([proposed], mask, generator)
    is_hard = (proposed.numpy()[slot] == dst[:, None]).any(1)
    found = terms.at(moments, columns.numpy())
    negatives = matrix_of(found, columns.shape)
    links = matrix_of(terms.at(moments.select(slot), dst[:, None]), (len(dst), 1))[..., 0]
    # Some sources play newcomers, of whom the other signals know nothing, as a history's is.
    is_new = (torch.rand(count, generator=generator) < NEWCOMERS).numpy()
    for row, name in enumerate(found):
        if name.startswith("links/") or name == "taste/audience":
            negatives[row, is_new], links[row, is_new[slot]] = 0, 0
    examples = Examples.of_queries(links, slot, negatives, log_counts, is_hard, width)
    return _with_new_links(examples, list(found).index("repeats/count"))


def _with_new_links(examples: Examples, count_row: int) -> Examples:
    """Where repeats prevail, first events also compete among themselves, as in a plain list."""
    is_first = examples.links[count_row] == 0
    copies = min(int((~is_first).sum() // max(is_first.sum(), 1)), MOST_COPIES)
    if copies == 0:
        return examples
    firsts = examples.with_links(is_first).without_idle_sources()
    firsts = firsts.with_negatives(firsts.negatives[count_row] == 0)
    return Examples.joined([examples, *[firsts] * copies])
