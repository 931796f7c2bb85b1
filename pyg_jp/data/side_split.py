"""Keeps a split's held-out links, and its future, out of the other relations."""

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from pyg_jp.data.links import Links
from pyg_jp.data.relation import Relation, relation_of, reverses_of
from pyg_jp.data.writing import edge_keys


def trim_others(part: HeteroData, main: Relation, hidden: Links, cut: float | None) -> None:
    """Takes the `hidden` pairs, and all from the time `cut` on, out of the other relations."""
    assert main.edge_type is not None
    ends, own = main.edge_type[::2], {main.edge_type, *reverses_of(part, main.edge_type)}
    for key in (k for k in part.edge_types if k not in own and "edge_index" in part[k]):
        relation = relation_of(part, key)
        index, _, time = relation.edges()
        gone = torch.zeros(index.size(1), dtype=torch.bool)
        for way, pairs in ((key[::2], index), (key[::-2], index.flip(0))):
            if way == ends:
                gone |= hidden.contains(pairs)
        if cut is not None and time is not None:
            gone |= torch.from_numpy(time.numpy() >= cut)
        if gone.any():
            for nodes in (relation.src, relation.dst):  # Fewer edges must not mean fewer nodes.
                part[nodes.name].num_nodes = nodes.size
            _keep(relation, (~gone).nonzero().squeeze(1))


def _keep(relation: Relation, rows: Tensor) -> None:
    store, index = relation.store, relation.store["edge_index"]
    for key in set(edge_keys(store, relation, index.size(1))) - {"edge_index"}:
        values = store[key]
        store[key] = [values[i] for i in rows] if isinstance(values, list | tuple) else values[rows]
    store["edge_index"] = index[:, rows]
