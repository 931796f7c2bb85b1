"""Finds the column of a features table that holds the ids. A wrong one mixes up the nodes."""

import re
from dataclasses import replace
from functools import cache

import pandas as pd
from pandas.api.types import is_scalar

from pyg_jp.tables.doubts import ROW_NUMBER
from pyg_jp.tables.table import Table, brief, plain

_CURE = "Give the ids' column, and no other, the name of the links' column."


def with_id_column(table: Table, names: list[str], known: pd.Index) -> Table:
    """The column with one of these `names`, or else the first, unless the `known` ids object."""
    frame = table.frame
    labels = [_letters(label) for label in frame]

    @cache
    def matches(at: int) -> int:
        cells = frame.iloc[:, at]
        if not all(map(is_scalar, cells[:1])):  # Lists are no ids, and slow to print.
            return 0
        text = cells.astype(str)
        return int((known.isin(text) | known.isin(text.str.removesuffix(".0"))).sum())

    wanted = [_letters(name) + end for name in names if _letters(name) for end in ("id", "")]
    named = [at for name in wanted for at, label in enumerate(labels) if label == name]
    first = plain(str(frame.columns[0]))
    numbers_rows = first != "id" and ROW_NUMBER.fullmatch(first)
    if not named and numbers_rows:
        raise ValueError(f"The first column, {first!r}, may only number the rows. {_CURE}")
    best = max(named or [0], key=matches)
    found, name = matches(best), frame.columns[best]
    rivals, needed = range(len(labels)), found
    if named:  # It may list only some of the nodes, or only new ones.
        rivals, needed = range(0 if numbers_rows else 1), 2 * found
    for at in rivals:
        if matches(at) > needed and frame.iloc[:, at].is_unique:
            raise ValueError(f"{frame.columns[at]!r} holds more known ids than {name!r}. {_CURE}")
    if not (named or found):
        raise ValueError(
            f"The column {name!r} has ids such as {brief(frame.iloc[:3, 0].tolist())}, and none of "
            f"the links' ids, such as {brief(known[:3].tolist())}. {_CURE}"
        )
    return replace(table, roles={"id": best})


def _letters(name: object) -> str:
    """So that movie_id is movieId."""
    return re.sub(r"[\W_]", "", plain(name))
