"""Tells the separator and the header from a table's first rows, and asks where it cannot."""

import re
from collections import Counter
from statistics import mode

from pyg_jp.tables.table import Choice, TextOptions, brief, plain, positions, usual_names, warn

# Comments begin with a mark, as some ids do. Ids seldom have a space after it.
MARKS, COMMENT = ("#", "%"), "[#%]+(?: |$)"
COMMENT_OR_NOT = "may be a comment. Pass comments=True to skip such lines, or comments=False."

_SPACED_ROW = re.compile(r"[^\s,;|]+\s+[^\s,;|]+(\s+[-+]?\d[\d.,]*)*\s*")
_NUMBER_OR_DATE = re.compile(r"[-+]?\.?\d[\d\s.,:/TZeE+-]*")
_NO_VALUE = {"na", "n/a", "nan", "null", "none", "inf", "-inf"}


def find_separator(top: str) -> str:
    """The one that splits the lines most evenly. Libraries guess where this must ask."""
    top = re.sub(r'"[^"]*"|\B"[^"]*\Z', "x", top)  # Separators within quotes do not count.
    lines = [line.strip(" ") for line in top.split("\n") if line.strip()]
    lines = [line for line in lines if not line.startswith(MARKS)] or lines

    def evenness(sep: str) -> int:
        counts = Counter(line.count(sep) for line in lines if sep in line)
        return max(counts.values()) if 2 * counts.total() >= len(lines) > 0 else 0

    if 2 * sum(bool(re.match(r"\d+::|[\w-]+::[\w-]+(::|$)", line)) for line in lines) > len(lines):
        return "::"
    if not (most := max(map(evenness, "\t;,|"))):
        return " "
    best = [sep for sep in "\t;,|" if evenness(sep) == most]
    decimal_commas = not any(re.search(r"\D,|,\D|,\d+,", line) for line in lines)
    if best[0] == "\t" or (best == [";", ","] and decimal_commas):
        best = best[:1]
    # Tabs or decimal commas also turn up in lists that spaces separate.
    body = lines if lines[0][0].isdigit() else lines[1:]  # Words on top may be a title.
    spaced = all(map(_SPACED_ROW.fullmatch, body)) and any(re.match(r"\S+ +\S", x) for x in body)
    if spaced and len({len(line.split()) for line in lines}) == 1:
        best = [*best, " "] if most == len(lines) else [" "]
    if len(best) > 1:
        cures = " or ".join(f"{sep=}" for sep in best)
        raise ValueError(f"Cannot tell what separates cells in {brief(lines[0])}. Pass {cures}.")
    return best[0]


def find_header(
    sample: dict[int, list[str]], choice: Choice, options: TextOptions
) -> tuple[int, int]:
    """The line of the header, or 0 if there is none, and the usual number of cells in a row."""
    unmarked = {line: row for line, row in sample.items() if not row[0].startswith(MARKS)}
    rows = sample if options.comments is False or not unmarked else unmarked
    width = mode(map(len, reversed(rows.values())))  # In a tie, the title is the first.
    if width < 2:
        raise ValueError(f"{brief(rows[min(rows)][0])} is one column. Pass its sep, as in sep=':'.")
    full = [line for line, row in rows.items() if len(row) == width]
    if wanted := {plain(column) for column in choice.values() if isinstance(column, str)}:
        if options.header is False:
            raise ValueError("With header=False, choose columns by position, such as src=0.")
        # Width breaks ties, as a title may quote the names.
        head = max(sample, key=lambda at: (len(wanted & set(map(plain, sample[at]))), at in full))
    elif options.header is False:
        head = 0
    else:
        lines = [line for line, row in rows.items() if sum(map(bool, row)) > 1] or full
        fitting = {line: rows[line] for line in [at for at in lines if at in full] or full}
        head = _unnamed_header(fitting, choice, options.header)
        if not head and options.header:
            head, top = lines[0], min(sample)
            if top not in rows and len(sample[top]) == width:  # It may be "#user,item".
                raise ValueError(f"Line {top}, {brief(sample[top])}, {COMMENT_OR_NOT}")

    above = [line for line in rows if line < (head or full[0])]
    if head and (lost := [line for line in above if line in full and all(rows[line])]):
        warn(f"Line {lost[0]}, {brief(rows[lost[0]])}, is above the header: taken for a title.")
    starts = {_shape(rows[line][0]) for line in full}
    if above and not head and not any(_shape(rows[line][0]) in starts for line in above):
        raise ValueError(f"Line {above[0]} is no link. If it is a title, pass skip={above[-1]}.")
    return head, width


def _unnamed_header(rows: dict[int, list[str]], choice: Choice, header: bool | None) -> int:
    """The line of the header, or 0, if the columns were chosen by position."""
    (line, first), *rest = rows.items()
    ends = list(positions(choice, first).values())[:2]
    if usual_names(*(first[end] for end in ends)) or (first[2:] and usual_names(*first[1:3])):
        return line
    names, link = False, any(row[a] == first[b] for _, row in rest for a in ends for b in ends)
    for position, cell in enumerate(first):
        shape, below = _shape(cell), {_shape(row[position]) for _, row in rest} - {""}
        # A word above numbers names them, and "u1" above "u2" is one more id.
        names |= below == {"0"} and any(map(str.isalpha, shape)) and plain(cell) not in _NO_VALUE
        link |= "0" in shape and (shape in below or (shape == "0" and not rest))
    if (names or not link) and rest and usual_names(*(rest[0][1][end] for end in ends)):
        raise ValueError(f"Line {line} may be a title above the header. If so, pass skip={line}.")
    if names == link and header is None:
        raise ValueError(
            f"Line {line}: cannot tell whether {brief(first)} is a header or a link. Pass "
            "header=True or header=False, or choose the columns by name."
        )
    return line if names and not link else 0


def _shape(cell: str) -> str:
    """The cell with "0" for each run of digits, or just "0" for a number or a date."""
    return "0" if _NUMBER_OR_DATE.fullmatch(cell) else re.sub(r"\d+", "0", cell)
