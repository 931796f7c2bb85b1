"""Finds the separator, and brings text into the one form that the parser takes.

Skipped lines and comments become empty lines, so that the others keep their numbers.
"""

import re
from collections import Counter
from dataclasses import dataclass

from pyg_jp.tables.cells import reduced, well_quoted
from pyg_jp.tables.table import brief

MAX_LINE = 1_000_000

# Comments begin with a mark, as some ids do. Ids seldom have a space after it.
MARK, COMMENT = "[#%]", "[#%]+(?: |$)"
# Stands in for a separator of several characters.
UNIT = "\x1f"


@dataclass(frozen=True)
class TextOptions:
    """The arguments of `read_edges` that describe a text file."""

    sep: str | None = None
    header: bool | None = None
    skip: int = 0
    comments: bool | None = None
    quotes: bool = True
    encoding: str = "utf-8"


def regular(text: str, options: TextOptions) -> tuple[str, str, bool]:
    """The text, its separator, and whether it has quoted cells."""
    start = 0
    while start < len(text) - MAX_LINE:
        if not (start := text.rfind("\n", start, start + MAX_LINE + 1) + 1):
            raise ValueError(f"A line has over {MAX_LINE:,} characters. Put one link on each.")
    sep, skip = options.sep, options.skip
    if not skip and (banner := re.match(r"%%MatrixMarket.*\n(%.*\n|\n)*+", text)):
        line = banner[0].count("\n") + 1
        raise ValueError(f"Line {line} holds the size of a Matrix Market file. Pass skip={line}.")
    if hint := re.match(r"sep=([\t -~])\n", text):  # Excel's way to name the separator.
        sep, skip = sep or hint[1], max(skip, 1)
    # Comments go before parsing, since their quotes need not match.
    notes = "" if options.comments is False else rf"(?:\s*+{COMMENT}.*\n)*+"
    if (above := re.match(rf"(?m)(?:.*\n){{0,{skip}}}+{notes}", text)) and above[0]:
        text = "\n" * above[0].count("\n") + text[above.end() :]
    quotes = options.quotes and '"' in text
    if options.comments:
        text = reduced(text, f"^ *{MARK}.*()", quotes)

    sep = {r"\t": "\t", r"\s+": " "}.get(sep, sep) if sep else _separator(top(text))
    if not sep.isascii() or set(sep) & set('"\r\n\0'):
        raise ValueError(f"{sep=} must be ASCII without quotes, or sep=' ' for any whitespace.")
    if sep == " ":
        notes = f"^ *{COMMENT}.*|" if options.comments is None else ""
        text = reduced(text.replace("\t", " "), f"(?:{notes}^ +| +$| +( ))", quotes)
    elif len(sep) > 1:
        text = text.replace(sep, UNIT)
    if quotes:
        text = well_quoted(text, sep if len(sep) == 1 else UNIT)
    return text, sep, quotes


def top(text: str) -> str:
    """The first 100 rows and the comments among them, which tell separator and header."""
    rows = re.match(rf"(?:(?:\s*+{MARK}.*\n){{0,1000}}+\s*+.*\n){{0,100}}", text)
    return rows[0] if rows and rows[0] else "\n"


def _separator(text: str) -> str:
    """The one that splits the lines most evenly. Libraries guess where this must ask."""
    lines = [line.strip(" ") for line in re.sub(r'"[^"]*"', "x", text).split("\n") if line.strip()]
    lines = [line for line in lines if not re.match(MARK, line)] or lines

    def evenness(sep: str) -> int:
        counts = Counter(line.count(sep) for line in lines if sep in line)
        return max(counts.values()) if 2 * counts.total() >= len(lines) > 0 else 0

    if 2 * sum(bool(re.match(r"\d+::|[\w-]+::[\w-]+(::|$)", line)) for line in lines) > len(lines):
        return "::"
    most = max(map(evenness, "\t;,|"))
    best = [sep for sep in "\t;,|" if evenness(sep) == most]
    if most == 0:
        return " "
    decimal_commas = not any(re.search(r"\D,|,\D|,\d+,", line) for line in lines)
    if best[0] == "\t" or (best == [";", ","] and decimal_commas):
        best = best[:1]
    # Tabs or decimal commas also turn up in lists that spaces separate.
    body = lines if lines[0][0].isdigit() else lines[1:]  # Words on top may be a title.
    if (
        all(re.fullmatch(r"[^\s,;|]+\s+[^\s,;|]+(\s+[-+]?\d[\d.,]*)*\s*", line) for line in body)
        and any(re.match(r"\S+ +\S", line) for line in body)
        and len({len(line.split()) for line in lines}) == 1
    ):
        best = [*best, " "] if most == len(lines) else [" "]
    if len(best) > 1:
        cures = " or ".join(f"{sep=}" for sep in best)
        raise ValueError(f"Cannot tell what separates cells in {brief(lines[0])}. Pass {cures}.")
    return best[0]
