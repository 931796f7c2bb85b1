"""Reads checkpoints of the format versions 1 and 2, with the scores that they gave."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.checkpoints.checkpoint import Checkpoint
from pyg_jp.checkpoints.tree import checked_csr
from pyg_jp.data.events import EdgeType, Events
from pyg_jp.data.features import Features
from pyg_jp.data.log import EventLog, once_each
from pyg_jp.data.nodes import Nodes, as_index
from pyg_jp.data.schema import Schema, Values
from pyg_jp.model.combiner import Combiner
from pyg_jp.nn.method import Method
from pyg_jp.settings import ALWAYS_SET, Settings, checked_names
from pyg_jp.signals.base import Signal
from pyg_jp.signals.embedding.estimator import Embedding
from pyg_jp.signals.embedding.history import History, Progress
from pyg_jp.signals.evidence import Evidence
from pyg_jp.signals.pipeline import Pipeline, unfitted

_FEATURES = {"max_entries": 200, "width": 128, "hops": 2, "prior": 0.3}
_FEATURES |= {"cold_sparse": 1.75, "cold_dense": 1.3}
#: The constants of those releases that their scores depend on. Their files do not hold them.
_PARAMETERS: dict[str, dict[str, Any]] = {
    "embedding": {
        "ridge": 2.0,
        "newcomer_decay": 1.5,
        "newcomer_decay_per_link": 0.05,
        "newcomer_iterations": 8,
    },
    "paths": {"own": 0.1},
    "popularity": {"smoothing": 1.0, "prior": 0.1},
    "features": _FEATURES,
    "relations": _FEATURES,
    "recency": {"fading": 1.5, "trend_span": 0.02},
}


def migrated(version: int, stored: dict[str, Any], tensors: dict[str, Tensor]) -> Checkpoint:
    if version == 1:
        stored = _as_version_2(stored)
    given, settings = _settings(stored["given"]), Settings(**_settings(stored["settings"]))
    # These were listed whether or not the user gave them.
    given = {name: value for name, value in given.items() if ALWAYS_SET.get(name) != value}
    log = _log(stored, tensors, given.get("edge_type"))
    lessons, progress = stored["lessons"], stored["progress"]
    weights = lessons.get("weights", {})
    checkpoint = Checkpoint(
        given,
        _schema(log, given, stored["context"]),
        log,
        settings,
        Progress(History(progress.pop("history")), **progress),
        Combiner(weights, lessons["calibration"]) if weights else None,
        tuned=lessons.get("tuned", False),
        changed=stored.get("unfitted", 0),
        running=stored.get("running"),
        snapshot=tensors,
    )
    if checkpoint.running is not None:
        return checkpoint

    pipeline = _pipeline(checkpoint, tensors, stored.get("untrained", 0))
    priors = Combiner.of_priors(pipeline.terms).weights
    if len(priors) > 1:
        priors |= weights
    combiner = Combiner(priors, lessons.get("calibration"))
    return replace(checkpoint, signals=[*pipeline.signals.values()], combiner=combiner, snapshot={})


def _as_version_2(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 knew no signal but the embedding, and kept four settings apart, as "options"."""
    options = stored["options"]
    given = options.pop("given") | options
    settings = stored["recipe"] | options | {"signals": ["embedding"]}
    context = {"features": [], "tables": {}, "unused": [], "forecast": True}
    return stored | {"given": given, "settings": settings, "lessons": {}, "context": context}


def _settings(stored: dict[str, Any]) -> dict[str, Any]:
    if isinstance(stored.get("method"), dict):
        stored = stored | {"method": Method(**stored["method"]["Method"])}
    return checked_names(stored)


def _log(stored: dict[str, Any], tensors: dict[str, Tensor], edge_type: Any) -> EventLog:
    sides = [
        Nodes(side["name"], side["size"], None if side["ids"] is None else pd.Index(side["ids"]))
        for side in stored["nodes"]
    ]
    src, dst, neutral = sides[0], sides[-1], stored.get("neutral")
    index, value, time = (tensors.get(f"links/{name}") for name in ("index", "weight", "time"))
    if neutral is not None and value is not None:
        value = value + neutral
    assert index is not None
    events = Events(stored["kind"], src, dst, index, value, time, tuple(stored["ends"]), neutral)
    if events.kind == "undirected" and time is not None:
        # Each event was listed in both directions, with half of its weight.
        if value is not None and neutral is None:
            events = replace(events, value=2 * value)
        events = once_each(events)

    name = edge_type if isinstance(edge_type, str) else "to"
    if isinstance(edge_type, tuple) and len(edge_type) == 3:
        name = edge_type[1]
    log = EventLog((src.name, name, dst.name), {(src.name, name, dst.name): events})
    for number, one in enumerate(stored["context"]["features"]):
        matrix, side = _matrix(tensors, f"features/{number}"), one["sides"][0]
        nodes = getattr(log.events, side)
        if one["signal"] == "features":
            columns = stored["context"]["tables"].get(side)
            table = None if columns is None else pd.DataFrame(dict(columns), dtype=object)
            features = Features(matrix, one["columns"], table)
            log = replace(log, features=log.features | {nodes.name: features})
        else:
            log = _with_relation(log, nodes, one, matrix)
    return log


