"""Reads a later table as the one that a model was fitted on."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd
import torch

from pyg_jp.data.events import Events
from pyg_jp.data.links import Links
from pyg_jp.data.nodes import Nodes, as_index
from pyg_jp.data.pyg.edges import events_in
from pyg_jp.data.pyg.relation import relation_of
from pyg_jp.data.schema import Schema
from pyg_jp.ops.checks import NoLinksError
from pyg_jp.tables.edges import read_edges
from pyg_jp.tables.features import with_features
from pyg_jp.tables.table import NoColumnError, SameNameError

if TYPE_CHECKING:
    from torch_geometric.data import Data, HeteroData

#: The node types of a table without a header.
_UNNAMED = ("src", "dst")
_CURE = "choose the columns with `src` and `dst`"


def read_like(model: Links, schema: Schema, source: Any, **options: Any) -> Data | HeteroData:
    """The table as a graph of the model's kind, between its types of node and of id."""
    if options.get("relation") is not None:
        return read_typed(model, source, **options)
    if (
        any(set(key[::2]) == set(schema.node_types) for key in schema.side_relations)
        and source is not None
    ):
        warnings.warn(
            f"Reading every row as {schema.edge_type[1]!r}. If a column names each row's relation, "
            "pass it as `relation`.",
            stacklevel=3,
        )
    features = [options.pop(f"{side}_features", None) for side in ("src", "dst")]
    none = [Nodes(nodes.name, 0, pd.Index([])) for nodes in (model.src, model.dst)]
    table = Events(model.kind, none[0], none[1], model.index[:, :0])
    try:
        if source is not None:
            table = _by_name(model, source, options) or _by_position(model, source, options)
    except NoLinksError as error:  # A quiet night is no reason for a nightly job to fail.
        warnings.warn(str(error), stacklevel=3)
    ids = [ours.parse(its.ids) for ours, its in ((model.src, table.src), (model.dst, table.dst))]
    nodes = [_distinct(model.src, ids[0].tolist()), _distinct(model.dst, ids[1].tolist())]
    if model.kind != "bipartite":
        nodes = [_distinct(model.src, ids[0].tolist() + ids[1].tolist())]
    keys = [
        [*_id_column(schema, getattr(model, side)), getattr(table, side).name.lower()]
        for side in ("src", "dst")
    ]
    reading = (
        options.get("encoding", "utf-8"),
        options.get("decimal"),
        options.get("drop_missing", False),
    )
    nodes, attrs = with_features(
        nodes, features, keys, *reading, (model.src, model.dst), options.get("quotes")
    )

    src, dst = nodes[0], nodes[-1]
    index = torch.stack([src.rows(ids[0])[table.index[0]], dst.rows(ids[1])[table.index[1]]])
    events = replace(table, kind=model.kind, src=src, dst=dst, index=index, ends=model.ends)
    named = model.kind == "bipartite" or schema.edge_type != ("node", "to", "node")
    data = events.to_data(schema.edge_type if named else None)
    for store, own in zip(data.node_stores, attrs, strict=True):
        store.update(own)
    return data


def read_typed(model: Events, source: Any, **options: Any) -> Data | HeteroData:
    """A table with a column of relations, whose ids are in the columns of the model's names."""
    is_bipartite = model.kind == "bipartite"
    ends = (model.src.name, model.dst.name) if is_bipartite else model.ends
    if len(ends) == 2 and ends != _UNNAMED and options.get("header") is not False:
        options = {"src": ends[0], "dst": ends[1]} | options
    data = read_edges(source, **options, bipartite=is_bipartite, directed=bool(model.ends))
    if is_bipartite and tuple(data.node_types) != ends:
        renamed = dict(zip(data.node_types, ends, strict=True))
        stores: dict[Any, Any] = {
            renamed[name]: store.to_dict() for name, store in data.node_items()
        }
        for (src, name, dst), store in data.edge_items():
            stores[renamed[src], name, renamed[dst]] = store.to_dict()
        data = type(data)(stores)
    return data


def _id_column(schema: Schema, nodes: Nodes) -> list[str]:
    """The name that the ids had in a model's features table, if it has one."""
    columns = schema.features.get(nodes.name)
    return [columns.id_column] if columns and columns.id_column else []


def _distinct(like: Nodes, ids: list[Any]) -> Nodes:
    distinct = as_index(ids).unique()
    return Nodes(like.name, len(distinct), distinct)


def _columns(model: Links, source: Any, options: dict[str, Any]) -> Events:
    """The table as two kinds of node, whatever the model has, which keeps the columns' names."""
    try:
        data = read_edges(source, **options, bipartite=True)
    except SameNameError:
        if model.kind == "bipartite":
            raise
        data = read_edges(source, **options, directed=True)
    return events_in(relation_of(data), directed=True)


def _by_name(model: Links, source: Any, options: dict[str, Any]) -> Events | None:
    """The columns that were chosen, or else have the names of the model's node types."""
    if "src" in options and "dst" in options:
        table = _columns(model, source, options)
        if _swapped(model, table):
            warnings.warn("`src` and `dst` look swapped, going by the model's ids", stacklevel=4)
        return table
    ends = (model.src.name, model.dst.name) if model.kind == "bipartite" else model.ends
    if len(set(ends)) != 2 or options.get("header") is False:
        return None
    try:
        return _columns(model, source, {"src": ends[0], "dst": ends[1]} | options)
    except NoColumnError as error:
        if error.role in options:
            raise
        return None


def _by_position(model: Links, source: Any, options: dict[str, Any]) -> Events:
    """The first two columns, unless their names or their ids speak against that."""
    table = _columns(model, source, options)
    ours, theirs = (model.src.name, model.dst.name), (table.src.name, table.dst.name)
    first, second = (options.get("src", 0), options.get("dst", 1)) if theirs == _UNNAMED else theirs
    columns, sides = f"columns {first!r} and {second!r}", f"{ours[0]!r} and {ours[1]!r}"
    if model.kind == "bipartite" and _UNNAMED not in (ours, theirs):
        raise ValueError(f"the model links {sides}, but the table has {columns}; {_CURE}")
    if model.kind == "bipartite" and _swapped(model, table):
        raise ValueError(f"{columns} hold the model's {sides} ids swapped; {_CURE}")
    if _known(model.src, table.src) + _known(model.dst, table.dst) == 0:
        raise ValueError(f"the model knows no id in {columns}; {_CURE}")
    if model.kind != "undirected":  # There are no names to go by, in training or here.
        way = f"from column {first!r} to {second!r}"
        warnings.warn(f"Reading links as {way}. If that is wrong, {_CURE}.", stacklevel=4)
    return table


def _swapped(model: Links, table: Events) -> bool:
    """Whether most ids are known only the other way round. Integer ids often fit both ways."""
    straight = _known(model.src, table.src) + _known(model.dst, table.dst)
    return _known(model.src, table.dst) + _known(model.dst, table.src) > 2 * straight


def _known(nodes: Nodes, column: Nodes) -> int:
    return int((nodes.find(nodes.parse(column.ids)) >= 0).sum())
