"""Ranks each later event from all that came before it, as the Temporal Graph Benchmark does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyg_jp.data.events import Events
from pyg_jp.evaluation.intervals import Measure
from pyg_jp.evaluation.metrics import rank_metrics, ranks_among

#: Scores at once.
CHUNK = 2**22

#: From the positions of some events, and a row of destinations for each, to their scores.
Scores = Callable[[np.ndarray, np.ndarray], Tensor]


@dataclass(frozen=True)
class Replay:
    #: In the order of time.
    events: Events
    #: The positions of those that are ranked.
    asked: np.ndarray
    #: Each event's own negatives. Without them, it is ranked among all destinations.
    negatives: np.ndarray | None
    ks: Sequence[int]

    def measure(self, scores: Scores) -> Measure:
        width = self.events.dst.size if self.negatives is None else self.negatives.shape[1] + 1
        parts = np.array_split(self.asked, max(len(self.asked) * width // CHUNK, 1))
        ranks = torch.cat([self._ranks(scores, part) for part in parts])
        return lambda sample: rank_metrics(sample(ranks), self.ks)

    def _ranks(self, scores: Scores, asked: np.ndarray) -> Tensor:
        """A tie counts half. Among all, the source's other events of that time are left out."""
        src, dst = self.events.index[:, asked]
        if self.negatives is None:
            width = self.events.dst.size
            others = scores(asked, np.broadcast_to(np.arange(width), (len(asked), width)))
            own = others[torch.arange(len(asked)), dst]
            others[self._simultaneous(asked)] = -torch.inf
            if self.events.kind != "bipartite":
                others[torch.arange(len(asked)), src] = -torch.inf
        else:
            both = scores(asked, np.hstack([dst[:, None].numpy(), self.negatives[asked]]))
            own, others = both[:, 0], both[:, 1:]
        return ranks_among(own, others)

    def _simultaneous(self, asked: np.ndarray) -> tuple[Tensor, Tensor]:
        """Positions in `asked`, and the destinations that their source had at the same time."""
        edges = self.events.both_ways()
        assert edges.time is not None
        src, dst = edges.index.numpy()
        every = pd.DataFrame({"src": src, "time": edges.time.numpy(), "dst": dst})
        cells = every.iloc[asked, :2].assign(place=range(len(asked))).merge(every)
        return torch.tensor(cells.place.to_numpy()), torch.tensor(cells.dst.to_numpy())
