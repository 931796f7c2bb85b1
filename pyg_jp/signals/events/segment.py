"""A stretch of the log, indexed so that it can be read as it stood at any moment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyg_jp.data.events import Events
from pyg_jp.ops.timeline import Timeline
from pyg_jp.signals.events.clock import Clock

#: How a destination can stand to an earlier or simultaneous one of the same source.
TRANSITIONS = ("next", "soon after", "before", "together")


class Moments(NamedTuple):
    """Sources, each at a time of its own."""

    src: np.ndarray
    now: np.ndarray
    #: How many of the last segment's events a replay has told. Earlier segments are whole.
    told: np.ndarray

    @staticmethod
    def at(src: np.ndarray, now: np.ndarray | float) -> "Moments":
        return Moments(src, np.full(len(src), now, np.float64), np.full(len(src), 2**62))

    def select(self, which: np.ndarray | slice) -> "Moments":
        return Moments(*(np.ascontiguousarray(part[which]) for part in self))


@dataclass(frozen=True, eq=False)
class Segment:
    """Likes in the order of time. One is known by its stamp, which is its place in that order."""

    src: np.ndarray
    dst: np.ndarray
    time: np.ndarray
    clock: Clock
    #: The segments before, in which the sources' transitions may begin.
    earlier: Sequence["Segment"] = ()
    #: A short row for each source, or for the first ones.
    tastes: np.ndarray | None = None
    #: For each number of events told, in the order of time, the stamps that they take up.
    stamps_told: np.ndarray | None = None

    @staticmethod
    def of(
        events: Events,
        clock: Clock,
        earlier: Sequence["Segment"] = (),
        tastes: np.ndarray | None = None,
    ) -> "Segment":
        """An undirected event is listed at both ends."""
        assert events.time is not None
        order = events.time.numpy().argsort(kind="stable")
        is_like = np.ones(len(order), bool)
        if events.weight is not None:
            is_like = events.weight.numpy()[order] > 0
        ways = 2 if events.kind == "undirected" else 1
        stamps_told = np.concatenate([[0], is_like.cumsum()]) * ways
        index = events.index.numpy()[:, order[is_like]]
        time = clock.read(events.time.numpy()[order[is_like]]).repeat(ways)
        src, dst = index[:ways].T.ravel(), index[::-1][:ways].T.ravel()
        return Segment(src, dst, time, clock, earlier, tastes, stamps_told)

    def cut(self, moments: Moments, is_last: bool) -> np.ndarray:
        """The first stamp that each moment does not see."""
        cut = self.time.searchsorted(moments.now)
        if is_last and self.stamps_told is not None:
            return np.minimum(cut, self.stamps_told.take(moments.told, mode="clip"))
        return cut

    def latest(self, src: np.ndarray, cut: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The destinations and times of each source's last events, latest first, or -1 and -inf."""
        return self._latest(self._by_src, self.dst, src, cut, count)

    def senders(self, dst: np.ndarray, cut: np.ndarray, count: int) -> np.ndarray:
        """Likewise, the sources of each destination's last events."""
        return self._latest(self._by_dst, self.src, dst, cut, count)[0]

    @cached_property
    def pairs(self) -> Timeline:
        return self._counts(self.src, self.dst)

    @cached_property
    def reverse(self) -> Timeline:
        return self._counts(self.dst, self.src)

    @cached_property
    def received(self) -> Timeline:
        return self._counts(np.zeros_like(self.dst), self.dst)

    @cached_property
    def sent(self) -> Timeline:
        return self._counts(np.zeros_like(self.src), self.src)

    @cached_property
    def audience(self) -> Timeline:
        """The sum of the tastes of each destination's sources."""
        assert self.tastes is not None
        amounts = rows_or_zeros(self.tastes, self.src)
        cells, stamps = (np.zeros_like(self.dst), self.dst), np.arange(len(self.dst))
        return Timeline(cells, stamps, amounts, self.time, np.zeros(amounts.shape[1]))

    @cached_property
    def transitions(self) -> Timeline:
        """From each destination to those near it in a source's events, by `TRANSITIONS`."""
        window, stamps = self.clock.window, np.arange(len(self.src))
        found = [self.latest(self.src, stamps, window)]
        for other in reversed(self.earlier):
            found.append(other.latest(self.src, np.full(len(stamps), len(other.src)), window))
        before, time = merged(found, window)
        steps = steps_back(np.hstack([self.time[:, None], time]))[:, 1:]
        stamps, place = ((before >= 0) & (before != self.dst[:, None])).nonzero()
        before, steps = before[stamps, place], steps[stamps, place]

        amounts = np.zeros((len(stamps), 2, len(TRANSITIONS)), np.float32)
        closeness = (steps > 0) / steps.clip(min=1)
        amounts[:, 0, 0] = steps == 1
        amounts[:, 0, 1] = closeness * (steps > 1)
        amounts[:, 1, 2] = closeness
        amounts[:, :, 3] = (steps == 0)[:, None]
        ends = np.stack([before, self.dst[stamps]], axis=1)
        cells, rates = (ends.ravel(), ends[:, ::-1].ravel()), np.zeros(len(TRANSITIONS))
        return Timeline(cells, stamps.repeat(2), amounts.reshape(-1, len(rates)), self.time, rates)

    def _counts(self, rows: np.ndarray, columns: np.ndarray) -> Timeline:
        rates = self.clock.rates
        ones = np.ones((len(rows), len(rates)), np.float32)
        return Timeline((rows, columns), np.arange(len(rows)), ones, self.time, rates)

    def _latest(
        self, keys: np.ndarray, others: np.ndarray, nodes: np.ndarray, cut: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        place = keys.searchsorted(nodes << 32 | cut)[:, None] - 1 - np.arange(count)
        found = place >= keys.searchsorted(nodes << 32)[:, None]
        stamps = keys[place[found]] & (2**32 - 1)
        ends, time = np.full(place.shape, -1), np.full(place.shape, -np.inf)
        ends[found], time[found] = others[stamps], self.time[stamps]
        return ends, time

    @cached_property
    def _by_src(self) -> np.ndarray:
        return np.sort(self.src << 32 | np.arange(len(self.src)))

    @cached_property
    def _by_dst(self) -> np.ndarray:
        return np.sort(self.dst << 32 | np.arange(len(self.dst)))


def merged(found: list[tuple[np.ndarray, np.ndarray]], count: int) -> tuple[np.ndarray, np.ndarray]:
    """The latest of what `Segment.latest` found in several segments, the last of them first."""
    if len(found) == 1:
        return found[0]
    dst, time = (np.hstack(part) for part in zip(*found, strict=True))
    order = (-time).argsort(axis=1, kind="stable")[:, :count]
    return np.take_along_axis(dst, order, 1), np.take_along_axis(time, order, 1)


def steps_back(time: np.ndarray) -> np.ndarray:
    """How many other times lie before each in its row. A basket is one step."""
    changes = time[:, 1:] != time[:, :-1]
    return np.pad(changes.cumsum(1), ((0, 0), (1, 0)))


def rows_or_zeros(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """With zeros for the nodes that came after the table was made."""
    return table.take(rows, axis=0, mode="clip") * (rows < len(table))[:, None]
