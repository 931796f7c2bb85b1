"""The record of a fit."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd


class History(list[dict[str, Any]]):
    """One dict for each step: ``step``, ``seconds`` of training so far, and ``loss``.

    The validation metric joins them on the steps that read it, and ``Recorder``'s on request.
    """

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self, columns=None if self else ["step", "seconds", "loss"])


@dataclass
class Progress:
    """What a run has seen so far. With the tensors of ``Run.snapshot``, enough to resume it."""

    history: History = field(default_factory=History)
    best_value: float | None = None
    best_step: int = 0
    stale: int = 0
