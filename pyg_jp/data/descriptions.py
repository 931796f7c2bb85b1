"""What a log says of the predicted nodes besides their links, as matrices with a row for each."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from pyg_jp.data.events import EdgeType, Events
from pyg_jp.data.links import Links
from pyg_jp.data.log import EventLog


class Description(NamedTuple):
    """A node type's `x`, or a side relation's adjacency."""

    name: str
    kind: Literal["features", "relations"]
    #: "src" or "dst", or both in a graph with one kind of node.
    sides: tuple[str, ...]
    matrix: sp.csr_array


def descriptions_of(log: EventLog, with_parallel: bool = True) -> list[Description]:
    found = [
        Description(f"x of {name}", "features", _sides(log, name), features.matrix)
        for name, features in log.features.items()
    ]
    # Among one kind of node, a second relation could hold the held-out pairs themselves.
    skipped = {log.target}
    if log.events.kind != "bipartite" or not with_parallel:
        skipped |= set(log.parallel)
    return found + [_of_relation(log, key) for key in log.relations if key not in skipped]


def parallel_events(log: EventLog) -> dict[str, Events]:
    """Those of `EventLog.parallel`, by name, running the way that the predicted ones do."""
    found, target = {}, log.events
    for key in log.parallel:
        events = Events(**log.relations[key].fields(kind=target.kind))
        if key[0] != log.target[0]:
            events = replace(events, src=events.dst, dst=events.src, index=events.index.flip(0))
        found[key[1] if key[1] not in found else " ".join(key)] = events
    return found


def _sides(log: EventLog, node_type: str) -> tuple[str, ...]:
    names = {"src": log.events.src.name, "dst": log.events.dst.name}
    return tuple(side for side, name in names.items() if name == node_type)


def _of_relation(log: EventLog, key: EdgeType) -> Description:
    links = Links.of(log.relations[key]).likes()
    described = log.target[2] if log.target[2] in key[::2] else log.target[0]
    if links.src.name != described:
        links = replace(links, src=links.dst, dst=links.src, index=links.index.flip(0))
    index = links.index
    if key in log.parallel:
        # Without the predicted pairs, no source's profile holds its own column. So the pairs that
        # are left, which may be held-out links, say nothing of themselves.
        index = index[:, ~log.links.contains(index.flip(0))]
    if key[0] == key[2]:  # A node lists itself, so that friends match.
        index = torch.cat([index, torch.arange(links.src.size).expand(2, -1)], dim=1)
    ones = np.ones(index.size(1), np.float32)
    matrix = sp.csr_array((ones, tuple(index.numpy())), (links.src.size, links.dst.size))
    return Description(" ".join(key), "relations", _sides(log, described), matrix.sign())
