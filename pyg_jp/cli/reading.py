"""Reads a table as the options say, and lines a later one up with a model's nodes."""

import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.typing import EdgeType

from pyg_jp.cli.ids import numbered, typed
from pyg_jp.cli.messages import note
from pyg_jp.cli.options import Layout
from pyg_jp.data.links import Links, links_of
from pyg_jp.data.nodes import Nodes
from pyg_jp.tables import read_edges
from pyg_jp.tables.table import NoColumnError, SameNameError

#: The node types of a table without a header.
_UNNAMED = ("src", "dst")


def read(path: Path, layout: Layout, **kind: Any) -> Data | HeteroData:
    keywords = {name: value for name, value in vars(layout).items() if value is not None}
    for role in keywords.keys() & {"src", "dst", "weight", "time"}:
        text = keywords[role]
        keywords[role] = int(text) if re.fullmatch(r"-?\d+", text) else text.removeprefix("name:")
    try:
        return read_edges(path, **keywords | kind)
    except NoColumnError as error:
        if isinstance(column := keywords.get(error.role), int) and column >= 0:
            raise ValueError(f"{error} For a name of digits, write name:{column}.") from None
        raise


def read_like(model: Links, path: Path, layout: Layout) -> Links:
    """The table's links over the model's nodes, which any new nodes follow."""
    table = _by_name(model, path, layout) or _by_position(model, path, layout)
    src, rows = _extended(model.src, table.src)
    dst, columns = _extended(model.dst if model.kind == "bipartite" else src, table.dst)
    src = src if model.kind == "bipartite" else dst
    index = torch.stack([rows[table.index[0]], columns[table.index[1]]])
    return Links.merged(model.kind, src, dst, index, table.weight, table.time)


def check_new_ids(model: Links, links: Links) -> None:
    """Refuses to add text to integer ids: a stray header or "007" would become a node."""
    for old, new in ((model.src, links.src), (model.dst, links.dst)):
        if numbered(old) and new.ids is not None:
            for one in new.ids[old.size :]:
                if isinstance(one, str):
                    raise ValueError(
                        f"the model's {old.name!r} ids are integers, and {one!r} is not; "
                        "correct it, or delete the row"
                    )


def as_data(links: Links, edge_type: EdgeType | None) -> Data | HeteroData:
    """The links as a graph, in the relation that a model fitted in Python may insist on."""
    if edge_type is None:
        return links.to_data()
    data = HeteroData()
    for name, nodes in ((edge_type[0], links.src), (edge_type[2], links.dst)):
        data[name].num_nodes = nodes.size
        if nodes.ids is not None:
            data[name].ids = nodes.ids.tolist()
    data[edge_type].update(links.edge_attrs())
    return data


def _columns(model: Links, path: Path, layout: Layout) -> Links:
    """The table as two kinds of node, whatever the model has, which keeps the columns' names."""
    try:
        return links_of(read(path, layout))
    except SameNameError:
        if model.kind == "bipartite":
            raise
        return links_of(read(path, layout, directed=True), directed=True)


def _by_name(model: Links, path: Path, layout: Layout) -> Links | None:
    """The columns that were chosen, or else have the names of the model's node types."""
    if layout.src and layout.dst:
        table = _columns(model, path, layout)
        if _swapped(model, table):
            warnings.warn("--src and --dst look swapped, going by the model's ids", stacklevel=2)
        return table
    ends = (model.src.name, model.dst.name) if model.kind == "bipartite" else model.ends
    if len(set(ends)) != 2 or layout.header is False:
        return None
    names = dict(zip(("src", "dst"), ends, strict=True))
    sought: dict[str, Any] = {r: f"name:{n}" for r, n in names.items() if not getattr(layout, r)}
    try:
        return _columns(model, path, replace(layout, **sought))
    except NoColumnError as error:
        if error.role in sought:
            return None
        raise


def _by_position(model: Links, path: Path, layout: Layout) -> Links:
    """The first two columns, unless their names or their ids speak against that."""
    table = _columns(model, path, layout)
    ours, theirs = (model.src.name, model.dst.name), (table.src.name, table.dst.name)
    first, second = (layout.src or 0, layout.dst or 1) if theirs == _UNNAMED else theirs
    columns, cure = f"columns {first!r} and {second!r}", "choose the columns with --src and --dst"
    if model.kind == "bipartite":
        sides = f"{ours[0]!r} and {ours[1]!r}"
        if _UNNAMED not in (ours, theirs):
            raise ValueError(f"the model links {sides}, but {path} has {columns}; {cure}")
        if _swapped(model, table):
            raise ValueError(f"{columns} of {path} hold the model's {sides} ids swapped; {cure}")
        note(f"Reading {columns} as {sides}. If that is wrong, {cure}.")
    elif model.kind == "directed":  # No names to go by, in training or here.
        note(f"Reading links as from column {first!r} to {second!r}. If that is wrong, {cure}.")
    if _known(model.src, table.src) + _known(model.dst, table.dst) == 0:
        raise ValueError(f"the model knows no id in {columns} of {path}; {cure}")
    return table


def _swapped(model: Links, table: Links) -> bool:
    """Whether most ids are known only the other way round. Integer ids often fit both ways."""
    straight = _known(model.src, table.src) + _known(model.dst, table.dst)
    return _known(model.src, table.dst) + _known(model.dst, table.src) > 2 * straight


def _known(nodes: Nodes, column: Nodes) -> int:
    return int(_ids(column, nodes).isin(_ids(nodes)).sum())


def _ids(nodes: Nodes, like: Nodes | None = None) -> pd.Index:
    ids = pd.RangeIndex(nodes.size) if nodes.ids is None else nodes.ids
    return ids if like is None else pd.Index(typed(ids.tolist(), like))


def _extended(nodes: Nodes, column: Nodes) -> tuple[Nodes, Tensor]:
    """The nodes followed by the column's new ones, and the row of each id of the column."""
    ids = _ids(column, nodes)
    if nodes.ids is not None:
        every = nodes.ids.append(ids).unique()
        return Nodes(nodes.name, len(every), every), torch.tensor(every.get_indexer(ids))
    for one in ids:
        if isinstance(one, str) or not 0 <= one < 2**31:
            raise ValueError(
                f"the model was fitted without ids, so its {nodes.name!r} nodes are numbered "
                f"from 0, and {one!r} is no such number; correct it, or delete the row"
            )
    return Nodes(nodes.name, max(nodes.size, int(ids.max()) + 1)), torch.tensor(ids.to_numpy())
