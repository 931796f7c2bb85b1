"""What is known of nodes besides the links to predict: a matrix with a row for each node."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch

from pyg_jp.data.events import Events
from pyg_jp.data.links import Links
from pyg_jp.data.nodes import Nodes, as_index


@dataclass(frozen=True, eq=False)
class Features:
    """A node type's `x`, or a side relation's adjacency."""

    name: str
    #: "features" or "relations".
    signal: str
    #: "src" or "dst", or both in a graph with one kind of node.
    sides: tuple[str, ...]
    matrix: sp.csr_array
    #: The columns' names, by which a later graph's columns are matched.
    columns: list[Any] | None = None
    #: The node type that a relation's columns stand for.
    target: str | None = None

    def moved(self, rows: np.ndarray, size: int) -> Features:
        """With row i at `rows[i]` of `size` rows. A row that goes to -1 is dropped."""
        kept = np.flatnonzero(rows >= 0)
        ones = np.ones(len(kept), np.float32)
        place = sp.csr_array((ones, (rows[kept], kept)), (size, self.matrix.shape[0]))
        return replace(self, matrix=place @ self.matrix)

    def updated(self, new: Features, listed: np.ndarray | bool = False) -> Features:
        """With `new` in the same rows. It replaces a node's features, and adds to its relations.

        A row of zeros says nothing of its node, unless a features table has `listed` that node.
        """
        ours, theirs, columns = self.matrix.copy(), new.matrix.tocoo(), self.columns
        where, width = np.arange(theirs.shape[1]), max(ours.shape[1], theirs.shape[1])
        if columns is not None and new.columns is not None:
            columns = list(dict.fromkeys(columns + new.columns))
            where, width = as_index(columns).get_indexer(as_index(new.columns)), len(columns)
        elif self.signal == "features" and ours.shape[1] != theirs.shape[1]:
            raise ValueError(
                f"The model's {self.name} has {ours.shape[1]} columns, and the new one has "
                f"{theirs.shape[1]}. Give both the same columns."
            )
        ours.resize((ours.shape[0], width))
        theirs = sp.csr_array((theirs.data, (theirs.row, where[theirs.col])), ours.shape)
        if self.signal == "relations":
            return replace(self, matrix=ours.maximum(theirs), columns=columns)
        replaced = (np.diff(theirs.indptr) > 0) | listed
        untouched = sp.diags_array((~replaced).astype(np.float32))
        return replace(self, matrix=(untouched @ ours + theirs).tocsr(), columns=columns)


@dataclass(frozen=True, eq=False)
class Context:
    """All that a graph holds besides the links to predict."""

    features: tuple[Features, ...] = ()
    #: The features table of each side, with a row for each node, for results to show.
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    #: The attributes and relations that no signal reads.
    unused: tuple[str, ...] = ()
    #: Whether the links to predict are later ones, and not a random part of the same period.
    forecast: bool = True

    def moved(self, own: Events, onto: Events) -> Context:
        """For the nodes of `onto`, which are matched by id."""
        rows = {side: _rows(getattr(own, side), getattr(onto, side)) for side in ("src", "dst")}
        size = {"src": onto.src.size, "dst": onto.dst.size}
        features = tuple(one.moved(rows[one.sides[0]], size[one.sides[0]]) for one in self.features)
        tables = {
            side: table.astype(object).set_axis(rows[side])[rows[side] >= 0]
            for side, table in self.tables.items()
        }
        tables = {side: table.reindex(range(size[side])) for side, table in tables.items()}
        return replace(self, features=features, tables=tables)

    def blind_to(self, links: Links) -> Context:
        """Takes the predicted pairs out of any relation between the same two node types.

        No source's profile then holds its own column. So the pairs that are left, which may be
        held-out links, say nothing of themselves.
        """
        features = list(self.features)
        for number, one in enumerate(features):
            if one.target == links.src.name and one.sides == ("dst",):
                cells, width = one.matrix.tocoo(copy=True), one.matrix.shape[1]
                src = torch.arange(width) if one.columns is None else links.src.find(one.columns)
                pairs = torch.stack([src[cells.col], torch.tensor(cells.row)])
                cells.data[links.contains(pairs).numpy()] = 0
                features[number] = replace(one, matrix=cells.tocsr())
                features[number].matrix.eliminate_zeros()
        return replace(self, features=tuple(features))

    def without(self, side: str, nodes: Nodes, rows: np.ndarray) -> Context:
        """With nothing left of some nodes: neither their rows, nor their columns in relations."""
        stays = np.ones(nodes.size, np.float32)
        stays[rows], features = 0, []
        for one in self.features:
            matrix, columns = one.matrix, one.columns
            if side in one.sides:
                matrix = sp.diags_array(stays) @ matrix
            if one.target == nodes.name and columns is None:
                matrix = matrix @ sp.diags_array(stays[: matrix.shape[1]])
            elif one.target == nodes.name and columns is not None:
                kept = np.flatnonzero(~np.isin(nodes.find(columns), rows))
                matrix, columns = matrix[:, kept], [columns[place] for place in kept]
            elif columns is not None:  # A word that only they had could be their name.
                kept = np.unique(matrix.tocoo().col[matrix.tocoo().data != 0])
                matrix, columns = matrix[:, kept], [columns[place] for place in kept]
            features.append(replace(one, matrix=matrix.tocsr(), columns=columns))
        return replace(self, features=tuple(features))

    def updated(self, new: Context) -> Context:
        """With `new`, which has been moved to the same nodes."""
        listed = {side: table.notna().any(axis=1).to_numpy() for side, table in new.tables.items()}
        features, tables = {one.name: one for one in self.features}, dict(self.tables)
        for one in new.features:
            old, rows = features.get(one.name), listed.get(one.sides[0], False)
            features[one.name] = one if old is None else old.updated(one, rows)
        for side, table in new.tables.items():
            kept = tables.get(side, table)[~listed[side]]
            ours = {str(name).lower(): name for name in kept}
            table = table.set_axis([ours.get(str(name).lower(), name) for name in table], axis=1)
            tables[side] = pd.concat([kept, table[listed[side]]]).sort_index()
        return replace(self, features=tuple(features.values()), tables=tables)


def _rows(own: Nodes, onto: Nodes) -> np.ndarray:
    if own.ids is onto.ids:
        return np.arange(own.size)
    return onto.find(onto.parse(own.vocabulary)).numpy()
