"""The batches of PyG's loaders, which number their nodes anew."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_jp.data.nodes import Nodes
from pyg_jp.data.pyg.relation import LABEL_INDICES, Relation


def check_not_subgraph(data: Data | HeteroData, known: Mapping[str, Nodes]) -> None:
    """`RandomNodeLoader` and `subgraph` number nodes anew, and leave no `n_id`."""
    if isinstance(data, HeteroData):
        stores = {name: store for name, store in data.node_items() if name in known}
    else:
        stores = {next(iter(known)): data}
    for name, store in stores.items():
        if "ids" in store or "n_id" in store:
            continue
        for key in ("x", "node_id"):
            if key in store and len(store[key]) < known[name].size:
                raise ValueError(
                    f"`{key}` has {len(store[key]):,} of the model's {known[name].size:,} nodes of "
                    f"type {name!r}, so this may be a subgraph that numbers them anew. Set `n_id` "
                    "to each node's index in the whole graph."
                )


def is_sampled(data: Data | HeteroData) -> bool:
    """Whether a loader has sampled the graph's edges."""
    marks = ("batch_size", "input_id", "e_id")
    has_n_id = any("n_id" in store for store in data.node_stores)
    return has_n_id and any(mark in store for store in data.stores for mark in marks)


def drop_foreign_labels(batch: Data | HeteroData) -> None:
    """Drops the labels that a loader has copied from the whole graph, in place."""
    of_nodes = any("batch_size" in store for store in batch.stores)
    if not (of_nodes or any("input_id" in store for store in batch.edge_stores)):
        return
    for store in batch.edge_stores:
        if not any(key in store for key in LABEL_INDICES):
            continue
        labels = {key for key in store if "edge_label" in key}
        if "input_id" in store and not of_nodes:
            labels -= {"edge_label_index", "edge_label", "edge_label_time"}
        for key in labels:
            del store[key]


def translate(batch: Data | HeteroData, relation: Relation) -> None:
    """Puts the indices of `n_id` in the place of the batch's own, in place."""
    if isinstance(batch, HeteroData):
        node_stores, edge_stores = batch.node_items(), batch.edge_items()
    else:
        node_stores, edge_stores = [("node", batch.stores[0])], [(relation.key, batch.stores[0])]
    renumbered = {name: store for name, store in node_stores if _is_renumbered(store)}
    if not renumbered:
        return
    if "e_id" in relation.store:  # With `disjoint`, an edge is sampled once for each seed.
        _, first = np.unique(relation.store["e_id"].cpu().numpy(), return_index=True)
        relation.keep_edges(torch.from_numpy(first))
    rows = {}
    for name, store in renumbered.items():
        rows[name] = torch.as_tensor(store["n_id"]).cpu().long()
        del store["n_id"]
        store["num_nodes"] = int(rows[name].max()) + 1
        if "x" in store:
            store["x"] = _placed(store["x"], rows[name])
    for edge_type, store in edge_stores:
        for key in {"edge_index", *LABEL_INDICES} & set(store):
            ends = zip(edge_type[::2], store[key].cpu().long(), strict=True)
            store[key] = torch.stack(
                [rows[name][end] if name in rows else end for name, end in ends]
            )


def _is_renumbered(store: Any) -> bool:
    """Whether a store's rows need translating. With `ids` of their own, they do not."""
    if "n_id" not in store or "ids" in store:
        return False
    rows = torch.as_tensor(store["n_id"]).cpu()
    return not rows.equal(torch.arange(len(rows), dtype=rows.dtype))


def _placed(x: Any, rows: Tensor) -> Tensor:
    """A sparse matrix with row i of `x` at `rows[i]`. A node may be sampled more than once."""
    if len(x) != len(rows):
        raise ValueError(
            f"`x` has {len(x):,} rows and `n_id` has {len(rows):,}. Give both one a node."
        )
    x = torch.as_tensor(x).detach().cpu()
    first = torch.from_numpy(np.unique(rows.numpy(), return_index=True)[1])
    x = (x[:, None] if x.dim() == 1 else x).to_sparse_coo().index_select(0, first).coalesce()
    index = torch.cat([rows[first][x.indices()[:1]], x.indices()[1:]])
    shape = (int(rows.max()) + 1, *x.shape[1:])
    return torch.sparse_coo_tensor(index, x.values(), shape, check_invariants=True)
