"""All that describes a possible next event: the time signals, and what the other signals say."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_jp.data.descriptions import parallel_events
from pyg_jp.data.events import Events
from pyg_jp.data.log import EventLog
from pyg_jp.ops.csr import products_at, strongest, strongest_columns
from pyg_jp.ops.pairs import scores_at
from pyg_jp.ops.rows import inverse, scaled
from pyg_jp.scorers.base import Scorer
from pyg_jp.scorers.mask import Mask
from pyg_jp.signals.events.clock import Clock
from pyg_jp.signals.events.counts import Counts, Terms, log1p, one_hot
from pyg_jp.signals.events.segment import TRANSITIONS, Moments, Segment, rows_or_zeros
from pyg_jp.signals.pipeline import Pipeline

PACES = ("last step", "few steps", "many steps")


@dataclass(frozen=True, eq=False)
class Settled:
    """What the other signals have learned, which stays as it is while events are appended."""

    pipeline: Pipeline
    scorer: Scorer
    clock: Clock

    @cached_property
    def segment(self) -> Segment:
        return Segment.of(self.pipeline.evidence.log.events, self.clock, (), self.tastes)

    @cached_property
    def placed(self) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the nodes that those signals know something of, and one more False."""
        evidence = self.pipeline.evidence
        src, dst = (side.numpy() for side in evidence.links.linked())
        return np.append(src | evidence.is_cold("src"), False), np.append(
            dst | evidence.is_cold("dst"), False
        )

    @cached_property
    def directions(self) -> Tensor | None:
        """Of the destinations' embeddings, and a row of zeros."""
        return self._directions(1)

    @cached_property
    def tastes(self) -> np.ndarray | None:
        """The main axes of the sources' directions."""
        directions = self._directions(0)
        if directions is None:
            return None
        axes = torch.linalg.eigh(directions.T @ directions)[1][:, -self.clock.tastes :]
        return F.normalize(directions @ axes, dim=1).numpy()

    @cached_property
    def similar(self) -> sp.csr_array | None:
        paths = self.pipeline.signals.get("paths")
        return paths and scaled(paths.state["similar"], inverse(paths.state["similar"].sum(1)))

    @cached_property
    def occurrences(self) -> sp.csr_array:
        """Of each pair."""
        links = self.pipeline.evidence.links
        return self.segment.pairs.totals(self.clock.rates == 0, (links.src.size, links.dst.size))

    @cached_property
    def followers(self) -> sp.csr_array:
        size = self.pipeline.evidence.links.dst.size
        every = self.segment.transitions.totals(np.array([2, 1, 1, 1]), (size, size))
        return strongest(scaled(every, inverse(every.sum(1))), 200)

    def _directions(self, end: int) -> Tensor | None:
        evidence = self.pipeline.evidence
        if evidence.embedding is None:
            return None
        rows = evidence.embedding.factors()[end][:, : evidence.settings.embedding_dim].cpu()
        placed = torch.from_numpy(self.placed[end])
        rows = F.pad(F.normalize(rows, dim=1), (0, 0, 0, 1))
        return F.normalize(rows - rows[placed].mean(0).nan_to_num(), dim=1) * placed[:, None]


