"""A PyG graph as a log of events: the first with a schema of its own, and later ones against it."""

import warnings
from dataclasses import replace
from typing import Any

from torch_geometric.data import Data, HeteroData, TemporalData

from pyg_jp.data.events import EdgeType, Events
from pyg_jp.data.links import Links
from pyg_jp.data.log import EventLog
from pyg_jp.data.nodes import Nodes
from pyg_jp.data.pyg.batches import check_not_subgraph
from pyg_jp.data.pyg.edges import (
    SIGNS_LOST,
    events_in,
    labelled_links,
    refuse_thumbs,
    without_loops,
)
from pyg_jp.data.pyg.features import features_in
from pyg_jp.data.pyg.held_out import in_rows_of
from pyg_jp.data.pyg.labels import labels_of
from pyg_jp.data.pyg.layouts import AnyData, Standard, first_graph, later_graph
from pyg_jp.data.pyg.relation import (
    NODE_KEYS,
    ROLE,
    RULE,
    derived_from,
    relation_of,
    reverses_of,
)
from pyg_jp.data.pyg.streams import check_still_two_kinds
from pyg_jp.data.ratings import scale_of
from pyg_jp.data.schema import Schema
from pyg_jp.ops.checks import counted

_READ = {*NODE_KEYS, "edge_index", "edge_weight", "edge_rating", "time", "edge_time"}
_READ |= {"ends", "neg_dst", "relation_names", ROLE, RULE}


def decode_first(
    train: AnyData,
    val: AnyData | None = None,
    *,
    directed: bool = False,
    edge_type: EdgeType | str | None = None,
    weight_attr: str | None = None,
    rating_attr: str | None = None,
    neutral_rating: float | None = None,
) -> tuple[Schema, EventLog]:
    """Decides what a graph means. `val` only shows which of its labels are training links."""
    graph, values = first_graph(train, directed, edge_type, weight_attr, rating_attr)
    events = events_in(graph.relation, directed)
    if val is not None and graph.relation.labelled:
        decided = Schema(events.kind, graph.relation.key, values=values)
        events = _with_training_labels(graph, events, later_graph(val, decided))
    else:
        events = _with_training_labels(graph, events, None)

    scale = None
    if events.rated and events.value is not None and events.count:
        if neutral_rating is None:
            scale = scale_of(events.value)
            neutral_rating = sum(scale) / 2
        events = replace(events, neutral=neutral_rating)

    log = _log_of(graph, graph.relation.key, without_loops(events))
    # RandomLinkSplit leaves labels, and no word of its rule.
    rule = getattr(graph.data, RULE, "random" if graph.relation.labelled else "time")
    forecast = rule not in ("random", "source")
    unused = _unused(graph, log)
    split = {"forecast": forecast, "is_split": hasattr(graph.data, RULE)}
    return Schema.of(log, values=values, scale=scale, unused=unused, **split), log


def decode_update(data: AnyData, schema: Schema, known: EventLog) -> EventLog:
    """A later graph as a batch for the log, which it still has to be aligned with."""
    graph, events = _later_events(data, schema, known)
    schema.check_links(events)
    if (
        events.count
        and events.value is None
        and known.events.value is not None
        and known.links.signed
    ):
        warnings.warn(
            "The model has dislikes, but the new links have no weights, so all count as likes. If "
            "they have weights, name their column with `weight`, or set `edge_weight`.",
            stacklevel=3,
        )
    batch = _log_of(graph, schema.edge_type, replace(events, neutral=known.events.neutral))
    schema.check_update(batch)
    return batch


def decode_pairs(data: AnyData, schema: Schema, known: EventLog) -> EventLog:
    """`decode_update`, for a graph of which only the pairs matter."""
    schema = replace(schema, values=None)
    pairs = Links.of(_later_events(data, schema, known)[1]).unweighted()
    schema.check_links(pairs)
    return EventLog(schema.edge_type, {schema.edge_type: pairs})


def _later_events(data: AnyData, schema: Schema, known: EventLog) -> tuple[Standard, Events]:
    if isinstance(data, TemporalData):
        check_still_two_kinds(data, known.events)
    elif isinstance(data, Data | HeteroData):
        check_not_subgraph(data, known.nodes)
    graph = later_graph(data, schema)
    events = events_in(graph.relation, schema.kind == "directed")
    events.check_same_way(known.events)
    events = without_loops(_with_training_labels(graph, events, None))
    if events.kind != "bipartite":  # One kind of node needs no name to tell it by.
        nodes = replace(events.src, name=known.events.src.name)
        events = replace(events, src=nodes, dst=nodes)
    return graph, events


