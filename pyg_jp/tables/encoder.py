"""Turns the cells of a features table into named features.

A cell gives the same features whatever else its column holds, so that a later table of a few
rows lines up with the first by name. Scaling is left to the model.
"""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyg_jp.tables.table import TEXT, Table, plain, warn
from pyg_jp.tables.values import readings

# An item of more words is free text, and would be a category of its own in every row.
MAX_WORDS = 3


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
    from sklearn.feature_extraction import DictVectorizer

    column = table[label]
    if column.dtype.kind in "iuf":
        numbers = column.to_numpy(float, na_value=np.nan)
        blocks, suffixes = [], []
    else:
        lists = column.map(pd.api.types.is_list_like).to_numpy(bool)
        text = column.astype(object).mask(lists).map(_as_text).astype(TEXT)
        numbers = _numbers(table, label, text, decimal)
        cells = np.where(lists, column.to_numpy(object), text.where(np.isnan(numbers), ""))
        vectorizer = DictVectorizer()
        # The empty row keeps scikit-learn from refusing a column without any text.
        counts = vectorizer.fit_transform([*map(_counts, cells), {"": 1}])[:-1, 1:]
        blocks, suffixes = [counts], vectorizer.feature_names_[1:]
    if not np.isnan(numbers).all():
        blocks.append(sparse.csr_array(np.where(np.isnan(numbers), 0, numbers)[:, None]))
        suffixes.append("")
    block = sparse.csr_array(sparse.hstack(blocks) if blocks else (len(column), 0))
    huge = ~(abs(block).sum(axis=1) <= np.finfo(np.float32).max)
    table.refuse(label, huge, "does not fit float32. Correct it, or leave the cell empty.")
    return block, suffixes


def _as_text(cell: Any) -> str:
    """As a CSV file would have it, where a date without a clock is written without one."""
    return "" if pd.isna(cell) else str(cell).removesuffix(" 00:00:00")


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
        items = list(map(_as_text, cell))
    words = [re.findall(r"\w+", item.lower()) for item in items]
    counts = Counter(f":{word}" for some in words for word in some)
    for item, some in zip(items, words, strict=True):
        if item.strip() and len(some) <= MAX_WORDS:
            counts["=" + " ".join(item.split())] = 1
    return counts
