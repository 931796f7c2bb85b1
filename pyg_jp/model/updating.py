"""The changes that a fitted model can undergo. Each gives a new model and leaves the old one."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import torch

from pyg_jp.data.links import Links
from pyg_jp.data.log import EventLog
from pyg_jp.data.schema import Schema
from pyg_jp.model import memory
from pyg_jp.model.fitted import Fitted
from pyg_jp.model.fitting import Fit, settings_for, settings_like
from pyg_jp.ops.checks import counted
from pyg_jp.ops.sharding import Shards
from pyg_jp.signals.embedding import decay
from pyg_jp.signals.embedding.history import History
from pyg_jp.signals.evidence import Change, Evidence

#: Once this share of the links has changed, the settings and the combiner are chosen again.
WORTH_A_FIT = 0.2
#: Up to this share of new events, only the time signals of a log of events are updated.
APPENDED = 0.01


@dataclass(frozen=True)
class Update:
    fitted: Fitted
    given: dict[str, Any]
    shards: Shards

    def add(self, batch: EventLog, replacing: bool, steps: int | None) -> tuple[Fitted, History]:
        old, batch = self.fitted.log.aligned(batch)
        memory.check(batch.events, self.fitted.settings, self.shards)  # Before anything grows.
        batch = old.filled_in(batch) if replacing else self._unseen(old, batch)
        log = (old.without_links(batch.links) if replacing else old).followed_by(batch)

        schema = self.fitted.schema.extended(log).widened(log.events)
        if self._may_append(log, batch, replacing, steps):
            return self.fitted.followed_by(log).ready(), History()
        pairs = _differing(batch.links, old.links, log.links)
        described = bool(batch.features) or len(batch.relations) > 1
        if schema.scale is not None and schema.scale != self.fitted.schema.scale:
            log, pairs = self._recentred(log, sum(schema.scale) / 2)
        removed = self.fitted.removed
        if removed is not None:
            removed = replace(removed, src=log.events.src, dst=log.events.dst)
            removed = removed.select(~pairs.contains(removed.index))
        return self._apply(schema, log, Change(self.fitted.links, pairs, described, steps), removed)

    def remove(self, batch: EventLog) -> tuple[Fitted, History]:
        old, asked = self.fitted.links, self.fitted.log.aligned(batch)[1].links
        position = old.find(asked.index)
        gone = old.select(position[position >= 0].sort().values)
        if gone.num_links < asked.num_links:
            total = counted(asked.num_links, "link")
            message = f"Removing {gone.num_links:,} of {total}: the model lacks the rest."
            warnings.warn(message, stacklevel=4)
        removed = self.fitted.removed
        removed = gone if removed is None else Links.of(removed.followed_by(gone))
        log = self.fitted.log.without_links(gone)
        return self._apply(self.fitted.schema, log, Change(old, gone), removed)

    def forget(self, ids: Any, node_type: str) -> tuple[Fitted, History]:
        """A whole fit, since every row of an embedding holds a trace of every link."""
        log = self.fitted.log
        rows = log.nodes[node_type].find(ids)
        rows = rows[rows >= 0]  # Another process may have erased them first.
        return self._refit(self.fitted.schema, log.without_nodes(node_type, rows))

    def _may_append(
        self, log: EventLog, batch: EventLog, replacing: bool, steps: int | None
    ) -> bool:
        """Whether it is enough for the time signals to see the batch."""
        if not self.fitted.next_events or replacing or batch.features or len(batch.relations) > 1:
            return False
        settled = self.fitted.settled.log.events.count
        return steps == 0 or (steps is None and log.events.count < (1 + APPENDED) * settled)

    def _unseen(self, old: EventLog, batch: EventLog) -> EventLog:
        """The events to add, with a warning of what a rerun would do."""
        unseen = old.unseen(batch)
        skipped = batch.events.count - unseen.events.count
        if skipped:
            warnings.warn(
                f"Skipping {counted(skipped, 'event')} that the model has already. To add a "
                "second one of the same time, list it once more than the model has it.",
                stacklevel=5,
            )
        weighted = old.events.value is not None and not old.events.rated
        if weighted and batch.events.time is None and old.links.contains(batch.links.index).any():
            repeats = int(old.links.contains(batch.links.index).sum())
            warnings.warn(
                f"The model had {repeats:,} of these {counted(batch.links.num_links, 'link')}, so "
                "their weights add up. If both have times, events that the model has are skipped.",
                stacklevel=5,
            )
        return unseen

    def _recentred(self, log: EventLog, neutral: float) -> tuple[EventLog, Links]:
        """The log on a wider scale, on which every link has another weight."""
        if neutral != log.events.neutral:
            warnings.warn(
                f"The new ratings move the middle of the scale from {log.events.neutral:g} to "
                f"{neutral:g}. To hold it in place, fit with `neutral_rating`.",
                stacklevel=5,
            )
        log = log.with_events(replace(log.events, neutral=neutral))
        return log, log.links

    def _apply(
        self, schema: Schema, log: EventLog, change: Change, removed: Links | None
    ) -> tuple[Fitted, History]:
        """Updates each signal, unless so much has changed that a whole fit is due."""
        old, links = self.fitted.settled, log.links
        if self.fitted.appended:
            pending = replace(self.fitted.pending, src=links.src, dst=links.dst)
            change = change._replace(before=old.links, pairs=change.pairs.union(Links.of(pending)))
        changed = old.changed + change.pairs.num_links
        new_terms = (schema.features.keys(), schema.side_relations) != (
            old.schema.features.keys(),
            old.schema.side_relations,
        )
        if new_terms:  # Only a fit can weigh them.
            changed += links.num_links
        due = changed >= WORTH_A_FIT * max(old.links.num_links, 1)
        if due and change.steps is None and not self._embedding_alone:
            return self._refit(schema, log)

        self.shards.check_same(links.index, links.weight, repr(self.given))
        memory.check(links, old.settings, self.shards)
        settings = decay.carried(old.settings, self.given, old.links, links)
        pipeline = old.pipeline.update(Evidence(log, settings, self.shards), change)
        embedding = pipeline.signals.get("embedding")
        history = History(embedding.state.get("history", ()) if embedding else ())
        if embedding is None:  # No other signal keeps a trace of a link.
            removed = None
        fitted = replace(old, schema=schema, pipeline=pipeline, changed=changed, removed=removed)
        return fitted.ready(), history

    def _refit(self, schema: Schema, log: EventLog) -> tuple[Fitted, History]:
        old = self.fitted
        settings = settings_for(log, self.given, self.shards, validated=False)
        if self._embedding_alone or old.tuned:
            settings = settings_like(old, log, self.given)
        fitted, history = Fit(schema, log, settings, self.shards, tuned=old.tuned).run()
        if len(fitted.combiner.weights) == 1 == len(old.combiner.weights):
            # It holds no links out to calibrate on, but its scores keep their scale.
            fitted = replace(fitted, combiner=old.combiner)
        return fitted, history

    @property
    def _embedding_alone(self) -> bool:
        return self.fitted.settings.signals == ("embedding",)


def _differing(pairs: Links, before: Links, after: Links) -> Links:
    """Those of the pairs whose link is new, or has another value or time."""
    was, now = before.find(pairs.index), after.find(pairs.index)
    differs = was < 0
    for name, column in before.columns().items() if before.num_links else ():
        differs |= torch.from_numpy(column[was].numpy() != after.columns()[name][now].numpy())
    return pairs.select(differs)
