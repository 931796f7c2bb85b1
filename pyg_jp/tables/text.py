"""Reads a delimited text table, and accounts for every line below its header."""

import re

import numpy as np
import pandas as pd

from pyg_jp.tables.cells import reduced, split, well_quoted
from pyg_jp.tables.layout import COMMENT, COMMENT_OR_NOT, MARKS, find_header, find_separator
from pyg_jp.tables.table import LISTS, TEXT, Choice, Table, TextOptions, brief, positions, warn

MAX_LINE, MAX_CELL = 1_000_000, 131_072


def from_text(text: str, choice: Choice, options: TextOptions) -> Table:
    text, sep, quotes = _regular(text.rstrip("\n") + "\n", options)
    sample: dict[int, list[str]] = {}
    for part in split(_top(text), sep, quotes, 1):
        sample.update(zip(part.index, part.to_numpy().tolist(), strict=True))
    sample = {line: sample[line] for line in sorted(sample) if any(sample[line])}
    if not sample:
        raise ValueError("The table has no links: the file is empty, or holds only comments.")
    head, usual = find_header(sample, choice, options)
    # A trailing separator leaves empty cells, which are no columns.
    rows = [sample[head]] if head else [row for row in sample.values() if len(row) == usual]
    width = max(i for row in rows for i, cell in enumerate(row, 1) if cell or i == 2)
    names = sample[head][:width] if head else list(range(width))
    roles = positions(choice, names)
    if "" in (names[at] for role, at in roles.items() if role in ("src", "dst")):
        raise ValueError(f"Line {head}: an id column has no name. Choose them, as in src=1, dst=2.")
    parts = (part.loc[head + 1 :] for part in split(text, sep, quotes, usual))
    frame = pd.concat(_links(part, names, sep, options.comments) for part in parts)
    table = Table(frame.sort_index().set_axis(names, axis=1).rename_axis("Line"), roles, sep)
    for role in roles:
        long = table[role].str.len().to_numpy(int) > MAX_CELL
        table.refuse(role, long, f"has over {MAX_CELL:,} characters. Shorten it.")
    return table


def _regular(text: str, options: TextOptions) -> tuple[str, str, bool]:
    """The text as Arrow takes it, its separator, and whether it has quoted cells."""
    if any("\n" not in text[at : at + MAX_LINE] for at in range(0, len(text), MAX_LINE)):
        raise ValueError(f"A line has over {MAX_LINE:,} characters. Put one link on each.")
    sep, skip, quotes = options.sep, options.skip, options.quotes and '"' in text
    if not skip and (banner := re.match(r"%%MatrixMarket.*\n(%.*\n|\n)*+", text)):
        line = banner[0].count("\n") + 1
        raise ValueError(f"Line {line} holds the size of a Matrix Market file. Pass skip={line}.")
    if hint := re.match(r"sep=([\t -~])\n", text):  # Excel's way to name the separator.
        sep, skip = sep or hint[1], max(skip, 1)
    # Comments go first, since their quotes need not match. Their lines stay, to keep the count.
    notes = "" if options.comments is False else rf"(?:\s*+{COMMENT}.*\n)*+"
    if above := re.match(rf"(?m)(?:.*\n){{0,{skip}}}+{notes}", text):
        text = "\n" * above[0].count("\n") + text[above.end() :]
    if options.comments:
        text = reduced(text, "^ *[#%].*()", quotes)
    sep = {r"\t": "\t", r"\s+": " "}.get(sep, sep) if sep else find_separator(_top(text))
    if not sep.isascii() or set(sep) & set('"\r\n\0'):
        raise ValueError(f"{sep=} must be ASCII without quotes, or sep=' ' for any whitespace.")
    if sep == " ":
        notes = f"^ *{COMMENT}.*|" if options.comments is None else ""
        text = reduced(text.replace("\t", " "), f"{notes}^ +| +$| +( )", quotes)
    return well_quoted(text, sep) if quotes else text, sep, quotes


def _top(text: str) -> str:
    """The first 100 rows, and the comments among them."""
    rows = re.match(r"(?:(?:\s*+[#%].*\n){0,1000}+\s*+.*\n){1,100}", text)
    return rows[0] if rows else "\n"


def _links(part: pd.DataFrame, names: list, sep: str, comments: bool | None) -> pd.DataFrame:
    """The rows of `part` that are links. Any other must be empty or a comment."""

    def first(rows: np.ndarray) -> str:
        return f"Line {part.index[rows.argmax()]}, {brief(part.iloc[rows.argmax()].tolist())},"

    width, found, start, named = len(names), part.shape[1], part.iloc[:, 0], names[0] != 0
    filled = np.array([part[column].ne("").to_numpy(bool) for column in part])
    links, fits = filled.any(axis=0), ~filled[width:].any(axis=0) & (found >= width)
    marked = start.str.slice(0, 1).isin(MARKS).to_numpy(bool)
    if comments is None and marked.any():
        unspaced = marked & ~start.str.match(COMMENT).to_numpy(bool)
        # Under a header, "#python,u1" is a hashtag. Elsewhere it may be a link switched off.
        hashtags = unspaced & (named and sep != " ")
        if (unclear := marked & (fits != hashtags)).any():
            raise ValueError(f"{first(unclear)} {COMMENT_OR_NOT}")
        if (guessed := unspaced & ~hashtags).any():
            warn(f"{first(guessed)} was taken for a comment. Pass comments=True if it is one.")
        links &= ~marked | hashtags
    if (ragged := links & ~fits).any():
        raise ValueError(
            f"{first(ragged)} does not fit: expected {width} cells, found {found} with {sep=}. "
            f"Correct it, or quote cells that hold the separator.{'' if named else LISTS}"
        )
    part = part[links].reindex(columns=list(map(str, range(width)))).astype(TEXT)
    alike = part[part.iloc[:, 0].eq(str(names[0])).to_numpy(bool) & named]
    if len(again := alike.index[(alike.to_numpy() == names).all(axis=1)]):
        raise ValueError(f"Line {again[0]} repeats the header {brief(names)}. Delete it.")
    return part
