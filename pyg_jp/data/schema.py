"""What the input means. The first fit decides it, and every later input is held to it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from torch import Tensor

from pyg_jp.data.events import EdgeType, Events, Kind
from pyg_jp.data.features import Features
from pyg_jp.data.log import EventLog
from pyg_jp.data.nodes import Nodes
from pyg_jp.data.ratings import scale_of

Meaning = Literal["weight", "rating"]

#: Times from this size on count from 1970. In seconds, that is since 1973.
EPOCH = 1e8
_UNITS = {"nanoseconds": 1e17, "microseconds": 1e14, "milliseconds": 1e11, "seconds": EPOCH}
#: A time this many times larger or smaller than the usual one is in another unit.
OTHER_UNIT = 30


@dataclass(frozen=True)
class Values:
    """What the numbers on the edges are, and the attribute that PyG objects hold them in."""

    meaning: Meaning
    attr: str


@dataclass(frozen=True)
class Columns:
    """The features of a node type, as they came: a table's columns, or the width of `x`."""

    width: int
    #: In lower case, without the ids.
    names: tuple[str, ...] | None = None
    #: The name of the table's column of ids.
    id_column: str | None = None

    @staticmethod
    def of(features: Features, nodes: Nodes) -> Columns:
        if features.table is None:
            return Columns(features.matrix.shape[1])
        id_columns = _id_columns(features.table, nodes)
        names = tuple(str(name).lower() for name in features.table if name not in id_columns)
        return Columns(features.matrix.shape[1], names, next(map(str, id_columns), None))


