"""Turns the cells of a features table into named features.

A cell gives the same features whatever else its column holds, so that a later table of a few
rows lines up with the first by name. Scaling is left to the model.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from scipy import sparse

from pyg_jp.tables.lists import lists_in
from pyg_jp.tables.numbers import AMBIGUOUS, readings, stored_numbers
from pyg_jp.tables.table import SPREADSHEET_ERRORS, Table, as_text, brief, plain, warn
from pyg_jp.tables.times import warn_of_day_numbers

# An item of more words is free text, and would be a category of its own in every row.
MAX_WORDS = 3

# "NA" is not among them, as it also stands for a country and a region.
_NO_VALUE = ["nan", "null", "n/a", "#n/a"]
_LOCAL_DATE = r"(\d\d?[./ -]\w+[./ -]\d{2,4}|\d{4}/\d+/\d+|[A-Za-z]+ \d\d?, \d{4})( .*)?"
_CURRENCY = "[$€£¥₹₩₽]"
_WITH_UNIT = r"-?\d[\d.,]*( [^\d\s]{1,8}|[kmc]?[gml]|[KMGT]B)|[A-Z]{1,3}[ $]\d[\d.,]*"


def encode(table: Table, decimal: str | None) -> tuple[sparse.csr_array, list[str]]:
    """A float32 row for each row of the table, and the name of each column."""
    labels = [plain(str(label)) for label in table.frame]
    for label, count in Counter(labels).items():
        if label and count > 1:
            raise ValueError(f"Two columns are named {label!r}. Rename one.")
    blocks, names = [], []
    for position, label in enumerate(labels):
        if position == table.roles["id"]:
            continue
        if not label:
            warn(f"Column {position} of the features table has no name, and was left out.")
            continue
        block, suffixes = _column(replace(table, roles={label: position}), label, decimal)
        blocks.append(block)
        names += [label + suffix for suffix in suffixes]
    if not blocks:
        raise ValueError("The table has only ids. Add the columns that describe them.")
    matrix = sparse.csr_array(sparse.hstack(blocks), dtype=np.float32)
    matrix.eliminate_zeros()
    return matrix, names


def _column(table: Table, label: str, decimal: str | None) -> tuple[sparse.csr_array, list[str]]:
    """The features of one column, and what each adds to the column's name."""
    column = table[label]
    block = sparse.csr_array((len(column), 0))
    suffixes: list[str] = []
    if column.dtype.kind in "iuf":
        numbers = column.to_numpy(float, na_value=np.nan)
    else:
        lists = lists_in(table, label)
        text = _text(table, label, np.array([one is not None for one in lists], bool))
        numbers = _numbers(table, label, text, decimal)
        _warn_of_words(table, label, text, numbers)
        if np.isnan(numbers).any():
            words = text.where(np.isnan(numbers), "")
            cells = [word if one is None else one for one, word in zip(lists, words, strict=True)]
            block, suffixes = _vectorized(cells)
    has_number = ~np.isnan(numbers)
    if has_number.any():
        warn_of_day_numbers(label, numbers[has_number])
        own = sparse.csr_array(np.where(has_number, numbers, 0)[:, None])
        block = sparse.hstack([own, block], format="csr")
        suffixes = ["", *suffixes]
    fits = abs(block).sum(axis=1) <= np.finfo(np.float32).max
    table.refuse(label, ~fits, "is not a finite float32. Correct it, or leave the cell empty.")
    return block, suffixes


def _text(table: Table, label: str, is_list: np.ndarray) -> pd.Series:
    """The cells in one spelling, whether they came from a file or from a DataFrame."""
    cells = pd.Series(np.where(is_list, "", table[label].to_numpy(object)), dtype=object)
    text = as_text(cells).str.normalize("NFKC").str.strip().str.removesuffix(" 00:00:00")
    text = text.mask(text.str.lower().isin(_NO_VALUE), "")
    is_error = text.isin(SPREADSHEET_ERRORS)
    if is_error.any():
        first = int(is_error.argmax())
        warn(
            f"{table.where(first)}: {text[first]!r} in {label!r} is a spreadsheet's error, and "
            "counts as an empty cell."
        )
    return text.mask(is_error, "")


