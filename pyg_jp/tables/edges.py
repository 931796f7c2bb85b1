"""`read_edges`: from a table of links to a PyG graph."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from pyg_jp.data.events import MAX_RELATIONS, Events, Kind
from pyg_jp.data.links import Links
from pyg_jp.data.nodes import Nodes
from pyg_jp.ops.checks import NoLinksError
from pyg_jp.tables import column_checks, rating_checks
from pyg_jp.tables.features import with_features
from pyg_jp.tables.ids import ids_of, joined
from pyg_jp.tables.missing import without_missing
from pyg_jp.tables.numbers import floats_of, numbers_of
from pyg_jp.tables.sources import Source, load
from pyg_jp.tables.table import Choice, Default, SameNameError, Table, TextOptions, plain
from pyg_jp.tables.times import times_of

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
    relation: str | int | None = None,
    src_features: Source | None = None,
    dst_features: Source | None = None,
    bipartite: bool | None = None,
    directed: bool = False,
    drop_missing: bool = False,
    unrated: float | Sequence[float] | None = None,
    sep: str | None = None,
    header: bool | None = None,
    skip: int = 0,
    comments: bool | None = None,
    quotes: bool | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    dayfirst: bool | None = None,
    time_format: str | None = None,
) -> Data | HeteroData:
    """Read a table with one link a row as a graph that keeps the table's ids.

    With `time`, each row is an edge of its own. Without, repeated pairs merge. Options left at
    None are told from the table. Where it is ambiguous, a ValueError names the option to pass.

    Ids stay as they are typed, so "007" is not "7". But 7 and "7" are one id, as are two that
    differ only in how an accent or a space is encoded. A text
    column whose ids all end in ".0" is read without it. A spreadsheet's error, such as #N/A, is a
    missing value, and an id that a spreadsheet has rounded is refused.

    A separator is told from the first 100 rows, or from a first line such as "sep=;". A line that
    begins with # or % is a comment if it is above the header or has another number of cells, but
    "#python,u1" under a header is a link. A title above a table without a header needs `skip`.

    Args:
        source: A DataFrame, an open file or a local path. A file holds delimited text or JSON
            Lines, packed or not, an xlsx sheet or Parquet. A named index counts as the first
            columns. A Delta, Hudi or Iceberg folder is refused.
        src: The column of source ids, by name in any letter case or by position from 0. By
            default the first.
        dst: The column of target ids. By default the second.
        weight: The column for `edge_weight`, such as counts. A negative weight is a dislike.
        rating: The column for `edge_rating`: stars on any scale. Excludes `weight`.
        time: The column for `time`. Dates become seconds since 1970 UTC. Numbers stay as they
            are, unless they are all dates such as 20240131 or 20240131235959.
        relation: The column that names each row's relation, such as a kind of event. For two kinds
            of node, each name is a relation of the HeteroData. For one kind, the Data lists each
            edge one way, with `edge_type` and `relation_names`.
        src_features: A table with a row for each source id, which gives those nodes `x`,
            `feature_names` and `table`. `x` is dense, unless it has over 2**25 cells and a sparse
            COO tensor is smaller. A list of numbers with any float is a vector, also if written
            as text. "$12.50" is 12.5 and "12%" is 0.12. The table is refused if most of its ids
            and most of the links' ids do not meet.
        dst_features: The same for the targets. With one kind of node, either serves.
        bipartite: Whether the two columns hold different kinds of node. By default they do, and
            a table that speaks against it is refused.
        directed: Whether links run one way within one kind of node. Overrides `bipartite`.
        drop_missing: Whether rows without an id, or without the chosen weight, rating or time,
            are dropped with a warning, or refused.
        unrated: The rating or ratings that mean "not rated", such as 0 or 99. Their rows are left
            out. A rating far off the scale is refused, unless this is an empty list.
        sep: What stands between cells, or " " for any run of spaces and tabs.
        header: Whether the columns have a row of names.
        skip: How many lines to ignore at the top.
        comments: Whether lines that begin with # or % are comments.
        quotes: Whether double quotes wrap cells, rather than belong to them. By default they do,
            and a quoted cell that seems to swallow whole rows is refused. With False, a features
            file keeps its quotes only if they cannot wrap cells.
        encoding: The encoding of a text file.
        decimal: The decimal mark, "." or ",", of numbers that are written as text.
        dayfirst: Whether 01/02/2024 is in February.
        time_format: A `strptime` format for the time column, or "%s" to keep its numbers.

    Returns:
        If bipartite, a HeteroData whose node types are the columns' names in lower case ("src"
        and "dst" without a header), with relations `to` and `rev_to`. Otherwise a Data, with
        both directions of each link unless directed. `ids` lists the id of each node.
    """
    roles = {"src": src, "dst": dst, "weight": weight, "rating": rating, "time": time}
    given = {role: column for role, column in roles.items() if column is not None}
    given |= {} if relation is None else {"relation": relation}
    choice = {"src": Default(0), "dst": Default(1)} | given
    by_default = [role for role in choice if role not in given]
    options = TextOptions(sep, header, skip, comments, quotes, encoding)
    _check_options(choice, options, decimal, unrated)
    kind: Kind = "undirected" if bipartite is False else "bipartite"
    if directed or (kind == "undirected" and relation is not None):
        kind = "directed"

    table = load(source, choice, options)
    if drop_missing:
        table = without_missing(table)
    if unrated is not None:
        ratings = numbers_of(table, "rating", decimal)
        table = table.select(~np.isin(ratings, unrated))
    if table.frame.empty:
        raise NoLinksError("The table has no links: it has no rows with ids.")
    names = [plain(table[role].name) for role in ("src", "dst")]
    if table.sep and header is None and not any(names):
        column_checks.check_first_link(table)
    nodes, index = _nodes_and_links(table, names, kind, by_default)
    if bipartite is None and not directed:
        column_checks.check_two_kinds(table, nodes[0].vocabulary, nodes[1].vocabulary, index)

    values = times = None
    if weight is not None:
        values = torch.tensor(floats_of(table, "weight", decimal))
        rating_checks.check_not_stars(values.numpy())
    if rating is not None:
        values = torch.tensor(floats_of(table, "rating", decimal))
        if unrated is None or np.size(unrated) > 0:
            rating_checks.check_no_codes(table, values.numpy())
    if time is not None:
        times = torch.tensor(times_of(table, decimal, dayfirst, time_format))
    relations = None if relation is None else _relations(table)
    # Merging the links then needs no new memory, which the system is slow to hand out.
    del table
    pa.default_memory_pool().release_unused()

    features = [src_features, dst_features]
    keys = [[name] for name in names]
    nodes, attrs = with_features(
        nodes, features, keys, encoding, decimal, drop_missing, quotes=quotes
    )
    ends = tuple(names) if kind == "directed" and all(names) else ()
    neutral = None if rating is None else 0.0
    events = Events(
        kind, nodes[0], nodes[-1], torch.from_numpy(index), values, times, ends, neutral
    )
    if relations is None:
        data = (Links.of(events) if time is None else events).to_data()
    else:
        from pyg_jp.data.pyg.typed import typed_graph

        data = typed_graph(events, *relations)
    for store, own in zip(data.node_stores, attrs, strict=True):
        store.update(own)
    return data


def _relations(table: Table) -> tuple[torch.Tensor, list[str]]:
    """The number of each row's relation, and their names. "Buy" and "buy" are one."""
    codes, distinct = ids_of(table, "relation")
    texts = pd.Series(distinct.astype(str))
    if len(texts) > MAX_RELATIONS:
        raise ValueError(
            f"The `relation` column holds {len(texts):,} different names, and the limit is "
            f"{MAX_RELATIONS:,}. Check that it is the right column, or drop the rarest."
        )
    merged = pd.factorize(texts.str.strip().str.casefold())[0]
    # The most frequent spelling stands.
    names = pd.Series(np.bincount(codes), texts.str.strip()).groupby(merged).idxmax()
    return torch.from_numpy(merged[codes]), names.tolist()


