"""Turns cells into times."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from pyg_jp.tables.missing import refuse_missing
from pyg_jp.tables.numbers import best_reading, cast, numbers_of, readings
from pyg_jp.tables.table import Table, as_text, plain, warn

#: The `time_format` that keeps numbers as they are. In `strftime` it means seconds since 1970.
NUMBERS = "%s"
MAX_DATE_LENGTH = 200

_KEEP = f"time_format={NUMBERS!r} to keep the numbers as they are"
# Dates without separators, by their number of digits.
_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_DAY_AND_MONTH = r"\b(\d\d?)[./ -] ?(\d\d?)[./ -] ?(\d{4})\b"
_YEAR_FIRST = {True: r"\3-\2-\1", False: r"\3-\1-\2"}
_HAS_YEAR = r"(?:^|[^\d:+])\d{4}|^\w\w?[./-]\w+[./-]\d\d\b"
_NAMED_OFFSET = r"\s*(?:GMT|UTC)\s*([+-][\d:]+)(?: \(.*\))?"
_DATE_COLUMN = re.compile(r"date|day|time|born|birth|release|added|_at$")


def times_of(
    table: Table, decimal: str | None, dayfirst: bool | None, time_format: str | None
) -> np.ndarray:
    """Numbers as they are, and dates as seconds since 1970 UTC: int64 if whole, else float64."""
    column = table["time"]
    if column.dtype.kind == "M":
        times = _seconds(column)
    elif time_format == NUMBERS:
        times = numbers_of(table, "time", decimal)
    elif time_format is None and _holds_numbers(column):
        times = _from_numbers(table, numbers_of(table, "time", decimal))
    else:
        times = _from_dates(table, dayfirst, time_format)
    if not np.isfinite(times).all():
        refuse_missing(table, "time")
        table.refuse(
            "time",
            ~np.isfinite(times),
            "is not a time of the expected form. Correct it, delete the row, or pass a format, as "
            "in time_format='%d/%m/%Y %H:%M'.",
        )
    if times.dtype.kind == "f" and (times == times.round()).all() and abs(times).max() < 2**63:
        return times.astype(np.int64)
    return times


def warn_of_day_numbers(name: object, numbers: np.ndarray) -> None:
    """A spreadsheet saves a date that has lost its format as days since 1900."""
    enough = 1 if _DATE_COLUMN.search(plain(name)) else 5
    if len(numbers) >= enough and numbers.max() < 60_000 and np.median(numbers) > 10_000:
        warn(
            f"The column {name!r} was read as numbers, but they look like a spreadsheet's day "
            "numbers. If they are dates, save them formatted as 2024-01-31."
        )


def _holds_numbers(column: pd.Series) -> bool:
    if column.dtype.kind in "iuf":
        return True
    return bool(np.isfinite(readings(as_text(column[:1]), ".,")).any())


def _from_numbers(table: Table, numbers: np.ndarray) -> np.ndarray:
    """The numbers, unless they are dates in disguise."""
    name = table["time"].name
    low, high = numbers.min(), numbers.max()
    if re.search("date|day", plain(name)) and 30_000 < low <= high < 60_000:
        raise ValueError(
            f"The column {name!r} seems to hold a spreadsheet's day numbers, such as {low:g}. "
            f"Save it formatted as 2024-01-31, or pass {_KEEP}."
        )
    warn_of_day_numbers(name, numbers)
    for digits, form in _COMPACT.items():
        year = 10 ** (digits - 4)
        if not 1900 * year <= low <= high < 2100 * year or (numbers % 1).any():
            continue
        codes, distinct = pd.factorize(numbers.astype(np.int64))
        dates = _seconds(distinct.astype(str), form)
        if np.isnan(dates).mean() > 0.25:  # With fewer, the caller names the mistyped date.
            break
        if digits in (6, 10):  # Counters and seconds since 1970 often have as many.
            raise ValueError(
                f"The times, such as {distinct[0]}, may be dates. Pass time_format={form!r} if "
                f"they are, or {_KEEP}."
            )
        return dates[codes]
    return numbers


def _from_dates(table: Table, dayfirst: bool | None, time_format: str | None) -> np.ndarray:
    text = as_text(table["time"])
    if table["time"].dtype.kind == "f":
        text = text.str.removesuffix(".0")
    if time_format is None:
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):  # Arrow reads uniform ISO 8601 many times faster.
                return _seconds(cast(text, pa.timestamp("us", zone)))
    codes, dates = pd.factorize(text)
    dates = dates.str.strip().str.removesuffix(" UTC")
    # pandas would complete "now" or "10:30" from the clock, and take minutes over a long cell.
    dates = dates.where(dates.str.contains(r"\d" if time_format else _HAS_YEAR), "")
    dates = dates.where(dates.str.len() <= MAX_DATE_LENGTH, "")
    if time_format:
        try:
            return _seconds(dates, time_format)[codes]
        except (ValueError, re.error) as error:
            raise ValueError(f"{time_format=} is no strptime format, as '%d/%m/%Y' is.") from error
    # pandas follows POSIX, where GMT+1 is an hour behind GMT. Everyone else means ahead.
    dates = dates.str.replace(_NAMED_OFFSET, r" \1", regex=True)
    found = [_seconds(spelling, "mixed") for spelling in _year_first(dates, dayfirst)]
    problem = "may give day or month first. Pass dayfirst=True or dayfirst=False."
    return best_reading(table, "time", found, codes, problem)


def _year_first(dates: pd.Index, dayfirst: bool | None) -> list[pd.Index]:
    """The dates in each order that they may have. pandas would choose one for each cell."""
    for century, year in (("19", r"69|[7-9]\d"), ("20", r"\d\d")):
        short = rf"^(\w\w?)[./-](\w+)[./-]({year})\b"
        dates = dates.str.replace(short, rf"\1-\2-{century}\3", regex=True)
    orders = [True, False] if dayfirst is None else [dayfirst]
    found = [dates.str.replace(_DAY_AND_MONTH, _YEAR_FIRST[one], regex=True) for one in orders]
    return found[:1] if found[0].equals(found[-1]) else found


def _seconds(dates: pd.Series | pd.Index | np.ndarray, form: str | None = None) -> np.ndarray:
    """Seconds since 1970, with NaN for what is no date."""
    moments = pd.to_datetime(pd.Index(dates), format=form, utc=True, errors="coerce")
    since = moments.tz_convert(None).to_numpy("datetime64[us]") - np.datetime64(0, "s")
    return since / np.timedelta64(1, "s")
