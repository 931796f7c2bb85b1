"""Tells the header from titles and links, and asks where it cannot."""

import re
from statistics import mode
from typing import Any, NamedTuple

from pyg_jp.tables.dialect import MARK, TextOptions
from pyg_jp.tables.table import Choice, brief, plain, positions, warn

COMMENT_OR_NOT = (
    "may be a comment. Pass comments=True to skip lines that begin with # or %, or "
    "comments=False to read them."
)
LISTS = (
    "If each line lists a node and then its links, pass the pairs "
    "[(row[0], x) for row in map(str.split, open(path)) for x in row[1:]]."
)

_USUAL_NAME = re.compile(
    r"(src|dst|source|target|destination|from|to|head|tail|node|user|item|customer|product|movie"
    r"|artist|track|song|book)[ _.-]?(node)?[ _.-]?(id|name)?"
)
_NUMBER_OR_DATE = re.compile(r"[-+]?\.?\d[\d\s.,:/TZeE+-]*")
_NO_VALUE = {"na", "n/a", "nan", "null", "none", "inf", "-inf"}


class Row(NamedTuple):
    line: int
    cells: list[Any]


def find_header(sample: list[Row], choice: Choice, options: TextOptions) -> Row:
    """The row of names. A table without one gets the columns' positions, on line 0."""
    rows = [r for r in sample if options.comments is False or not re.match(MARK, r.cells[0])]
    rows = rows or sample
    width = mode(len(row.cells) for row in reversed(rows))  # In a tie, the title is the first.
    if width < 2:
        raise ValueError(
            f"Line {rows[0].line}: {brief(rows[0].cells[0])} is one column, and two are needed. "
            "Name the separator, such as sep=':'."
        )
    full = [row for row in rows if len(row.cells) == width]
    head: Row | None = None
    if wanted := {plain(column) for column in choice.values() if isinstance(column, str)}:
        if options.header is False:
            raise ValueError("With header=False, choose columns by position, such as src=0.")
        # Width breaks ties, as a title may quote the names.
        head = max(sample, key=lambda r: (len(wanted & set(map(plain, r.cells))), r in full))
    elif options.header is not False:
        head = _unnamed_header(sample, rows, full, choice, options.header)

    if head is None:
        line, starts = full[0].line, {_shape(row.cells[0]) for row in full}
        above = [cells for number, cells in rows if number < line]
        if above and all(len(cells) == 1 or _shape(cells[0]) not in starts for cells in above):
            raise ValueError(
                f"Line {rows[0].line}, {brief(above[0])}, is unlike the rows from line {line} on. "
                f"Correct it if it is a link, or else pass skip={line - 1}."
            )
        chosen = max(positions(choice, full[0].cells).values())
        return Row(0, list(range(max(chosen + 1, *(len(_trimmed(r.cells)) for r in full)))))
    for line, cells in full:
        if line < head.line and all(cells):
            warn(f"Line {line}, {brief(cells)}, is above the header and was taken for a title.")
    names = _trimmed(head.cells)
    for role, position in positions(choice, names).items():
        if role in ("src", "dst") and not names[position]:
            raise ValueError(
                f"Line {head.line}: {role}={choice[role]!r} has no name in the header "
                f"{brief(names)}. Choose the columns, as in src=1, dst=2."
            )
    return Row(head.line, names)


def usual_names(*names: object) -> bool:
    """Whether all are names that columns of ids often have."""
    return all(_USUAL_NAME.fullmatch(plain(name)) for name in names)


def _unnamed_header(
    sample: list[Row], rows: list[Row], full: list[Row], choice: Choice, header: bool | None
) -> Row | None:
    """The header of a table whose columns were chosen by position, if it has one."""
    full = [row for row in full if sum(map(bool, row.cells)) > 1] or full
    ends = list(positions(choice, full[0].cells).values())[:2]
    verdict = _is_header([row.cells for row in full], ends)
    if verdict is not False and full[1:] and usual_names(*(full[1].cells[end] for end in ends)):
        raise ValueError(
            f"Line {full[1].line}: {brief(full[1].cells)} looks like the header, under another "
            f"row. Pass skip={full[1].line - 1} if it is, or else choose the columns by name."
        )
    if verdict is None and header is None:
        raise ValueError(
            f"Line {full[0].line}: cannot tell whether {brief(full[0].cells)} is a header or a "
            "link. Pass header=True or header=False, or choose the columns by name."
        )
    if verdict or not header:
        return full[0] if verdict else None
    line, cells = sample[0]  # "#user,item" may be the header that was promised.
    if line < rows[0].line and len(cells) == len(full[0].cells):
        raise ValueError(f"Line {line}, {brief(cells)}, {COMMENT_OR_NOT}")
    return next((row for row in rows if sum(map(bool, row.cells)) > 1), rows[0])


def _is_header(rows: list[list[str]], ends: list[int]) -> bool | None:
    """Whether the first row is a header, or None if the signs are absent or disagree."""
    first, *rest = rows
    if usual_names(*(first[end] for end in ends)) or (first[2:] and usual_names(*first[1:3])):
        return True
    ids = {cells[end] for cells in rest for end in ends}
    header, link = False, any(first[end] in ids for end in ends)
    for position, cell in enumerate(first):
        shape, below = _shape(cell), {_shape(cells[position]) for cells in rest} - {""}
        # A word above numbers names them, and "u1" above "u2" is one more id.
        word = any(map(str.isalpha, shape)) and plain(cell) not in _NO_VALUE
        header |= word and below == {"0"}
        link |= "0" in shape and (shape in below or (shape == "0" and not rest))
    return None if header == link else header


def _shape(cell: str) -> str:
    """The cell with "0" for each run of digits, or just "0" for a number or a date."""
    return "0" if _NUMBER_OR_DATE.fullmatch(cell) else re.sub(r"\d+", "0", cell)


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that a trailing separator leaves."""
    return cells[: max(i for i, cell in enumerate(cells) if cell) + 1]
