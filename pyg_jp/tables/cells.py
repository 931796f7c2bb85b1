"""Splits delimited text into cells with Arrow's parser."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import accumulate

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pv

from pyg_jp.tables.table import TEXT, QuoteError

MAX_COLUMNS = 10_000
QUOTED = r'"(?:[^"]|"")*"'


def replaced(text: str, pattern: str, replacement: str = "") -> str:
    """As `re.sub`, but in linear time on any input."""
    whole = pa.scalar(text, pa.large_string())
    return pc.replace_substring_regex(whole, pattern, replacement).as_py()


def well_quoted(text: str, sep: str) -> str:
    """`text` with quotes around whole cells only. Arrow lets a stray one swallow many rows."""
    end = re.escape(sep + "\n")
    padding = "" if sep == " " else " *"
    good_cells = rf'^(?:(?:{QUOTED}|{padding}(?:[^" {end}][^{end}]*)?)[{end}])*'
    last_quoted_line_end = text.find("\n", text.rfind('"'))
    if not replaced(text[: last_quoted_line_end + 1], good_cells):
        return text
    text = replaced(text, rf"{padding}({QUOTED}){padding}|([^{end}]+)", r"\1\2")
    rest = replaced(text, good_cells)
    if rest:
        line = 1 + text.count("\n") - rest.count("\n")
        raise QuoteError(f"Line {line} has a stray quote. Correct it, or pass quotes=False.")
    return text


def split(
    text: str, sep: str, quotes: bool, width: int, trust_quotes: bool = True
) -> Iterator[pd.DataFrame]:
    """The trimmed cells, indexed by line: a frame of the usual `width`, then one for each other."""
    mark = _delimiter(sep)
    other_widths: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: pv.InvalidRow) -> str:
        # Trailing separators would otherwise make a frame for each of their numbers.
        trailing = len(row.text) - len(row.text.rstrip(mark))
        spare = max(0, min(trailing, row.actual_columns - width)) if width > 1 else 0
        kept = row.text[: len(row.text) - spare]
        other_widths[row.actual_columns - spare][row.number - 1] = kept + "\n"
        return "skip"

    usual = _parse(text, sep, quotes, width, set_aside)
    aside = [number for rows in other_widths.values() for number in rows]
    lines: pd.Index = pd.RangeIndex(1, len(usual) + len(aside) + 1)
    if quotes and len(lines) < text.count("\n"):  # Some cells span lines.
        raw_rows = re.findall(rf'(?:(?<![^{re.escape(sep)}\n]){QUOTED}|[^"\n]+|")*+\n', text)
        heights = (row.count("\n") for row in raw_rows)
        lines = pd.Index(accumulate(heights, initial=1))[: len(lines)]
        if not trust_quotes:
            _refuse_swallowed_rows(dict(zip(lines, raw_rows, strict=False)), sep, width)
    yield usual.set_axis(lines.delete(aside) if aside else lines)
    for count, rows in other_widths.items():
        if count > MAX_COLUMNS:
            raise ValueError(f"Line {lines[min(rows)]} has over {MAX_COLUMNS:,} cells. Drop some.")
        part = _parse("".join(rows.values()), sep, quotes, count, set_aside)
        yield part.set_axis(lines[list(rows)])


def _refuse_swallowed_rows(rows: dict[int, str], sep: str, width: int) -> None:
    """One id that begins with a quote and a later one that ends in one make a valid cell."""
    tall = {line: row for line, row in rows.items() if row.count("\n") > 1}
    suspects = [
        line
        for line, row in tall.items()
        if all(part.count(sep) == width - 1 for part in row.split("\n") if part)
    ]
    # Among many cells of prose, some have as many commas by chance. Prose has no tabs.
    if suspects and (sep == "\t" or len(suspects) == len(tall)):
        raise QuoteError(
            f"Line {suspects[0]} opens a quote that takes in the rows below it. Pass quotes=False "
            "if quotes are ordinary characters, or quotes=True if the cell does span lines."
        )


def _delimiter(sep: str) -> str:
    """Arrow takes one character."""
    return sep if len(sep) == 1 else "\x1f"


def _parse(
    text: str, sep: str, quotes: bool, width: int, on_other_width: Callable[[pv.InvalidRow], str]
) -> pd.DataFrame:
    mark = _delimiter(sep)
    names = [str(position) for position in range(width)]
    try:
        blocks = pv.open_csv(
            pa.BufferReader(text.replace(sep, mark).encode()),
            pv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 23),
            pv.ParseOptions(
                delimiter=mark,
                quote_char='"' if quotes else False,
                newlines_in_values=quotes,
                ignore_empty_lines=False,
                invalid_row_handler=on_other_width,
            ),
            pv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
        # Block by block, so that the cells are never held twice.
        columns = pa.Table.from_batches(map(_trimmed, blocks), blocks.schema).columns
    except pa.ArrowInvalid as error:
        raise ValueError("A quoted cell has millions of characters. Shorten it.") from error
    if mark != sep:
        columns = [pc.replace_substring(column, mark, sep) for column in columns]
    return pa.table(columns, names).to_pandas(types_mapper=lambda _: TEXT)


def _trimmed(block: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch([pc.utf8_trim_whitespace(one) for one in block], block.schema.names)
