"""Other kinds of event between the same nodes, such as the views beside purchases."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch

from pyg_jp.data.descriptions import parallel_events
from pyg_jp.data.events import Events, common_type
from pyg_jp.data.links import Links
from pyg_jp.data.log import EventLog
from pyg_jp.ops.csr import one_row
from pyg_jp.ops.rows import inverse, scaled
from pyg_jp.scorers.base import Newcomer
from pyg_jp.scorers.overlap import Overlap
from pyg_jp.scorers.per_node import PerNode
from pyg_jp.settings import Settings
from pyg_jp.signals.base import Signal, Term
from pyg_jp.signals.evidence import Change, Evidence
from pyg_jp.signals.paths import Paths
from pyg_jp.signals.recency import later_in_group


@dataclass(frozen=True, eq=False, kw_only=True)
class Kinds(Signal):
    """Each kind speaks for its own pairs, for those that paths reach from them, and by popularity.

    A relation that copies or reverses the predicted one may hold its test links, and is ignored.
    """

    name = "kinds"

    neighbours: int = 64
    #: An event with n later ones of its source weighs (1 + n)^-fading.
    fading: float = 1.0
    #: A copy has this share of its pairs among the predicted links, or the second if it has all.
    copied: float = 0.6
    copied_whole: float = 0.45

    @classmethod
    def under(cls, settings: Settings) -> Self:
        return cls(neighbours=settings.neighbours)

    def fit(self, evidence: Evidence) -> Self:
        kinds = _latest_links(evidence)
        state = {}
        for name, links in kinds.items():
            if not self._is_copy(evidence.whole or evidence.log, name):
                state[name] = self._learn(links)
        return replace(self, state=state)

    def update(self, evidence: Evidence, change: Change) -> Self:
        size = evidence.links.dst.size
        has_grown = any(one["similar"].shape[0] < size for one in self.state.values())
        if not (self.state and (has_grown or change.descriptions or change.held_out)):
            return self
        kinds = _latest_links(evidence)
        state = {}
        for name, old in self.state.items():  # The weights were fitted in the old units.
            state[name] = self._learn(kinds[name]) | {"unit": old["unit"]}
        return replace(self, state=state)

    def terms(self, evidence: Evidence) -> Iterator[Term]:
        kinds = _latest_links(evidence) if self.state else {}
        for name, learned in self.state.items():
            links = kinds[name]
            rows = {"": links.like_matrix}
            if links.time is not None and links.kind != "undirected":
                rows["recent "] = self._recent(links)
            for recent, matrix in rows.items():
                start = partial(self._start, name, self.fading * bool(recent), links.dst.size)
                own = partial(_own_pairs, matrix, start)
                yield Term(f"{recent}{name}", own, prior=0.0 if recent else 1.0, optional=True)
                paths = partial(_paths, links, matrix, learned, start)
                yield Term(f"paths from {recent}{name}", paths, optional=True)
            yield Term(f"popularity in {name}", partial(_popularity, links), 0, None, False, True)

    def _learn(self, links: Links) -> dict:
        paths = Paths(neighbours=self.neighbours).fitted_on(links).state
        similar = scaled(paths["similar"], columns=paths["balance"])
        return {"similar": similar, "unit": paths["units"]["three links"]}

    def _is_copy(self, log: EventLog, name: str) -> bool:
        """With times, a pair that came earlier than its link is no copy of it."""
        target, other = log.links, Links.of(parallel_events(log)[name])
        for index in (other.index, other.index.flip(0))[: 1 + (target.kind == "directed")]:
            position = target.find(index)
            shared = position >= 0
            if target.time is not None and other.time is not None:
                ours, theirs = common_type(target.time[position], other.time)
                shared &= theirs >= ours
            share = int(shared.sum()) / max(other.num_links, 1)
            is_whole = int(shared.sum()) >= 0.98 * target.num_links
            if share > (self.copied_whole if is_whole else self.copied):
                return True
        return False

    def _recent(self, links: Links) -> sp.csr_array:
        likes = links.likes().both_ways()
        assert likes.time is not None
        src, dst = likes.index.int().numpy()
        # These times are negated, so the later ones are those that count as earlier.
        later = later_in_group(-likes.time.numpy(), src)
        weights = ((1 + later) ** -self.fading).astype(np.float32)
        return sp.csr_array((weights, (src, dst)), links.like_matrix.shape)

    def _start(self, name: str, fading: float, width: int, newcomer: Newcomer) -> sp.csr_array:
        dst = newcomer.kinds.get(name, torch.arange(0)).numpy()
        return one_row(dst, np.arange(len(dst), 0, -1.0) ** -fading, width)


def _latest_links(evidence: Evidence) -> dict[str, Links]:
    """Each kind's links, with the negated time of their latest event."""

    def latest(events: Events) -> Links:
        return Links.of(events if events.time is None else replace(events, time=-events.time))

    return {name: latest(events) for name, events in parallel_events(evidence.log).items()}


def _own_pairs(matrix: sp.csr_array, start: partial) -> Overlap:
    identity = sp.eye_array(matrix.shape[1], dtype=np.float32, format="csr")
    return Overlap(matrix, identity, start, by_link=False)


def _paths(links: Links, matrix: sp.csr_array, learned: dict, start: partial) -> Overlap:
    build = Overlap.symmetric if links.kind == "undirected" else Overlap
    overlap = build(_of_sum_one(matrix), learned["similar"], partial(_mean, start))
    return overlap.in_units_of(learned["unit"])


def _mean(start: partial, newcomer: Newcomer) -> sp.csr_array:
    return _of_sum_one(start(newcomer))


def _of_sum_one(rows: sp.csr_array) -> sp.csr_array:
    return scaled(rows, inverse(rows.sum(1)))


def _popularity(links: Links) -> PerNode:
    value = np.log1p(links.like_matrix.sum(0))
    return PerNode(value if links.kind == "undirected" else np.zeros(links.src.size), value)
