"""Reads a delimited text table, and accounts for each of its lines."""

import re

import pandas as pd

from pyg_jp.tables.cells import QUOTED, replaced, split, well_quoted
from pyg_jp.tables.layout import (
    COMMENT_CURE,
    COMMENT_MARKS,
    Rows,
    find_header,
    find_separator,
    names_numbers,
)
from pyg_jp.tables.table import (
    TEXT,
    Choice,
    LayoutError,
    Table,
    TextOptions,
    advice_on_columns,
    brief,
    plain,
    positions,
    usual_names,
    warn,
)

MAX_LINE = 1_000_000
# Comments begin with a mark, as some ids do. Ids seldom have a space after it.
_COMMENT = "[#%]+(?: |$)"
_SEPARATOR_ALIASES = {r"\t": "\t", r"\s+": " "}


def from_text(original: str, choice: Choice, options: TextOptions) -> Table:
    text = original if original.endswith("\n") else original + "\n"
    if any("\n" not in text[at : at + MAX_LINE] for at in range(0, len(text), MAX_LINE)):
        raise ValueError(f"A line has over {MAX_LINE:,} characters. Put one link on each.")
    if choice.get("id") == 0:
        text = _unmark_header(text, options)
    text, sep, quotes = _prepared(text, options)
    sample = _sample(text, sep, quotes)
    head, names, width = find_header(sample, choice, options)
    roles = positions(choice, names)
    if any(names[roles[role]] == "" for role in roles.keys() & {"src", "dst"}):
        advice = advice_on_columns(names)
        if names[0] == "" and all(names[1:3]) and usual_names(names[1], roles=["src"]):
            advice = "Choose them, as in src=1, dst=2."
        raise ValueError(f"Line {head}: an id column has no name. {advice}")

    parts = []
    skipped = [line for line in sample if line < head]
    for part in split(text, sep, quotes, width, trust_quotes=options.quotes is True):
        links, comment_lines = _links(part.loc[head + 1 :], names, sep, options.comments)
        parts.append(links)
        skipped += comment_lines
    if skipped:
        _warn_of_skipped(original, sorted(skipped))
    return Table(pd.concat(parts).sort_index().set_axis(names, axis=1), roles, sep)


def advice_on_lists(sep: str) -> str:
    """The call that reads adjacency lists."""
    argument = "" if sep == " " else repr(sep)
    return (
        "If each line lists a node and then its links, pass pandas.DataFrame((row[0], x.strip()) "
        f"for row in (line.split({argument}) for line in open(path) if line[0] not in '#%') "
        "for x in row[1:] if x.strip())."
    )


def _unmark_header(text: str, options: TextOptions) -> str:
    """A features table must have a header, so "#node,genre" is one unless another follows."""
    marked = re.match(r"(?:\s*+[#%].*\n)++", text)
    if not marked:
        return text
    below, sep, quotes = _prepared(text[marked.end() :], options)
    rows = list(_sample(below, sep, quotes).values())
    if not rows:
        return text
    first, *rest = (row for row in rows if len(row) == len(rows[0]))
    if usual_names(first[0]) or plain(first[0]) == "id" or names_numbers(first, rest):
        return text
    for line in re.finditer(r"([#%]+ *)(.*)", marked[0]):
        if len(line[2].split(None if sep == " " else sep)) == len(first):
            return text[: line.start(1)] + text[line.end(1) :]
    return text


def _prepared(text: str, options: TextOptions) -> tuple[str, str, bool]:
    """The text as Arrow takes it, line for line, its separator, and whether it has quotes."""
    text, sep = _without_preamble(text, options)
    quotes = options.quotes is not False and '"' in text
    # Patterns begin with this group, and put it back, so that they leave quoted cells alone.
    quoted = rf"(\B{QUOTED})|" if quotes else "()"
    # Quotes in a comment need not match, so no more than its mark may reach the parser.
    if options.comments:
        text = replaced(text, f"(?m){quoted}^ *[#%].*", r"\1")
    elif options.comments is None:
        comments = re.match(rf"(?m)(\s*+{_COMMENT}.*\n)++", text)
        if comments:
            text = re.sub(r"\S.*", "#", comments[0]) + text[comments.end() :]
    sep = _SEPARATOR_ALIASES.get(sep, sep) if sep else find_separator(_top(text))
    if not sep.isascii() or set(sep) & set('"\r\n\0'):
        raise ValueError(f"{sep=} must be ASCII without quotes, or sep=' ' for any whitespace.")
    if sep == " ":
        comment = "^ *([#%])[#%]*(?: .*|$)" if options.comments is None else "^ +()"
        spare_spaces = "^ +| +$| +( )"
        text = text.replace("\t", " ")
        text = replaced(text, f"(?m){quoted}{comment}|{spare_spaces}", r"\1\2\3")
    if quotes:
        text = well_quoted(text, sep)
    return text, sep, quotes


