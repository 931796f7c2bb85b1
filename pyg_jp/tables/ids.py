"""Turns cells into ids."""

import re
from collections.abc import Iterable
from decimal import Decimal
from numbers import Integral
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from pyg_jp.data import nodes
from pyg_jp.tables.missing import NO_ID, refuse_missing
from pyg_jp.tables.table import TEXT, Table, as_text, warn

_CONVERT = "Convert the column to strings or integers."
_WHOLE_FLOAT = re.compile(r"-?[0-9]+\.0")
# How a spreadsheet saves a long number as text, and how one from a workbook's cell is printed.
_ROUNDED = r"-?[0-9](\.[0-9]+)?[Ee]\+[0-9]{2}|-?[0-9]{16}\.0"


def ids_of(table: Table, role: str) -> tuple[np.ndarray, pd.Index]:
    """The node of each row, and the nodes' ids as str or int in order of appearance."""
    column = as_text(table[role]) if table.sep else table[role]
    try:
        codes, distinct = pd.factorize(column)
    except (TypeError, pa.ArrowException) as error:
        raise ValueError(f"The {role} column holds lists or the like. {_CONVERT}") from error
    if (codes < 0).any() or distinct.isin(NO_ID).any():
        refuse_missing(table, role)
    ids = distinct.tolist()
    if table.sep:
        _refuse_rounded(table, role, codes, distinct)
        ids = _without_point_zero(role, ids)
    elif infer_dtype(ids) not in ("string", "integer") or distinct.dtype == object:
        ids = [_plain_id(one) for one in ids]
        table.refuse(role, pd.isna(np.array(ids, object))[codes], f"is no id. {_CONVERT}")
    return _merge_spellings(codes, ids)


def joined(src_ids: pd.Index, dst_ids: pd.Index) -> tuple[np.ndarray, pd.Index]:
    """The node of each id of both columns, and the nodes' ids, for one kind of node."""
    if {src_ids.inferred_type, dst_ids.inferred_type} == {"string", "integer"}:
        raise ValueError(
            "One id column holds strings and the other integers, so no node could be in both. "
            "Convert them to one type."
        )
    # As objects, since NumPy would join signed and unsigned integers as floats.
    codes, ids = pd.factorize(np.array([*src_ids.tolist(), *dst_ids.tolist()], object))
    return _merge_spellings(codes, ids.tolist())


def comparable(ids: Iterable[object]) -> pd.Index:
    """The ids as text that is equal where they look the same."""
    return pd.Index([nodes.comparable(one) for one in ids], dtype=object)


def _merge_spellings(codes: np.ndarray, ids: list[Any]) -> tuple[np.ndarray, pd.Index]:
    """Makes one node of 7 and "7", or of the two ways in which Unicode writes an accent."""
    kind = infer_dtype(ids)
    if kind == "integer" or (kind == "string" and all(map(str.isascii, ids))):
        return codes, pd.Index(ids)
    nodes, usual = pd.factorize(comparable(ids))
    if len(usual) == len(ids):
        return codes, pd.Index(ids)
    spellings: dict[int, Any] = {}
    for node, one in zip(nodes.tolist(), ids, strict=True):
        # The spelling that a keyboard gives stands, or else the first.
        if node not in spellings or str(spellings[node]) != usual[node] == one:
            spellings[node] = one
    return nodes[codes], pd.Index(list(spellings.values()))


def _plain_id(value: object) -> str | int | None:
    if isinstance(value, str | UUID):
        return str(value)
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    # pandas turns integers into floats easily, which keeps them exact only below 2**53.
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return int(value)
    return None


def _refuse_rounded(table: Table, role: str, codes: np.ndarray, ids: pd.Index) -> None:
    rounded = np.asarray(ids.astype(TEXT).str.fullmatch(_ROUNDED), bool)
    if rounded.any():
        table.refuse(
            role,
            rounded[codes],
            "may have lost digits, since a spreadsheet keeps only 15 digits of a number and shows "
            "fewer. Export the ids again, and save them as text.",
        )


def _without_point_zero(role: str, ids: list[str]) -> list[str]:
    """One gap in a column makes pandas save all of its integers as floats."""
    if not ids or not all(map(_WHOLE_FLOAT.fullmatch, ids)):
        return ids
    if role != "id":  # A features table adopts the links' spelling, so none of its ids is shown.
        warn(f"The {role} ids all end in '.0', and were read without it.")
    return [one.removesuffix(".0") for one in ids]
