"""Splits delimited text into cells with Arrow's parser."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pv

from pyg_jp.tables.table import TEXT

MAX_COLUMNS = 10_000
MAX_CELL = 131_072

_QUOTED = r'"(?:[^"]|"")*"'


def reduced(text: str, pattern: str, quotes: bool) -> str:
    """`text` with each match of `pattern` outside quoted cells cut down to its one group."""
    kept = rf"(\B{_QUOTED})|{pattern}" if quotes else f"(){pattern}"
    return _replace(f"(?m){kept}", r"\1\2", text)


def well_quoted(text: str, sep: str) -> str:
    """`text` with quotes around whole cells only. Arrow lets a stray one swallow many rows."""
    end = rf"\x{ord(sep):02x}\n"
    pad = "" if sep == " " else " *"
    cells = rf'^(?:(?:{_QUOTED}|{pad}(?:[^" {end}][^{end}]*)?)[{end}])*'
    if _replace(cells, "", text):
        text = _replace(rf"{pad}({_QUOTED}){pad}|([^{end}]+)", r"\1\2", text)
        if rest := _replace(cells, "", text):
            line = 1 + text.count("\n") - rest.count("\n")
            raise ValueError(
                f"Line {line} has a stray quote. Correct it, or pass quotes=False if quotes are "
                "ordinary characters in this file."
            )
    return text


def split(text: str, sep: str, quotes: bool, width: int) -> Iterator[pd.DataFrame]:
    """The trimmed cells, indexed by line: a frame of the usual `width`, then one for each other."""
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: pv.InvalidRow) -> str:
        others[row.actual_columns][row.number - 1] = row.text + "\n"
        return "skip"

    def parse(text: str, width: int) -> pd.DataFrame:
        names = [str(position) for position in range(width)]
        table = pv.read_csv(
            pa.BufferReader(text.encode()),
            pv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 23),
            pv.ParseOptions(
                delimiter=sep,
                quote_char=quotes and '"',
                newlines_in_values=quotes,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
        table = pa.table([pc.utf8_trim_whitespace(column) for column in table.columns], names)
        return table.to_pandas(types_mapper=lambda _: TEXT)

    try:
        usual = parse(text, width)
    except pa.ArrowInvalid as error:
        raise ValueError(f"A quoted cell has over {MAX_CELL:,} characters. Shorten it.") from error
    aside = [number for rows in others.values() for number in rows]
    lines = np.arange(1, len(usual) + len(aside) + 1)
    if quotes and len(lines) < text.count("\n"):  # Some cells span lines.
        row = rf'(?:(?<![^{re.escape(sep)}\n]){_QUOTED}|[^"\n]+|")*+\n'
        lines = np.cumsum([1, *(one.count("\n") for one in re.findall(row, text))])[: len(lines)]
    yield usual.set_axis(np.delete(lines, aside))
    for count, rows in others.items():
        numbers = lines[list(rows)]
        if count > MAX_COLUMNS:
            raise ValueError(f"Line {numbers[0]} has more than {MAX_COLUMNS:,} cells. Drop some.")
        yield parse("".join(rows.values()), count).set_axis(numbers)


def _replace(pattern: str, replacement: str, text: str) -> str:
    # Arrow's regular expressions take linear time on any input, unlike Python's.
    whole = pa.scalar(text, pa.large_string())
    return pc.replace_substring_regex(whole, pattern, replacement).as_py()
