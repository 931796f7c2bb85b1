"""`read_edges`: from a table of links to a PyG graph."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from pyg_jp.data.events import Events, Kind
from pyg_jp.data.links import Links
from pyg_jp.data.nodes import Nodes
from pyg_jp.ops.checks import NoLinksError
from pyg_jp.tables import doubts
from pyg_jp.tables.features import with_features
from pyg_jp.tables.sources import Source, load
from pyg_jp.tables.table import SameNameError, TextOptions, plain
from pyg_jp.tables.values import floats_of, ids_of, times_of, without_missing

if TYPE_CHECKING:
    from torch_geometric.data import Data, HeteroData


def read_edges(
    source: Source,
    src: str | int | None = None,
    dst: str | int | None = None,
    *,
    weight: str | int | None = None,
    rating: str | int | None = None,
    time: str | int | None = None,
    src_features: Source | None = None,
    dst_features: Source | None = None,
    bipartite: bool | None = None,
    directed: bool = False,
    drop_missing: bool = False,
    sep: str | None = None,
    header: bool | None = None,
    skip: int = 0,
    comments: bool | None = None,
    quotes: bool = True,
    encoding: str = "utf-8",
    decimal: str | None = None,
    dayfirst: bool | None = None,
    time_format: str | None = None,
) -> Data | HeteroData:
    """Read a table with one link a row as a graph that keeps the table's ids.

    With `time`, each row is an edge of its own. Without, repeated pairs merge. Options left at
    None are told from the table. Where it is ambiguous, a ValueError names the option to pass.

    Args:
        source: A DataFrame, an open file or a local path. A file holds
            delimited text or JSON Lines, packed or not, an xlsx sheet or Parquet.
        src: The column of source ids, by name in any letter case or by position from 0. By
            default the first.
        dst: The column of target ids. By default the second.
        weight: The column for `edge_weight`, such as counts. A negative weight is a dislike.
        rating: The column for `edge_rating`: stars on any scale. Excludes `weight`.
        time: The column for `time`. Dates become seconds since 1970 UTC.
        src_features: A table with a row for each source id, which gives those nodes `x`,
            `feature_names` and `table`.
        dst_features: The same for the targets. With one kind of node, either serves.
        bipartite: Whether the two columns hold different kinds of node. By default they do, and
            a table that speaks against it is refused.
        directed: Whether links run one way within one kind of node. Overrides `bipartite`.
        drop_missing: Whether rows without an id are dropped with a warning, or refused.
        sep: What stands between cells, or " " for any run of spaces and tabs.
        header: Whether the columns have a row of names.
        skip: How many lines to ignore at the top.
        comments: Whether lines that begin with # or % are comments.
        quotes: Whether double quotes wrap cells, rather than belong to them.
        encoding: The encoding of a text file.
        decimal: The decimal mark, "." or ",".
        dayfirst: Whether 01/02/2024 is in February.
        time_format: A `strptime` format for the time column.

    Returns:
        If bipartite, a HeteroData whose node types are the columns' names in lower case ("src"
        and "dst" without a header), with relations `to` and `rev_to`. Otherwise a Data, with
        both directions of each link unless directed. `ids` lists the id of each node.
    """
    roles = {"src": src, "dst": dst, "weight": weight, "rating": rating, "time": time}
    given = {role: column for role, column in roles.items() if column is not None}
    choice = {"src": 0, "dst": 1} | given
    for role, column in choice.items():
        if isinstance(column, bool) or not isinstance(column, str | Integral):
            raise ValueError(f"{role}={column!r} must be a column's name or position.")
    if weight is not None and rating is not None:
        raise ValueError(f"Pass {weight=} for counts or {rating=} for stars, but not both.")
    # pandas' header=0 means that there is one, and would read here as False.
    if not isinstance(header, bool | None):
        raise ValueError(f"{header=} must be header=True or header=False.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"{decimal=} must be decimal='.' or decimal=','.")
    if skip < 0:
        raise ValueError(f"{skip=} must be a number of lines, 0 or more.")

    table = load(source, choice, TextOptions(sep, header, skip, comments, quotes, encoding))
    if drop_missing:
        table = without_missing(table, "src", "dst")
    if table.frame.empty:
        raise NoLinksError("The table has no links: it has no rows with ids.")
    (rows, src_ids), (cols, dst_ids) = ids_of(table, "src"), ids_of(table, "dst")
    index = np.stack([rows, cols], dtype=np.int64)
    names = [plain(table[role].name) for role in ("src", "dst")]
    kind: Kind = "directed" if directed else "undirected" if bipartite is False else "bipartite"
    nodes = [Nodes(names[0] or "src", len(src_ids), src_ids)]
    nodes += [Nodes(names[1] or "dst", len(dst_ids), dst_ids)]
    if kind != "bipartite":
        nodes, index[1] = _one_kind(src_ids, dst_ids, cols)
    elif (name := nodes[0].name) == nodes[1].name:
        raise SameNameError(f"Both columns are named {name!r}. Rename one or pass bipartite=False.")

    if table.sep and header is None and not any(names):
        doubts.check_first_link(table)
    if by_default := [role for role in choice if role not in given]:
        doubts.check_default_columns(table, by_default, len(src_ids))
    if bipartite is None and not directed:
        doubts.check_two_kinds(table, src_ids, dst_ids, index)
    doubts.check_not_floats("src", src_ids)
    doubts.check_not_floats("dst", dst_ids)
    values = {r: floats_of(table, r, decimal) for r in choice.keys() & {"weight", "rating"}}
    if weight is not None:
        doubts.check_not_stars(values["weight"])
    if time is not None:
        values["time"] = times_of(table, decimal, dayfirst, time_format)
    # Merging the links then needs no new memory, which the system is slow to hand out.
    del table, rows, cols
    pa.default_memory_pool().release_unused()

    features, keys = [src_features, dst_features], [[name] for name in names]
    nodes, attrs = with_features(nodes, features, keys, encoding, decimal, drop_missing)
    ends = tuple(names) if directed and all(names) else ()
    tensors = {role: torch.tensor(column) for role, column in values.items()}
    neutral = None if rating is None else 0.0
    columns = tensors.get("weight", tensors.get("rating")), tensors.get("time")
    events = Events(kind, nodes[0], nodes[-1], torch.from_numpy(index), *columns, ends, neutral)
    data = (Links.of(events) if time is None else events).to_data()
    for store, own in zip(data.node_stores, attrs, strict=True):
        store.update(own)
    return data


def _one_kind(
    src_ids: pd.Index, dst_ids: pd.Index, cols: np.ndarray
) -> tuple[list[Nodes], np.ndarray]:
    """The nodes of both columns, and `cols` counted among them."""
    if {src_ids.inferred_type, dst_ids.inferred_type} == {"string", "integer"}:
        raise ValueError(
            "One id column holds strings and the other integers, so no node could be in both. "
            "Convert them to one type."
        )
    # As objects, since NumPy would join signed and unsigned integers as floats.
    codes, ids = pd.factorize(np.array([*src_ids.tolist(), *dst_ids.tolist()], object))
    return [Nodes("node", len(ids), pd.Index(ids.tolist()))], codes[len(src_ids) :][cols]
