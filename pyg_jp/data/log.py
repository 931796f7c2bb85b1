"""The log of events: all that a model has been told, from which everything else is derived."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyg_jp.data.events import EdgeType, Events, common_type
from pyg_jp.data.features import Features
from pyg_jp.data.links import Links
from pyg_jp.data.nodes import Nodes
from pyg_jp.ops.keys import encode, ordered


@dataclass(frozen=True, eq=False)
class EventLog:
    """The events of each relation, and the features of each node type. It never changes."""

    #: The relation to predict.
    target: EdgeType
    relations: dict[EdgeType, Events]
    features: dict[str, Features] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Without times, repeats tell nothing that their link does not.
        for key, events in self.relations.items():
            if events.time is None and not isinstance(events, Links):
                self.relations[key] = Links.of(events)

    @property
    def events(self) -> Events:
        """Those of the relation to predict."""
        return self.relations[self.target]

    @cached_property
    def links(self) -> Links:
        """Those of the relation to predict."""
        return self.events if isinstance(self.events, Links) else Links.of(self.events)

    @property
    def nodes(self) -> dict[str, Nodes]:
        ends = (nodes for events in self.relations.values() for nodes in (events.src, events.dst))
        return {nodes.name: nodes for nodes in ends}

    @property
    def parallel(self) -> list[EdgeType]:
        """The other relations between the predicted node types, in either direction."""
        ends = set(self.target[::2])
        return [key for key in self.relations if key != self.target and set(key[::2]) == ends]

    def with_events(self, events: Events) -> EventLog:
        """With other events of the relation to predict, over the same nodes."""
        return replace(self, relations=self.relations | {self.target: events})

    def aligned(self, batch: EventLog) -> tuple[EventLog, EventLog]:
        """This log and a later batch, over the same nodes. The batch's new nodes come last."""
        nodes, rows = self.nodes, {}
        for name, theirs in batch.nodes.items():
            if name in nodes:
                nodes[name], rows[name] = nodes[name].union(theirs)
            else:
                nodes[name] = theirs
        return self._over(nodes, {}), batch._over(nodes, rows)

    def unseen(self, batch: EventLog) -> EventLog:
        """An aligned batch without the copies of events that this log has, so a rerun is safe."""
        relations = dict(batch.relations)
        for key in batch.relations.keys() & self.relations.keys():
            relations[key] = surplus(self.relations[key], batch.relations[key])
        return replace(batch, relations=relations)

    def filled_in(self, batch: EventLog) -> EventLog:
        """A batch in which a missing weight is a typical like's, and a missing time the latest."""
        relations = dict(batch.relations)
        for key in batch.relations.keys() & self.relations.keys():
            relations[key] = _filled_in(batch.relations[key], self.relations[key])
        return replace(batch, relations=relations)

    def followed_by(self, batch: EventLog) -> EventLog:
        """With an aligned batch's events appended, and its features in place of the old ones."""
        relations = dict(self.relations)
        for key, new in self.filled_in(batch).relations.items():
            old = relations.get(key)
            relations[key] = new if old is None else old.followed_by(new)
        features = dict(self.features)
        for name, later in batch.features.items():
            features[name] = features[name].updated(later) if name in features else later
        return EventLog(self.target, relations, features)

    def without_links(self, gone: Links) -> EventLog:
        """Without any event of these pairs of the relation to predict."""
        if isinstance(self.events, Links):  # The few are sought among the many.
            position = self.links.find(gone.index)
            stays = torch.full((self.events.count,), True).index_fill_(
                0, position[position >= 0], False
            )
        else:
            stays = ~gone.contains(self.events.index)
        return self.with_events(self.events.select(stays))

    def before(self, held: Events) -> EventLog:
        """Without other kinds of event from the time of their source's first `held` one on."""
        relations = dict(self.relations)
        for key in self.parallel if held.time is not None else ():
            events = relations[key]
            if events.time is not None:
                src = events.index[int(key[0] != self.target[0])].numpy()
                starts, theirs = first_times(held, events.time)
                relations[key] = events.select(torch.from_numpy(theirs < starts[src]))
        return replace(self, relations=relations)

    def without_parallel(self, pairs: Links, keep_timed: bool) -> EventLog:
        """Without these pairs in the other relations, as `LinkSplit` leaves them."""
        relations = dict(self.relations)
        for key in self.parallel:
            events = relations[key]
            if events.time is None or pairs.time is None or not keep_timed:
                index = events.index if key[0] == self.target[0] else events.index.flip(0)
                relations[key] = events.select(~pairs.contains(index))
        return replace(self, relations=relations)

    def without_nodes(self, node_type: str, rows: Tensor) -> EventLog:
        """With nothing left of some nodes. Nodes that have no ids keep their empty places."""
        nodes = self.nodes[node_type]
        stays = torch.full((nodes.size,), True).index_fill_(0, rows, False)
        if nodes.ids is None:
            new_rows = torch.arange(nodes.size)
        else:
            new_rows = stays.cumsum(0) - 1
            nodes = Nodes(node_type, int(stays.sum()), nodes.ids[stays.numpy()])
        log = self._over(self.nodes | {node_type: nodes}, {node_type: new_rows.where(stays, -1)})
        if node_type not in log.features:
            return log
        cleared = log.features[node_type].without_unused_names()
        return replace(log, features=log.features | {node_type: cleared})

    def _over(self, nodes: Mapping[str, Nodes], rows: Mapping[str, Tensor]) -> EventLog:
        """Over other nodes. `rows` has each old node's new row or -1, for the types that move."""
        own = self.nodes
        if not rows and all(nodes[name] is own[name] for name in own):
            return self
        relations = {key: _moved(events, nodes, rows) for key, events in self.relations.items()}
        features = {}
        for name, described in self.features.items():
            places = rows[name] if name in rows else torch.arange(own[name].size)
            features[name] = described.moved(places.numpy(), nodes[name].size)
        return EventLog(self.target, relations, features)


