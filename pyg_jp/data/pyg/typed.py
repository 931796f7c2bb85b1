"""A `Data` whose edges each have a relation in `edge_type`, as PyG's knowledge graphs do."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_jp.data.events import Events
from pyg_jp.data.links import Links
from pyg_jp.data.pyg.relation import NODE_KEYS, ROLE, relation_of, selected


def is_typed(data: Any) -> bool:
    return isinstance(data, Data) and "edge_type" in data


def relations_in(data: Data, key: str = "edge_type") -> tuple[Tensor, list[str]]:
    """The number of each edge's relation, and the relations' names. By default, their numbers."""
    relation = relation_of(data)
    numbers = relation.column(key, relation.index(key.replace("type", "index")).size(1))
    if numbers is None:
        raise ValueError(f"The labelled facts have no relations. Set `{key}`.")
    size = int(numbers.max()) + 1 if len(numbers) else 0
    names = list(map(str, data["relation_names"] if "relation_names" in data else range(size)))
    if numbers.is_floating_point() or (numbers < 0).any() or size > len(names):
        raise ValueError(
            f"`{key}` must hold integers from 0, below the number of `relation_names`."
        )
    return numbers, names


def as_hetero(data: Data) -> HeteroData:
    """With the one node type "node", and a relation for each name."""
    relation, (numbers, names) = relation_of(data), relations_in(data)
    out, keys = HeteroData(), set(relation.edge_keys()) - {"edge_type"}
    out["node"].update({key: data[key] for key in NODE_KEYS & set(data.keys())})
    out["node"].num_nodes = relation.src.size
    if ROLE in data:
        out[ROLE] = data[ROLE]
    for number in numbers.unique().tolist():
        rows = (numbers == number).nonzero().squeeze(1)
        store = out["node", names[number], "node"]
        store.update({key: selected(data[key], rows) for key in keys})
        store.edge_index = relation.index("edge_index")[:, rows]
        if "ends" in data:
            store.ends = data.ends
    return out


def typed_graph(events: Events, numbers: Tensor, names: list[str]) -> Data | HeteroData:
    """From events that each have the number of a relation. Without times, repeats merge."""
    parts = [events.select(numbers == number) for number in range(len(names))]
    parts = [Links.of(part) if part.time is None else part for part in parts]
    if events.kind == "bipartite":
        data = HeteroData()
        for name, part in zip(names, parts, strict=True):
            own = replace(part, src=replace(part.src, ids=None), dst=replace(part.dst, ids=None))
            own = own if data.node_types else part  # The ids are listed once.
            data.update(own.to_data((part.src.name, name, part.dst.name)))
        return data
    data = events.select(torch.arange(0)).to_data()
    for key in parts[0].edge_attrs():
        data[key] = torch.cat([part.edge_attrs()[key] for part in parts], dim=-1)
    data.edge_type = torch.repeat_interleave(torch.tensor([part.count for part in parts]))
    data.relation_names = names
    return data
