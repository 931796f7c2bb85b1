"""The features of one node type: a matrix with a row for each node, and the table behind it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pyg_jp.data.nodes import as_index


@dataclass(frozen=True, eq=False)
class Features:
    """A node type's `x`, in which NaN marks a number that its table left empty."""

    matrix: sp.csr_array
    #: The names by which a later graph's columns are matched.
    names: list[Any] | None = None
    #: The table that `x` was made of, with a row for each node, for results to show.
    table: pd.DataFrame | None = None

    def moved(self, rows: np.ndarray, size: int) -> Features:
        """With row i at `rows[i]` of `size` rows. A row that goes to -1 is dropped."""
        if len(rows) == size and (rows == np.arange(size)).all():
            return self
        kept = np.flatnonzero(rows >= 0)
        ones = np.ones(len(kept), np.float32)
        placement = sp.csr_array((ones, (rows[kept], kept)), (size, len(rows)))
        table = self.table
        if table is not None:
            table = table.astype(object).iloc[kept].set_axis(rows[kept]).reindex(range(size))
        return Features(placement @ self.matrix, self.names, table)

    def updated(self, new: Features) -> Features:
        """With each node that `new` describes replaced. Both have a row for every node.

        A row of zeros says nothing of its node, unless the new table lists that node.
        """
        entries = new.matrix.tocoo()
        names, columns = self.names, entries.col
        if self.names is not None and new.names is not None:
            names = list(dict.fromkeys(self.names + new.names))
            columns = as_index(names).get_indexer(as_index(new.names))[entries.col]
        shape = self.matrix.shape if names is None else (self.matrix.shape[0], len(names))
        ours = self.matrix.copy()
        ours.resize(shape)
        theirs = sp.csr_array((entries.data, (entries.row, columns)), shape)

        replaced = np.diff(theirs.indptr) > 0
        table = self.table
        if new.table is not None:
            listed = new.table.notna().any(axis=1).to_numpy()
            replaced |= listed
            table = _with_rows(table, new.table, listed)
        return Features(_without_rows(ours, replaced) + theirs, names, table)

    def without_unused_names(self) -> Features:
        """After nodes are erased: a word that only they had could be their name."""
        if self.names is None:
            return self
        used = np.unique(self.matrix.indices)
        names = [self.names[column] for column in used]
        return replace(self, matrix=self.matrix[:, used], names=names)


def _without_rows(matrix: sp.csr_array, gone: np.ndarray) -> sp.csr_array:
    matrix.data[gone.repeat(np.diff(matrix.indptr))] = 0
    matrix.eliminate_zeros()
    return matrix


def _with_rows(table: pd.DataFrame | None, new: pd.DataFrame, listed: np.ndarray) -> pd.DataFrame:
    if table is None:
        return new
    spelling = {str(name).lower(): name for name in table}
    new = new.set_axis([spelling.get(str(name).lower(), name) for name in new], axis=1)
    parts = [table[~listed].astype(object), new[listed].astype(object)]
    return pd.concat(parts).sort_index()