@dataclass(frozen=True, eq=False)
class EventTerms:
    """Terms are named `signal/term`. Those of an undirected pair are the same from both ends."""

    settled: Settled
    counts: Counts
    #: Of the other kinds of event between the same nodes, by their relation's name.
    kinds: dict[str, Counts]
    #: The first number that no source has.
    newcomer: int

    @staticmethod
    def of(settled: Settled, log: EventLog) -> "EventTerms":
        """With the other kinds of event that this log has."""
        clock, events = settled.clock, settled.pipeline.evidence.log.events
        kinds = {
            name: Counts((Segment.of(other, clock),), clock, other.kind, other.dst.size)
            for name, other in parallel_events(log).items()
            if other.time is not None
        }
        counts = Counts((settled.segment,), clock, events.kind, events.dst.size)
        return EventTerms(settled, counts, kinds, events.src.size)

    def followed_by(self, events: Events) -> "EventTerms":
        """At a cost that follows these events, whose nodes may be new."""
        earlier = self.counts.segments
        segment = Segment.of(events, self.settled.clock, earlier, self.settled.tastes)
        counts = replace(self.counts, segments=(*earlier, segment), width=events.dst.size)
        return replace(self, counts=counts, newcomer=events.src.size)

    def with_history(self, dst: np.ndarray, kind: str | None = None) -> "EventTerms":
        """With these as the last events of the source `newcomer`, a usual pause apart."""
        counts = self.counts if kind is None else self.kinds.get(kind)
        if counts is None:  # That kind has no times.
            return self
        time = self.last - counts.clock.pause * np.arange(len(dst))[::-1]
        segment = Segment(
            np.full(len(dst), self.newcomer), dst, time, counts.clock, (), self.settled.tastes
        )
        counts = replace(counts, segments=(*counts.segments, segment))
        if kind is None:
            return replace(self, counts=counts)
        return replace(self, kinds=self.kinds | {kind: counts})

    @property
    def last(self) -> float:
        """The time of the last event."""
        return max(counts.last for counts in (self.counts, *self.kinds.values()))

    @property
    def end(self) -> float:
        """The time just after it."""
        return max(self.last + self.counts.clock.scales[0] / 100, np.nextafter(self.last, np.inf))

    def at(self, moments: Moments, columns: np.ndarray) -> Terms:
        counts, kind = self.counts, self.counts.kind
        terms = self._of_other_signals(moments.src, columns)
        terms |= _named("repeats/", counts.of_pairs(moments, columns))
        for name, other in self.kinds.items():
            terms |= _named(f"kinds/{name} ", other.of_pairs(moments, columns))
        of_dst = counts.of_nodes(moments, columns, "received")
        of_src = counts.of_nodes(moments, moments.src[:, None], "sent")
        if kind == "undirected":
            for name, pick in (("lower", np.minimum), ("higher", np.maximum)):
                terms |= {f"trend/{name} {key}": pick(of_src[key], of_dst[key]) for key in of_dst}
            return terms
        terms |= _named("trend/", of_dst) | _named("activity/", of_src)
        if kind == "directed":
            terms |= _named("replies/", counts.of_pairs(moments, columns, "reverse"))
            terms |= _named("trend/sent ", counts.of_nodes(moments, columns, "sent"))
        terms |= self._of_history(moments, columns, of_dst["count"])
        if self.settled.tastes is not None and counts.clock.shared:
            everyone = one_hot(np.zeros_like(moments.src))
            audience = counts.sums("audience", everyone, moments, columns)[0]
            own = rows_or_zeros(self.settled.tastes, moments.src)
            agreement = np.einsum("dqc,qd->qc", audience, own)
            terms["taste/audience"] = agreement * np.exp(-of_dst["count"])
        return terms

    def candidates(self, moments: Moments, count: int, mask: Mask | None = None) -> Tensor:
        """Each moment's own, following, rising and otherwise likely destinations, or -1."""
        counts, settled = self.counts, self.settled
        links = settled.pipeline.evidence.links
        history = counts.history(moments)
        recent = counts.faded(history, counts.clock.fading[1])[:, : links.dst.size]
        old = moments.src < links.src.size
        src = np.where(old, moments.src, 0)
        hidden = mask.hidden[:, : links.dst.size] if mask else None
        found = [history[0], strongest_columns(recent, settled.followers, count, hidden)]
        if settled.similar is not None:
            found.append(strongest_columns(recent, settled.similar, count // 2, hidden))
        sources = one_hot(src, links.src.size)
        found.append(strongest_columns(sources, settled.occurrences, count, hidden))
        for other in self.kinds.values():
            found.append(other.history(moments)[0])
        if counts.kind == "directed":
            found += [one.senders(moments.src, cut, 16) for one, cut in counts.cuts(moments)]
        shown = Mask(sp.csr_array((len(src), links.dst.size)) if hidden is None else hidden)
        found.append(settled.scorer.candidates(torch.from_numpy(src), count // 2, shown).numpy())
        return torch.from_numpy(np.hstack([*found, self._rising(moments, count)]))

    def _rising(self, moments: Moments, count: int) -> np.ndarray:
        """The most frequent destinations of the latest events, for moments that lie close."""
        found = np.full((len(moments.src), count), -1)
        cuts = self.counts.cuts(moments)
        seen_events = np.sum([cut for _, cut in cuts], axis=0)
        period = seen_events // 256
        span = 100 * count if self.counts.clock.shared else 2**31
        for one in np.unique(period):
            first = np.flatnonzero(period == one)[seen_events[period == one].argmin()]
            seen = [part.dst[max(cut[first] - span, 0) : cut[first]] for part, cut in cuts]
            dst, times = np.unique(np.concatenate(seen)[-span:], return_counts=True)
            best = dst[(-times).argsort(kind="stable")[:count]]
            found[period == one, : len(best)] = best
        return found

    def _of_other_signals(self, src: np.ndarray, columns: np.ndarray) -> Terms:
        has_src, has_dst = self.settled.placed
        placed = has_src.take(src, mode="clip")[:, None] & has_dst.take(columns, mode="clip")
        old = src.clip(max=len(has_src) - 2), columns.clip(max=len(has_dst) - 2)
        scores = self.settled.scorer.at(*map(torch.from_numpy, old)).cpu().numpy()
        return {"links/score": scores * placed, "links/placed": placed.astype(np.float32)}

    def _of_history(self, moments: Moments, columns: np.ndarray, log_count: np.ndarray) -> Terms:
        counts, settled = self.counts, self.settled
        history = counts.history(moments)
        identity = sp.eye_array(counts.width, dtype=np.float32, format="csr")
        rows = {
            n: counts.faded(history, r) for n, r in zip(PACES, counts.clock.fading, strict=True)
        }
        terms = {
            f"repeats/{name}": log1p(products_at(rows[name], identity, columns)) for name in rows
        }
        terms["activity/steps"] = np.log1p(((history[0] >= 0) * (history[1] + 1)).max(1))[:, None]

        damping = 100 * np.exp(-log_count / 2)
        for name in ("last step", "few steps"):
            sums = counts.sums("transitions", counts.damped(rows[name], moments), moments, columns)[
                0
            ]
            sums = log1p(sums * damping)
            terms |= {f"follows/{way} {name}": sums[n] for n, way in enumerate(TRANSITIONS)}

        size = len(settled.placed[1]) - 1
        old = np.where(columns < size, columns, -1)
        for name in ("last step", "many steps"):
            recent = scaled(rows[name][:, :size], inverse(rows[name].sum(1)))
            if settled.similar is not None:
                terms[f"taste/paths {name}"] = log1p(
                    100 * products_at(recent, settled.similar, old)
                )
            if settled.directions is not None:
                taste = torch.from_numpy(recent @ settled.directions[:-1].numpy())
                asked = torch.arange(len(taste)), torch.from_numpy(columns.clip(max=size))
                terms[f"taste/embedding {name}"] = scores_at(
                    taste, settled.directions, *asked
                ).numpy()
        return terms


def matrix_of(terms: Terms, shape: tuple[int, ...]) -> np.ndarray:
    """[terms, moments, columns]."""
    return np.stack([np.broadcast_to(values, shape) for values in terms.values()], dtype=np.float32)


def _named(prefix: str, terms: Terms) -> Terms:
    return {prefix + name: values for name, values in terms.items()}
