"""Joins a table keyed by id to the nodes of a graph."""

import io
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import torch

from pyg_jp.data.nodes import Nodes
from pyg_jp.tables.doubts import check_not_floats
from pyg_jp.tables.encoder import encode
from pyg_jp.tables.id_column import with_id_column
from pyg_jp.tables.sources import Source, load
from pyg_jp.tables.table import NoColumnError, Table, TextOptions, warn
from pyg_jp.tables.values import ids_of, without_missing

_LINK_OPTION = re.compile(r"\b(sep|header|skip|comments|quotes)=")
_INTEGER = re.compile(r"0|-?[1-9][0-9]*")


def with_features(
    nodes: list[Nodes],
    sources: Sequence[Source | None],
    keys: list[list[str]],
    encoding: str,
    decimal: str | None,
    drop_missing: bool,
    trained: Sequence[Nodes] = (),
) -> tuple[list[Nodes], list[dict[str, Any]]]:
    """Each kind of node with those that only its features table has, and its attributes.

    `sources` and `keys` hold the features table and the names of the id column at each end.
    `trained` holds a model's nodes at each end, if the table is a later one.
    """
    nodes, attrs = list(nodes), [dict[str, Any]() for _ in nodes]
    for end, (source, option) in enumerate(zip(sources, ("src", "dst"), strict=True)):
        if source is None:
            continue
        kind = end % len(nodes)
        if attrs[kind]:
            raise ValueError("There is one kind of node. Pass src_features or dst_features only.")
        try:
            names = [*keys[0], *keys[1]] if len(nodes) == 1 else keys[end]
            ids = (one for own in (nodes[kind], *trained[end : end + 1]) for one in own.vocabulary)
            table = with_id_column(_load(source, names, encoding), names, _as_text(ids).unique())
            table = without_missing(table, "id") if drop_missing else table
            nodes[kind], attrs[kind] = _join(nodes[kind], table, decimal)
        except ValueError as error:
            cure = " Those options describe the links only, so save it as plain CSV instead."
            cure *= bool(_LINK_OPTION.search(str(error)))
            raise ValueError(f"In {option}_features: {error}{cure}") from error
    return nodes, attrs


def _load(source: Source, keys: list[str], encoding: str) -> Table:
    if isinstance(source, io.IOBase):  # It could be read only once.
        raise ValueError("Pass a path or a DataFrame, not an open file.")
    if isinstance(source, pd.DataFrame) and source.index.name not in (None, *source):
        source = source.reset_index()
    options = TextOptions(header=True, encoding=encoding)
    for key in filter(None, keys):
        with suppress(NoColumnError):
            return load(source, {"id": key}, options)
    return load(source, {"id": 0}, options)


def _as_text(ids: Iterable[object]) -> pd.Index:
    """As text, 7 and "7" meet while "007" stays apart."""
    return pd.Index(list(map(str, ids)), dtype=object)


def _join(nodes: Nodes, table: Table, decimal: str | None) -> tuple[Nodes, dict[str, Any]]:
    assert nodes.ids is not None
    codes, ids = ids_of(table, "id")
    ours, theirs = _as_text(nodes.ids), _as_text(ids)
    if not theirs.isin(ours).any() and theirs.str.removesuffix(".0").isin(ours).any():
        theirs = theirs.str.removesuffix(".0")  # One gap makes pandas save whole numbers so.
    check_not_floats("features'", theirs)
    table.refuse("id", theirs[codes].duplicated(), "is repeated. Keep one row for each id.")
    key = table["id"].name
    if table.sep and (key in ours or _INTEGER.fullmatch(key)):
        raise ValueError(f"The first row is that of the id {key!r}. Add a row of names above it.")
    rows = theirs.get_indexer(ours)
    new = np.flatnonzero(~theirs.isin(ours))
    added = theirs[new].tolist()
    if added and added[-1].lower() in ("total", "sum"):
        warn(f"The features table's row {added[-1]!r} became a node. If it is a sum, delete it.")
    if nodes.ids.inferred_type != "string":
        added = [int(one) if _INTEGER.fullmatch(one) else one for one in added]
    every, rows = pd.Index([*nodes.ids.tolist(), *added]), np.concatenate([rows, new])

    matrix, names = encode(table, decimal)
    found = np.flatnonzero(rows >= 0)
    entries = matrix[rows[found]].tocoo()
    index = torch.from_numpy(np.stack([found[entries.row], entries.col]))
    shape = (len(every), len(names))
    x = torch.sparse_coo_tensor(index, entries.data, shape, check_invariants=True).coalesce()

    # A node that the table does not list gets no id here, so that an update leaves it alone.
    frame = table.frame.reset_index(drop=True)
    if len(found) < len(rows):  # Gaps would turn integers into floats.
        frame = frame.astype({c: object for c in frame if frame[c].dtype.kind in "iub"})
    frame = frame.reindex(rows).reset_index(drop=True)
    frame[key] = every if len(found) == len(rows) else every.astype(object).where(rows >= 0)
    return Nodes(nodes.name, len(every), every), {"x": x, "feature_names": names, "table": frame}
