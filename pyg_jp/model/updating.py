"""The changes that a fitted model can undergo. Each gives a new model and leaves the old one."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

from pyg_jp.data import changes
from pyg_jp.data.events import Events
from pyg_jp.data.features import Context
from pyg_jp.data.links import Links
from pyg_jp.data.nodes import Nodes
from pyg_jp.model import memory
from pyg_jp.model.fitted import Fitted
from pyg_jp.model.fitting import Fit
from pyg_jp.ops.checks import counted
from pyg_jp.ops.sharding import Shards
from pyg_jp.signals.embedding.history import History
from pyg_jp.signals.embedding.update import WORTH_A_FIT, continued


@dataclass(frozen=True)
class Update:
    fitted: Fitted
    given: dict[str, Any]
    shards: Shards

    def add(
        self, new: Events, context: Context, replacing: bool, steps: int | None
    ) -> tuple[Fitted, History]:
        old, aligned = self.fitted, self.fitted.links.aligned(new)
        memory.check(aligned, old.settings, self.shards)  # Before anything grows with the nodes.
        changes.check_same_unit(old.events, aligned)
        if "neutral_rating" not in self.given:
            changes.check_same_scale(old.events, aligned)
        events, count = changes.added(old.events, aligned, replacing)
        context = old.context.moved(old.links, events).updated(context.moved(new, events))
        if context.features:
            context = context.blind_to(Links.of(events))
        return self._on(events, context, count, steps)

    def remove(self, gone: Events) -> tuple[Fitted, History]:
        old = self.fitted
        gone = old.links.aligned(replace(gone, weight=None, neutral=old.links.neutral))
        asked = Links.of(gone).num_links
        known = (gone.index[0] < old.links.src.size) & (gone.index[1] < old.links.dst.size)
        gone = replace(gone.select(known), src=old.links.src, dst=old.links.dst)
        events, count = changes.removed(old.events, gone)
        if count < asked:
            message = f"Removing {count:,} of {counted(asked, 'link')}: the model lacks the rest."
            warnings.warn(message, stacklevel=4)
        return self._on(events, old.context, count, None)

    def forget(self, ids: Any, side: str) -> tuple[Fitted, History]:
        """A whole fit, since every row of an embedding holds a trace of every link."""
        old = self.fitted
        nodes: Nodes = getattr(old.links, side)
        rows = nodes.find(ids)
        rows = rows[rows >= 0]  # Another process may have erased them first.
        events = changes.without_nodes(old.events, rows, side)
        context = old.context.without(side, nodes, rows.numpy()).moved(old.links, events)
        return self._refit(events, context)

    def _on(
        self, events: Events, context: Context, count: int, steps: int | None
    ) -> tuple[Fitted, History]:
        old = self.fitted
        due = old.unfitted + count >= WORTH_A_FIT * max(old.links.num_links, 1)
        if steps is None and due and not self._embedding_alone:
            return self._refit(events, context)
        return continued(old, events, context, count, self.given, self.shards, steps)

    def _refit(self, events: Events, context: Context) -> tuple[Fitted, History]:
        fit = Fit(events, context, self.given, self.shards)
        if self._embedding_alone or self.fitted.lessons.tuned:
            fit.inherit(self.fitted)
        if len(self.fitted.lessons.weights) == 1:
            # It holds no links out to calibrate on, but its scores keep their scale.
            fit.lessons = self.fitted.lessons
        return fit.run()

    @property
    def _embedding_alone(self) -> bool:
        return self.fitted.settings.signals == ("embedding",)
