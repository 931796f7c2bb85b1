"""Tells titles, headers and comments from links, and asks where it cannot."""

import re
import warnings
from dataclasses import dataclass

from pyg_jp.tables.rows import Row, commented, commonest, marked
from pyg_jp.tables.table import Choice, brief, plain, positions

_USUAL_NAME = re.compile(
    r"(src|dst|source|target|destination|from|to|head|tail|node|user|item|customer|product|movie"
    r"|artist|track|song|book)[ _.-]?(node)?[ _.-]?(id|name)?"
)
_NUMBER_OR_DATE = re.compile(r"[-+]?\.?\d[\d\s.,:/TZeE+-]*")
_NO_VALUE = {"na", "n/a", "nan", "null", "none", "inf", "-inf"}


@dataclass(frozen=True)
class Layout:
    """The shape of a text table whose links begin after line `skip`."""

    skip: int
    width: int
    names: list[str] | None
    positions: dict[str, int]
    sep: str
    comments: bool | None

    def is_link(self, line: int, cells: list[str]) -> bool:
        """True for a link and False for a comment. Any other row is an error."""
        fits = len(cells) == self.width or (
            len(cells) > self.width and not any(cells[self.width :])
        )
        if self.comments is None and marked(cells[0]):
            # Under a header, "#python,u1" is a hashtag. Elsewhere it may be a link switched off.
            hashtag = self.names and self.sep != " " and not commented(cells[0])
            if not fits and not hashtag:
                return False
            if not fits or not hashtag:
                raise _comment_or_not(line, cells)
        if not fits:
            raise ValueError(
                f"Line {line}: expected {self.width} cells, found {len(cells)} in {brief(cells)} "
                f"with sep={self.sep!r}. Fill in what is missing, quote cells that hold the "
                f"separator, or pass another one. For a title, pass skip={line}."
            )
        if self.names and cells[0] == self.names[0] and cells[: self.width] == self.names:
            raise ValueError(f"Line {line} repeats the header {brief(self.names)}. Delete it.")
        return True


def find_layout(
    sample: list[Row], choice: Choice, sep: str, header: bool | None, comments: bool | None
) -> Layout:
    """The layout of the table that begins with the rows in `sample`."""
    rows = [row for row in sample if comments is False or not marked(row.cells[0])] or sample
    width = commonest(len(row.cells) for row in rows)
    if width < 2:
        raise ValueError(
            f"Line {rows[0].line}: {brief(rows[0].cells[0])} is one column, and a link needs two. "
            "Name the separator, such as sep=':'."
        )
    if any(isinstance(column, str) for column in choice.values()):
        if header is False:
            raise ValueError("With header=False, choose columns by position, such as src=0.")
        head: Row | None = _named_header(sample, choice, width)
    else:
        head = None if header is False else _unnamed_header(sample, rows, choice, width, header)

    if head is None:
        full = [row.cells for row in rows if len(row.cells) == width]
        found = positions(choice, full[0])
        width = max(1 + max(found.values()), *(len(_trimmed(cells)) for cells in full))
        return Layout(sample[0].line - 1, width, None, found, sep, comments)

    names = _trimmed(head.cells)
    found = positions(choice, names)
    for role in ("src", "dst"):
        if not names[found[role]]:
            raise ValueError(
                f"Line {head.line}: {role}={choice[role]!r} has no name in the header "
                f"{brief(names)}. Choose another column, or pass skip={head.line} for a title."
            )
    for line, cells in rows:
        if line < head.line and sep != " " and len(cells) == width and all(cells):
            message = f"Line {line}, {brief(cells)}, is above the header and was taken for a title."
            warnings.warn(message, stacklevel=4)
    return Layout(head.line, len(names), names, found, sep, comments)


def _named_header(sample: list[Row], choice: Choice, width: int) -> Row:
    """The row with most of the chosen names. Width breaks ties, as a title may quote them."""
    wanted = {plain(column) for column in choice.values() if isinstance(column, str)}
    return max(
        sample,
        key=lambda row: (len(wanted & set(map(plain, row.cells))), len(row.cells) == width),
    )


def _unnamed_header(
    sample: list[Row], rows: list[Row], choice: Choice, width: int, header: bool | None
) -> Row | None:
    """The header of a table whose columns were chosen by position, if it has one."""
    rows = [row for row in rows if sum(map(bool, row.cells)) > 1] or rows
    full = [row for row in rows if len(row.cells) == width] or rows
    found = positions(choice, full[0].cells)
    ends = [found["src"], found["dst"]]
    verdict = _is_header([row.cells for row in full], ends)
    if verdict is not False and len(full) > 1 and _usual_names(full[1].cells, ends):
        raise ValueError(
            f"Line {full[1].line}: {brief(full[1].cells)} looks like the header, under another "
            f"row. Pass skip={full[1].line - 1} if it is, or else choose the columns by name."
        )
    if verdict is None and header is None:
        raise ValueError(
            f"Line {full[0].line}: cannot tell whether {brief(full[0].cells)} is a header or a "
            "link. Pass header=True or header=False, or choose the columns by name."
        )
    if verdict:
        return full[0]
    top = sample[0]  # "#user,item" may be the header that was promised.
    if header and top.line < rows[0].line and len(top.cells) == width and marked(top.cells[0]):
        raise _comment_or_not(*top)
    return rows[0] if header else None


def _comment_or_not(line: int, cells: list[str]) -> ValueError:
    return ValueError(
        f"Line {line}: cannot tell whether {brief(cells)} is a comment. Pass comments=True to "
        "skip lines that begin with # or %, or comments=False to read them."
    )


def _is_header(rows: list[list[str]], ends: list[int]) -> bool | None:
    """Whether the first row is a header, or None if the signs are absent or disagree."""
    first, *rest = rows
    if _usual_names(first, ends):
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


def _usual_names(cells: list[str], ends: list[int]) -> bool:
    return all(_USUAL_NAME.fullmatch(plain(cells[end])) for end in ends)


def _shape(cell: str) -> str:
    """The cell with "0" for each run of digits, or just "0" for a number or a date."""
    return "0" if _NUMBER_OR_DATE.fullmatch(cell) else re.sub(r"\d+", "0", cell)


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that a trailing separator leaves."""
    return cells[: max(i for i, cell in enumerate(cells) if cell) + 1]
