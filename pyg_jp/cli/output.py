"""Writes a result to stdout or to a file, so that no id is taken for anything but text."""

import csv
import io
import json
import math
import os
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype

from pyg_jp.cli.messages import note, printable, rank
from pyg_jp.cli.options import Format
from pyg_jp.files import replacing
from pyg_jp.ops.checks import counted

_SUFFIXES: dict[str, Format] = {
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}
#: A spreadsheet computes a cell that begins with one of these.
_FORMULA = ("=", "+", "-", "@", "\t", "\r")
_NEGATIVE_NUMBER = re.compile(r"-([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


class Sink:
    """Where a result goes. It is made before the work, so that a bad choice costs no time."""

    def __init__(self, path: Path | None, format: Format | None, *inputs: Path | None) -> None:
        self.path = path and path.expanduser()
        if self.path is None:
            if format == "parquet":
                raise ValueError("Parquet needs a file; add -o FILE.parquet")
            self.format: Format = format or "table"
            return
        check_destination(self.path)
        for source in (source.expanduser() for source in inputs if source):
            if self.path.exists() and source.exists() and self.path.samefile(source):
                raise ValueError(f"{path} is an input of this command; choose another -o")
        implied = _SUFFIXES.get(self.path.suffix.lower())
        if format and implied and format != implied:
            raise ValueError(f"--format {format} does not suit the name {path}; change either")
        if not (chosen := format or implied):
            raise ValueError(f"end {path} in .csv, .jsonl or .parquet, or pass --format")
        self.format = chosen

    def write(self, result: pd.DataFrame) -> None:
        if rank() > 0:
            return
        if self.path is None:
            return _to_stdout(result, _WRITERS[self.format])
        with replacing(self.path) as scratch:
            if self.format == "parquet":
                _uniform(result).to_parquet(scratch, index=False)
            else:
                with scratch.open("w", encoding="utf-8", newline="") as file:
                    _WRITERS[self.format](result, file)
        note(f"Wrote {counted(len(result), 'row')} to {self.path}.")


def check_destination(path: Path) -> None:
    """Refuses a path that a new file could not take."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder or a device; give -o the name of a file")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise ValueError(f"{folder} is not a folder that you can write to; choose another -o")


def _to_stdout(result: pd.DataFrame, writer: Callable[[pd.DataFrame, TextIO], None]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        writer(result, sys.stdout)
        sys.stdout.flush()
    except OSError as error:
        # Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # `head` has all that it wanted.
            raise


def _table(result: pd.DataFrame, file: TextIO) -> None:
    shown = _with_text(result, printable)
    for name in _text_columns(shown):
        shown[name] = shown[name].where(shown[name].notna(), "")
    text = shown.to_string(index=False, float_format="{:.4f}".format)
    print(text if len(result) else " ".join(shown.columns), file=file)


def _csv(result: pd.DataFrame, file: TextIO) -> None:
    result = _with_text(result, _escaped)
    if file.isatty():
        result = _with_text(result, printable)
    # Python leaves these unquoted, though a spreadsheet may begin a new cell at any of them.
    texts = [result.columns, *(result[name] for name in _text_columns(result))]
    risky = any(cells.astype(str).str.contains("[\r\t;]").any() for cells in texts)
    quoting = csv.QUOTE_NONNUMERIC if risky else csv.QUOTE_MINIMAL
    result.to_csv(file, index=False, lineterminator="\n", quoting=quoting)


def _escaped(text: str) -> str:
    is_formula = text.startswith(_FORMULA) and not _NEGATIVE_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def _jsonl(result: pd.DataFrame, file: TextIO) -> None:
    # pandas' own writer rounds, which would flatten the small numbers of an embedding.
    names = list(result.columns)
    for row in result.itertuples(index=False, name=None):
        record = dict(zip(names, map(_json_value, row), strict=True))
        file.write(json.dumps(record, default=str) + "\n")


def _json_value(cell: Any) -> Any:
    """With null for gaps and infinities, which JSON has no numbers for."""
    if isinstance(cell, np.ndarray | np.generic):
        cell = cell.tolist()
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None
    if isinstance(cell, list | tuple):
        return [_json_value(item) for item in cell]
    if isinstance(cell, dict):
        return {key: _json_value(item) for key, item in cell.items()}
    return None if cell is pd.NA or cell is pd.NaT else cell


_WRITERS = {"table": _table, "csv": _csv, "jsonl": _jsonl}


def _text_columns(result: pd.DataFrame) -> list[str]:
    return [name for name in result if not is_numeric_dtype(result[name])]


def _with_text(result: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    """With each string changed, in the header too."""
    result = result.copy(deep=False)
    for name in _text_columns(result):
        # `Series.map` would turn integer ids beside a gap into floats.
        cells = [change(cell) if isinstance(cell, str) else cell for cell in result[name].tolist()]
        result[name] = pd.Series(cells, result.index, dtype=object)
    return result.rename(columns=lambda name: change(str(name)))


def _uniform(result: pd.DataFrame) -> pd.DataFrame:
    """With one type in each column, as Parquet demands."""
    mixed = [name for name in _text_columns(result) if not _fits_parquet(result[name])]
    if mixed:
        warnings.warn(
            "writing integer ids as text, since they share a column with text ids or need over 64 "
            "bits; to keep their type, write JSON Lines or export one --side at a time",
            stacklevel=2,
        )
    return result.astype(dict.fromkeys(mixed, "str"))


def _fits_parquet(column: pd.Series) -> bool:
    try:
        pa.array(column)
    except (pa.ArrowException, OverflowError):
        return False
    return True
