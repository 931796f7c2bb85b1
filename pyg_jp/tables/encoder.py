"""Turns the cells of a features table into named features.

A cell gives the same features whatever else its column holds, so that a later table of a few
rows lines up with the first by name. Scaling is left to the model.
"""

import re
from collections import Counter
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from scipy import sparse

from pyg_jp.tables.doubts import check_not_day_numbers
from pyg_jp.tables.table import TEXT, Table, brief, plain, warn
from pyg_jp.tables.values import readings

# An item of more words is free text, and would be a category of its own in every row.
MAX_WORDS = 3

_LISTS = (list, tuple, set, np.ndarray)
# "NA" is not among them, as it also stands for a country and a region.
_NO_VALUE = ["nan", "null", "n/a", "#n/a"]
_LOCAL_DATE = r"(\d\d?[./ -]\w+[./ -]\d{2,4}|\d{4}/\d+/\d+|[A-Za-z]+ \d\d?, \d{4})( .*)?"


def encode(table: Table, decimal: str | None) -> tuple[sparse.csr_array, list[str]]:
    """A float32 row for each row of the table, and the name of each column."""
    labels = [plain(str(label)) for label in table.frame]
    if repeated := [label for label, count in Counter(labels).items() if label and count > 1]:
        raise ValueError(f"Two columns are named {repeated[0]!r}. Rename one.")
    blocks, names = [], []
    for position, label in enumerate(labels):
        if position == table.roles["id"]:
            continue
        if not label:
            warn(f"Column {position} of the features table has no name, and was left out.")
            continue
        block, suffixes = _column(Table(table.frame, {label: position}, table.sep), label, decimal)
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
    block, suffixes = sparse.csr_array((len(column), 0)), list[str]()
    if column.dtype.kind in "iuf":
        numbers = column.to_numpy(float, na_value=np.nan)
    else:
        cells = column.to_numpy(object)
        lists = np.array([isinstance(cell, _LISTS) for cell in cells])
        text = _text(pd.Series(np.where(lists, "", cells), dtype=object))
        numbers = _numbers(table, label, text, decimal)
        if np.isnan(numbers).any():
            block, suffixes = _vectorized(np.where(lists, cells, text.where(np.isnan(numbers), "")))
        _check_words(table, label, text, numbers)
    if not np.isnan(numbers).all():
        check_not_day_numbers(label, numbers[~np.isnan(numbers)])
        own = sparse.csr_array(np.where(np.isnan(numbers), 0, numbers)[:, None])
        block, suffixes = sparse.hstack([own, block], format="csr"), ["", *suffixes]
    huge = ~(abs(block).sum(axis=1) <= np.finfo(np.float32).max)
    table.refuse(label, huge, "is not a finite float32. Correct it, or leave the cell empty.")
    return block, suffixes


def _check_words(table: Table, label: str, text: pd.Series, numbers: np.ndarray) -> None:
    """Warns of cells that are read as words, but were probably meant as dates or numbers."""
    if 2 * text.str.fullmatch(_LOCAL_DATE).sum() > text.ne("").sum():
        warn(f"The dates in {label!r} are read as words. Write them as 2024-01-31 everywhere.")
    words = np.flatnonzero(np.isnan(numbers) & text.str.match(r"[^0]").to_numpy(bool))
    if 0 < 4 * len(words) <= np.isfinite(numbers).sum():
        warn(
            f"{table.where(words[0])}: {brief(text[words[0]])} is read as words, among the numbers "
            f"in {label!r}. Correct it, or leave the cell empty."
        )


def _text(cells: pd.Series) -> pd.Series:
    """The cells in one spelling, whether they came from a file or from a DataFrame."""
    text = cells.astype(TEXT).fillna("").str.normalize("NFKC").str.strip()
    return text.str.removesuffix(" 00:00:00").mask(text.str.lower().isin(_NO_VALUE), "")


def _vectorized(cells: np.ndarray) -> tuple[sparse.csr_array, list[str]]:
    from sklearn.feature_extraction import DictVectorizer

    vectorizer = DictVectorizer()
    # The last row keeps scikit-learn from refusing a column without any text.
    counts = vectorizer.fit_transform([*map(_counts, cells), {"": 1}])
    return sparse.csr_array(counts[:-1, 1:]), vectorizer.feature_names_[1:]


def _numbers(table: Table, label: str, text: pd.Series, decimal: str | None) -> np.ndarray:
    """Each cell's number, or NaN. Unlike a weight, a cell gets no help from the others."""
    if isinstance(table[label].dtype, pd.CategoricalDtype):
        return np.full(len(text), np.nan)
    text = text.mask(text.str.match(r"0\d"), "")  # Codes such as "007" are categories.
    point, *comma = readings(text, decimal or ".,")
    if not comma:
        return point
    unclear = (abs(point - comma[0]) > 0) & (text.str.contains(",") | (table.sep == ";"))
    table.refuse(label, unclear.to_numpy(bool), "is ambiguous. Pass decimal='.' or decimal=','.")
    return np.where(np.isnan(point), comma[0], point)


def _counts(cell: Any) -> dict[str, Any]:
    """An indicator for each short item of the list that `cell` is, and a count for each word."""
    if isinstance(cell, str):
        items = re.split(r"[|;,]", cell)
    elif all(isinstance(item, float | np.floating) for item in cell):
        return {f"[{position}]": item for position, item in enumerate(cell)}
    else:
        items = [normalize("NFKC", str(item)) for item in cell if item is not None]
    words = [re.findall(r"\w+", item.lower()) for item in items]
    counts = Counter(f":{word}" for some in words for word in some)
    for item, some in zip(items, words, strict=True):
        if item.strip() and len(some) <= MAX_WORDS:
            counts["=" + " ".join(item.split())] = 1
    return counts
