"""Tells the separator and the header from a table's first rows, and asks where it cannot.

The sniffers of `csv` and DuckDB guess instead, and a wrong guess changes the links in silence.
"""

import re
from collections import Counter
from statistics import mode

from pyg_jp.tables.table import Choice, TextOptions, brief, plain, positions, usual_names

MARKS = ("#", "%")
COMMENT_OR_NOT = "may be a comment. Pass comments=True to skip such lines, or comments=False."

_SPACED_ROW = re.compile(r"(?!.*::)[^\s,;|]+\s+[^\s,;|]+(\s+[-+]?\d[\d.,]*)*\s*")
_NUMBER_OR_DATE = re.compile(r"[-+]?\.?\d[\d\s.,:/TZeE+-]*")
_NO_VALUE = {"na", "n/a", "nan", "null", "none", "inf", "-inf"}


def find_separator(top: str) -> str:
    """The one that cuts the most lines into the same number of cells."""
    top = re.sub(r'"[^"]*"|\B"[^"]*\Z', "x", top)  # Separators within quotes do not count.
    lines = [line.strip(" ") for line in top.split("\n") if line.strip()]
    lines = [line for line in lines if not line.startswith(MARKS)] or lines
    cuts = {sep: Counter(x.count(sep) for x in lines if sep in x) for sep in [*"\t;,|", "::"]}
    # Spaces also stand within cells and titles, so only lines like "1 2 0,5" speak for them.
    body = [line for line in lines[:1] if line[0].isdigit()] + lines[1:]
    cuts[" "] = Counter(len(line.split()) for line in body if _SPACED_ROW.fullmatch(line))
    even = {sep: max(n.values()) for sep, n in cuts.items() if 2 * n.total() >= len(lines) > 0}
    best = [sep for sep in even if even[sep] == max(even.values())] or [" "]
    # Tabs, "1::2::" and semicolons beside decimal commas are seldom found within cells.
    if "::" in best and re.match(r"\d+::|[\w-]+::[\w-]+(::|$)", lines[0]):
        return "::"
    decimal_commas = not any(re.search(r"\D,|,\D|,\d+,", line) for line in lines)
    if best[0] == "\t" or (best == [";", ","] and decimal_commas):
        return best[0]
    best = [sep for sep in best if lines and sep in lines[0]] or best
    if len(best) > 1:
        cures = " or ".join(f"{sep=}" for sep in best)
        raise ValueError(f"Cannot tell what separates cells in {brief(lines[0])}. Pass {cures}.")
    return best[0]


def find_header(
    sample: dict[int, list[str]], choice: Choice, options: TextOptions
) -> tuple[int, list, int]:
    """The header's line or 0, the columns' names or positions, and the usual number of cells."""
    marks = () if options.comments is False else MARKS
    rows = {line: row for line, row in sample.items() if not row[0].startswith(marks)}
    if not (rows := rows or {line: row for line, row in sample.items() if row[1:]}):
        raise ValueError("The table has no links: the file is empty, or holds only comments.")
    width = mode(map(len, reversed(rows.values())))  # In a tie, the title is the first.
    if width < 2:
        raise ValueError(f"{brief(rows[min(rows)][0])} is one column. Pass its sep, as in sep=':'.")
    full = {line: row for line, row in rows.items() if len(row) == width}
    head, lines = 0, [line for line, row in rows.items() if sum(map(bool, row)) > 1] or list(full)
    if wanted := {plain(column) for column in choice.values() if isinstance(column, str)}:
        if options.header is False:
            raise ValueError("With header=False, choose columns by position, such as src=0.")
        # Width breaks ties, as a title may quote the names.
        head = max(sample, key=lambda at: (len(wanted & set(map(plain, sample[at]))), at in full))
    elif options.header is not False:
        filled = {line: full[line] for line in lines if line in full} or full
        head = _unnamed_header(filled, choice, options)
    if options.header and not head:
        head = lines[0]
        if marked := [at for at in sample.keys() - rows if at < head and len(sample[at]) == width]:
            raise ValueError(f"Line {marked[0]} {COMMENT_OR_NOT}")  # Or else "#user,item".

    above, starts = [at for at in rows if at < min(full)], {_shape(x[0]) for x in full.values()}
    if above and not head and not any(_shape(rows[line][0]) in starts for line in above):
        raise ValueError(f"Line {above[0]} is no link. If it is a title, pass skip={above[-1]}.")
    # A trailing separator leaves empty cells, which are no columns.
    shown = [sample[head]] if head else full.values()
    count = max(i for row in shown for i, cell in enumerate(row, 1) if cell or i == 2)
    return head, sample[head][:count] if head else list(range(count)), width


def _unnamed_header(rows: dict[int, list[str]], choice: Choice, options: TextOptions) -> int:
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
    if names == link and options.header is None:
        raise ValueError(
            f"Line {line}: cannot tell whether {brief(first)} is a header or a link. Pass "
            "header=True or header=False, or choose the columns by name."
        )
    return line if names and not link else 0


def _shape(cell: str) -> str:
    """The cell with "0" for each run of digits, or just "0" for a number or a date."""
    return "0" if _NUMBER_OR_DATE.fullmatch(cell) else re.sub(r"\d+", "0", cell)
