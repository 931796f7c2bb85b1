"""Turns cells into numbers, whichever decimal mark they have."""

from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa

from pyg_jp.tables.missing import refuse_missing
from pyg_jp.tables.table import Table, as_text, brief

AMBIGUOUS = "is ambiguous. Pass decimal='.' or decimal=','."

_SPACES = " \xa0\u202f"
# Numbers by their decimal mark. Any other mark must group the digits in threes.
_NUMBERS = {
    mark: rf"[-+]?(([0-9]+|[1-9][0-9]{{0,2}}([{other}'{_SPACES}][0-9]{{3}})+)([{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)([eE][-+]?[0-9]+)?"
    for mark, other in (".,", ",.")
}


def floats_of(table: Table, role: str, decimal: str | None) -> np.ndarray:
    """A column of weights or ratings as float32."""
    numbers = numbers_of(table, role, decimal)
    if not np.isfinite(numbers).all():
        refuse_missing(table, role)
        _refuse_categories(table, role, numbers)
        problem = "is not a finite number. Correct it, or delete the row."
        if decimal:
            problem += f" It was read with {decimal=}."
        table.refuse(role, ~np.isfinite(numbers), problem)
    with np.errstate(over="ignore"):
        floats = numbers.astype(np.float32)
    lost = np.isinf(floats) | ((floats == 0) & (numbers != 0))
    table.refuse(role, lost, "does not fit float32. Rescale the column.")
    return floats


def numbers_of(table: Table, role: str, decimal: str | None) -> np.ndarray:
    """Each cell's number, or NaN. Integers stay int64, since nanoseconds need all its bits."""
    column = table[role]
    if column.dtype.kind == "i" and not column.hasnans:
        return column.to_numpy(np.int64)
    if column.dtype.kind in "iufb":
        return column.to_numpy(float, na_value=np.nan)
    text = as_text(column)
    with suppress(pa.ArrowInvalid):
        if text.str.fullmatch("-?[0-9]+").all():
            return cast(text, pa.int64())
        # Where semicolons separate cells, "1.234" is as likely to mean 1234.
        if decimal == "." or (decimal is None and table.sep != ";"):
            return cast(text, pa.float64())
    stored = stored_numbers(column)
    codes, distinct = pd.factorize(text.where(np.isnan(stored), "0"))
    found = readings(pd.Series(distinct), decimal or ".,")
    parsed = best_reading(table, role, found, codes, AMBIGUOUS)
    return np.where(np.isnan(stored), parsed, stored)


def stored_numbers(column: pd.Series) -> np.ndarray:
    """The cells that are numbers already, and so have no decimal mark. The others are NaN."""
    if isinstance(column.dtype, pd.StringDtype):
        return np.full(len(column), np.nan)
    kinds = (float, np.floating, Decimal)
    return np.array([cell if isinstance(cell, kinds) else np.nan for cell in column], float)


def readings(text: pd.Series, marks: str) -> list[np.ndarray]:
    """The numbers in `text` under each decimal mark, with NaN for what is none."""
    text = text.str.strip().str.replace("\u2212", "-")
    found = []
    for mark in marks:
        numerals = text.where(text.str.fullmatch(_NUMBERS[mark]))
        ungrouped = numerals.str.replace(f"[^-+0-9eE{mark}]", "", regex=True)
        found.append(cast(ungrouped.str.replace(mark, "."), pa.float64()))
    return found


def best_reading(
    table: Table, role: str, found: list[np.ndarray], codes: np.ndarray, problem: str
) -> np.ndarray:
    """The reading of the distinct cells that fits the most of them, unless another fits as many."""
    best, *others = sorted(found, key=lambda reading: np.isnan(reading).sum())
    for other in others:
        if np.isnan(other).sum() == np.isnan(best).sum():
            readable = ~(np.isnan(best) & np.isnan(other))
            table.refuse(role, (readable & (best != other))[codes], problem)
    return best[codes]


def cast(text: pd.Series, kind: pa.DataType) -> np.ndarray:
    return pa.array(text).cast(kind).to_numpy(zero_copy_only=False)


def _refuse_categories(table: Table, role: str, numbers: np.ndarray) -> None:
    """A column of words has no faulty row to correct."""
    if not np.isnan(numbers).all():
        return
    words = as_text(table[role]).unique().tolist()
    if all(word[:1].isalpha() for word in words):
        name = table[role].name
        example = dict.fromkeys(words[:3], 1)
        raise ValueError(
            f"The {role} column {name!r} holds no numbers, but kinds of event or other words: "
            f"{brief(words)}. Give each kind its {role} in a DataFrame, as in "
            f"frame[{name!r}].map({brief(example)}), or pass the column as `relation`, so that "
            "each kind gets a fitted weight."
        )
