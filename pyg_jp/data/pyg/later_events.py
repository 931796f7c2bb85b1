"""Reads the events that came after a fit, with their repeats and their new nodes."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import TemporalData

from pyg_jp.data.events import Events, common_type
from pyg_jp.data.links import Links
from pyg_jp.data.log import EventLog, surplus
from pyg_jp.data.nodes import as_index
from pyg_jp.data.pyg.edges import events_in
from pyg_jp.data.pyg.labels import labels_of
from pyg_jp.data.pyg.layouts import AnyData, Standard, later_graph
from pyg_jp.data.schema import Schema
from pyg_jp.ops.checks import NoLinksError


class LaterEvents(NamedTuple):
    """Over the model's nodes, followed by any new ones."""

    #: The events of a split's `edge_index` that the model lacks, such as the validation period's.
    between: Events
    #: In the order of time, with each one's own negatives if it has some.
    held: Events
    negatives: Tensor | None


def decode_later_events(data: AnyData, schema: Schema, known: EventLog) -> LaterEvents:
    # An undirected stream is read one way, as each event's source is the one that asks.
    is_stream = isinstance(data, TemporalData) and schema.kind == "undirected"
    graph = later_graph(data, replace(schema, kind="directed") if is_stream else schema)
    edges = events_in(graph.relation, is_stream or schema.kind == "directed")
    edges = replace(edges, kind="undirected") if is_stream else edges
    schema.check_links(edges)
    edges.check_same_way(known.events)
    held, between = edges, edges.select(torch.arange(0))
    if graph.relation.labelled:
        held, between = _labelled(graph, edges), edges
    if held.time is None:
        raise ValueError("The later events have no times. Read them with `time`.")
    if held.value is None and known.events.value is not None and known.links.signed:
        raise ValueError("The model has dislikes, but these events have no weights. Pass `weight`.")
    if held.count == 0:
        raise NoLinksError("There are no later events to measure on.")
    schema.check_times(held.time)

    src, src_rows = known.events.src.union(edges.src)
    dst, dst_rows = (
        (src, src_rows) if edges.kind != "bipartite" else known.events.dst.union(edges.dst)
    )
    negatives = None
    if "neg_dst" in graph.relation.store:
        given = _own_negatives(graph, held.count)
        if isinstance(data, TemporalData):  # Its negatives are ids, of which some may be new.
            ids, given = given.unique(return_inverse=True)
            dst, rows = dst.union(replace(dst, size=len(ids), ids=as_index(ids)))
            src, negatives = (src if edges.kind == "bipartite" else dst), rows[given]
        else:
            negatives = dst_rows[given]

    def moved(events: Events) -> Events:
        index = torch.stack([src_rows[events.index[0]], dst_rows[events.index[1]]])
        fields = events.fields(src=src, dst=dst, index=index, neutral=known.events.neutral)
        return Events(**fields)

    order = held.time.argsort(stable=True)
    order = order[~held.loops[order]]
    held, old = moved(held).select(order), replace(known.events, src=src, dst=dst)
    _refuse_seen(held, old)
    between = surplus(old, moved(between.select(~between.loops)))
    return LaterEvents(between, held, None if negatives is None else negatives[order])


def _labelled(graph: Standard, like: Events) -> Events:
    relation, labels = graph.relation, labels_of(graph.relation)
    count = labels.pairs.size(1)
    value = relation.column(f"edge_label_{relation.meaning}", count, torch.float32)
    time = relation.column("edge_label_time", count)
    return Events(**like.fields(index=labels.pairs, value=value, time=time)).select(labels.true)


def _own_negatives(graph: Standard, count: int) -> Tensor:
    given = torch.as_tensor(graph.relation.store["neg_dst"]).cpu()
    given = given[:, None] if given.dim() == 1 else given
    if given.dim() != 2 or len(given) != count or given.is_floating_point() or (given < 0).any():
        raise ValueError(
            f"`neg_dst` must hold a row of nodes for each of {count} events, but has "
            f"{given.dtype} in the shape {list(given.shape)}."
        )
    return given.long()


def _refuse_seen(held: Events, old: Events) -> None:
    """An event is no later one if the model has its pair at that time, or after it."""
    assert held.time is not None and old.time is not None
    latest = Links.of(replace(old, value=None, time=-old.time))
    position = latest.find(held.index)
    assert latest.time is not None
    ours, theirs = common_type(held.time, -latest.time[position])
    seen = (position >= 0) & (ours <= theirs)
    # A batch may end among equal times, so a few such events prove nothing.
    if (seen & (ours < theirs)).any() or seen.all() or int(seen.sum()) > max(0.01 * len(seen), 2):
        raise ValueError(
            f"The model was trained on {int(seen.sum()):,} of these {held.count:,} events, or on "
            f"later ones of their pairs, such as {held.select(seen).first_pair()}. Evaluate on "
            "events that `fit` and `update` never saw."
        )