def once_each(edges: Events) -> Events:
    """Each event once, from undirected edges with times that list it in both directions.

    Where the two directions have different times, both stay, and share the weight.
    """
    src, dst = edges.index
    upward, downward = edges.select(src < dst), edges.select(src > dst)
    paired = _has_twin(upward, downward)
    lone = upward.select(~paired).followed_by(downward.select(~_has_twin(downward, upward)))
    if lone.value is not None and not lone.rated:
        lone = replace(lone, value=lone.value / 2)
    return upward.select(paired).followed_by(edges.select(src == dst)).followed_by(lone)


def first_times(events: Events, others: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Each source's first time, or one after all others, and the `others` in the same type."""
    edges = events.both_ways()
    assert edges.time is not None
    ours, theirs = (time.numpy() for time in common_type(edges.time, others))
    never = np.iinfo(ours.dtype).max if ours.dtype.kind == "i" else np.inf
    starts = np.full(events.src.size, never, ours.dtype)
    np.minimum.at(starts, edges.index[0].numpy(), ours)
    return starts, theirs


def _moved(events: Events, nodes: Mapping[str, Nodes], rows: Mapping[str, Tensor]) -> Events:
    names = events.src.name, events.dst.name
    events = replace(events, src=nodes[names[0]], dst=nodes[names[1]])
    if rows.keys().isdisjoint(names):
        return events
    ends = zip(names, events.index, strict=True)
    index = torch.stack([rows[name][end] if name in rows else end for name, end in ends])
    return Events(**events.fields(index=index)).select((index >= 0).all(0))


def _filled_in(new: Events, old: Events) -> Events:
    if old.count and old.time is not None and new.time is None:
        new = replace(new, time=old.time.max().repeat(new.count))
    if old.count and old.value is not None and new.value is None:
        new = replace(new, value=old.value.abs().median().repeat(new.count))
    return new


def surplus(old: Events, new: Events) -> Events:
    """Of the new events that equal an old one, time included, the copies beyond the old ones."""
    if old.time is None or new.time is None or new.count == 0:
        return new
    old = old.select(torch.isin(old.index[0], new.index.flatten()))
    return new.select(~_has_twin(new, old))


def _has_twin(events: Events, others: Events) -> Tensor:
    """A mask of the events that equal one of the others, each of which is the twin of only one."""
    assert events.time is not None and others.time is not None
    times = common_type(events.time, others.time)
    tables = []
    for side, time in zip((events, others), times, strict=True):
        index = ordered(side.index) if side.kind == "undirected" else side.index
        table = pd.DataFrame({"pair": encode(index, side.dst.size).numpy(), "time": time.numpy()})
        if events.value is not None and others.value is not None and side.value is not None:
            table["value"] = side.value.numpy()
        table["copy"] = table.groupby(list(table), sort=False).cumcount()
        tables.append(table)
    twins = tables[0].merge(tables[1], how="left", indicator=True)["_merge"] == "both"
    return torch.tensor(twins.to_numpy())
