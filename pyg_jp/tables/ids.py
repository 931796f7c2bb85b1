"""Turns cells into exact ids."""

from dataclasses import replace
from numbers import Integral
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from pyg_jp.tables.table import Table, warn


def ids_of(table: Table, role: str) -> tuple[np.ndarray, pd.Index]:
    """The node of each row, and the nodes' ids as str or int in order of appearance."""
    cure = "Convert the column to strings or integers."
    try:
        codes, ids = pd.factorize(table[role])
    except (TypeError, pa.ArrowException) as error:
        raise ValueError(f"The {role} column holds lists or the like. {cure}") from error
    values = ids.tolist()
    if (codes < 0).any() or "" in values:
        problem = "is a missing id. Fill it in, or pass drop_missing=True to drop such rows."
        table.refuse(role, _missing(table[role]), problem)
    if infer_dtype(values) not in ("string", "integer") or ids.dtype == object:
        values = [_plain_id(value) for value in values]
        table.refuse(role, pd.isna(np.array(values, object))[codes], f"is no id. {cure}")
    return codes, pd.Index(values)


def without_missing(table: Table, *roles: str) -> Table:
    """The rows that have an id in each of these columns."""
    missing = np.any([_missing(table[role]) for role in roles], axis=0)
    if missing.any():
        count, first = f"{missing.sum():,} of {len(missing):,}", table.where(int(missing.argmax()))
        warn(f"{first} has no id. Such rows were dropped: {count}.")
    return replace(table, frame=table.frame[~missing])


def _missing(column: pd.Series) -> np.ndarray:
    return (column.isna() | column.astype(object).isin([""])).to_numpy(bool)


def _plain_id(value: object) -> str | int | None:
    if isinstance(value, str | UUID):
        return str(value)
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    # pandas turns integers into floats easily, which keeps them exact only below 2**53.
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None
