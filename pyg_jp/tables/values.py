"""Turns cells into ids, numbers and times."""

import re
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from pyg_jp.tables.doubts import check_not_day_numbers
from pyg_jp.tables.table import TEXT, Table, warn

_SPACES = " \xa0\u202f"
# Numbers by their decimal mark. Any other mark must group the digits in threes.
_NUMBERS = {
    mark: rf"[-+]?(([0-9]+|[1-9][0-9]{{0,2}}([{other}'{_SPACES}][0-9]{{3}})+)([{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)([eE][-+]?[0-9]+)?"
    for mark, other in (".,", ",.")
}
_DAY_AND_MONTH = r"\b(\d\d?)[./ -] ?(\d\d?)[./ -] ?(\d{4})\b"
_ORDERS = {True: r"\3-\2-\1", False: r"\3-\1-\2"}
_DATED = r"(?:^|[^\d:+])\d{4}|^\w\w?[./-]\w+[./-]\d\d\b"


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
    # pandas turns integers into floats easily, which keeps them exact only below 2**53.
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else None


def floats_of(table: Table, role: str, decimal: str | None) -> np.ndarray:
    numbers = _numbers(table, role, decimal)
    cure = "Correct it, or delete the row." + (f" It was read with {decimal=}." if decimal else "")
    table.refuse(role, ~np.isfinite(numbers), f"is not a finite number. {cure}")
    with np.errstate(over="ignore"):
        floats = numbers.astype(np.float32)
    lost = np.isinf(floats) | ((floats == 0) & (numbers != 0))
    table.refuse(role, lost, "does not fit float32. Rescale the column.")
    return floats


def times_of(
    table: Table, decimal: str | None, dayfirst: bool | None, time_format: str | None
) -> np.ndarray:
    """Numbers as they are, and dates as seconds since 1970 UTC: int64 if whole, else float64."""
    column = table["time"]
    if column.dtype.kind == "M":
        times = _seconds(column)
    elif time_format is None and (
        column.dtype.kind in "iuf" or np.isfinite(readings(_text(column[:1]), ".,")).any()
    ):
        times = _numbers(table, "time", decimal)
        check_not_day_numbers(column.name, times)
    else:
        times = _dates(table, dayfirst, time_format)
    cure = "Correct it, delete the row, or pass a format, as in time_format='%d/%m/%Y %H:%M'."
    table.refuse("time", ~np.isfinite(times), f"is not a time of the expected form. {cure}")
    if times.dtype.kind == "f" and (times == times.round()).all() and abs(times).max() < 2**63:
        return times.astype(np.int64)
    return times


def readings(text: pd.Series, marks: str) -> list[np.ndarray]:
    """The numbers in `text` under each decimal mark, with NaN for what is none."""
    text = text.str.strip().str.replace("\u2212", "-")
    found = []
    for mark in marks:
        digits = text.where(text.str.fullmatch(_NUMBERS[mark]))
        digits = digits.str.replace(f"[^-+0-9eE{mark}]", "", regex=True).str.replace(mark, ".")
        found.append(_cast(digits, pa.float64()))
    return found


def _numbers(table: Table, role: str, decimal: str | None) -> np.ndarray:
    """Each cell's number, or NaN. Integers stay int64, since nanoseconds need all its bits."""
    column = table[role]
    if column.dtype.kind in "iufb":
        exact = column.dtype.kind == "i" and not column.hasnans
        return column.to_numpy(np.int64) if exact else column.to_numpy(float, na_value=np.nan)
    text = _text(column)
    with suppress(pa.ArrowInvalid):
        if text.str.fullmatch("-?[0-9]+").all():
            return _cast(text, pa.int64())
        # Where semicolons separate cells, "1.234" is as likely to mean 1234.
        if decimal == "." or (decimal is None and table.sep != ";"):
            return _cast(text, pa.float64())
    codes, distinct = pd.factorize(text)
    found = readings(pd.Series(distinct), decimal or ".,")
    return _best(table, role, found, codes, "is ambiguous. Pass decimal='.' or decimal=','.")


def _dates(table: Table, dayfirst: bool | None, time_format: str | None) -> np.ndarray:
    text = _text(table["time"])
    for zone in () if time_format else (None, "UTC"):
        with suppress(pa.ArrowInvalid):  # Arrow reads uniform ISO 8601 many times faster.
            return _seconds(_cast(text, pa.timestamp("us", zone)))
    codes, text = pd.factorize(text)
    text = text.str.strip().str.removesuffix(" UTC")
    # pandas would complete "now" or "10:30" from the clock, and take minutes over a long cell.
    text = text.where(text.str.contains(r"\d" if time_format else _DATED), "")
    text = text.where(text.str.len() <= 200, "")
    forms = [text] if time_format else _year_first(text, dayfirst)
    try:
        found = [_seconds(form, time_format or "mixed") for form in forms]
    except (ValueError, re.error) as error:
        raise ValueError(f"{time_format=} is no strptime format, as '%d/%m/%Y' is.") from error
    doubt = "may give day or month first. Pass dayfirst=True or dayfirst=False."
    return _best(table, "time", found, codes, doubt)


def _best(table: Table, role: str, found: list, codes: np.ndarray, doubt: str) -> np.ndarray:
    """The reading of the distinct cells that fits the most of them, unless another fits as many."""
    best, *others = sorted(found, key=lambda reading: np.isnan(reading).sum())
    if others and np.isnan(others[0]).sum() == np.isnan(best).sum():
        table.refuse(role, ((best != others[0]) & ~np.isnan(np.fmax(*found)))[codes], doubt)
    return best[codes]


def _year_first(text: pd.Index, dayfirst: bool | None) -> list[pd.Index]:
    """The dates in each order that they may have. pandas would choose one for each cell."""
    for century, year in (("19", r"69|[7-9]\d"), ("20", r"\d\d")):
        short = rf"^(\w\w?)[./-](\w+)[./-]({year})\b"
        text = text.str.replace(short, rf"\1-\2-{century}\3", regex=True)
    orders = [to for first, to in _ORDERS.items() if dayfirst in (None, first)]
    forms = [text.str.replace(_DAY_AND_MONTH, to, regex=True) for to in orders]
    return forms[:1] if forms[0].equals(forms[-1]) else forms


def _seconds(dates: pd.Series | pd.Index | np.ndarray, form: str | None = None) -> np.ndarray:
    """Seconds since 1970, with NaN for what is no date."""
    moments = pd.to_datetime(pd.Index(dates), format=form, utc=True, errors="coerce")
    since = moments.tz_convert(None).to_numpy("datetime64[us]") - np.datetime64(0, "s")
    return since / np.timedelta64(1, "s")


def _text(column: pd.Series) -> pd.Series:
    return column.astype(TEXT).fillna("")


def _cast(text: pd.Series, kind: pa.DataType) -> np.ndarray:
    return pa.array(text).cast(kind).to_numpy(zero_copy_only=False)
