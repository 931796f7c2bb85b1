"""Checks that the defaults took the right rows and columns, and the right kind of graph."""

import re

import numpy as np
import pandas as pd

from pyg_jp.tables.table import (
    ROW_NUMBER,
    Table,
    advice_on_columns,
    as_text,
    brief,
    plain,
    usual_names,
    warn,
)
from pyg_jp.tables.text import advice_on_lists

_SAMPLE_ROWS = 20_000
_DATES = r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\w{1,3}[-/.]\d{4}|\d\d?/\d\d?/\d\d)([ T].*)?"
# Ids can look like these too, so they count only if another column could hold the ids.
_OTHER_VALUES = {"times": r"1[0-9]{9}(000)?", "ratings or other numbers": r"-?[0-9]{1,2}\.[0-9]"}
_PEER = re.compile(
    r"(from|to|src|dst|source|target)([ _.-].*|node.*|id)?|(node|id|user)[ _]?[12ab]"
)


def check_first_link(table: Table) -> None:
    """For text without a header, whose first line may be a title or give the graph's size."""
    if len(table.frame) < 4:
        return
    first = as_text(table.frame.iloc[0]).tolist()
    sources = as_text(table["src"].iloc[:100])
    has_digit = sources.str.contains("[0-9]")
    is_title = has_digit.iloc[1:].all() and not has_digit.iloc[0]
    is_size = (
        all(map(str.isdecimal, first))
        and first[-1] == str(len(table.frame) - 1)
        and pd.to_numeric(sources, errors="coerce").max() <= float(first[0])
    )
    if is_title or is_size:
        raise ValueError(
            f"{table.where(0)}, {brief(first)}, may be a title or give the graph's size. If so, "
            f"pass skip={table.frame.index[0]}. If it is a link, pass header=False."
        )


def check_default_cells(table: Table, by_default: list[str], one_kind: bool) -> None:
    """A column that was taken by position may hold dates, ratings or the relations of triples."""
    names = list(table.frame)
    unused = _unused(table)
    kinds = {"dates": _DATES} | (_OTHER_VALUES if unused and not plain(names[0]) else {})
    for role in by_default:
        if usual_names(table[role].name):
            continue
        cells = as_text(table[role].iloc[:100])
        for kind, pattern in kinds.items():
            if cells.str.fullmatch(pattern).all():
                raise ValueError(
                    f"Column {table.roles[role]} holds {kind}, such as {brief(cells.iloc[0])}, but "
                    f"would be taken for the `{role}` ids. {advice_on_columns(names)}"
                )
    if "dst" in by_default and 2 in unused and not usual_names(table["dst"].name):
        _check_not_triples(table, one_kind)


def _check_not_triples(table: Table, one_kind: bool) -> None:
    sample = table.frame.iloc[:_SAMPLE_ROWS]
    at = table.roles["src"]
    heads, relations, tails = (set(as_text(sample.iloc[:, one]).unique()) for one in (at, 1, 2))
    shared = heads & tails
    if not one_kind or all(map(str.isdecimal, relations)):
        # A weight of 5 and a user 5 have nothing to do with each other.
        shared = {one for one in shared if any(map(str.isalpha, one))}
    if len(shared) > len(heads & relations) and len(tails) >= len(relations):
        raise ValueError(
            f"Columns {at} and 2 share ids, such as {brief(min(shared))}, and column 1 does not, "
            f"so it may name relations. Pass src={at}, dst=2 and relation=1, or dst=1 if it holds "
            "the targets."
        )


def check_default_names(table: Table, by_default: list[str], num_sources: int) -> None:
    """The first two columns may number the rows, or be named like other things than their role."""
    names = list(table.frame)
    src, dst = pd.Index([table["src"].name, table["dst"].name]).tolist()
    unused = _unused(table)
    taken = (
        f"Going by position, links run from {src!r} to {dst!r} of the columns {brief(names)}, "
        "which may be wrong."
    )
    advice = advice_on_columns(names)
    all_distinct = num_sources == len(table.frame)
    may_number_rows = "src" in by_default and unused and all_distinct and not usual_names(src)
    if may_number_rows and (ROW_NUMBER.fullmatch(plain(str(src))) or usual_names(*names[1:3])):
        if usual_names(names[1], roles=["src"]) or not any(map(usual_names, names)):
            advice = "Choose `src` and `dst`, as in src=1, dst=2."
        raise ValueError(f"The first column may only number the rows. {taken} {advice}")
    for role in by_default:
        fitting = {name for name in names if usual_names(name, roles=[role])}
        if table[role].name not in fitting and fitting - {src, dst}:
            raise ValueError(f"{taken} {advice}")
    if unused and plain(src) and not usual_names(*(table[role].name for role in by_default)):
        warn(f"{taken} {advice}")
    elif may_number_rows and num_sources > 2 and not plain(src):
        warn(f"{taken} {advice} {advice_on_lists(table.sep or ' ')}")


def check_default_order(table: Table) -> None:
    """`item,user` is more often a table in another order than a wish for users for each item."""
    src, dst = table["src"].name, table["dst"].name
    if usual_names(src, roles=["dst"]) and usual_names(dst, roles=["src"]):
        raise ValueError(
            f"Going by position, links run from {src!r} to {dst!r}, but the names suggest the "
            f"reverse. {advice_on_columns([src, dst])}"
        )


def check_two_kinds(table: Table, sources: pd.Index, targets: pd.Index, index: np.ndarray) -> None:
    """Users and items often share numbers, so shared ids alone do not show one kind of node."""
    names = [plain(table[role].name) for role in ("src", "dst")]
    named_as_peers = all(map(_PEER.fullmatch, names))
    if usual_names(*names) and not named_as_peers:
        return
    as_source = sources.astype(object).get_indexer(targets.astype(object))
    shared = targets[as_source >= 0]
    if shared.empty:
        return
    rows, cols = index[0], as_source[index[1]]
    size = len(sources)
    mirrored = size == len(targets) == len(shared) and _is_mirrored(rows, cols, size)
    shared_words = (~shared.astype(str).str.isdecimal()).sum()
    mostly_shared = 2 * shared_words >= min(size, len(targets))
    message = (
        f"Both columns hold ids such as {brief(shared[:3].tolist())}. Pass bipartite=False or "
        "directed=True for one kind of node, or bipartite=True for two, such as users and items."
    )
    if named_as_peers or mirrored or mostly_shared:
        raise ValueError(message)
    # Users and items lack n expected self-links with a chance of about exp(-n).
    lacking = _lacking_loops(rows, cols, size)
    if lacking > 15:
        raise ValueError(message)
    if lacking > 5:
        warn(message)


def _is_mirrored(rows: np.ndarray, cols: np.ndarray, size: int) -> bool:
    """Whether every link is listed in both directions."""
    has_reverse = np.isin(cols * size + rows, rows * size + cols)
    return bool(has_reverse.all() and (rows != cols).any())


def _lacking_loops(rows: np.ndarray, cols: np.ndarray, size: int) -> float:
    """How many links such as user 7 to item 7 chance would give, or 0 if there are some."""
    if (rows == cols).any():
        return 0
    src, dst = np.divmod(pd.unique((rows * size + cols)[cols >= 0]), size)
    expected = np.bincount(src, minlength=size) * np.bincount(dst, minlength=size) / len(rows)
    return expected.clip(max=1).sum()


def _unused(table: Table) -> set[int]:
    return set(range(table.frame.shape[1])) - set(table.roles.values())