def _check_options(
    choice: Choice, options: TextOptions, decimal: str | None, unrated: object
) -> None:
    for role, column in choice.items():
        if isinstance(column, bool) or not isinstance(column, str | Integral):
            raise ValueError(f"{role}={column!r} must be a column's name or position.")
    if "weight" in choice and "rating" in choice:
        raise ValueError(
            f"Pass weight={choice['weight']!r} for counts or rating={choice['rating']!r} for "
            "stars, but not both."
        )
    if unrated is not None and "rating" not in choice:
        raise ValueError("`unrated` applies to ratings. Choose their column with `rating`.")
    if unrated is not None and np.asarray(unrated).dtype.kind not in "iuf":
        raise ValueError(f"{unrated=} must be a number or a list of numbers.")
    # pandas' header=0 means that there is one, and would read here as False.
    if not isinstance(options.header, bool | None):
        raise ValueError(f"header={options.header!r} must be header=True or header=False.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"{decimal=} must be decimal='.' or decimal=','.")
    if options.skip < 0:
        raise ValueError(f"skip={options.skip} must be a number of lines, 0 or more.")


def _nodes_and_links(
    table: Table, names: list[str], kind: Kind, by_default: list[str]
) -> tuple[list[Nodes], np.ndarray]:
    """Each kind of node, and the [2, E] index of the table's rows among them."""
    if by_default:
        column_checks.check_default_cells(table, by_default, one_kind=kind != "bipartite")
    rows, src_ids = ids_of(table, "src")
    cols, dst_ids = ids_of(table, "dst")
    if by_default:
        column_checks.check_default_names(table, by_default, len(src_ids))
    if by_default == ["src", "dst"] and kind != "undirected":
        column_checks.check_default_order(table)

    if kind != "bipartite":
        codes, ids = joined(src_ids, dst_ids)
        index = np.stack([codes[rows], codes[len(src_ids) :][cols]], dtype=np.int64)
        return [Nodes("node", len(ids), ids)], index
    src = Nodes(names[0] or "src", len(src_ids), src_ids)
    dst = Nodes(names[1] or "dst", len(dst_ids), dst_ids)
    if src.name == dst.name:
        raise SameNameError(
            f"Both columns are named {src.name!r}. Rename one or pass bipartite=False."
        )
    return [src, dst], np.stack([rows, cols], dtype=np.int64)
