"""`read_edges`: from a table of links to a PyG graph."""

import os
from numbers import Integral

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data, HeteroData

from pyg_jp.data.events import Events, Kind
from pyg_jp.data.links import Links
from pyg_jp.data.nodes import Nodes
from pyg_jp.tables.rows import load
from pyg_jp.tables.table import SameNameError, Table, from_frame, from_parquet, plain
from pyg_jp.tables.text import from_text
from pyg_jp.tables.values import ids_of, times_of, weights_of


def read_edges(
    source: str | os.PathLike[str] | pd.DataFrame,
    src: str | int = 0,
    dst: str | int = 1,
    *,
    weight: str | int | None = None,
    time: str | int | None = None,
    bipartite: bool = True,
    directed: bool = False,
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

    With `time`, each row is an edge of its own. Without, repeated pairs merge and their weights
    add up. Options left at None are told from the table; where it is ambiguous, a ValueError
    names the option to pass.

    Args:
        source: A DataFrame, or a local file: Parquet, or delimited text, gzipped or not.
        src: The column of source ids, by name in any letter case or by position from 0.
        dst: The column of target ids.
        weight: The column for `edge_weight`. A negative weight is a dislike.
        time: The column for `time`. Dates become seconds since 1970 UTC.
        bipartite: Whether the two columns hold different kinds of node.
        directed: Whether links run one way within one kind of node. Overrides `bipartite`.
        sep: The character between cells, or " " for any run of spaces and tabs.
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
    given = {"src": src, "dst": dst, "weight": weight, "time": time}
    choice = {role: column for role, column in given.items() if column is not None}
    for role in ("src", "dst", *choice):
        if isinstance(given[role], bool) or not isinstance(given[role], str | Integral):
            raise ValueError(f"{role}={given[role]!r} must be a column's name or position.")
    # pandas' header=0 means that there is one, and would read here as False.
    if not isinstance(header, bool | None):
        raise ValueError(f"{header=} must be header=True or header=False.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"{decimal=} must be decimal='.' or decimal=','.")
    if skip < 0:
        raise ValueError(f"{skip=} must be a number of lines, 0 or more.")

    if isinstance(source, pd.DataFrame):
        table = from_frame(source, choice)
    else:
        # The parsers never see the path, since they would fetch one that is a URL.
        with open(os.path.expanduser(source), "rb") as file:
            if file.peek(5).startswith(b"PAR1\x15"):
                table = from_parquet(file, choice)
            else:
                table = from_text(
                    load(file, encoding),
                    choice,
                    sep=sep,
                    header=header,
                    skip=skip,
                    comments=comments,
                    quotes=quotes,
                )
    if table.columns["src"].empty:
        raise ValueError("The table has no links: it has no rows besides its header.")

    kind: Kind = "directed" if directed else "bipartite" if bipartite else "undirected"
    sources, targets, index = _nodes(table, kind)
    weights = times = None
    if weight is not None:
        weights = torch.tensor(weights_of(table, decimal))
    if time is not None:
        times = torch.tensor(times_of(table, decimal, dayfirst, time_format))
    ends = tuple(plain(table.columns[role].name) for role in ("src", "dst"))
    ends = ends if directed and all(ends) else ()
    events = Events(kind, sources, targets, index, weights, times, ends)
    return (Links.of(events) if times is None else events).to_data()


def _nodes(table: Table, kind: Kind) -> tuple[Nodes, Nodes, torch.Tensor]:
    """The nodes at each end, and the pair of nodes on each row."""
    (rows, src_ids), (cols, dst_ids) = ids_of(table, "src"), ids_of(table, "dst")
    if kind == "bipartite":
        src, dst = (plain(table.columns[role].name) or role for role in ("src", "dst"))
        if src == dst:
            raise SameNameError(
                f"Both columns are named {src!r}. Rename one, or pass bipartite=False."
            )
        sources, targets = Nodes(src, len(src_ids), src_ids), Nodes(dst, len(dst_ids), dst_ids)
    else:
        if {src_ids.inferred_type, dst_ids.inferred_type} == {"string", "integer"}:
            raise ValueError(
                "One id column holds strings and the other integers, so no node could be in "
                "both. Convert them to one type."
            )
        # As objects, since NumPy would join signed and unsigned integers as floats.
        codes, ids = pd.factorize(np.array([*src_ids.tolist(), *dst_ids.tolist()], object))
        sources = targets = Nodes("node", len(ids), pd.Index(ids.tolist()))
        cols = codes[len(src_ids) :][cols]
    return sources, targets, torch.from_numpy(np.stack([rows, cols])).long()
