"""Turns cells into ids, weights and times."""

import re
from contextlib import suppress
from datetime import datetime
from itertools import product
from numbers import Integral
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from pyg_jp.tables.table import Table

_SPACES = " \xa0\u202f"
# Numbers by their decimal mark. Any other mark must group the digits in threes.
_NUMBERS = {
    mark: rf"[-+]?(([0-9]+|[1-9][0-9]{{0,2}}([{other}'{_SPACES}][0-9]{{3}})+)([{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)([eE][-+]?[0-9]+)?"
    for mark, other in (".,", ",.")
}
_DAY_FIRST = [f"%d{gap}%m{gap}{year}" for year in ("%Y", "%y") for gap in "/.-"]
_MONTH_FIRST = [f"%m{gap}%d{gap}{year}" for year in ("%Y", "%y") for gap in "/.-"]
_MONTH_NAMED = [
    date.replace("%b", month)
    for date in ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%b %d %Y", "%a, %d %b %Y")
    for month in ("%b", "%B")
]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H:%M:%S %z", " %I:%M %p", " %I:%M:%S %p"]


def ids_of(table: Table, role: str) -> tuple[np.ndarray, pd.Index]:
    """The node of each row, and the nodes' ids as str or int in order of appearance."""
    cure = "Convert the column to strings or integers."
    try:
        codes, ids = pd.factorize(table.columns[role])
    except (TypeError, pa.ArrowException) as error:
        raise ValueError(f"The {role} column holds lists or the like. {cure}") from error
    missing = "is a missing id. Fill it in, or delete the row."
    table.refuse(role, codes < 0, missing)
    values = ids.tolist()
    if infer_dtype(values) not in ("string", "integer") or ids.dtype == object:
        values = [_plain_id(value) for value in values]
        table.refuse(role, pd.isna(np.array(values, object))[codes], f"is no id. {cure}")
    if "" in values:
        table.refuse(role, codes == values.index(""), missing)
    return codes, pd.Index(values)


def _plain_id(value: object) -> str | int | None:
    if isinstance(value, str | UUID):
        return str(value)
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    # pandas turns integers into floats easily, which keeps them exact only below 2**53.
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None


def weights_of(table: Table, decimal: str | None) -> np.ndarray:
    numbers = _numbers(table, "weight", decimal)
    with np.errstate(over="ignore"):
        weights = numbers.astype(np.float32)
    lost = np.isinf(weights) | ((weights == 0) & (numbers != 0))
    table.refuse("weight", lost, "does not fit float32. Rescale the weights.")
    return weights


def times_of(
    table: Table, decimal: str | None, dayfirst: bool | None, time_format: str | None
) -> np.ndarray:
    """Numbers as they are, and dates as seconds since 1970 UTC: int64 if whole, else float64."""
    column = table.columns["time"]
    if column.dtype.kind == "M":
        dates = pd.to_datetime(column, utc=True)
        table.refuse("time", dates.isna().to_numpy(), "is missing. Fill it in, or delete the row.")
        times = _seconds(dates)
    elif time_format is None and (
        column.dtype.kind in "iuf" or _matches(column.iloc[:1].astype(str), ".,").all()
    ):
        times = _numbers(table, "time", decimal)
    else:
        times = _dates(table, dayfirst, time_format)
    if times.dtype.kind == "f" and (times == times.round()).all() and abs(times).max() < 2**63:
        return times.astype(np.int64)
    return times


def _numbers(table: Table, role: str, decimal: str | None) -> np.ndarray:
    column = table.columns[role]
    if column.dtype.kind in "iufb":
        exact = column.dtype.kind == "i" and not column.hasnans
        numbers = column.to_numpy(np.int64) if exact else column.to_numpy(float, na_value=np.nan)
    else:
        numbers = _parse_numbers(table, role, decimal)
    cure = "Correct it, or delete the row." + (f" It was read with {decimal=}." if decimal else "")
    table.refuse(role, ~np.isfinite(numbers), f"is not a finite number. {cure}")
    return numbers


