"""Tells the separator and the header from a table's first rows, and asks where it cannot.

The sniffers of `csv` and DuckDB guess instead, and a wrong guess changes the links in silence.
"""

import re
from collections import Counter
from statistics import mode

from pyg_jp.tables.table import (
    Choice,
    LayoutError,
    TextOptions,
    brief,
    plain,
    positions,
    usual_names,
)

#: The cells of some rows, by line.
Rows = dict[int, list[str]]

COMMENT_MARKS = ("#", "%")
COMMENT_CURE = "Pass comments=True to skip such lines, or comments=False."

_SPACED_ROW = re.compile(r"(?!.*::)[^\s,;|]+\s+[^\s,;|]+(\s+[-+]?\d[\d.,]*)*\s*")
_NUMBER_OR_DATE = re.compile(r"[-+]?\.?\d[\d\s.,:/TZeE+-]*")
_NO_VALUE = {"na", "n/a", "nan", "null", "none", "inf", "-inf"}


def find_separator(top: str) -> str:
    """The one that cuts the most lines into the same number of cells."""
    top = re.sub(r'"[^"]*"|\B"[^"]*\Z', "x", top)  # Separators within quotes do not count.
    lines = [line.strip(" ") for line in top.split("\n") if line.strip()]
    lines = [line for line in lines if not line.startswith(COMMENT_MARKS)] or lines
    if not lines:
        return " "
    best = _most_regular_separators(lines)
    # Tabs, "1::2::" and semicolons beside decimal commas are seldom found within cells.
    if "::" in best and re.match(r"\d+::|[\w-]+::[\w-]+(::|$)", lines[0]):
        return "::"
    decimal_commas = not any(re.search(r"\D,|,\D|,\d+,", line) for line in lines)
    if best[0] == "\t" or (best == [";", ","] and decimal_commas):
        return best[0]
    best = [sep for sep in best if sep in lines[0]] or best
    if len(best) > 1:
        cures = " or ".join(f"{sep=}" for sep in best)
        raise LayoutError(
            f"Cannot tell what separates cells in {brief(lines[0])}.", f"Pass {cures}."
        )
    return best[0]


def _most_regular_separators(lines: list[str]) -> list[str]:
    widths = {
        sep: Counter(line.count(sep) for line in lines if sep in line)
        for sep in ["\t", ";", ",", "|", "::"]
    }
    # Spaces also stand within cells and titles, so only lines like "1 2 0,5" speak for them.
    body = lines if lines[0][0].isdigit() else lines[1:]
    widths[" "] = Counter(len(line.split()) for line in body if _SPACED_ROW.fullmatch(line))
    votes = {sep: max(n.values()) for sep, n in widths.items() if 2 * n.total() >= len(lines)}
    return [sep for sep in votes if votes[sep] == max(votes.values())] or [" "]


def find_header(sample: Rows, choice: Choice, options: TextOptions) -> tuple[int, list, int]:
    """The header's line or 0, the columns' names or positions, and the usual number of cells."""
    marks = () if options.comments is False else COMMENT_MARKS
    rows = {line: row for line, row in sample.items() if not row[0].startswith(marks)}
    rows = rows or {line: row for line, row in sample.items() if len(row) > 1}
    if not rows:
        what = "links" if "src" in choice else "rows"
        raise ValueError(f"The table has no {what}: the file is empty, or holds only comments.")
    width = mode(map(len, reversed(rows.values())))  # In a tie, the title is the first.
    if width < 2:
        first = brief(rows[min(rows)][0])
        raise LayoutError(f"{first} is one column.", "Pass its sep, as in sep=':'.")
    full = {line: row for line, row in rows.items() if len(row) == width}
    # A spreadsheet pads a title with empty cells.
    filled = [line for line, row in rows.items() if sum(map(bool, row)) > 1] or list(full)
    body = {line: full[line] for line in filled if line in full} or full

    head = 0
    wanted = {plain(column) for column in choice.values() if isinstance(column, str)}
    if wanted and options.header is False:
        raise ValueError("With header=False, choose columns by position, such as src=0.")
    if wanted:
        # Width breaks ties, as a title may quote the names.
        head = max(sample, key=lambda at: (len(wanted & set(map(plain, sample[at]))), at in full))
    elif options.header is not False:
        head = _header_by_content(body, choice, options)
    if options.header and not head:
        head = filled[0]
        for line, row in sample.items():
            if line < head and line not in rows and len(row) == width:  # As "#user,item" is.
                raise LayoutError(f"Line {line} may be a comment.", COMMENT_CURE)

    if head:
        return head, sample[head][: _used_width([sample[head]])], width
    _refuse_title(rows, body)
    return 0, list(range(_used_width(list(full.values())))), width


def names_numbers(first: list[str], rest: list[list[str]]) -> bool:
    """Whether the first row has a word above a column of numbers."""
    return any(
        _shapes_below(rest, position) == {"0"}
        and any(map(str.isalpha, _shape(cell)))
        and plain(cell) not in _NO_VALUE
        for position, cell in enumerate(first)
    )


def _header_by_content(rows: Rows, choice: Choice, options: TextOptions) -> int:
    """The line of the header, or 0, if the columns were chosen by position."""
    line = min(rows)
    first, *rest = rows.values()
    ends = list(positions(choice, first).values())[:2]
    if usual_names(*(first[end] for end in ends)) or (first[2:] and usual_names(*first[1:3])):
        return line
    is_header = names_numbers(first, rest)
    is_link = _resembles(first, rest, ends)
    if (is_header or not is_link) and rest and usual_names(*(rest[0][end] for end in ends)):
        raise LayoutError(
            f"Line {line} may be a title above the header.", f"If so, pass skip={line}."
        )
    if is_header == is_link and options.header is None:
        raise LayoutError(
            f"Line {line}: cannot tell whether {brief(first)} is a header or a link.",
            "Pass header=True or header=False, or choose the columns by name.",
        )
    return line if is_header and not is_link else 0


def _resembles(first: list[str], rest: list[list[str]], ends: list[int]) -> bool:
    """Whether the first row has an id of the others, or a cell like theirs: "u1" above "u2"."""
    ids = {row[end] for row in rest for end in ends}
    if any(first[end] in ids for end in ends):
        return True
    shapes = [_shape(cell) for cell in first]
    if not rest:
        return "0" in shapes
    return any("0" in shape and shape in _shapes_below(rest, at) for at, shape in enumerate(shapes))


def _refuse_title(rows: Rows, body: Rows) -> None:
    """Without a header, nothing tells a title from a faulty link."""
    above = [line for line in rows if line < min(body)]
    usual_starts = {_shape(row[0]) for row in body.values()} | {""}
    if above and not any(_shape(rows[line][0]) in usual_starts for line in above):
        raise LayoutError(
            f"Line {above[0]} is no link.", f"If it is a title, pass skip={above[-1]}."
        )


def _used_width(rows: list[list[str]]) -> int:
    """A trailing separator leaves empty cells, which are no columns."""
    return max(count for row in rows for count, cell in enumerate(row, 1) if cell or count == 2)


def _shapes_below(rows: list[list[str]], position: int) -> set[str]:
    return {_shape(row[position]) for row in rows} - {""}


def _shape(cell: str) -> str:
    """The cell with "0" for each run of digits, or just "0" for a number or a date."""
    return "0" if _NUMBER_OR_DATE.fullmatch(cell) else re.sub(r"\d+", "0", cell)
