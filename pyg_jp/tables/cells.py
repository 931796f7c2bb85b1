"""Splits delimited text into cells with Arrow's parser."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pv

from pyg_jp.tables.table import TEXT

MAX_COLUMNS = 10_000
QUOTED = r'"(?:[^"]|"")*"'


def replaced(text: str, pattern: str, replacement: str = "") -> str:
    """As `re.sub`, but in linear time on any input."""
    whole = pa.scalar(text, pa.large_string())
    return pc.replace_substring_regex(whole, pattern, replacement).as_py()


def well_quoted(text: str, sep: str) -> str:
    """`text` with quotes around whole cells only. Arrow lets a stray one swallow many rows."""
    end, pad = re.escape(sep + "\n"), "" if sep == " " else " *"
    cells = rf'^(?:(?:{QUOTED}|{pad}(?:[^" {end}][^{end}]*)?)[{end}])*'
    if replaced(text[: text.find("\n", text.rfind('"')) + 1], cells):
        text = replaced(text, rf"{pad}({QUOTED}){pad}|([^{end}]+)", r"\1\2")
        if rest := replaced(text, cells):
            line = 1 + text.count("\n") - rest.count("\n")
            raise ValueError(f"Line {line} has a stray quote. Correct it, or pass quotes=False.")
    return text


def split(text: str, sep: str, quotes: bool, width: int) -> Iterator[pd.DataFrame]:
    """The trimmed cells, indexed by line: a frame of the usual `width`, then one for each other."""
    mark = sep if len(sep) == 1 else "\x1f"  # Arrow takes one character.
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: pv.InvalidRow) -> str:
        # Trailing separators would otherwise make a frame for each of their numbers.
        trailing = len(row.text) - len(row.text.rstrip(mark))
        spare = max(0, min(trailing, row.actual_columns - width)) if width > 1 else 0
        others[row.actual_columns - spare][row.number - 1] = row.text[: -spare or None] + "\n"
        return "skip"

    def parse(text: str, width: int) -> pd.DataFrame:
        names = [str(position) for position in range(width)]
        blocks = pv.open_csv(
            pa.BufferReader(text.replace(sep, mark).encode()),
            pv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 23),
            pv.ParseOptions(
                delimiter=mark,
                quote_char=quotes and '"',
                newlines_in_values=quotes,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
        # Block by block, so that the cells are never held twice.
        trimmed = (pa.record_batch(list(map(pc.utf8_trim_whitespace, b)), names) for b in blocks)
        columns = pa.Table.from_batches(trimmed, blocks.schema).columns
        if mark != sep:
            columns = [pc.replace_substring(column, mark, sep) for column in columns]
        return pa.table(columns, names).to_pandas(types_mapper=lambda _: TEXT)

    try:
        usual = parse(text, width)
    except pa.ArrowInvalid as error:
        raise ValueError("A quoted cell has millions of characters. Shorten it.") from error
    aside = [number for rows in others.values() for number in rows]
    lines: pd.Index = pd.RangeIndex(1, len(usual) + len(aside) + 1)
    if quotes and len(lines) < text.count("\n"):  # Some cells span lines.
        row = rf'(?:(?<![^{re.escape(sep)}\n]){QUOTED}|[^"\n]+|")*+\n'
        heights = (one.count("\n") for one in re.findall(row, text))
        lines = pd.Index(accumulate(heights, initial=1))[: len(lines)]
    yield usual.set_axis(lines.delete(aside) if aside else lines)
    for count, rows in others.items():
        if count > MAX_COLUMNS:
            raise ValueError(f"Line {lines[min(rows)]} has over {MAX_COLUMNS:,} cells. Drop some.")
        yield parse("".join(rows.values()), count).set_axis(lines[list(rows)])
