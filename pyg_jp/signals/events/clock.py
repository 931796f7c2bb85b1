"""What a log's times mean, measured once by the fit."""

from dataclasses import dataclass

import numpy as np

from pyg_jp.data.events import Events

#: The number of time scales at which events are counted.
SCALES = 5


@dataclass(frozen=True)
class Clock:
    #: Times are kept as float64 from here on, which keeps even nanoseconds in order.
    origin: int | float
    #: A usual pause between two events of a source.
    pause: float
    #: How long counts are remembered, from the short pauses up to a fifth of the log.
    scales: tuple[float, ...]
    #: False if each source numbers its own steps, so that two sources' times do not compare.
    shared: bool
    #: The latest events of a source that are read, and how far apart two may be to be related.
    memory: int = 32
    window: int = 5
    #: What a step back in a source's history multiplies by, at three paces.
    fading: tuple[float, float, float] = (0.0, 0.6, 0.9)
    #: The width of a source's taste.
    tastes: int = 16

    @staticmethod
    def of(events: Events) -> "Clock":
        assert events.time is not None
        origin = events.time.min().item()
        time = (events.time - origin).double().numpy()
        firsts, pauses = _pauses(events.index[0].numpy(), time)
        counts_steps = (firsts == 0).mean() > 0.9 and (pauses == 1).mean() > 0.9
        # A trend shows within some tens of a destination's events.
        of_trends = 20 * np.median(_pauses(events.index[1].numpy(), time)[1])
        shortest = min(np.quantile(pauses, 0.25), of_trends)
        scales = np.geomspace(shortest, max(time.max() / 5, 16 * shortest), SCALES)
        return Clock(origin, float(np.median(pauses)), tuple(scales.tolist()), not counts_steps)

    @property
    def rates(self) -> np.ndarray:
        """Of fading, at each scale. The first is 0, for the plain count."""
        return np.array([0, *(1 / scale for scale in self.scales if self.shared)])

    def read(self, time: np.ndarray) -> np.ndarray:
        exact = time.dtype.kind in "iu" and isinstance(self.origin, int)
        return (time.astype(np.int64 if exact else np.float64) - self.origin).astype(np.float64)


def _pauses(nodes: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's first time, and the pauses between its distinct times, or else one of 1."""
    order = np.lexsort((time, nodes))
    begins = np.diff(nodes[order], prepend=-1) != 0
    pauses = np.diff(time[order], prepend=0)[~begins]
    return time[order][begins], pauses[pauses > 0] if pauses.any() else np.ones(1)
