"""The time signals: decayed counts of a pair and its ends, and what follows the source's latest."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import scipy.sparse as sp
import torch

from pyg_jp.data.events import Kind
from pyg_jp.ops.rows import inverse, scaled
from pyg_jp.ops.timeline import Timeline
from pyg_jp.signals.events.clock import Clock
from pyg_jp.signals.events.segment import Moments, Segment, merged, steps_back

#: Terms by name, each of a shape that broadcasts to [moments, columns].
Terms = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Counts:
    """Reads a log that is held as segments, for each moment's own row of destinations."""

    segments: tuple[Segment, ...]
    clock: Clock
    kind: Kind
    #: The number of destinations.
    width: int

    @property
    def last(self) -> float:
        return max(segment.time[-1:].max(initial=0) for segment in self.segments)

    def of_pairs(self, moments: Moments, columns: np.ndarray, index: str = "pairs") -> Terms:
        return self._decayed(index, one_hot(moments.src), moments, columns)

    def of_nodes(self, moments: Moments, columns: np.ndarray, index: str) -> Terms:
        return self._decayed(index, one_hot(np.zeros_like(moments.src)), moments, columns)

    def sums(
        self, index: str, rows: sp.csr_array, moments: Moments, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`Timeline.add_to`, over all segments."""
        timeline_of: Callable[[Segment], Timeline] = attrgetter(index)
        depth = len(timeline_of(self.segments[0]).rates)
        out, latest = np.zeros((depth, *columns.shape), np.float32), np.full(columns.shape, -np.inf)
        for segment, cut in self.cuts(moments):
            timeline_of(segment).add_to(out, latest, rows, columns, moments.now, cut)
        return out, latest

    def cuts(self, moments: Moments) -> list[tuple[Segment, np.ndarray]]:
        last = self.segments[-1] if len(self.segments) > 1 else None
        return [(segment, segment.cut(moments, segment is last)) for segment in self.segments]

    def history(self, moments: Moments) -> tuple[np.ndarray, np.ndarray]:
        """Each source's latest destinations or -1, latest first, and the steps since each."""
        memory = self.clock.memory
        found = [one.latest(moments.src, cut, memory) for one, cut in self.cuts(moments)[::-1]]
        dst, time = merged(found, memory)
        return dst, steps_back(time)

    def faded(self, history: tuple[np.ndarray, np.ndarray], rate: float) -> sp.csr_array:
        """Each history as a row, in which a step back multiplies by the rate."""
        dst, steps = history
        weights = np.float32(rate) ** steps.astype(np.float32)
        row, place = ((dst >= 0) & (weights > 0.02)).nonzero()
        cells = row.astype(np.int32), dst[row, place].astype(np.int32)
        return sp.csr_array((weights[row, place], cells), (len(dst), self.width))

    def damped(self, rows: sp.csr_array, moments: Moments) -> sp.csr_array:
        """Rows of sum 1, in which each destination is then divided by the root of its events."""
        each = moments.select(np.arange(len(moments.src)).repeat(np.diff(rows.indptr)))
        everyone = one_hot(np.zeros_like(each.src))
        counts = self.sums("received", everyone, each, rows.indices[:, None])[0][0, :, 0]
        rows = scaled(rows, inverse(rows.sum(1)))
        rows.data *= inverse(counts, 0.5)
        return rows

    def _decayed(
        self, index: str, rows: sp.csr_array, moments: Moments, columns: np.ndarray
    ) -> Terms:
        sums, latest = self.sums(index, rows, moments, columns)
        terms = {"ever": np.sign(sums[0])}
        counts = log1p(sums)
        terms["count"] = counts[0]
        if self.clock.shared:
            terms |= {f"scale {number}": count for number, count in enumerate(counts[1:], 1)}
            # The logarithm of the pause since the latest, negated, and 0 from long ago on.
            shortest, longest = self.clock.scales[0] / 10, 100 * self.clock.scales[-1]
            pause = (moments.now[:, None] - latest).astype(np.float32)
            terms["recency"] = log1p(np.float32(longest) / (pause + np.float32(shortest)))
        return terms


def one_hot(rows: np.ndarray, width: int | None = None) -> sp.csr_array:
    parts = np.ones(len(rows), np.float32), rows, np.arange(len(rows) + 1)
    return sp.csr_array(parts, (len(rows), width or rows.max(initial=0) + 1))


def log1p(values: np.ndarray) -> np.ndarray:
    """In place, on all cores."""
    return torch.from_numpy(values).log1p_().numpy()
