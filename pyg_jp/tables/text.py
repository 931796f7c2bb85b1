"""Reads a delimited text table, and accounts for each of its lines."""

import re

import pandas as pd

from pyg_jp.tables.cells import QUOTED, replaced, split, well_quoted
from pyg_jp.tables.layout import COMMENT_OR_NOT, MARKS, find_header, find_separator
from pyg_jp.tables.table import LISTS, TEXT, Choice, Table, TextOptions, brief, positions, warn

MAX_LINE = 1_000_000
# Comments begin with a mark, as some ids do. Ids seldom have a space after it.
_COMMENT = "[#%]+(?: |$)"


def from_text(original: str, choice: Choice, options: TextOptions) -> Table:
    text, sep, quotes = _regular(original if original.endswith("\n") else original + "\n", options)
    top = (row for part in split(_top(text), sep, quotes, 1) for row in part.itertuples(name=None))
    sample = {line: row for line, *row in sorted(top) if any(row)}
    head, names, width = find_header(sample, choice, options)
    roles, parts, skipped = positions(choice, names), [], [at for at in sample if at < head]
    if "" in (names[at] for role, at in roles.items() if role in ("src", "dst")):
        raise ValueError(f"Line {head}: an id column has no name. Choose them, as in src=1, dst=2.")
    for part in split(text, sep, quotes, width):
        links, notes = _links(part.loc[head + 1 :], names, sep, options.comments)
        parts.append(links)
        skipped += notes
    if skipped := sorted(skipped):
        first = brief(original.split("\n", skipped[0])[skipped[0] - 1])
        more = f" In all, {len(skipped):,} lines were: {brief(skipped)}." if skipped[1:] else ""
        warn(f"Line {skipped[0]}, {first}, was skipped as a title or a comment.{more}")
    return Table(pd.concat(parts).sort_index().set_axis(names, axis=1), roles, sep)


def _regular(text: str, options: TextOptions) -> tuple[str, str, bool]:
    """The text as Arrow takes it, line for line, its separator, and whether it has quotes."""
    if any("\n" not in text[at : at + MAX_LINE] for at in range(0, len(text), MAX_LINE)):
        raise ValueError(f"A line has over {MAX_LINE:,} characters. Put one link on each.")
    sep, skip, quotes = options.sep, options.skip, options.quotes and '"' in text
    if not skip and (banner := re.match(r"%%MatrixMarket.*\n(%.*\n|\n)*+", text)):
        line = banner[0].count("\n") + 1
        raise ValueError(f"Line {line} holds the size of a Matrix Market file. Pass skip={line}.")
    if hint := re.match(r"sep=([\t -~])\n", text):  # Excel's way to name the separator.
        sep, skip = sep or hint[1], max(skip, 1)
    *ignored, text = text.split("\n", skip)
    text, kept = "\n" * len(ignored) + text, rf"(\B{QUOTED})|" if quotes else "()"
    # Quotes in a comment need not match, so no more than its mark may reach the parser.
    if options.comments:
        text = replaced(text, f"(?m){kept}^ *[#%].*", r"\1")
    elif options.comments is None and (notes := re.match(rf"(?m)(\s*+{_COMMENT}.*\n)++", text)):
        text = re.sub(r"\S.*", "#", notes[0]) + text[notes.end() :]
    sep = {r"\t": "\t", r"\s+": " "}.get(sep, sep) if sep else find_separator(_top(text))
    if not sep.isascii() or set(sep) & set('"\r\n\0'):
        raise ValueError(f"{sep=} must be ASCII without quotes, or sep=' ' for any whitespace.")
    if sep == " ":
        note = "^ *([#%])[#%]*(?: .*|$)" if options.comments is None else "^ +()"
        text = replaced(text.replace("\t", " "), f"(?m){kept}{note}|^ +| +$| +( )", r"\1\2\3")
    return well_quoted(text, sep) if quotes else text, sep, quotes


def _top(text: str) -> str:
    """The first 100 rows, and the comments among them."""
    rows = re.match(r"(?:(?:\s*+[#%].*\n){0,1000}+\s*+.*\n){1,100}", text)
    return rows[0] if rows else "\n"


def _links(
    part: pd.DataFrame, names: list, sep: str, comments: bool | None
) -> tuple[pd.DataFrame, list[int]]:
    """The rows of `part` that are links, and the lines of its comments. Others must be empty."""

    def refuse(rows: pd.Series, problem: str) -> None:
        if rows.any():
            line = rows.idxmax()
            raise ValueError(f"Line {line}, {brief(part.loc[line].tolist())}, {problem}")

    width, found, named, filled = len(names), part.shape[1], names[0] != 0, part.ne("").astype(bool)
    fits = ~filled.iloc[:, width:].any(axis=1) & (found >= width)
    notes = part["0"].str.startswith(MARKS).astype(bool) & (comments is None)
    if notes.any():
        # Under a header, "#python,u1" is a hashtag. Elsewhere it may be a link switched off.
        hashtags = notes & ~part["0"].str.match(_COMMENT).astype(bool) & (named and sep != " ")
        refuse(notes & (fits != hashtags), COMMENT_OR_NOT)
        notes &= ~hashtags
    links = filled.any(axis=1) & ~notes
    refuse(
        links & ~fits,
        f"does not fit: expected {width} cells, found {found} with {sep=}. Correct it, or quote "
        f"cells that hold the separator.{'' if named else LISTS}",
    )
    part = part if links.all() else part[links]  # Selecting would copy every cell.
    part = part.reindex(columns=list(map(str, range(width)))).astype(TEXT)
    if named:
        alike = pd.DataFrame({at: part[at] == names[int(at)] for at in part}, dtype=bool)
        refuse(alike.all(axis=1), "repeats the header. Delete it.")
    return part, notes.index[notes].tolist()
