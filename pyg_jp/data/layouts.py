"""Brings PyG's other layouts into the one that the rest of this package reads."""

import copy
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData, TemporalData
from torch_geometric.typing import EdgeType

from pyg_jp.data.grades import name_strength, with_found_ratings
from pyg_jp.data.links import Links
from pyg_jp.data.relation import LABEL_INDICES, Relation, relation_of
from pyg_jp.data.streams import check_still_two_kinds, graph_of_stream
from pyg_jp.ops.keys import encode

AnyData: TypeAlias = Data | HeteroData | TemporalData
_COLUMNS = ("edge_weight", "edge_rating", "edge_time")


def standard(
    data: AnyData,
    *,
    directed: bool = False,
    edge_type: EdgeType | None = None,
    weight_attr: str | None = None,
    rating_attr: str | None = None,
    node_types: Sequence[str] | None = None,
) -> Data | HeteroData:
    """`data` in the whole graph's indices, with any `edge_weight` or `edge_rating` so named.

    The caller's object is left as it is. A stream of events takes the `node_types` of the graph
    that it continues, if there is one.
    """
    if weight_attr and rating_attr:
        raise ValueError("Give `weight_attr` or `rating_attr`, not both.")
    stream = isinstance(data, TemporalData)
    if stream:
        data = graph_of_stream(data, directed, node_types)
    # Anything but a graph is refused later, by `relation_of`.
    batch = any("n_id" in store for store in getattr(data, "node_stores", ()))
    if not (stream or batch or weight_attr or rating_attr):
        return with_found_ratings(data, edge_type)
    data = copy.copy(data)
    sampled = batch and _drop_foreign_labels(data)
    if attr := weight_attr or rating_attr:
        name_strength(data, edge_type, attr, "weight" if weight_attr else "rating")
    else:
        data = with_found_ratings(data, edge_type)
    if batch and not all(map(_in_place, data.node_stores)):
        _translate(data, relation_of(data, edge_type))
    if (stream or sampled) and not directed:
        _mirror(relation_of(data, edge_type), every=stream)
    return data


def check_same_nodes(data: AnyData, known: Links) -> None:
    """Refuses a later graph whose numbers seem to mean other nodes than the model's do."""
    if isinstance(data, HeteroData):
        _check_not_subgraph(data.node_items(), known)
    elif isinstance(data, Data):
        _check_not_subgraph([(known.src.name, data)], known)
    elif isinstance(data, TemporalData):
        check_still_two_kinds(data, known)


def _check_not_subgraph(stores: list[tuple[str, Any]], known: Links) -> None:
    """`RandomNodeLoader` and `subgraph` number nodes anew, and leave no `n_id`."""
    sizes = {nodes.name: nodes.size for nodes in (known.src, known.dst)}
    for name, store in stores:
        for key in () if "ids" in store or "n_id" in store else ("x", "node_id"):
            if key in store and len(store[key]) < sizes.get(name, 0):
                raise ValueError(
                    f"`{key}` has {len(store[key]):,} of the model's {sizes[name]:,} nodes of type "
                    f"{name!r}, so this may be a subgraph that numbers them anew. Set `n_id` to "
                    "each node's index in the whole graph."
                )


def _drop_foreign_labels(batch: Data | HeteroData) -> bool:
    """Drops labels that a loader copied from the whole graph. Returns whether one made `batch`."""
    of_nodes = any("batch_size" in store for store in batch.stores)
    sampled = of_nodes or any("input_id" in store or "e_id" in store for store in batch.stores)
    seeded = any("input_id" in store for store in batch.edge_stores)
    for store in batch.edge_stores if of_nodes or seeded else ():
        own = "input_id" in store and not of_nodes
        kept = ("edge_label_index", "edge_label", "edge_label_time") if own else ()
        if any(key in store for key in LABEL_INDICES):
            for key in [key for key in store if "edge_label" in key and key not in kept]:
                del store[key]
    return sampled


def _in_place(store: Any) -> bool:
    """Whether a store's rows need no translation, which `ids` of their own also ensure."""
    if "n_id" not in store or "ids" in store:
        return True
    rows = torch.as_tensor(store["n_id"]).cpu()
    return rows.equal(torch.arange(len(rows), dtype=rows.dtype))


def _translate(batch: Data | HeteroData, relation: Relation) -> None:
    """Puts the indices of `n_id` in the place of the batch's own."""
    if "e_id" in relation.store:  # With `disjoint`, an edge is sampled once for each seed.
        _, first = np.unique(relation.store["e_id"].cpu().numpy(), return_index=True)
        _select(relation, torch.from_numpy(first))
    hetero, rows = isinstance(batch, HeteroData), dict[str, Tensor]()
    for name, store in batch.node_items() if hetero else [("node", batch.stores[0])]:
        if not _in_place(store):
            rows[name] = own = torch.as_tensor(store["n_id"]).cpu().long()
            del store["n_id"]
            store["num_nodes"] = int(own.max()) + 1
            if "x" in store:
                store["x"] = _placed(store["x"], own)
    for ends, store in batch.edge_items() if hetero else [(("node",), batch.stores[0])]:
        for key in {"edge_index", *LABEL_INDICES} & set(store):
            sides = zip((ends[0], ends[-1]), store[key].cpu().long(), strict=True)
            store[key] = torch.stack([rows[n][i] if n in rows else i for n, i in sides])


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


def _mirror(relation: Relation, every: bool) -> None:
    """Adds reverse edges, since an event or a sampled edge lists an undirected link one way."""
    if relation.src is not relation.dst:
        return
    index = relation.index("edge_index")
    lone = index[0] != index[1]
    if not every:
        lone &= ~torch.isin(*(encode(one, relation.src.size) for one in (index.flip(0), index)))
    _select(relation, torch.cat([torch.arange(len(lone)), lone.nonzero().flatten()]))
    relation.store["edge_index"] = torch.cat([index, index[:, lone].flip(0)], dim=1)


def _select(relation: Relation, rows: Tensor) -> None:
    """Keeps these edges, with the columns that are read."""
    store, count = relation.store, relation.store["edge_index"].size(1)
    if "time" in store and "edge_time" not in store and len(store["time"]) == count:
        store["edge_time"] = store.pop("time")
    for key in _COLUMNS:
        if (values := relation.column(key, count)) is not None:
            store[key] = values[rows]
    for key in ("rating",) if relation.labelled else ("rating", "edge_label"):
        if isinstance(store.get(key), Tensor) and store[key].shape[:1] == (count,):
            store[key] = store[key][rows]  # A model with ratings may yet read them.
    store["edge_index"] = store["edge_index"].cpu()[:, rows]
