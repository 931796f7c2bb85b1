"""Reads the chosen columns of a delimited text file.

The csv module defines the result and words the errors. Arrow's parser is many times faster, and
stands in wherever it must agree.
"""

import io
import re
from collections.abc import Iterator
from functools import reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pv

from pyg_jp.tables.layout import Layout, find_layout
from pyg_jp.tables.rows import SAMPLE, Row, commented, find_separator, split
from pyg_jp.tables.table import Choice, Table


def from_text(
    content: bytes,
    choice: Choice,
    *,
    sep: str | None,
    header: bool | None,
    skip: int,
    comments: bool | None,
    quotes: bool,
) -> Table:
    if content.startswith(b"%%MatrixMarket") and not skip:
        raise ValueError(
            "The first row of a Matrix Market file holds its size, and is no link. Pass skip=N, "
            "where N is the line of that row."
        )
    if sep is None and re.match(rb'\s*(\[\s*[\[{]|\{\s*")', content):
        raise ValueError("The file looks like JSON. Convert it to CSV, or else pass sep=','.")
    if hint := re.match(rb"sep=([\t -~])\n", content):  # Excel's way to name the separator.
        sep, skip = sep or hint[1].decode(), max(skip, 1)
    sep = (
        {r"\t": "\t", r"\s+": " "}.get(sep, sep) if sep else find_separator(content, comments, skip)
    )
    if len(sep) != 1 or not sep.isascii() or sep in '"\r\n\0':
        raise ValueError(f"sep={sep!r} must be one ASCII character, or sep=' ' for any whitespace.")

    def rows() -> Iterator[Row]:
        return split(content, sep, quotes, comments, skip)

    sample = list(islice(rows(), SAMPLE))
    if not sample:
        raise ValueError("The table has no links: the file is empty, or holds only comments.")
    layout = find_layout(sample, choice, sep, header, comments)

    def links() -> Iterator[Row]:
        return (row for row in rows() if row.line > layout.skip and layout.is_link(*row))

    columns = None
    if first := next(links(), None):
        columns = _read_fast(content, first, layout, quotes)
    if columns is None:
        columns = _read_plainly(links(), layout)
    named = {
        role: column.to_pandas().rename(layout.names and layout.names[position])
        for (role, position), column in zip(layout.positions.items(), columns, strict=True)
    }
    # Only a message needs a line number, so it is found again rather than kept for every row.
    return Table(named, lambda row: f"Line {next(islice(links(), row, None)).line}", sep)


def _read_plainly(links: Iterator[Row], layout: Layout) -> list[pa.ChunkedArray]:
    chunks: dict[int, list[pa.Array]] = {position: [] for position in layout.positions.values()}
    # Short batches die young, which spares the garbage collector.
    while batch := [row.cells for row in islice(links, 500)]:
        for position, column in chunks.items():
            column.append(pa.array([cells[position] for cells in batch], pa.large_string()))
    return [pa.chunked_array(column, pa.large_string()) for column in chunks.values()]


def _read_fast(
    content: bytes, first: Row, layout: Layout, quotes: bool
) -> list[pa.ChunkedArray] | None:
    """The columns from the link `first` on, or None if the text needs the plain reader."""
    body = content[sum(map(len, islice(io.BytesIO(content), first.line - 1))) :]
    quoted = quotes and b'"' in body
    if layout.sep == " ":
        body = body.replace(b"\t", b" ")
        while not quoted and b"  " in body:
            body = body.replace(b"  ", b" ")
        if not quoted:
            body = body.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
    if quoted and not _well_quoted(body, layout.sep):
        return None

    def on_ragged(row: pv.InvalidRow) -> str:
        comment = layout.comments is not False and commented(row.text) and "\n" not in row.text
        comment &= row.actual_columns < layout.width
        return "skip" if comment or not row.text.strip(layout.sep + " \t") else "error"

    width = layout.width if layout.sep == " " else len(first.cells)
    names = [str(position) for position in range(width)]
    try:
        table = pv.read_csv(
            pa.BufferReader(body),
            pv.ReadOptions(column_names=names, use_threads=False),
            pv.ParseOptions(
                delimiter=layout.sep,
                quote_char=quoted and '"',
                newlines_in_values=quoted,
                invalid_row_handler=on_ragged,
            ),
            pv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
    filled = [pc.not_equal(column, "") for column in columns]
    used = reduce(pc.or_, filled)

    # What `Layout.is_link` would skip or refuse is left to it.
    doubts = filled[layout.width :]
    if layout.sep == " ":
        doubts += [pc.and_not(used, cells) for cells in filled[: layout.width]]
    if layout.comments is not False:
        hashtags = layout.comments is None and layout.names and layout.sep != " "
        pattern = "^[#%]+( |$)" if hashtags else "^[#%]"
        doubts.append(pc.match_substring_regex(columns[0], pattern))
    if layout.names:
        doubts.append(reduce(pc.and_, map(pc.equal, columns, layout.names)))
    if any(pc.any(rows).as_py() for rows in doubts):
        return None
    chosen = [columns[position] for position in layout.positions.values()]
    return chosen if pc.all(used).as_py() else [column.filter(used) for column in chosen]


def _well_quoted(body: bytes, sep: str) -> bool:
    """Whether quotes wrap whole cells. Arrow lets a stray one swallow the rows after it."""
    end = rf"\x{ord(sep):02x}\n"
    padding = "" if sep == " " else " *"
    cell = rf'(?:"(?:[^"]|"")*"|{padding}(?:[^" {end}][^{end}]*)?)'
    pattern = rf"^{cell}(?:[{end}]{cell})*$"
    return pc.match_substring_regex(pa.scalar(body, pa.large_binary()), pattern).as_py()
