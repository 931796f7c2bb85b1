"""Signs that a table that reads well still means something else than the defaults assume."""

import re

import numpy as np
import pandas as pd

from pyg_jp.tables.table import LISTS, Table, brief, plain, usual_names, warn

_ROW_NUMBER = re.compile(r"|id|index|row[ _]?(id)?|no\.?|nr|#|unnamed: 0")
_PEER = re.compile(
    r"(from|to|src|dst|source|target)([ _.-].*|node.*|id)?|(node|id|user)[ _]?[12ab]"
)


def check_first_link(table: Table) -> None:
    """For text without a header, whose first line may be a title or give the graph's size."""
    first = table.frame.iloc[0].tolist()
    digits = table["src"].iloc[:100].str.contains("[0-9]")
    title = len(digits) > 3 and digits.iloc[1:].all() and not digits.iloc[0]
    size = all(map(str.isdecimal, first)) and first[-1] == str(len(table.frame) - 1)
    size = size and table["src"].str.len().max() <= len(first[0]) and len(digits) > 3
    if title or size:
        warn(
            f"{table.where(0)}, {brief(first)}, was read as a link. Pass header=False if it is "
            f"one, or skip={table.frame.index[0]} if it is a title or gives the size."
        )


def check_default_source(table: Table, num_sources: int) -> None:
    """A first column that never repeats may number the rows, or head a list on each."""
    names = list(table.frame)
    unused = len(names) > 2 and not {1, 2} <= set(table.roles.values())
    if not unused or num_sources < len(table.frame) or usual_names(names[0]):
        return
    doubt = (
        f"The first of the columns {brief(names)} differs on every row, so it may only number "
        "them. Choose the columns, as in src=1, dst=2 or src=0, dst=1."
    )
    if _ROW_NUMBER.fullmatch(plain(str(names[0]))) or usual_names(*names[1:3]):
        raise ValueError(doubt)
    if num_sources > 2:
        warn(doubt if plain(names[0]) else doubt + LISTS)


def check_two_kinds(table: Table, sources: pd.Index, targets: pd.Index, index: np.ndarray) -> None:
    """Users and items often share numbers, so shared ids alone do not show one kind of node."""
    names = [plain(table[role].name) for role in ("src", "dst")]
    peers = all(map(_PEER.fullmatch, names))
    if usual_names(*names) and not peers:
        return
    as_source = sources.astype(object).get_indexer(targets.astype(object))
    shared = targets[as_source >= 0]
    if mirrored := len(sources) == len(targets) == len(shared):
        rows, cols, size = index[0], as_source[index[1]], len(sources)
        reversed_too = np.isin(cols * size + rows, rows * size + cols)
        mirrored = bool(reversed_too.all() and (rows != cols).any())
    doubt = (
        f"Both columns hold ids such as {brief(shared[:3].tolist())}. Pass bipartite=False or "
        "directed=True for one kind of node, or bipartite=True for two, such as users and items."
    )
    if mirrored or (peers and len(shared)):
        raise ValueError(doubt)
    named = ~shared.astype(str).str.isdecimal()
    if 2 * named.sum() >= min(len(sources), len(targets)):
        warn(doubt)


def check_not_stars(weights: np.ndarray) -> None:
    low, high = weights.min(), weights.max()
    if low < 0 or not 4 <= high <= 10 or (weights * 2 % 1).any():
        return
    distinct = len(pd.unique(weights))
    # Counts crowd at the low end of their range, and stars do not.
    if 3 <= distinct <= min(11, len(weights) / 2) and weights.mean() > low + 0.4 * (high - low):
        warn(
            f"The weights look like stars from {low:g} to {high:g}, and as weights even the "
            "lowest count as likes. If they are stars, pass the column as rating= instead."
        )
