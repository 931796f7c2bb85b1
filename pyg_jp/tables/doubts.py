"""Signs that a table that reads well still means something else than the defaults assume."""

import re

import numpy as np
import pandas as pd

from pyg_jp.tables.table import LISTS, Table, brief, plain, usual_names, warn

ROW_NUMBER = re.compile(r"|id|index|row[ _]?(id)?|no\.?|nr|#|unnamed: 0")
_DATE = re.compile(r"date|day|time|born|birth|release|added|_at$")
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


def check_default_columns(table: Table, by_default: list[str], num_sources: int) -> None:
    """The first two columns may number the rows, hold other things, or be in the other order."""
    names = list(table.frame)
    src, dst = (names[table.roles[role]] for role in ("src", "dst"))
    spare = [name for at, name in enumerate(names) if at not in table.roles.values()]
    doubt = (
        f"Going by position, links run from {src!r} to {dst!r} of the columns {brief(names)}, "
        "which may be wrong. Choose `src` and `dst`, as in src=1, dst=2 or src=0, dst=1."
    )
    unique = "src" in by_default and spare and num_sources == len(table.frame)
    unique = unique and not usual_names(src)
    if unique and (ROW_NUMBER.fullmatch(plain(str(src))) or usual_names(*names[1:3])):
        raise ValueError(f"The first column may only number the rows. {doubt}")
    for role in by_default:
        fitting = [name for name in names if usual_names(name, roles=[role])]
        if table[role].name not in fitting and set(fitting) - {src, dst}:
            raise ValueError(doubt)
    swapped = usual_names(src, roles=["dst"]) and usual_names(dst, roles=["src"])
    if swapped or (spare and plain(src) and not usual_names(*(table[r].name for r in by_default))):
        warn(doubt)
    elif unique and num_sources > 2 and not plain(src):
        warn(doubt + LISTS)


def check_two_kinds(table: Table, sources: pd.Index, targets: pd.Index, index: np.ndarray) -> None:
    """Users and items often share numbers, so shared ids alone do not show one kind of node."""
    names = [plain(table[role].name) for role in ("src", "dst")]
    peers = all(map(_PEER.fullmatch, names))
    if usual_names(*names) and not peers:
        return
    as_source = sources.astype(object).get_indexer(targets.astype(object))
    shared = targets[as_source >= 0]
    rows, cols, size = index[0], as_source[index[1]], len(sources)
    if mirrored := len(sources) == len(targets) == len(shared):
        reversed_too = np.isin(cols * size + rows, rows * size + cols)
        mirrored = bool(reversed_too.all() and (rows != cols).any())
    doubt = (
        f"Both columns hold ids such as {brief(shared[:3].tolist())}. Pass bipartite=False or "
        "directed=True for one kind of node, or bipartite=True for two, such as users and items."
    )
    if mirrored or (peers and len(shared)):
        raise ValueError(doubt)
    named = ~shared.astype(str).str.isdecimal()
    if 2 * named.sum() >= min(len(sources), len(targets)) or _avoids_loops(rows, cols, size):
        warn(doubt)


def _avoids_loops(rows: np.ndarray, cols: np.ndarray, size: int) -> bool:
    """Some user 7 would have item 7 by chance, but a node seldom links to itself."""
    if (rows == cols).any():
        return False
    src, dst = np.divmod(pd.unique((rows * size + cols)[cols >= 0]), size)
    expected = np.bincount(src, minlength=size) * np.bincount(dst, minlength=size) / len(rows)
    return expected.clip(max=1).sum() > 5


def check_not_floats(which: str, ids: pd.Index) -> None:
    if len(ids) and all(str(one).endswith(".0") for one in ids):
        warn(f"The {which} ids all end in '.0', so they will not match the same ids without it.")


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


def check_not_day_numbers(name: object, numbers: np.ndarray) -> None:
    """A spreadsheet saves a date that has lost its format as days since 1900."""
    enough = len(numbers) >= (1 if _DATE.search(plain(name)) else 5)
    if enough and numbers.max() < 60_000 and np.median(numbers) > 10_000:
        warn(
            f"The column {name!r} was read as numbers, but they look like a spreadsheet's day "
            "numbers. If they are dates, save them formatted as 2024-01-31."
        )
