"""Hands each kind of source to the library that reads it.

The libraries get open files or bytes, since they would fetch a path that is a URL.
"""

import bz2
import codecs
import gzip
import io
import json
import lzma
import os
import re
import zipfile
import zlib
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pyg_jp.tables.dialect import TextOptions
from pyg_jp.tables.table import Choice, Table, positions, warn
from pyg_jp.tables.text import from_text

Source = str | os.PathLike[str] | IO[Any] | pd.DataFrame | np.ndarray | list[Any]

MAX_BYTES = 8 << 30
MAX_PARQUET_ROWS = 500_000_000
# Edge lists shrink 3 to 20 times when packed. Small files may shrink as they like.
MAX_EXPANSION, SMALL = 200, 128 << 20

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}
_DAMAGE = (EOFError, OSError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
_CONVERSIONS = {
    "networkx": "networkx.to_pandas_edgelist(graph)",
    "scipy": "pandas.DataFrame(dict(zip(['row', 'col', 'value'], scipy.sparse.find(matrix))))",
    "torch": "edge_index.T.numpy()",
}


def load(source: Source, choice: Choice, options: TextOptions) -> Table:
    if isinstance(source, str | os.PathLike):
        path = os.path.expanduser(source)
        if os.path.isdir(path):
            return _from_parquet(os.path.abspath(path), choice)
        with open(path, "rb") as file:
            if file.peek(5).startswith(b"PAR1\x15"):  # Only some of its columns are needed.
                return _from_parquet(file, choice)
            _check_size(os.path.getsize(path), MAX_BYTES)
            return _from_bytes(file.read(), choice, options)
    if isinstance(source, pd.DataFrame):
        return Table(source.reset_index(drop=True), positions(choice, list(source)))
    if isinstance(source, np.ndarray) and source.ndim == 2 and len(source) <= source.shape[1] > 2:
        raise ValueError(
            f"An array of shape {source.shape} may not have one link a row. Pass array.T for an "
            "edge index, numpy.argwhere(array) for a matrix, or else pandas.DataFrame(array)."
        )
    if isinstance(source, np.ndarray | list):
        # Objects keep a list's integers exact, whatever stands beside them.
        frame = pd.DataFrame(source, dtype=object if isinstance(source, list) else None)
        return load(frame, choice, options)
    if not hasattr(source, "read"):
        call = _CONVERSIONS.get(type(source).__module__.split(".")[0], "pandas.DataFrame(rows)")
        raise TypeError(f"A {type(source).__name__} is not a table. Convert it with {call}.")
    if isinstance(content := source.read(), str):
        content, options = content.encode(), replace(options, encoding="utf-8")
    return _from_bytes(content, choice, options)


def _from_bytes(content: bytes, choice: Choice, options: TextOptions) -> Table:
    if content.startswith(b"PAR1\x15"):
        return _from_parquet(io.BytesIO(content), choice)
    limit = min(MAX_BYTES, max(SMALL, MAX_EXPANSION * len(content)))
    try:
        if content.startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            _check_size(sum(member.file_size for member in archive.infolist()), limit)
            if "xl/workbook.xml" in archive.namelist():
                options = replace(options, sep=",", quotes=True, encoding="utf-8")
                content = _first_sheet(content)
            else:
                content = _only_member(archive)
        elif magic := next(filter(content.startswith, _OPENERS), None):
            content = _OPENERS[magic](io.BytesIO(content)).read(limit + 1)
    except _DAMAGE as error:
        raise ValueError(f"The packed file is damaged ({error}). Get a new copy.") from error
    _check_size(len(content), limit)
    text = _decoded(content, options.encoding)
    if options.sep is None and re.match(r'\s*(\[\s*[\[{]|\{\s*")', text):
        return _from_json_lines(text, choice)
    return from_text(text, choice, options)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        cure = "Unpack it first" if limit < MAX_BYTES else "Split it, or convert it to Parquet"
        raise ValueError(f"The file holds more than {limit >> 20:,} MiB of text. {cure}.")


def _only_member(archive: zipfile.ZipFile) -> bytes:
    # macOS adds hidden files of its own.
    names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.[^/]*)?$", name)]
    if len(names) != 1:
        raise ValueError(f"The zip file holds {len(names)} files. Unpack it, and choose one.")
    return archive.read(names[0])


def _first_sheet(content: bytes) -> bytes:
    """As CSV, since a sheet has titles, empty rows and typed numbers as a text file has."""
    from python_calamine import CalamineError

    try:
        book = pd.ExcelFile(io.BytesIO(content), engine="calamine")
        sheet = book.parse(header=None, dtype=object, na_filter=False)
    except CalamineError as error:
        raise zipfile.BadZipFile(error) from error
    if len(book.sheet_names) > 1:
        warn(f"Only the first of the sheets {book.sheet_names} was read. Save another on its own.")
    return sheet.to_csv(header=False, index=False).encode()


def _decoded(content: bytes, encoding: str) -> str:
    marked = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = "utf-16" if marked and encoding == "utf-8" else encoding
    cure = "Name its encoding, such as encoding='cp1252', or save it as CSV, xlsx or Parquet."
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read()
    except LookupError as error:
        raise ValueError(f"{encoding=} is not a known text encoding.") from error
    except UnicodeError as error:
        raise ValueError(f"The file is not {encoding} text. {cure}") from error
    if "\0" in text:
        raise ValueError(f"The file holds NUL characters, unlike a text table. {cure}")
    return text.lstrip("\ufeff")


def _from_json_lines(text: str, choice: Choice) -> Table:
    records = {}
    for line, record in enumerate(text.split("\n"), 1):
        try:
            if record.strip():  # pandas' and Arrow's parsers would round large ids.
                records[line] = {**json.loads(record)}
        except (ValueError, TypeError, RecursionError) as error:
            raise ValueError(
                f"Line {line} is not one JSON object. Correct it, or pass a DataFrame such as "
                "pandas.read_json(path, dtype=False). If the file is not JSON, pass sep=','."
            ) from error
    frame = pd.DataFrame(list(records.values()), pd.Index(records, name="Line"), dtype=object)
    return Table(frame, positions(choice, list(frame)))


def _from_parquet(source: IO[bytes] | str, choice: Choice) -> Table:
    try:
        dataset = pq.ParquetDataset(source)
        if sum(part.count_rows() for part in dataset.fragments) > MAX_PARQUET_ROWS:
            raise ValueError(f"The table has more than {MAX_PARQUET_ROWS:,} rows. Split it.")
        names = dataset.schema.names
        chosen = {role: names[i] for role, i in positions(choice, names).items()}
        # The first three columns show whether the default choice is plausible.
        kept = names if "id" in choice else list(dict.fromkeys([*names[:3], *chosen.values()]))
        # pandas' metadata could turn a chosen column into the index.
        frame = dataset.read(kept).to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (pa.ArrowException, OSError) as error:
        cause = " ".join(str(error).split())
        raise ValueError(f"A file is damaged or not Parquet ({cause}). Replace it.") from error
    return Table(frame, positions(chosen, kept))
