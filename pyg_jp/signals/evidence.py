"""What signals are fitted on: the log, and what earlier signals have made of it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.data.descriptions import Description, descriptions_of
from pyg_jp.data.links import Links
from pyg_jp.data.log import EventLog
from pyg_jp.ops.sharding import Shards
from pyg_jp.scorers.factors import Factors
from pyg_jp.settings import Settings

Side = Literal["src", "dst"]
SIDES: tuple[Side, Side] = ("src", "dst")


@dataclass(frozen=True, eq=False)
class Evidence:
    log: EventLog
    settings: Settings
    shards: Shards = field(default_factory=Shards)
    #: The embedding's parameters and rows, if a fit's own loop has trained it on these links.
    trained: dict[str, Tensor] | None = None
    #: For each side, its nodes' features and side relations as rows of length 1.
    vectors: dict[Side, list[sp.csr_array | np.ndarray]] = field(default_factory=dict)
    #: For each side, a mask of the nodes that have no link and are placed by their features.
    cold: dict[Side, np.ndarray] = field(default_factory=dict)
    embedding: Factors | None = None
    #: The log with the links that a fit has held out of `log`.
    whole: EventLog | None = None

    @property
    def links(self) -> Links:
        return self.log.links

    @property
    def features(self) -> list[Description]:
        return descriptions_of(self.log, with_parallel="kinds" not in self.settings.signals)

    @property
    def device(self) -> torch.device:
        return self.shards.device

    def is_cold(self, side: Side) -> np.ndarray:
        if side in self.cold:
            return self.cold[side]
        return np.zeros(getattr(self.links, side).size, bool)


class Change(NamedTuple):
    """How a log differs from the one that a signal was fitted on. Old nodes keep their rows."""

    before: Links
    #: The pairs whose links are new, gone, or of another value.
    pairs: Links
    #: Whether features or side relations have changed.
    descriptions: bool = False
    #: The number of training steps that the user has asked for.
    steps: int | None = None
    #: Whether the pairs are those that a fit had held out, which are spread evenly over the graph.
    held_out: bool = False

    def destinations(self) -> np.ndarray:
        """The destinations whose links have changed, in order."""
        ends = self.pairs.index if self.pairs.kind == "undirected" else self.pairs.index[1]
        return np.unique(ends.numpy())