def _with_training_labels(graph: Standard, edges: Events, val: Standard | None) -> Events:
    """The edges, and the labelled links that are known to be training links."""
    relation, role = graph.relation, getattr(graph.data, ROLE, None)
    if role in ("val", "test"):
        raise ValueError(
            f"This is the {role} split, whose labels are held out. Train on the first of the "
            "three splits, or on the whole graph."
        )
    marked = "pos_edge_label_index" in relation.store or "edge_label" in relation.store
    if marked and edges.value is None and f"edge_label_{relation.meaning}" in relation.store:
        raise ValueError(
            f"The labels have {relation.meaning}s, but the split has dropped those of the links in "
            f"`edge_index`. Name theirs with `{relation.meaning}_attr`, or split with `LinkSplit`."
        )
    # A bare `edge_label_index` is where data sets such as AmazonBook keep their test links.
    if not (relation.labelled and (marked or role == "train")):
        return edges

    links, labels = Links.of(edges), labels_of(relation)
    labelled = labelled_links(relation, labels, links)
    # A training part with `disjoint_train_ratio` looks just like a test part, or MovieLens100K.
    # Only the edges of its validation part, which are all training links, tell them apart.
    every = links
    extra = labelled.select(~links.contains(labelled.index))
    of_val = None
    if extra.num_links and val is not None and val.relation.labelled:
        of_val = in_rows_of(events_in(val.relation, edges.kind == "directed"), edges)
        every = Links.of(of_val)
    if labels.negatives.numel() and every.contains(labels.negatives).float().mean() > 0.9:
        refuse_thumbs()
    if extra.num_links == 0:
        return edges
    if of_val is not None and every.contains(extra.index).all():
        if extra.columns().keys() < edges.columns().keys() == of_val.columns().keys():
            return edges.followed_by(of_val.select(extra.contains(of_val.index)))
        return edges.followed_by(_completed(extra, links))
    if role == "train":
        return edges.followed_by(_completed(extra, links))
    warnings.warn(
        f"Not training on {counted(extra.num_links, 'labelled link')} outside `edge_index`, which "
        "may be test links. If they are training links, as with `disjoint_train_ratio`, pass "
        "`val` from the same split or set `data.split_role = 'train'`. If they are test links, "
        "pass them to `evaluate`, and fit on a copy without `edge_label` to silence this.",
        stacklevel=4,
    )
    return edges


def _completed(labelled: Links, edges: Links) -> Links:
    """Training labels, with what the split has not copied from the edges made up for."""
    if edges.time is not None and labelled.time is None:
        warnings.warn(
            "The labelled training links have no times, so all times are lost. Pass `val` from "
            "the same split, or split with `LinkSplit`.",
            stacklevel=5,
        )
    if edges.value is None or labelled.value is not None:
        return labelled
    if edges.signed or edges.rated:
        raise ValueError(SIGNS_LOST)
    warnings.warn(
        f"{labelled.num_links} training labels have no `edge_label_weight` and get weight 1.",
        stacklevel=5,
    )
    return replace(labelled, value=edges.value.new_ones(labelled.num_links))


def _log_of(graph: Standard, target: EdgeType, events: Events) -> EventLog:
    """With the side relations and the features that bear on the predicted nodes."""
    nodes: dict[str, Nodes] = {side.name: side for side in (events.src, events.dst)}
    features = {}
    for name, store in zip(nodes, _node_stores(graph), strict=True):
        if "x" in store:
            features[name] = features_in(store, nodes[name])
    relations = {target: events}
    for key in _other_relations(graph):
        if key[0] in target[::2] or key[2] in target[::2]:
            side = events_in(relation_of(graph.data, key), directed=True)
            src, dst = (nodes.setdefault(end.name, end) for end in (side.src, side.dst))
            relations[key] = replace(side, src=src, dst=dst)
    return EventLog(target, relations, features)


def _node_stores(graph: Standard) -> list[Any]:
    """Those of the predicted relation's one or two node types."""
    data, relation = graph
    if isinstance(data, Data):
        return [relation.store]
    names = dict.fromkeys([relation.src.name, relation.dst.name])
    return [data[name] if name in data.node_types else {} for name in names]


def _other_relations(graph: Standard) -> list[EdgeType]:
    """All but the predicted one, those that are built from it, and those that reverse another."""
    data, target = graph.data, graph.relation.key
    if isinstance(data, Data):
        return []
    skipped = {target, *reverses_of(data, target), *derived_from(data, target)}
    others = []
    for key in sorted(data.edge_types, key=lambda key: key[1].startswith("rev_")):
        if key not in skipped and "edge_index" in data[key]:
            others.append(key)
            skipped |= set(reverses_of(data, key))
    return others


def _unused(graph: Standard, log: EventLog) -> tuple[str, ...]:
    relation = graph.relation
    keys = [key for store in (relation.store, *_node_stores(graph)) for key in store]
    read = set(_READ)
    if relation.labelled:
        read |= {key for key in keys if "edge_label" in key}
    if log.events.rated:
        read.add("rating")
    unused = [key for key in dict.fromkeys(keys) if key not in read]
    if isinstance(graph.data, HeteroData):
        unused += ["x"] * ("x" in relation.store)
        relations = _other_relations(graph) + derived_from(graph.data, relation.key)
        unused += [" ".join(key) for key in relations if key not in log.relations]
    return tuple(unused)
