"""The `x` of a PyG node store, with its names and its table."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch

from pyg_jp.data.features import Features
from pyg_jp.data.nodes import Nodes


def features_in(store: Any, nodes: Nodes) -> Features:
    matrix = _matrix_of(store["x"], nodes)
    names = list(store["feature_names"]) if "feature_names" in store else None
    table = store.get("table")
    if not isinstance(table, pd.DataFrame):
        return Features(matrix, names)
    if len(table) != nodes.size:  # A subgraph keeps the whole graph's table.
        table = _rows_by_id(table, nodes)
    if table is not None and names is not None:
        matrix = matrix + _gaps(matrix, names, table)
    return Features(matrix, names, table)


def _matrix_of(x: Any, nodes: Nodes) -> sp.csr_array:
    if isinstance(x, torch.Tensor):
        x = x.detach().cpu()
        x = x.float().numpy() if x.layout == torch.strided else _from_torch(x.to_sparse_coo())
    if np.ndim(x) == 1:
        x = x[:, None]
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


def _rows_by_id(table: pd.DataFrame, nodes: Nodes) -> pd.DataFrame | None:
    """The rows of these nodes, by the column that holds most of their ids."""
    matches = {name: cells.isin(nodes.vocabulary).sum() for name, cells in table.items()}
    unique = [name for name in table if matches[name] and table[name].dropna().is_unique]
    if not unique:
        return None
    key = max(unique, key=matches.__getitem__)
    listed = table.dropna(subset=key).astype(object).set_index(key, drop=False)
    return listed.reindex(nodes.vocabulary).reset_index(drop=True)


def _gaps(matrix: sp.csr_array, names: list[Any], table: pd.DataFrame) -> sp.csr_array:
    """NaN where a listed node has no number in a column of mostly numbers, and `x` has 0."""
    places = {name: place for place, name in enumerate(names)}
    filled = np.bincount(matrix.indices, minlength=len(names))
    listed = table.notna().any(axis=1).to_numpy()
    rows, columns = [], []
    for name, cells in table.items():
        place = places.get(str(name).lower(), places.get(name))
        if place is None or filled[place] in (0, listed.sum()):
            continue
        empty = listed & ~cells.astype("string").str.contains(r"\d|False|True", na=False).to_numpy(
            bool
        )
        if empty.sum() < listed.sum() / 2:
            rows += np.flatnonzero(empty).tolist()
            columns += [place] * int(empty.sum())
    gaps = np.full(len(rows), np.nan, np.float32)
    return sp.csr_array((gaps, (np.array(rows, int), np.array(columns, int))), matrix.shape)
