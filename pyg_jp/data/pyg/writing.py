"""Writes links back into a PyG object, in the layout of `RandomLinkSplit`."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_jp.data.events import Events
from pyg_jp.data.hold_out import HeldOut
from pyg_jp.data.pyg.relation import ROLE, Relation, relation_of, reverses_of, selected
from pyg_jp.ops.keys import encode, locate

# Other views of the whole graph, which would still hold the held-out links.
_STALE = ("adj", "adj_t", "num_edges", "neg_dst")


def write_split(
    data: Data | HeteroData, relation: Relation, part: HeldOut, role: str
) -> Data | HeteroData:
    """A shallow copy of `data` whose edges are `part.known` and whose labels are the rest."""
    out = copy.copy(data)
    out[ROLE] = role
    edges = part.known.edge_attrs()
    if relation.edge_type is None:
        store = out.stores[0]
        out.num_nodes = relation.src.size
    else:
        store = out[relation.edge_type]
        # Fewer edges must not mean fewer nodes.
        for nodes in (relation.src, relation.dst):
            out[nodes.name].num_nodes = nodes.size
        for key in reverses_of(data, relation.edge_type):
            reverse = Relation(data[key], relation.dst, relation.src, key)
            _replace_edges(out[key], reverse, edges | {"edge_index": edges["edge_index"].flip(0)})
    _replace_edges(store, relation, edges)
    for name, values in _label_attrs(part.links, part.negatives).items():
        store[name] = values.to(store.edge_index.device)
    return out


def write_events(
    data: Data | HeteroData, relation: Relation, cut: float, labels: Events, role: str
) -> Data | HeteroData:
    """A shallow copy of `data` with its edges from before the cut, repeats too, and the labels."""
    out = copy.copy(data)
    out[ROLE] = role
    keys = (
        [relation.edge_type, *reverses_of(data, relation.edge_type)]
        if relation.edge_type
        else [None]
    )
    for key in keys:
        own = relation_of(out, key)
        for nodes in (own.src, own.dst):  # Fewer edges must not mean fewer nodes.
            (out[nodes.name] if key else out).num_nodes = nodes.size
        time = own.edges()[2]
        if time is None:
            raise ValueError(f"The reverse relation {key} has no times. Delete it, or set them.")
        own.keep_edges(torch.from_numpy(np.flatnonzero(time.numpy() < cut)))
        _drop_stale(own.store)
    relation_of(out, relation.edge_type).store.update(_label_attrs(labels, None))
    return out


def _drop_stale(store: Any) -> None:
    for key in list(store.keys()):
        if "edge_label" in key or key in _STALE:
            del store[key]


def _replace_edges(store: Any, old: Relation, edges: dict[str, Tensor]) -> None:
    """Put `edges` in `store`. Its other edge attributes follow, from each pair's first event."""
    if "time" in edges and "edge_time" in store:
        edges = {"edge_time" if key == "time" else key: value for key, value in edges.items()}
    _drop_stale(store)
    index, _, time = old.edges()
    others = [key for key in old.edge_keys() if key in store and key not in edges]
    if others:
        order = torch.arange(index.size(1)) if time is None else time.argsort(stable=True)
        keys, first = np.unique(encode(index, old.dst.size)[order].numpy(), return_index=True)
        position = locate(torch.from_numpy(keys), encode(edges["edge_index"], old.dst.size))
        if (position < 0).any():
            raise ValueError(
                f"The reverse relation {old.edge_type} lacks some links, so {others} cannot be "
                "split. Delete it and add it again with `ToUndirected`."
            )
        rows = order[torch.from_numpy(first)[position]]
        for key in others:
            store[key] = selected(store[key], rows)
    device = getattr(store["edge_index"], "device", "cpu")
    for key, values in edges.items():
        store[key] = values.to(device)


def _label_attrs(links: Events, negatives: Tensor | None) -> dict[str, Tensor]:
    index = links.index if negatives is None else torch.cat([links.index, negatives], dim=1)
    columns = {f"edge_label_{name}": values for name, values in links.columns().items()}
    columns["edge_label"] = torch.ones(links.count)
    padding = (0, index.size(1) - links.count)
    padded = {key: torch.nn.functional.pad(values, padding) for key, values in columns.items()}
    return {"edge_label_index": index.clone()} | padded
