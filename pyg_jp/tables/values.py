"""Turns cells into numbers and times."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from pyg_jp.tables.table import TEXT, Table

_SPACES = " \xa0\u202f"
# Numbers by their decimal mark. Any other mark must group the digits in threes.
_NUMBERS = {
    mark: rf"[-+]?(([0-9]+|[1-9][0-9]{{0,2}}([{other}'{_SPACES}][0-9]{{3}})+)([{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)([eE][-+]?[0-9]+)?"
    for mark, other in (".,", ",.")
}
_DAY_AND_MONTH = r"\b(\d\d?)[./ -] ?(\d\d?)[./ -] ?(\d{4})\b"
_BEFORE_YEAR = r"^((?:[A-Za-z]+,? )?\w\w?[./ -]\w+[./ -])"


def floats_of(table: Table, role: str, decimal: str | None) -> np.ndarray:
    numbers = _numbers(table, role, decimal)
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
        table.refuse("time", np.isnan(times), "is missing. Fill it in, or delete the row.")
    elif time_format is None and (
        column.dtype.kind in "iuf" or np.isfinite(readings(_text(column[:1]), ".,")).any()
    ):
        times = _numbers(table, "time", decimal)
    else:
        times = _dates(table, dayfirst, time_format)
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
    column = table[role]
    if column.dtype.kind in "iufb":
        exact = column.dtype.kind == "i" and not column.hasnans
        numbers = column.to_numpy(np.int64) if exact else column.to_numpy(float, na_value=np.nan)
    else:
        numbers = _parse_numbers(table, role, decimal)
    cure = "Correct it, or delete the row." + (f" It was read with {decimal=}." if decimal else "")
    table.refuse(role, ~np.isfinite(numbers), f"is not a finite number. {cure}")
    return numbers


def _parse_numbers(table: Table, role: str, decimal: str | None) -> np.ndarray:
    text = _text(table[role])
    with suppress(pa.ArrowInvalid):
        if text.str.isdecimal().all() or text.str.fullmatch("-?[0-9]+").all():
            return _cast(text, pa.int64())  # Nanoseconds need all 64 bits.
    # Where semicolons separate cells, "1.234" is as likely to mean 1234.
    if decimal == "." or (decimal is None and table.sep != ";"):
        with suppress(pa.ArrowInvalid):
            return _cast(text, pa.float64())
    codes, distinct = pd.factorize(text)
    best, *others = sorted(readings(pd.Series(distinct), decimal or ".,"), key=_gaps)
    if others and _gaps(others[0]) == _gaps(best):
        differ = (best != others[0]) & ~np.isnan(np.fmax(best, others[0]))
        table.refuse(role, differ[codes], "is ambiguous. Pass decimal='.' or decimal=','.")
    return best[codes]


def _dates(table: Table, dayfirst: bool | None, time_format: str | None) -> np.ndarray:
    text = _text(table["time"])
    if time_format is None:
        for zone in (None, "UTC"):  # Arrow reads uniform ISO 8601 many times faster than pandas.
            with suppress(pa.ArrowInvalid):
                return _seconds(_cast(text, pa.timestamp("us", zone)))

    codes, distinct = pd.factorize(text)
    text = pd.Series(distinct).str.strip().str.removesuffix(" UTC")
    if time_format is None:
        text = _year_first(text, dayfirst, table, codes)
    # pandas would complete "now" or "10:30" from the clock.
    text = text.where(text.str.contains(r"\d" if time_format else r"(?:^|[^\d:+])\d{4}"), "")
    with warnings.catch_warnings(action="ignore"):
        form = time_format or guess_datetime_format(text[0]) or "mixed"
    try:
        times = _seconds(text, "mixed" if form.startswith("%Y-%d") and not time_format else form)
    except (ValueError, re.error) as error:
        raise ValueError(f"{time_format=} is no strptime format, as '%d/%m/%Y' is.") from error
    if time_format is None:  # "mixed" takes any spelling, but is slow.
        times[np.isnan(times)] = _seconds(text[np.isnan(times)], "mixed")
    cure = "Correct it, or pass a format such as time_format='%d/%m/%Y %H:%M'."
    table.refuse("time", np.isnan(times)[codes], f"is not a date of the expected form. {cure}")
    return times[codes]


def _year_first(
    text: pd.Series, dayfirst: bool | None, table: Table, codes: np.ndarray
) -> pd.Series:
    """Settles day and month for the whole column, where pandas would guess for each cell."""
    for century, years in (("19", r"69|[7-9]\d"), ("20", r"\d\d")):
        text = text.str.replace(
            rf"{_BEFORE_YEAR}({years})($|[ ,])", rf"\g<1>{century}\2\3", regex=True
        )
    orders = [text.str.replace(_DAY_AND_MONTH, to, regex=True) for to in (r"\3-\1-\2", r"\3-\2-\1")]
    if dayfirst is None:
        misfits = [order.str.contains(r"\d{4}-(?:1[3-9]|[23]\d)-").sum() for order in orders]
        dayfirst = misfits[1] < misfits[0] or misfits[1] == misfits[0] > 0
        if not any(misfits):
            padless = [order.str.replace("-0", "-") for order in orders]
            problem = "may give day or month first. Pass dayfirst=True or dayfirst=False."
            table.refuse("time", padless[0].ne(padless[1]).to_numpy(bool)[codes], problem)
    return orders[int(dayfirst)]


def _seconds(dates: pd.Series | np.ndarray, form: str | None = None) -> np.ndarray:
    """Seconds since 1970, with NaN for what is no date."""
    moments = pd.to_datetime(pd.Index(dates), format=form, utc=True, errors="coerce")
    since = moments.tz_convert(None).to_numpy("datetime64[us]") - np.datetime64(0, "s")
    return since / np.timedelta64(1, "s")


def _text(column: pd.Series) -> pd.Series:
    return column.astype(TEXT).fillna("")


def _cast(text: pd.Series, kind: pa.DataType) -> np.ndarray:
    return pa.array(text).cast(kind).to_numpy(zero_copy_only=False)


def _gaps(numbers: np.ndarray) -> int:
    return int(np.isnan(numbers).sum())
