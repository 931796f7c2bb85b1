"""The protocol of a scorer, and the names under which scorers are built."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_jp.data.links import Links
from pyg_jp.settings import Settings


class Newcomer(NamedTuple):
    """A source that was not in training: the distinct destinations that it links to."""

    dst: Tensor


class Share(NamedTuple):
    """A part of a score. With ``via``, it has a value for each of those destinations."""

    part: str
    value: Tensor
    via: Tensor | None = None


class Scorer(ABC):
    """Scores by row numbers within each node type. Arguments may lie on any device."""

    device = torch.device("cpu")

    @abstractmethod
    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        """One score for each pair."""

    @abstractmethod
    def rows(self, src: Tensor) -> Tensor:
        """A new matrix of each source's scores for all destinations."""

    def row_for(self, newcomer: Newcomer) -> Tensor:
        """The scores of all destinations, for a source that was not in training."""
        raise ValueError(f"{type(self).__name__} scores only the sources that it was fitted on")

    def shares(self, src: int, dst: int) -> list[Share]:
        """Parts that add up to the pair's score."""
        return [Share("whole", self.pairs(torch.tensor([src]), torch.tensor([dst])))]

    def state(self) -> dict[str, Tensor]:
        """What a checkpoint must keep, beyond the links and the settings."""
        return {}


@dataclass(frozen=True, eq=False)
class Evidence:
    """What scorers are built from."""

    links: Links
    settings: Settings
    device: torch.device = torch.device("cpu")
    #: What training has learned, or what ``Scorer.state`` gave to a checkpoint.
    state: dict[str, Tensor] = field(default_factory=dict)


Builder = Callable[[Evidence], Scorer]
#: The names that ``LinkPredictor(signals=...)`` takes.
SIGNALS: dict[str, Builder] = {}


def signal(name: str) -> Callable[[Builder], Builder]:
    """Lets a predictor rank, explain and save with the scorer that a function builds."""

    def register(build: Builder) -> Builder:
        SIGNALS[name] = build
        return build

    return register