@dataclass(frozen=True)
class Schema:
    kind: Kind
    #: The relation to predict. That of a `Data` is ("node", "to", "node").
    edge_type: EdgeType
    side_relations: tuple[EdgeType, ...] = ()
    #: For each node type: "index", "integer", "string", or another of pandas' names.
    id_types: dict[str, str] = field(default_factory=dict)
    values: Values | None = None
    #: The lowest and the highest rating, unless the user has named the neutral one.
    scale: tuple[float, float] | None = None
    #: A usual time, which tells their unit. None if the events have no times.
    usual_time: float | None = None
    features: dict[str, Columns] = field(default_factory=dict)
    #: The attributes and relations that were not read.
    unused: tuple[str, ...] = ()
    #: Whether the links to predict are later ones, and not a random part of the same period.
    forecast: bool = True
    #: Whether `LinkSplit` made the graph, and took the pairs to predict out of other relations.
    is_split: bool = False

    @staticmethod
    def of(log: EventLog, **decided: Any) -> Schema:
        """The schema of a first input. What the log cannot tell was `decided` in reading it."""
        time = log.events.time
        usual_time = float(time.median()) if time is not None and len(time) else None
        return Schema(log.events.kind, log.target, usual_time=usual_time, **decided).extended(log)

    def extended(self, log: EventLog) -> Schema:
        """With the side relations, node types and features that only this log has."""
        nodes = log.nodes
        relations = dict.fromkeys([*self.side_relations, *log.relations])
        id_types = {name: one.id_type for name, one in nodes.items() if name not in self.id_types}
        features = {
            name: Columns.of(described, nodes[name])
            for name, described in log.features.items()
            if name not in self.features
        }
        return replace(
            self,
            side_relations=tuple(key for key in relations if key != self.edge_type),
            id_types=self.id_types | id_types,
            features=self.features | features,
        )

    def widened(self, events: Events) -> Schema:
        """With a scale that holds these ratings, which are all that the model has."""
        if self.scale is None or events.value is None or events.count == 0:
            return self
        low, high = self.scale
        if low <= events.value.min() and events.value.max() <= high:
            return self
        return replace(self, scale=scale_of(events.value))

    @property
    def node_types(self) -> tuple[str, str]:
        return self.edge_type[0], self.edge_type[2]

    @property
    def time_unit(self) -> str | None:
        if self.usual_time is None:
            return None
        since_1970 = (unit for unit, least in _UNITS.items() if self.usual_time >= least)
        return next(since_1970, "plain numbers")

    def check_links(self, events: Events) -> None:
        """Refuses links of another kind, between other node types, or with other values."""
        ours = _describe(self.kind, *self.node_types)
        theirs = _describe(events.kind, events.src.name, events.dst.name)
        if ours != theirs:
            raise ValueError(
                f"Expected {ours} links, got {theirs} links. Build both graphs the same way, "
                "with the same node types in the same order."
            )
        rated = self.values is not None and self.values.meaning == "rating"
        if rated != events.rated and events.count:
            raise ValueError(
                "Only one of the two graphs has ratings. Read both with `rating`, or neither."
            )

    def check_update(self, batch: EventLog) -> None:
        """Refuses what the model could not keep, or would take for something else."""
        events = batch.events
        if events.count and events.value is not None:
            self._check_values(events.value)
        if events.count and events.time is not None:
            self.check_times(events.time)
        for name in batch.features.keys() & self.features.keys():
            self._check_features(name, batch.features[name], batch.nodes[name])

    def check_times(self, time: Tensor) -> None:
        """Times in milliseconds after times in seconds would stay the latest for ever."""
        if self.usual_time is None:
            raise ValueError(
                "The new links have times, but the model has none, so they would be lost. Leave "
                "`time` out, or fit again with it."
            )
        for extreme in map(float, time.aminmax()):
            smaller, larger = sorted((self.usual_time, extreme))
            if larger >= EPOCH and larger > OTHER_UNIT * smaller:
                raise ValueError(
                    f"The model's times lie around {self.usual_time:.0f} ({self.time_unit}), and a "
                    f"new one is {extreme:.0f}. Convert the new times to the model's unit. Dates "
                    "are read as seconds, and those like 20240131 need `time_format`."
                )

    def _check_values(self, value: Tensor) -> None:
        if self.values is None:
            raise ValueError(
                "The new links have weights, but the model has none. Leave `weight` out, or fit "
                "again with it."
            )
        if self.scale is None:
            return
        low, high = self.scale
        middle = (low + high) / 2
        far_off = value[(value - middle).abs() > high - low]
        if len(far_off):
            raise ValueError(
                f"The rating {float(far_off[0]):g} is far off the model's scale, whose middle is "
                f"{middle:g}. Correct it, or fit again with `neutral_rating`."
            )

    def _check_features(self, node_type: str, features: Features, nodes: Nodes) -> None:
        ours, theirs = self.features[node_type], Columns.of(features, nodes)
        if ours.names is not None and theirs.names is not None:
            unknown = [name for name in theirs.names if name not in ours.names]
            missing = [name for name in ours.names if name not in theirs.names]
            if unknown and missing:  # Either alone is a new column, or an empty one.
                raise ValueError(
                    f"The features of {node_type!r} have the columns {unknown}, which the model "
                    f"does not know, and lack {missing}. Name the columns "
                    f"as in the fit, {list(ours.names)}, or fit again with the new ones."
                )
        elif ours.width != theirs.width and (ours.names is None and features.names is None):
            raise ValueError(
                f"The model's x of {node_type} has {ours.width} columns, and the new one has "
                f"{theirs.width}. Give both the same columns."
            )

    def __str__(self) -> str:
        parts = [f"{self.kind} relation {self.edge_type}"]
        parts += [f"side relation {key}" for key in self.side_relations]
        parts += [f"{id_type} ids for {name!r}" for name, id_type in self.id_types.items()]
        if self.values is not None:
            scale = "" if self.scale is None else " from {:g} to {:g}".format(*self.scale)
            parts.append(f"{self.values.meaning}s{scale}")
        if self.time_unit:
            parts.append(f"times in {self.time_unit}")
        for name, columns in self.features.items():
            described = f"[{columns.width}]" if columns.names is None else list(columns.names)
            parts.append(f"features {described} for {name!r}")
        return "; ".join(parts)


def _describe(kind: Kind, src: str, dst: str) -> str:
    return f"{src!r} to {dst!r}" if kind == "bipartite" else kind


def _id_columns(table: pd.DataFrame, nodes: Nodes) -> list[Any]:
    """The columns that hold each listed node's own id."""
    ids = nodes.vocabulary.to_numpy(object)

    def holds_ids(cells: pd.Series) -> bool:
        rows = cells.notna().to_numpy().nonzero()[0]
        if len(rows) == 0 or np.ndim(cells.iloc[rows[0]]) != np.ndim(ids[rows[0]]):
            return False
        # The first row rules most columns out at once.
        return all(cells.iloc[part].tolist() == ids[part].tolist() for part in (rows[:1], rows))

    return [name for name, cells in table.items() if holds_ids(cells)]
