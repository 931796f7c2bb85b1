"""Brings PyG's layouts into one: the whole graph's indices, with `edge_weight` or `edge_rating`.

A first graph decides what its attributes mean. A later one is read as the schema says.
"""

import copy
from typing import NamedTuple, TypeAlias

import torch
from torch_geometric.data import Data, HeteroData, TemporalData

from pyg_jp.data.events import EdgeType
from pyg_jp.data.pyg import batches, streams
from pyg_jp.data.pyg.relation import Relation, relation_of, reverses_of
from pyg_jp.data.pyg.typed import as_hetero, is_typed
from pyg_jp.data.pyg.values import infer_values, later_values, name_values
from pyg_jp.data.schema import Schema, Values
from pyg_jp.ops.keys import encode

AnyData: TypeAlias = Data | HeteroData | TemporalData


class Standard(NamedTuple):
    """A shallow copy of the caller's graph, and the relation to predict in it."""

    data: Data | HeteroData
    relation: Relation


def first_graph(
    data: AnyData,
    directed: bool = False,
    edge_type: EdgeType | str | None = None,
    weight_attr: str | None = None,
    rating_attr: str | None = None,
) -> tuple[Standard, Values | None]:
    stream = isinstance(data, TemporalData)
    if stream:
        data = streams.graph_of_stream(data, streams.node_types_of(data, directed))
    typed = is_typed(data) and edge_type is not None
    if typed:
        data, edge_type = (
            as_hetero(data),
            edge_type if isinstance(edge_type, tuple) else str(edge_type),
        )
    data = _own_copy(data)
    relation = relation_of(data, edge_type)
    values = infer_values(relation, weight_attr, rating_attr)
    return _standard(data, relation, values, directed, stream, typed), values


def later_graph(data: AnyData, schema: Schema) -> Standard:
    stream = isinstance(data, TemporalData)
    if stream:
        data = streams.graph_of_stream(
            data, schema.node_types if schema.kind == "bipartite" else ()
        )
    typed = is_typed(data) and schema.edge_type != ("node", "to", "node")
    data = _own_copy(as_hetero(data) if typed else data)
    relation = relation_of(data, _predicted(data, schema))
    values = later_values(relation, schema.values)
    return _standard(data, relation, values, schema.kind == "directed", stream, typed)


def _own_copy(data: Data | HeteroData) -> Data | HeteroData:
    if not isinstance(data, Data | HeteroData):
        raise TypeError(
            f"Expected a PyG Data or HeteroData, got {type(data).__name__}. Use `read_edges` "
            "for a table, `dataset[0]` for a data set, or `Data(edge_index=...)` for a tensor."
        )
    data = copy.copy(data)
    if batches.is_sampled(data):
        batches.drop_foreign_labels(data)
    return data


def _standard(
    data: Data | HeteroData,
    relation: Relation,
    values: Values | None,
    directed: bool,
    stream: bool,
    typed: bool,
) -> Standard:
    if values is not None:
        name_values(data, relation, values)
    sampled = batches.is_sampled(data)
    if any("n_id" in store for store in data.node_stores):
        batches.translate(data, relation)
        relation = relation_of(data, relation.edge_type)
    if (stream or sampled or typed) and not directed and relation.src is relation.dst:
        _add_reverse_edges(relation, of_every_edge=stream)
    return Standard(data, relation)


def _add_reverse_edges(relation: Relation, of_every_edge: bool) -> None:
    """An event, a sampled edge or a typed one lists an undirected link one way."""
    index = relation.index("edge_index")
    lacking = index[0] != index[1]
    if not of_every_edge:
        size = relation.src.size
        lacking &= ~torch.isin(encode(index.flip(0), size), encode(index, size))
    relation.keep_edges(torch.cat([torch.arange(len(lacking)), lacking.nonzero().flatten()]))
    relation.store["edge_index"] = torch.cat([index, index[:, lacking].flip(0)], dim=1)


def _predicted(data: Data | HeteroData, schema: Schema) -> EdgeType | None:
    """The relation of a later graph that continues the schema's. "to" is no name of its own."""
    if isinstance(data, Data):
        return None
    if schema.edge_type in data.edge_types:
        return schema.edge_type
    known = [key for key in schema.side_relations if key in data.edge_types]
    known += [reverse for key in known for reverse in reverses_of(data, key)]
    if len(known) == len(data.edge_types) and (known or data.node_types):
        data[schema.edge_type].edge_index = torch.empty(2, 0, dtype=torch.long)
        return schema.edge_type  # It brings only features or side relations.
    others = [key for key in data.edge_types if key not in known]
    alike = [key for key in others if key[::2] == schema.node_types]
    if len(alike) != 1:
        return relation_of(data).edge_type  # The schema's check names its node types.
    if "to" not in (alike[0][1], schema.edge_type[1]):
        raise ValueError(
            f"The model predicts the relation {schema.edge_type}, but this graph has {alike[0]}. "
            "If they are the same, give it the model's name."
        )
    return alike[0]
