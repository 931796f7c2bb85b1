"""Sources' lists, computed ahead in large blocks, where each costs a small part of a call."""

import time
from typing import Any

import numpy as np

from pyg_jp.serving.recommender import Recommender

#: The largest k that is served. Each list has one more row, to show a tie for the last place.
LENGTH = 20
BLOCK, MAX_SOURCES = 256, 100_000


class Precomputed:
    """The lists of one model's first sources, as many as ``seconds`` of work give."""

    def __init__(self, recommender: Recommender, sources: list[Any], seconds: float) -> None:
        self._recommender, self._seconds_left = recommender, seconds
        self._pending = sources[:MAX_SOURCES]
        #: By the text of the id, as a URL has it.
        self._lists: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._lists)

    @property
    def done(self) -> bool:
        return not self._pending or self._seconds_left <= 0

    def extend(self) -> None:
        """Adds one block."""
        start = time.monotonic()
        block = self._pending[:BLOCK]
        del self._pending[:BLOCK]
        try:
            table = self._recommender.recommend(block, LENGTH + 1)
        except Exception:  # Each request then gets its own answer, or its own error.
            self._pending.clear()
            return
        # As categories, equal ids share one string.
        records = table.astype({"src": "category", "dst": "category"}).to_records(index=False)
        records = np.asarray(records)
        for source, rows in table.groupby("src", sort=False).indices.items():
            self._lists[str(source)] = records[rows]
        self._seconds_left -= time.monotonic() - start

    def get(self, source: Any, k: int) -> list[dict[str, Any]] | None:
        """The rows of ``recommend(source, k)``, or None if they are not here."""
        records = self._lists.get(str(source))
        if records is None or k > LENGTH:
            return None
        scores = records["score"][: k + 1].tolist()
        if len(set(scores)) < len(scores):  # The model's order of ties depends on k.
            return None
        names = records.dtype.names or ()
        return [dict(zip(names, row, strict=True)) for row in records[:k].tolist()]
