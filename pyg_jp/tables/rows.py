"""From a file's bytes to rows of cells: compression, encoding and the separator."""

import csv
import gzip
import io
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from pyg_jp.tables.table import brief

MAX_BYTES = 8 << 30
MAX_LINE = 1_000_000
MAX_COLUMNS = 10_000
# Edge lists shrink 3 to 20 times under gzip. Small files may shrink as they like.
MAX_EXPANSION, SMALL = 200, 128 << 20
# The rows that the separator and the header are told from.
SAMPLE = 100

_MARKS = ("#", "%")
_COMMENT = re.compile(r" *[#%]+( |$)")
_SPACED_ROW = re.compile(r"[^\s,;|]+\s+[^\s,;|]+(\s+[-+]?\d[\d.,]*)*")


class Row(NamedTuple):
    line: int
    cells: list[str]


def load(file: io.BufferedReader, encoding: str) -> bytes:
    """The file's text as UTF-8, with plain line ends and without a byte-order mark."""
    size, zipped = os.fstat(file.fileno()).st_size, file.peek(2).startswith(b"\x1f\x8b")
    limit = min(MAX_BYTES, max(SMALL, MAX_EXPANSION * size)) if zipped else MAX_BYTES
    cure = "If it is text, name its encoding, such as encoding='cp1252' or encoding='utf-16'."
    content = io.BytesIO()
    try:
        with io.TextIOWrapper(gzip.open(file) if zipped else file, encoding) as text:
            while max(size, content.tell()) <= limit and (chunk := text.read(MAX_LINE)):
                if "\0" in chunk:
                    raise ValueError(f"The file holds NUL characters, unlike a text table. {cure}")
                if len(chunk) == MAX_LINE and "\n" not in chunk:
                    raise ValueError(
                        f"A line has over {MAX_LINE:,} characters. Put one link on each."
                    )
                content.write((chunk if content.tell() else chunk.lstrip("\ufeff")).encode())
    except UnicodeError as error:
        raise ValueError(f"The file is neither {encoding} text nor Parquet. {cure}") from error
    except LookupError as error:
        raise ValueError(f"encoding={encoding!r} is not a known text encoding.") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"The gzip file is damaged ({error}). Get a new copy.") from error
    if max(size, content.tell()) > limit:
        cure = "Unpack it first" if limit < MAX_BYTES else "Split it, or convert it to Parquet"
        raise ValueError(f"The file holds more than {limit >> 20:,} MiB of text. {cure}.")
    return content.getvalue()


def marked(text: str) -> bool:
    """Whether `text` begins as a comment does, and as some ids do."""
    return text.lstrip(" ").startswith(_MARKS)


def commented(text: str) -> bool:
    """Whether `text` has a space after its mark, as comments have and ids seldom do."""
    return _COMMENT.match(text) is not None


def split(
    content: bytes, sep: str, quotes: bool, comments: bool | None, skip: int = 0
) -> Iterator[Row]:
    """The rows after line `skip`, trimmed, without those that are plainly empty or comments."""
    # The csv module forgives spaces before a quoted cell, but not after it.
    padding = re.compile(rf'(?<!")" +(?={re.escape(sep)}|$)')
    done, above = skip, True

    def lines() -> Iterator[str]:
        for number, line in enumerate(islice(_lines(content), skip, None), skip + 1):
            if sep == " ":
                line = line.replace("\t", " ")
            # Comments go before parsing, since their quotes need not match.
            if number == done + 1 and comments is not False and marked(line):  # noqa: SIM102
                if comments or ((above or sep == " ") and commented(line)):
                    line = ""
            yield padding.sub('"', line) if quotes and sep != " " and '" ' in line else line

    quote = '"' if quotes else None
    reader = csv.reader(lines(), delimiter=sep, quotechar=quote, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            line, done = done + 1, skip + reader.line_num
            if len(cells) > MAX_COLUMNS:
                raise ValueError(f"Line {line} has more than {MAX_COLUMNS:,} cells. Drop some.")
            cells = [cell.strip() for cell in cells]
            if any(cells):
                above = False
                yield Row(line, cells)
    except csv.Error as error:
        cause = repr(str(error))[1:-1]
        raise ValueError(
            f"Line {done + 1} has a stray quote or an overlong cell ({cause}). Correct it, or "
            "pass quotes=False if quotes are ordinary characters in this file."
        ) from error


def find_separator(content: bytes, comments: bool | None, skip: int) -> str:
    """The separator that splits the first lines most evenly, where " " is any whitespace."""
    lines = (line.strip(" \n") for line in islice(_lines(content), skip, None) if line.strip())
    if comments is not False:
        lines = (line for line in lines if not (marked(line) if comments else commented(line)))
    # Separators within quotes do not count.
    sample = [re.sub(r'"[^"]*"', "x", line) for line in islice(lines, SAMPLE)]
    sample = [line for line in sample if not marked(line)] or sample

    def evenness(sep: str) -> int:
        counts = [line.count(sep) for line in sample if sep in line]
        return counts.count(commonest(counts)) if 2 * len(counts) >= len(sample) > 0 else 0

    scores = {sep: evenness(sep) for sep in "\t;,|"}
    top = max(scores.values())
    best = [sep for sep, score in scores.items() if score == top]
    if top == 0:
        return " "
    if best[0] == "\t":
        best = ["\t"]
    elif best == [";", ","] and not any(re.search(r"\D,|,\D|,\d+,", line) for line in sample):
        best = [";"]  # The commas are decimal marks.

    # Tabs or decimal commas also turn up in lists that spaces separate.
    body = sample if sample[0][0].isdigit() else sample[1:]  # Words on top may be a title.
    if (
        all(_SPACED_ROW.fullmatch(line.strip()) for line in body)
        and any(re.match(r"\S+ +\S", line) for line in body)
        and len({len(line.split()) for line in sample}) == 1
    ):
        best = [*best, " "] if top == len(sample) else [" "]
    if len(best) > 1:
        options = " or ".join(f"sep={sep!r}" for sep in best)
        raise ValueError(f"Cannot tell what separates cells in {brief(sample[0])}. Pass {options}.")
    return best[0]


def commonest(values: Iterable[int]) -> int:
    """The most frequent value, and of several the latest to appear, as titles come first."""
    counts = Counter(values)
    return max(reversed(counts), key=counts.__getitem__)


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8")
