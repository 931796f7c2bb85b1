"""Hands each kind of source to the library that reads it, never as a path that could be a URL."""

import bz2
import gzip
import io
import json
import lzma
import os
import re
from dataclasses import replace
from typing import IO, Any, TypeAlias
from zipfile import ZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pyg_jp.tables.table import Choice, Table, TextOptions, positions, usual_names, warn
from pyg_jp.tables.text import from_text

Source: TypeAlias = str | os.PathLike[str] | IO[Any] | pd.DataFrame

MAX_BYTES, MAX_PARQUET_ROWS = 8 << 30, 500_000_000
# Edge lists shrink 3 to 20 times when packed. Small files may shrink as they like.
MAX_EXPANSION, SMALL = 200, 128 << 20

_GZIP, _BZ2, _XZ, _ZIP, _PARQUET = b"\x1f\x8b", b"BZh", b"\xfd7z", b"PK\x03\x04", b"PAR1\x15"
_CONVERSIONS = {
    "networkx": "networkx.to_pandas_edgelist(source)",
    "scipy": "pandas.DataFrame(dict(enumerate(scipy.sparse.find(source))))",
}


def load(source: Source, choice: Choice, options: TextOptions) -> Table:
    if isinstance(source, pd.DataFrame):
        return Table(source.reset_index(drop=True), positions(choice, list(source)))
    if isinstance(source, str | os.PathLike):
        if os.path.isdir(path := os.path.expanduser(source)):
            return _from_parquet(os.path.abspath(path), choice)
        with open(path, "rb") as file:
            if file.peek(5).startswith(_PARQUET):
                return _from_parquet(file, choice)
            _check_size(os.path.getsize(path), MAX_BYTES)
            return load(file, choice, options)
    if not hasattr(source, "read"):
        pairs = "pandas.DataFrame(source), which needs one link a row"
        call = _CONVERSIONS.get(type(source).__module__.split(".")[0], pairs)
        raise TypeError(f"A {type(source).__name__} is not a table. Convert it with {call}.")
    if isinstance(content := source.read(), str):
        content, options = content.encode(), replace(options, encoding="utf-8")
    if content.startswith(_PARQUET):
        return _from_parquet(io.BytesIO(content), choice)
    limit = min(MAX_BYTES, max(SMALL, MAX_EXPANSION * len(content)))
    if content.startswith(_ZIP) and b"xl/workbook.xml" in content:
        return from_text(_sheet(content, limit), choice, replace(options, sep=",", quotes=True))
    text = _decoded(_unpacked(content, limit), options.encoding)
    del content  # It is as large as the text.
    if options.sep or not re.match(r'\s*(\[\s*\{|\{)\s*"', text):
        return from_text(text, choice, options)
    if text.lstrip().startswith("{"):  # As one array, whose lines keep their numbers.
        text = "[" + re.sub(r"\}([ \t]*\n\s*)\{", r"},\1{", text) + "]"
    try:
        frame = pd.DataFrame(json.loads(text), dtype=object)  # pandas' parser rounds large ids.
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"The JSON is not one object for each row ({error}).") from error
    return Table(frame, positions(choice, list(frame)))


def _unpacked(content: bytes, limit: int) -> bytes:
    openers: dict[bytes, Any] = {_GZIP: gzip.open, _BZ2: bz2.open, _XZ: lzma.open, _ZIP: _member}
    if magic := next(filter(content.startswith, openers), None):
        try:
            content = openers[magic](io.BytesIO(content)).read(limit + 1)
        except Exception as error:  # Each packing has errors of its own.
            raise ValueError(f"The file is damaged or an archive ({error}). Unpack it.") from error
    _check_size(len(content), limit)
    return content


def _member(file: IO[bytes]) -> IO[bytes]:
    archive = ZipFile(file)
    # Folders do not count, nor do the hidden files that macOS adds.
    if len(names := [n for n in archive.namelist() if not re.search(r"/$|(^|/)\.", n)]) != 1:
        raise ValueError(f"it holds {len(names)} files")
    return archive.open(names[0])


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        cure = "Unpack it first" if limit < MAX_BYTES else "Split it, or convert it to Parquet"
        raise ValueError(f"The file holds more than {limit >> 20:,} MiB of text. {cure}.")


def _decoded(content: bytes, encoding: str) -> str:
    wide = encoding == "utf-8" and content.startswith((b"\xff\xfe", b"\xfe\xff"))
    cure = "If it is text, name its encoding, such as encoding='cp1252'."
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-16" if wide else encoding).read()
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"The file is no table with {encoding=}. {cure}") from error
    if "\0" in text:
        raise ValueError(f"The file holds NUL characters, unlike a text table. {cure}")
    return text.lstrip("\ufeff")


def _sheet(content: bytes, limit: int) -> str:
    """As CSV, since a sheet has titles, empty rows and typed numbers as a text file has."""
    try:
        _check_size(sum(part.file_size for part in ZipFile(io.BytesIO(content)).filelist), limit)
        book = pd.ExcelFile(io.BytesIO(content), engine="calamine")
        sheet = pd.read_excel(book, header=None, dtype=object, na_filter=False)
    except Exception as error:
        raise ValueError(f"The workbook cannot be read ({error}). Save it as CSV.") from error
    if len(book.sheet_names) > 1:
        warn(f"Only the first of the sheets {book.sheet_names} was read.")
    return sheet.to_csv(header=False, index=False, lineterminator="\n")


def _from_parquet(source: IO[bytes] | str, choice: Choice) -> Table:
    try:
        dataset = pq.ParquetDataset(source)
        if sum(part.count_rows() for part in dataset.fragments) > MAX_PARQUET_ROWS:
            raise ValueError(f"The table has more than {MAX_PARQUET_ROWS:,} rows. Split it.")
        names = dataset.schema.names
        chosen = {role: names[i] for role, i in positions(choice, names).items()}
        # A few more columns than the chosen ones show whether the default choice is plausible.
        wanted = {*names[:3], *filter(usual_names, names), *chosen.values()}
        kept = [name for name in names if name in wanted or "id" in choice]
        # pandas' metadata could turn a chosen column into the index.
        frame = dataset.read(kept).to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (pa.ArrowException, OSError) as error:
        cause = " ".join(str(error).split())
        raise ValueError(f"A file is damaged or not Parquet ({cause}). Replace it.") from error
    return Table(frame, positions(chosen, kept))
