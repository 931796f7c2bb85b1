"""Writes a checkpoint in the current format, and reads one in any."""

from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor

from pyg_jp.checkpoints import file, migrations
from pyg_jp.checkpoints.checkpoint import Checkpoint, FactCheckpoint
from pyg_jp.checkpoints.tree import flatten, unflatten
from pyg_jp.data.events import Events
from pyg_jp.data.features import Features
from pyg_jp.data.links import Links
from pyg_jp.data.log import EventLog
from pyg_jp.data.nodes import Nodes, as_index
from pyg_jp.data.schema import Columns, Schema, Values
from pyg_jp.facts.model import FactModel
from pyg_jp.facts.rules import Rules
from pyg_jp.model.combiner import Combiner
from pyg_jp.model.network import Network
from pyg_jp.model.next_events import NextEvents
from pyg_jp.settings import Settings
from pyg_jp.signals.embedding.history import History, Progress
from pyg_jp.signals.events.clock import Clock
from pyg_jp.signals.pipeline import signal_named

Tree = dict[str, Any]
_FACT_LOGS = ("log", "val", "removed")


def write(checkpoint: Checkpoint, path: Path) -> str:
    """Returns the file's checksum."""
    signals = {s.name: {"parameters": s.parameters, "state": s.state} for s in checkpoint.signals}
    tree = vars(checkpoint) | {
        "schema": asdict(checkpoint.schema),
        "log": _log_tree(checkpoint.log),
        "settings": vars(checkpoint.settings),
        "progress": vars(checkpoint.progress),
        "combiner": checkpoint.combiner and _combiner_tree(checkpoint.combiner),
        "signals": signals,
        "removed": checkpoint.removed and _events_tree(checkpoint.removed),
        "next_events": checkpoint.next_events and _next_events_tree(checkpoint.next_events),
        "pending": checkpoint.pending and _log_tree(checkpoint.pending),
    }
    tensors: dict[str, Tensor] = {}
    return file.write(path, flatten(tree, tensors), tensors)


def write_facts(stored: FactCheckpoint, path: Path) -> str:
    model = stored.model
    logs = {name: vars(model)[name] and _log_tree(vars(model)[name]) for name in _FACT_LOGS}
    facts = {one.name: getattr(model, one.name) for one in fields(model)} | logs
    facts |= {"settings": vars(model.settings), "rules": vars(model.rules)}
    facts |= {"combiner": _combiner_tree(model.combiner)}
    tree = {"facts": facts, "given": stored.given, "history": list(stored.history)}
    tensors: dict[str, Tensor] = {}
    return file.write(path, flatten(tree, tensors), tensors)


def _facts_of(tree: Tree) -> FactCheckpoint:
    facts = tree["facts"] | {
        name: tree["facts"][name] and _log_of(tree["facts"][name]) for name in _FACT_LOGS
    }
    facts |= {"settings": Settings(**facts["settings"]), "rules": Rules(**facts["rules"])}
    facts |= {"combiner": _combiner_of(facts["combiner"])}
    return FactCheckpoint(tree["given"], FactModel(**facts), History(tree["history"]))


def read(path: Path) -> tuple[Checkpoint | FactCheckpoint, str]:
    """The checkpoint, and the file's checksum."""
    version, description, tensors, checksum = file.read(path)
    if version < 3:
        return migrations.migrated(version, description, tensors), checksum
    tree = unflatten(description, tensors)
    if "facts" in tree:
        return _facts_of(tree), checksum
    log = _log_of(tree["log"])
    progress = tree["progress"]
    signals = [
        signal_named(name)(state=stored["state"], **stored["parameters"])
        for name, stored in tree["signals"].items()
    ]
    parts: Tree = {
        "schema": _schema_of(tree["schema"]),
        "log": log,
        "settings": Settings(**tree["settings"]),
        "progress": Progress(History(progress.pop("history")), **progress),
        "combiner": tree["combiner"] and _combiner_of(tree["combiner"]),
        "signals": signals,
        "removed": tree["removed"] and Links.of(_events_of(tree["removed"], log.nodes)),
        "next_events": tree["next_events"] and _next_events_of(tree["next_events"]),
        "pending": tree["pending"] and _log_of(tree["pending"]),
    }
    return replace(Checkpoint(**tree), **parts), checksum


def _combiner_tree(combiner: Combiner) -> Tree:
    return vars(combiner) | {"network": combiner.network and vars(combiner.network)}


def _combiner_of(tree: Tree) -> Combiner:
    return replace(Combiner(**tree), network=tree["network"] and Network(**tree["network"]))


def _next_events_tree(next_events: NextEvents) -> Tree:
    return {"clock": vars(next_events.clock), "combiner": _combiner_tree(next_events.combiner)}


def _next_events_of(tree: Tree) -> NextEvents:
    return NextEvents(Clock(**tree["clock"]), _combiner_of(tree["combiner"]))


def _schema_of(tree: Tree) -> Schema:
    values = tree["values"] and Values(**tree["values"])
    features = {name: Columns(**columns) for name, columns in tree["features"].items()}
    return replace(Schema(**tree), values=values, features=features)


def _log_tree(log: EventLog) -> Tree:
    nodes = {
        name: {"size": one.size, "ids": None if one.ids is None else one.ids.tolist()}
        for name, one in log.nodes.items()
    }
    relations = [{"key": key, "events": _events_tree(one)} for key, one in log.relations.items()]
    features = {
        name: {"matrix": one.matrix, "names": one.names, "table": _table_tree(one.table)}
        for name, one in log.features.items()
    }
    return {"target": log.target, "nodes": nodes, "relations": relations, "features": features}


def _log_of(tree: Tree) -> EventLog:
    nodes = {
        name: Nodes(name, one["size"], None if one["ids"] is None else as_index(one["ids"]))
        for name, one in tree["nodes"].items()
    }
    relations = {one["key"]: _events_of(one["events"], nodes) for one in tree["relations"]}
    features = {
        name: Features(one["matrix"], one["names"], _table_of(one["table"]))
        for name, one in tree["features"].items()
    }
    return EventLog(tree["target"], relations, features)


def _events_tree(events: Events) -> Tree:
    return events.fields(src=events.src.name, dst=events.dst.name)


def _events_of(tree: Tree, nodes: dict[str, Nodes]) -> Events:
    return replace(Events(**tree), src=nodes[tree["src"]], dst=nodes[tree["dst"]])


def _table_tree(table: pd.DataFrame | None) -> list[list[Any]] | None:
    if table is None:
        return None
    return [[str(name), [_cell(one) for one in cells.tolist()]] for name, cells in table.items()]


def _table_of(columns: list[list[Any]] | None) -> pd.DataFrame | None:
    return None if columns is None else pd.DataFrame(dict(columns), dtype=object)


def _cell(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return value
    return None if pd.isna(value) is True else str(value)