def _numbers(table: Table, label: str, text: pd.Series, decimal: str | None) -> np.ndarray:
    """Each cell's number, or NaN. Unlike a weight, a cell gets no help from the others."""
    if isinstance(table[label].dtype, pd.CategoricalDtype):
        return np.full(len(text), np.nan)
    stored = stored_numbers(table[label])
    is_code = text.str.match(r"0\d")  # Codes such as "007" are categories.
    text = text.mask(is_code | ~np.isnan(stored), "")
    numerals = text.str.replace(rf"^(-?){_CURRENCY} ?| ?({_CURRENCY}|%)$", r"\1", regex=True)
    if decimal:
        [numbers] = readings(numerals, decimal)
    else:
        with_point, with_comma = readings(numerals, ".,")
        may_be_comma = numerals.str.contains(",").to_numpy(bool) | (table.sep == ";")
        table.refuse(label, may_be_comma & (abs(with_point - with_comma) > 0), AMBIGUOUS)
        numbers = np.where(np.isnan(with_point), with_comma, with_point)
    currencies = set(re.findall(_CURRENCY, "".join(text[~np.isnan(numbers)].tolist())))
    if len(currencies) > 1:
        raise ValueError(f"{label!r} mixes the currencies {sorted(currencies)}. Convert to one.")
    numbers = np.where(text.str.endswith("%"), numbers / 100, numbers)
    return np.where(np.isnan(stored), numbers, stored)


def _warn_of_words(table: Table, label: str, text: pd.Series, numbers: np.ndarray) -> None:
    """Warns of cells that are read as words, but were probably meant as dates or numbers."""
    words = text[np.isnan(numbers) & text.ne("")]
    half = text.ne("").sum() / 2
    if words.str.fullmatch(_LOCAL_DATE).sum() > half:
        warn(f"The dates in {label!r} are read as words. Write them as 2024-01-31 everywhere.")
    elif words.str.fullmatch(_WITH_UNIT).sum() > half:
        warn(
            f"The cells of {label!r}, such as {brief(words.iloc[0])}, are read as words. If they "
            "are numbers, write them without their unit."
        )
    words = words[~words.str.match(r"0\d*$")]
    if 0 < 2 * len(words) <= np.isfinite(numbers).sum():
        warn(
            f"{table.where(words.index[0])}: {brief(words.iloc[0])} is read as words, among the "
            f"numbers in {label!r}. Correct it, or leave the cell empty."
        )


def _vectorized(cells: list[Any]) -> tuple[sparse.csr_array, list[str]]:
    from sklearn.feature_extraction import DictVectorizer

    vectorizer = DictVectorizer()
    # The last row keeps scikit-learn from refusing a column without any text.
    counts = vectorizer.fit_transform([*map(_features, cells), {"": 1}])
    return sparse.csr_array(counts[:-1, 1:]), vectorizer.feature_names_[1:]


def _features(cell: str | list[Any] | np.ndarray) -> Mapping[str, float]:
    """A vector's numbers, or else an indicator for each short item and a count for each word."""
    if isinstance(cell, np.ndarray):
        return {f"[{position}]": number for position, number in enumerate(cell.tolist())}
    if isinstance(cell, str):
        items = re.split(r"[|;,]", cell)
    else:
        items = [normalize("NFKC", str(item)) for item in cell if item is not None]
    counts: Counter[str] = Counter()
    for item in items:
        words = re.findall(r"\w+", item.lower())
        counts.update(f":{word}" for word in words)
        if item.strip() and len(words) <= MAX_WORDS:
            counts["=" + " ".join(item.split())] = 1
    return counts