def _parse_numbers(table: Table, role: str, decimal: str | None) -> np.ndarray:
    """The numbers in a column of text, with NaN for what is none."""
    text = table.columns[role].astype(str)
    if text.str.fullmatch("-?[0-9]+").all():  # Nanoseconds need all 64 bits.
        with suppress(pa.ArrowInvalid):
            return _cast(text, pa.int64())
    # Where semicolons separate cells, "1.234" is as likely to mean 1234.
    if decimal == "." or (decimal is None and table.sep != ";"):
        with suppress(pa.ArrowInvalid):
            return _cast(text, pa.float64())

    text = text.str.strip().str.replace("\u2212", "-")
    readings = []
    for mark in decimal or ".,":
        digits = text.where(_matches(text, mark)).str.replace(f"[^-+0-9eE{mark}]", "", regex=True)
        readings.append(_cast(digits.str.replace(mark, "."), pa.float64()))
    best, *others = sorted(readings, key=lambda numbers: np.isnan(numbers).sum())
    for other in others:
        if np.isnan(other).sum() == np.isnan(best).sum():
            differ = (best != other) & _matches(text, ".,")
            table.refuse(role, differ, "is ambiguous. Pass decimal='.' or decimal=','.")
    return best


def _matches(text: pd.Series, marks: str) -> np.ndarray:
    pattern = "|".join(_NUMBERS[mark] for mark in marks)
    return text.str.fullmatch(f"(?:{pattern})").to_numpy(bool)


def _cast(text: pd.Series, kind: pa.DataType) -> np.ndarray:
    return pa.array(text).cast(kind).to_numpy(zero_copy_only=False)


def _dates(table: Table, dayfirst: bool | None, time_format: str | None) -> np.ndarray:
    text = table.columns["time"].astype(str)
    if time_format is None:
        for zone in (None, "UTC"):  # Arrow reads uniform ISO 8601 many times faster than pandas.
            with suppress(pa.ArrowInvalid):
                dates = pd.Series(_cast(text, pa.timestamp("us", zone)))
                if not dates.hasnans:
                    return _seconds(dates)

    codes, distinct = pd.factorize(text.fillna("").str.strip().str.removesuffix(" UTC"))
    # pandas would read "now" and "today" off the clock.
    distinct = distinct.where(distinct.str.contains("[0-9]"), "")
    forms = [time_format] if time_format else _formats(distinct[0], dayfirst)
    try:
        parsed = [pd.to_datetime(distinct, format=f, utc=True, errors="coerce") for f in forms]
    except (ValueError, re.error) as error:
        raise ValueError(f"{time_format=} is no strptime format, as '%d/%m/%Y' is.") from error
    best, *others = sorted(
        (_seconds(pd.Series(p)) for p in parsed), key=lambda s: np.isnan(s).sum()
    )
    cure = "Correct it, or pass a format such as time_format='%d/%m/%Y %H:%M'."
    table.refuse("time", np.isnan(best)[codes], f"is not a date of the expected form. {cure}")
    for other in others:
        if not np.isnan(other).any():
            cure = "Pass dayfirst=True or dayfirst=False."
            table.refuse("time", (best != other)[codes], f"may give day or month first. {cure}")
    return best[codes]


def _formats(example: str, dayfirst: bool | None) -> list[str]:
    """The formats that `example` could be written in."""
    orders = {True: _DAY_FIRST, False: _MONTH_FIRST, None: _DAY_FIRST + _MONTH_FIRST}
    formats = []
    for date, clock in product(orders[dayfirst] + _MONTH_NAMED, _CLOCKS):
        with suppress(ValueError):
            datetime.strptime(example, date + clock)
            formats.append(date + clock)
    return formats or ["ISO8601"]


def _seconds(dates: pd.Series) -> np.ndarray:
    """Seconds since 1970, with NaN for NaT."""
    moments = (dates.dt.tz_convert(None) if dates.dt.tz else dates).to_numpy("datetime64[us]")
    return (moments - np.datetime64(0, "s")) / np.timedelta64(1, "s")
