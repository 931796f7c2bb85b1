"""Reads a delimited text table, and accounts for every line below its header."""

from statistics import mode

import numpy as np
import pandas as pd

from pyg_jp.tables.cells import MAX_CELL, split
from pyg_jp.tables.dialect import COMMENT, UNIT, TextOptions, regular, top
from pyg_jp.tables.header import COMMENT_OR_NOT, LISTS, Row, find_header
from pyg_jp.tables.table import Choice, Table, brief, positions, warn


def from_text(text: str, choice: Choice, options: TextOptions) -> Table:
    text, sep, quotes = regular(text + "\n", options)
    mark = sep if len(sep) == 1 else UNIT
    sample = sorted(
        Row(line, cells)
        for part in split(top(text), mark, quotes, 1)
        for line, cells in zip(part.index, part.to_numpy().tolist(), strict=True)
        if any(cells)
    )
    if not sample:
        raise ValueError("The table has no links: the file is empty, or holds only comments.")
    head = find_header(sample, choice, options)
    usual = mode(len(row.cells) for row in sample)
    parts = [
        _links(part.loc[head.line + 1 :], head, sep, options.comments)
        for part in split(text, mark, quotes, usual)
    ]
    frame = pd.concat(parts).sort_index().rename_axis("Line")
    if mark != sep:
        frame = frame.apply(lambda column: column.str.replace(UNIT, sep))
    table = Table(frame.set_axis(head.cells, axis=1), positions(choice, head.cells), sep)
    for role in table.roles:
        long = table[role].str.len().to_numpy(int) > MAX_CELL
        table.refuse(role, long, f"has over {MAX_CELL:,} characters. Shorten it.")
    return table


def _links(part: pd.DataFrame, head: Row, sep: str, comments: bool | None) -> pd.DataFrame:
    """The rows of `part` that are links. Any other must be empty or a comment."""

    def first(rows: np.ndarray) -> str:
        return f"Line {part.index[rows.argmax()]}, {brief(part.iloc[rows.argmax()].tolist())},"

    width, found, start = len(head.cells), part.shape[1], part.iloc[:, 0]
    filled = np.array([part[column].ne("").to_numpy(bool) for column in part])
    links = filled.any(axis=0)
    fits = ~filled[width:].any(axis=0) & (found >= width)
    if comments is None and (marked := start.str.startswith(("#", "%")).to_numpy(bool)).any():
        unspaced = marked & ~start.str.match(COMMENT).to_numpy(bool)
        # Under a header, "#python,u1" is a hashtag. Elsewhere it may be a link switched off.
        hashtags = unspaced & bool(head.line and sep != " ")
        if (unclear := marked & (fits != hashtags)).any():
            raise ValueError(f"{first(unclear)} {COMMENT_OR_NOT}")
        if (guessed := unspaced & ~hashtags).any():
            warn(f"{first(guessed)} was taken for a comment. Pass comments=True if it is one.")
        links &= ~marked | hashtags
    if (ragged := links & ~fits).any():
        raise ValueError(
            f"{first(ragged)} does not fit: expected {width} cells, found {found} with {sep=}. "
            "Correct it, or quote cells that hold the separator. " + ("" if head.line else LISTS)
        )
    if head.line and (again := links & start.eq(head.cells[0]).to_numpy(bool)).any():
        again[again] = (part[again].iloc[:, :width].to_numpy() == head.cells).all(axis=1)
        if again.any():
            raise ValueError(f"{first(again)} repeats the header. Delete it.")
    return part.iloc[:, :width][links]
