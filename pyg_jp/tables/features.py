"""Joins a table keyed by id to the nodes of a graph."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from pyg_jp.data.features import Features
from pyg_jp.data.nodes import Nodes
from pyg_jp.tables.encoder import encode
from pyg_jp.tables.id_column import check_ids_meet, with_id_column
from pyg_jp.tables.ids import comparable, ids_of
from pyg_jp.tables.missing import without_missing
from pyg_jp.tables.sources import Source, load
from pyg_jp.tables.table import LayoutError, NoColumnError, QuoteError, Table, TextOptions, plain

#: Most of PyG's layers need a dense `x`. This many cells take 128 MiB.
MAX_DENSE_CELLS = 2**25

_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_PLAIN_CSV = "Save it with commas between cells, the header on the first line, and no comments."


def with_features(
    nodes: list[Nodes],
    sources: Sequence[Source | None],
    keys: list[list[str]],
    encoding: str,
    decimal: str | None,
    drop_missing: bool,
    trained: Sequence[Nodes] = (),
    quotes: bool | None = None,
) -> tuple[list[Nodes], list[dict[str, Any]]]:
    """Each kind of node with those that only its features table has, and its attributes.

    `sources` and `keys` hold the features table and the names of the id column at each end.
    `trained` holds a model's nodes at each end, if the table is a later one.
    """
    nodes = list(nodes)
    attrs: list[dict[str, Any]] = [{} for _ in nodes]
    options = TextOptions(header=True, quotes=quotes, encoding=encoding)
    for end, (source, side) in enumerate(zip(sources, ("src", "dst"), strict=True)):
        if source is None:
            continue
        kind = end % len(nodes)
        if attrs[kind]:
            raise ValueError("There is one kind of node. Pass src_features or dst_features only.")
        names = [*keys[0], *keys[1]] if len(nodes) == 1 else keys[end]
        model_ids = trained[end].vocabulary if trained else []
        known = comparable(chain(nodes[kind].vocabulary, model_ids)).unique()
        try:
            table = with_id_column(_load(source, names, options), names, known)
            if drop_missing:
                table = without_missing(table)
            ids = _row_ids(table, known)
            check_ids_meet(known, comparable(ids), is_later=bool(trained))
            nodes[kind], attrs[kind] = _join(nodes[kind], table, ids, decimal)
        except LayoutError as error:  # Its cure is an option that only the links have.
            raise ValueError(f"In {side}_features: {error.cause} {_PLAIN_CSV}") from error
        except ValueError as error:
            raise ValueError(f"In {side}_features: {error}") from error
    return nodes, attrs


def row_like(features: Features, cells: dict[Any, Any]) -> sparse.csr_array:
    """One more row of a features table, in the columns of its matrix. NaN is an absent number."""
    assert features.table is not None and features.names is not None
    columns = {plain(str(name)): name for name in features.table}
    cells = {plain(str(name)): cell for name, cell in cells.items()}
    if unknown := [name for name in cells if name not in columns]:
        raise ValueError(
            f"The features table has no column {unknown[0]!r}. Choose among {list(columns)}."
        )
    frame = pd.DataFrame([{"": 0} | cells])
    matrix, names = encode(load(frame, {"id": 0}, TextOptions()), None)
    given = dict(zip(names, matrix.toarray()[0].tolist(), strict=True))
    row = [given.get(name, np.nan if name in columns else 0) for name in features.names]
    return sparse.csr_array(np.array([row], np.float32))


def _load(source: Source, keys: list[str], options: TextOptions) -> Table:
    if isinstance(source, io.IOBase):  # It could be read only once.
        raise ValueError("Pass a path or a DataFrame, not an open file.")
    if options.quotes is False:  # The option may be meant for the links alone.
        with suppress(QuoteError):
            return _load(source, keys, replace(options, quotes=None))
    for key in filter(None, keys):
        with suppress(NoColumnError):
            return load(source, {"id": key}, options)
    return load(source, {"id": 0}, options)


def _row_ids(table: Table, known: pd.Index) -> pd.Index:
    """The id of each row, as text."""
    codes, distinct = ids_of(table, "id")
    ids = pd.Index(list(map(str, distinct)), dtype=object)[codes]
    as_typed = pd.Index(list(map(str, table["id"])), dtype=object)
    # Each table may write 7 as "7.0".
    for spelling in (ids, as_typed, ids.str.removesuffix(".0")):
        if comparable(spelling).isin(known).any():
            ids = spelling
            break
    table.refuse("id", ids.duplicated(), "is repeated. Keep one row for each id.")
    key = table["id"].name
    if table.sep and (key in known or _INTEGER.fullmatch(key)):
        raise ValueError(f"The first row is that of the id {key!r}. Add a row of names above it.")
    if len(ids) > 0 and ids[-1].lower() in ("total", "sum") and ids[-1] not in known:
        raise ValueError(
            f"{table.where(len(ids) - 1)}, {ids[-1]!r}, seems to add up the others. Delete it, or "
            "move it up if it is a node."
        )
    return ids


def _join(
    nodes: Nodes, table: Table, ids: pd.Index, decimal: str | None
) -> tuple[Nodes, dict[str, Any]]:
    linked, listed = comparable(nodes.vocabulary), comparable(ids)
    new_rows = np.flatnonzero(~listed.isin(linked))
    new_ids = ids[new_rows].tolist()
    if nodes.vocabulary.inferred_type != "string":
        new_ids = [int(one) if _INTEGER.fullmatch(one) else one for one in new_ids]
    all_ids = pd.Index([*nodes.vocabulary.tolist(), *new_ids])
    # The table's row for each node, or -1.
    rows = np.concatenate([listed.get_indexer(linked), new_rows])

    matrix, names = encode(table, decimal)
    attrs = {
        "x": _tensor(matrix, rows),
        "feature_names": names,
        "table": _rows_by_node(table, rows, all_ids),
    }
    return Nodes(nodes.name, len(all_ids), all_ids), attrs


def _tensor(matrix: sparse.csr_array, rows: np.ndarray) -> torch.Tensor:
    """The chosen rows of `matrix`, with zeros for -1."""
    found = np.flatnonzero(rows >= 0)
    entries = matrix[rows[found]].tocoo()
    index = torch.from_numpy(np.stack([found[entries.row], entries.col]))
    shape = (len(rows), matrix.shape[1])
    x = torch.sparse_coo_tensor(index, entries.data, shape, check_invariants=True)
    # A sparse entry, with its two indices, takes the space of five dense ones.
    if shape[0] * shape[1] <= max(MAX_DENSE_CELLS, 5 * entries.nnz):
        return x.to_dense()
    return x.coalesce()


def _rows_by_node(table: Table, rows: np.ndarray, ids: pd.Index) -> pd.DataFrame:
    """A node that the table does not list gets no id here, so that an update leaves it alone."""
    frame = table.frame.reset_index(drop=True)
    if (rows < 0).any():
        # Gaps would turn integers into floats.
        frame = frame.astype({name: object for name in frame if frame[name].dtype.kind in "iub"})
        ids = ids.astype(object).where(rows >= 0)
    frame = frame.reindex(rows).reset_index(drop=True)
    frame[table["id"].name] = ids
    return frame