def _without_preamble(text: str, options: TextOptions) -> tuple[str, str | None]:
    """The text with the skipped lines left empty, and the separator if it was named."""
    sep, skip = options.sep, options.skip
    banner = re.match(r"%%MatrixMarket.*\n(%.*\n|\n)*+", text)
    if banner and not skip:
        line = banner[0].count("\n") + 1
        raise LayoutError(
            f"Line {line} holds the size of a Matrix Market file.", f"Pass skip={line}."
        )
    hint = re.match(r"sep=([\t -~])\n", text)  # Excel's way to name the separator.
    if hint:
        sep = sep or hint[1]
        skip = max(skip, 1)
    *skipped, rest = text.split("\n", skip)
    return "\n" * len(skipped) + rest, sep


def _top(text: str) -> str:
    """The first 100 rows, and the comments among them."""
    rows = re.match(r"(?:(?:\s*+[#%].*\n){0,1000}+\s*+.*\n){1,100}", text)
    return rows[0] if rows else "\n"


def _sample(text: str, sep: str, quotes: bool) -> Rows:
    parts = split(_top(text), sep, quotes, 1)
    rows = sorted(row for part in parts for row in part.itertuples(name=None))
    return {line: cells for line, *cells in rows if any(cells)}


def _links(
    part: pd.DataFrame, names: list, sep: str, comments: bool | None
) -> tuple[pd.DataFrame, list[int]]:
    """The rows of `part` that are links, and the lines of its comments. Others must be empty."""

    def first_of(rows: pd.Series) -> str:
        line = rows.idxmax()
        return f"Line {line}, {brief(part.loc[line].tolist())},"

    width, found = len(names), part.shape[1]
    has_header = names[0] != 0
    filled = part.ne("").astype(bool)
    fits = ~filled.iloc[:, width:].any(axis=1) & (found >= width)
    is_comment = part["0"].str.startswith(COMMENT_MARKS).astype(bool) & (comments is None)
    if is_comment.any():
        # Under a header, "#python,u1" is a hashtag. Elsewhere it may be a link switched off.
        unspaced = ~part["0"].str.match(_COMMENT).astype(bool)
        is_hashtag = is_comment & unspaced & (has_header and sep != " ")
        unclear = is_comment & (fits != is_hashtag)
        if unclear.any():
            raise LayoutError(f"{first_of(unclear)} may be a comment.", COMMENT_CURE)
        is_comment &= ~is_hashtag
    is_link = filled.any(axis=1) & ~is_comment
    faulty = is_link & ~fits
    if faulty.any():
        cause = (
            f"{first_of(faulty)} does not fit: expected {width} cells, found {found} between "
            f"{sep!r}. Correct it, or quote cells that hold the separator."
        )
        words = " ".join(part.loc[faulty.idxmax()]).split()
        if sep == "\t" and len(words) == width:
            raise LayoutError(cause, "If spaces separate cells too, pass sep=' '.")
        raise ValueError(cause if has_header else f"{cause} {advice_on_lists(sep)}")
    if not is_link.all():  # Selecting would copy every cell.
        part = part[is_link]
    part = part.reindex(columns=list(map(str, range(width)))).astype(TEXT)
    if has_header:
        like_name = pd.DataFrame({at: part[at] == names[int(at)] for at in part}, dtype=bool)
        is_header = like_name.all(axis=1)
        if is_header.any():
            raise ValueError(f"{first_of(is_header)} repeats the header. Delete it.")
    return part, is_comment.index[is_comment].tolist()


def _warn_of_skipped(text: str, lines: list[int]) -> None:
    first = brief(text.split("\n", lines[0])[lines[0] - 1])
    message = f"Line {lines[0]}, {first}, was skipped as a title or a comment."
    if len(lines) > 1:
        message += f" In all, {len(lines):,} lines were: {brief(lines)}."
    warn(message)
