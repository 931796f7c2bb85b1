"""Finds the lists among the cells of a features table, in whatever form they were saved."""

import re
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch

from pyg_jp.tables.table import Table, warn

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_STRING = re.compile(r"'([^']*)'|\"([^\"]*)\"")
# As Python, NumPy, torch and PostgreSQL print a list.
_PRINTED_LIST = re.compile(r"(?:tensor\(|array\()?[\[{](.*)[\]}](?:, dtype=[\w.]+)?\)?", re.DOTALL)
_PRINTED_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")


def lists_in(table: Table, label: str) -> list[Any]:
    """For each cell a vector as an array, a list of categories, or None if it is no list."""
    cells = table[label].to_numpy(object)
    table.refuse(
        label,
        np.array([_is_abridged(cell) for cell in cells], bool),
        "is a vector that was saved with '...' for most of its numbers. Save the table as Parquet.",
    )
    lists: list[Any] = [_as_list(cell) for cell in cells]
    numeric = {at: one for at, one in enumerate(lists) if one and _is_numeric(one)}
    # JSON writers drop the ".0", so one float makes vectors of all lists of numbers.
    if any(not isinstance(x, Integral | None) for one in numeric.values() for x in one):
        for at, one in numeric.items():
            lists[at] = np.array(one, float)
    elif len({len(one) for one in numeric.values()}) == 1 and len(numeric[min(numeric)]) > 1:
        warn(
            f"The lists of integers in {label!r} are read as sets of categories, though they all "
            "have one length. If they are vectors, save them as floats."
        )
    return lists


def _as_list(cell: Any) -> list[Any] | None:
    if isinstance(cell, str):
        return _parsed(cell)
    if isinstance(cell, np.ndarray | torch.Tensor):
        return cell.flatten().tolist()
    return list(cell) if isinstance(cell, list | tuple | set) else None


def _parsed(text: str) -> list[Any] | None:
    """The numbers or the quoted strings of a printed list."""
    printed = _PRINTED_LIST.fullmatch(text)
    if not printed:
        return None
    inner = _PRINTED_SCALAR.sub(r"\1", printed[1])
    items = inner.replace(",", " ").split()
    if all(map(_NUMBER.fullmatch, items)):
        return [int(item) if item.lstrip("+-").isdecimal() else float(item) for item in items]
    if not _STRING.sub("", inner).strip(", \n"):
        return [single or double for single, double in _STRING.findall(inner)]
    return None


def _is_abridged(cell: Any) -> bool:
    printed = isinstance(cell, str) and _PRINTED_LIST.fullmatch(cell)
    return bool(printed and re.search(r"\d\.?,?\s+\.\.\.,?\s+-?\d", cell))


def _is_numeric(items: list[Any]) -> bool:
    return all(issubclass(kind, Real | Decimal | None) for kind in set(map(type, items)))
