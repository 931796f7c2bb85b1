"""Finds the cells that hold nothing, and refuses or drops their rows."""

import numpy as np

from pyg_jp.tables.table import SPREADSHEET_ERRORS, Table, as_text, warn

NO_ID = ["", *SPREADSHEET_ERRORS]
# These may be ids, but they are no numbers or times.
_NO_VALUE = [*map(str.lower, NO_ID), "na", "n/a", "nan", "nat", "none", "null", r"\n"]
_ID_ROLES = ("src", "dst", "id", "relation")


def refuse_missing(table: Table, role: str) -> None:
    table.refuse(
        role,
        _missing(table, role),
        f"is a missing {_noun(role)}: the cell is empty or holds a spreadsheet's error. Fill it "
        "in, or pass drop_missing=True to drop such rows.",
    )


def without_missing(table: Table) -> Table:
    """The rows that have a value in each chosen column."""
    gaps = {role: _missing(table, role) for role in table.roles}
    dropped = np.any(list(gaps.values()), axis=0)
    if not dropped.any():
        return table
    first = int(dropped.argmax())
    role = next(role for role in gaps if gaps[role][first])
    warn(
        f"{table.where(first)} has no {_noun(role)}. Rows with a missing value were dropped: "
        f"{dropped.sum():,} of {len(dropped):,}."
    )
    return table.select(~dropped)


def _missing(table: Table, role: str) -> np.ndarray:
    column = table[role]
    missing = column.isna()
    if role in _ID_ROLES:
        missing |= column.astype(object).isin(NO_ID)
    elif column.dtype.kind not in "iufbM":
        missing |= as_text(column).str.strip().str.lower().isin(_NO_VALUE)
    return missing.to_numpy(bool)


def _noun(role: str) -> str:
    return "id" if role in _ID_ROLES and role != "relation" else role
