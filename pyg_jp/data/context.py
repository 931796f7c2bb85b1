"""Reads the features and side relations of a PyG graph, and notes what is left unused."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch_geometric.data import Data, HeteroData

from pyg_jp.data.features import Context, Features
from pyg_jp.data.links import Links
from pyg_jp.data.nodes import Nodes
from pyg_jp.data.relation import ROLE, RULE, Relation, relation_of, reverses_of

_READ = {"x", "feature_names", "table", "ids", "num_nodes", "node_id", "n_id", "ends", ROLE, RULE}
_READ |= {"edge_index", "edge_weight", "edge_rating", "time", "edge_time"}


def context_of(data: Data | HeteroData, links: Links, edge_type: Any = None) -> Context:
    """`links` are the graph's own links to predict."""
    relation = relation_of(data, edge_type)
    sides: dict[tuple[str, ...], Nodes] = {("src", "dst"): links.src}
    if links.kind == "bipartite":
        sides = {("src",): links.src, ("dst",): links.dst}
    tables: dict[str, Any] = {}
    features, keys = [], list(relation.store.keys())
    for side, nodes in sides.items():
        store = relation.store if isinstance(data, Data) else _node_store(data, nodes.name)
        keys += store.keys()
        if "x" in store:
            columns = list(store["feature_names"]) if "feature_names" in store else None
            matrix = _checked(store["x"], nodes)
            features.append(Features(f"x of {nodes.name}", "features", side, matrix, columns))
        if "table" in store:
            tables |= dict.fromkeys(side, store["table"])
    read = _READ | {key for key in keys if relation.labelled and "edge_label" in key}
    unused = [key for key in dict.fromkeys(keys) if key not in read]
    if isinstance(data, HeteroData):
        for name, found in _side_relations(data, relation, links, sides):
            features += found
            unused += [] if found else [name]
    # RandomLinkSplit leaves labels, and no word of its rule.
    rule = getattr(data, RULE, "random" if relation.labelled else "time")
    forecast = rule not in ("random", "source")
    return Context(tuple(features), tables, tuple(unused), forecast).blind_to(links)


def _node_store(data: HeteroData, name: str) -> Any:
    return data[name] if name in data.node_types else {}


def _checked(x: Any, nodes: Nodes) -> sp.csr_array:
    if isinstance(x, torch.Tensor):
        x = x.detach().cpu()
        x = x.float().numpy() if x.layout == torch.strided else _from_torch(x.to_sparse_coo())
    x = x[:, None] if np.ndim(x) == 1 else x
    if np.ndim(x) != 2 or np.shape(x)[0] != nodes.size:
        raise ValueError(
            f"`x` of {nodes.name!r} must have shape [{nodes.size}, num_features], with a row for "
            f"each node, but has {list(np.shape(x))}. Correct it, or delete `x`."
        )
    matrix = sp.csr_array(x, dtype=np.float32, copy=True)
    if not np.isfinite(matrix.data).all():
        raise ValueError(
            f"`x` of {nodes.name!r} holds NaN or infinite values. Fill them in, or delete `x`."
        )
    matrix.eliminate_zeros()
    return matrix


def _from_torch(x: torch.Tensor) -> sp.coo_array:
    x = x.coalesce()
    return sp.coo_array((x.values().float().numpy(), tuple(x.indices().numpy())), tuple(x.shape))


def _side_relations(
    data: HeteroData, main: Relation, links: Links, sides: dict[tuple[str, ...], Nodes]
) -> Iterator[tuple[str, list[Features]]]:
    """Each other relation, as features of the nodes that it shares with the predicted one."""
    assert main.edge_type is not None
    done, predicted = {main.edge_type, *reverses_of(data, main.edge_type)}, set(main.edge_type[::2])
    for key in sorted(data.edge_types, key=lambda key: key[1].startswith("rev_")):
        if key in done or "edge_index" not in data[key]:
            continue
        done |= set(reverses_of(data, key))
        name, found, ends = " ".join(key), [], {key[0], key[2]}
        # Among one kind of node, a second relation could hold the held-out pairs themselves.
        if ends & predicted and not (ends == predicted and links.kind != "bipartite"):
            side, nodes = [pair for pair in sides.items() if pair[1].name in ends][-1]
            found.append(_as_features(name, relation_of(data, key), side, nodes))
        yield name, found


def _as_features(name: str, relation: Relation, side: tuple[str, ...], nodes: Nodes) -> Features:
    index, weight, _ = relation.edges()
    index = index if weight is None else index[:, weight > 0]
    other = relation.dst
    if relation.src.name != nodes.name:
        index, other = index.flip(0), relation.src
    if other.name == nodes.name:  # A node lists itself, so that friends match.
        index = torch.cat([index, torch.arange(nodes.size).expand(2, -1)], dim=1)
    ones = np.ones(index.size(1), np.float32)
    matrix = sp.csr_array((ones, tuple(index.numpy())), (nodes.size, other.size)).sign()
    columns = None if other.ids is None else other.ids.tolist()
    return Features(name, "relations", side, matrix, columns, other.name)
