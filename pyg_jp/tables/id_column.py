"""Finds the column of a features table that holds the ids. A wrong one mixes up the nodes."""

import re
from dataclasses import replace
from functools import cache

import pandas as pd
from pandas.api.types import is_scalar

from pyg_jp.tables.ids import comparable
from pyg_jp.tables.table import ROW_NUMBER, Table, brief, plain

_CURE = "Give the ids' column, and no other, the name of the links' column."


def with_id_column(table: Table, names: list[str], known: pd.Index) -> Table:
    """The column with one of these `names`, or else the first, unless the `known` ids object."""
    frame = table.frame

    @cache
    def matches(at: int) -> int:
        cells = frame.iloc[:, at]
        if not all(map(is_scalar, cells[:1])):  # Lists are no ids, and slow to print.
            return 0
        text = comparable(cells.unique())
        return int((known.isin(text) | known.isin(text.str.removesuffix(".0"))).sum())

    labels = [_letters(label) for label in frame]
    wanted = [_letters(name) + end for name in names if _letters(name) for end in ("id", "")]
    named = [at for name in wanted for at, label in enumerate(labels) if label == name]
    first = plain(str(frame.columns[0]))
    first_numbers_rows = first != "id" and ROW_NUMBER.fullmatch(first)
    if not named and first_numbers_rows:
        raise ValueError(f"The first column, {first!r}, may only number the rows. {_CURE}")

    best = max(named or [0], key=matches)
    name = frame.columns[best]
    if named:  # It may list only some nodes, so only a far better first column overrules it.
        rivals = [] if first_numbers_rows else [0]
        to_beat = 2 * matches(best)
    else:
        rivals = list(range(len(labels)))
        to_beat = matches(best)
    for at in rivals:
        if matches(at) > to_beat and frame.iloc[:, at].is_unique:
            raise ValueError(f"{frame.columns[at]!r} holds more known ids than {name!r}. {_CURE}")
    if not named and matches(best) == 0:
        raise ValueError(
            f"The column {name!r} has ids such as {brief(frame.iloc[:3, 0].tolist())}, and none of "
            f"the links' ids, such as {brief(known[:3].tolist())}. {_CURE}"
        )
    return replace(table, roles={"id": best})


def check_ids_meet(known: pd.Index, listed: pd.Index, is_later: bool) -> None:
    """Ids that are spelled in two ways leave the linked nodes without features."""
    without_row = known[~known.isin(listed)]
    without_links = listed[~listed.isin(known)]
    unmatched = min(len(without_row), len(without_links))
    if unmatched == 0:
        return
    problem = f"{len(without_row):,} of {len(known):,} linked nodes have no row in this table."
    spellings = {_loosely(one): one for one in without_links}
    misspelt = [one for one in without_row if _loosely(one) in spellings]
    if 2 * len(misspelt) >= unmatched:
        raise ValueError(
            f"{problem} The links have {brief(misspelt[0])} where it has "
            f"{brief(spellings[_loosely(misspelt[0])])}. Spell the ids alike in both."
        )
    # A later table may well list only new nodes.
    if not is_later and unmatched > len(known) - len(without_row):
        raise ValueError(
            f"{problem} The links have ids such as {brief(without_row[0])}, and it has "
            f"{brief(without_links[0])}. Use the same ids in both, or add a row for each linked "
            "node, which may hold only its id. For an update, use the model's read_edges."
        )


def _loosely(one: str) -> str:
    """The id without what exports change: letter case, padding and a decimal point."""
    return one.strip().casefold().removesuffix(".0").lstrip("0")


def _letters(name: object) -> str:
    """So that movie_id is movieId."""
    return re.sub(r"[\W_]", "", plain(name))