def _with_relation(
    log: EventLog, nodes: Nodes, stored: dict[str, Any], matrix: sp.csr_array
) -> EventLog:
    """A side relation was a matrix from `nodes` to others, named by its edge type with spaces."""
    ids = None if stored["columns"] is None else as_index(stored["columns"])
    known = log.nodes.get(stored["target"])
    others = Nodes(stored["target"], matrix.shape[1], ids)
    columns = torch.arange(others.size)
    if known is not None:
        others, columns = known.union(others)
    entries = matrix.tocoo()
    index = torch.stack([torch.tensor(entries.row).long(), columns[entries.col.astype(int)]])
    src, dst, name = nodes, others, stored["name"]
    if not (name.startswith(f"{src.name} ") and name.endswith(f" {dst.name}")):
        src, dst, index = dst, src, index.flip(0)
    key: EdgeType = (src.name, name[len(src.name) + 1 : -len(dst.name) - 1], dst.name)
    events = Events("directed" if src.name == dst.name else "bipartite", src, dst, index)
    log, batch = log.aligned(EventLog(key, {key: events}))
    return log.followed_by(batch)


def _schema(log: EventLog, given: dict[str, Any], context: dict[str, Any]) -> Schema:
    events, values, scale = log.events, None, None
    if events.rated:
        values = Values("rating", given.get("rating_attr", "edge_rating"))
    elif events.value is not None:
        values = Values("weight", given.get("weight_attr", "edge_weight"))
    if events.neutral is not None and events.weight is not None and "neutral_rating" not in given:
        reach = max(float(events.weight.abs().max()) if events.count else 0, events.neutral - 1)
        scale = (events.neutral - reach, events.neutral + reach)
    unused = tuple(key for key in context["unused"] if key != "rating" or not events.rated)
    return Schema.of(log, values=values, scale=scale, unused=unused, forecast=context["forecast"])


def _pipeline(checkpoint: Checkpoint, tensors: dict[str, Tensor], untrained: int) -> Pipeline:
    """The signals, from what the file has kept of them. It kept nothing of a term of weight 0."""
    kept = {name.removeprefix("kept/"): value for name, value in tensors.items()}
    size = checkpoint.log.links.dst.size

    def square(name: str) -> sp.csr_array:
        matrix = sp.csr_array((size, size), dtype=np.float32)
        if f"{name}/shape" in kept:
            matrix = _matrix(kept, name)
            matrix.resize((size, size))
        return matrix

    def unit(name: str) -> float:
        return float(kept.get(f"{name}/unit", 1.0))

    def restore(signal: Signal, evidence: Evidence) -> Signal:
        if isinstance(signal, Embedding):
            tested = [side for side in ("src", "dst") if f"telling/{side}" in kept]
            predictive = {side: bool(kept[f"telling/{side}"]) for side in tested}
            state = _embedding(checkpoint) | {"untrained": untrained, "predictive": predictive}
            return signal.with_cold_rows(state, evidence)
        if signal.name == "paths":
            own = _PARAMETERS["paths"]["own"] * sp.eye_array(size, dtype=np.float32, format="csr")
            units = {name: unit(name) for name in ("three links", "two links", "reverse link")}
            state = {"similar": square("similar") - own, "balance": None, "units": units}
            return replace(signal, state=state)
        if signal.name == "recency" and evidence.links.time is not None:
            return replace(signal, state={"follows": square("follows"), "unit": unit("next")})
        signal = signal.fit(evidence)
        for name, learned in signal.state.items():
            if f"{name}/unit" in kept:
                learned["unit"] = unit(name)
            if f"{name}/alike" in kept:
                learned["related"] = bool(kept[f"{name}/alike"])
        return signal

    settings = checkpoint.settings
    signals = [replace(one, **_PARAMETERS.get(one.name, {})) for one in unfitted(settings)]
    return Pipeline.of(signals, Evidence(checkpoint.log, settings), restore)


def _embedding(checkpoint: Checkpoint) -> dict[str, Any]:
    tensors = checkpoint.snapshot
    if "rows/src" not in tensors:  # Version 1 has only the parameters.
        return checkpoint.trained(torch.device("cpu"))
    parameters = {name: tensors[name] for name in ("embedding.weight", "bias") if name in tensors}
    return parameters | {"src": tensors["rows/src"], "dst": tensors["rows/dst"]}


def _matrix(tensors: dict[str, Tensor], name: str) -> sp.csr_array:
    parts = tuple(tensors[f"{name}/{part}"].numpy() for part in ("data", "indices", "indptr"))
    return checked_csr(parts, tuple(tensors[f"{name}/shape"].tolist()))
