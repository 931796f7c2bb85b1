"""Hands each kind of source to the library that reads it, never as a path that could be a URL."""

import bz2
import gzip
import io
import json
import lzma
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, TypeAlias
from zipfile import ZipFile

import pandas as pd

from pyg_jp.tables.parquet import from_parquet
from pyg_jp.tables.table import Choice, Table, TextOptions, positions
from pyg_jp.tables.text import from_text
from pyg_jp.tables.workbook import from_workbook

Source: TypeAlias = str | os.PathLike[str] | IO[Any] | pd.DataFrame

MAX_BYTES = 8 << 30
# Edge lists shrink 3 to 20 times when packed. Small files may shrink as they like.
MAX_EXPANSION = 200
SMALL = 128 << 20

_ZIP = b"PK\x03\x04"
_PARQUET = b"PAR1\x15"
# What begins a file of another format. Naming an encoding would not help with these.
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook. Save it as xlsx or CSV",
    rb"PK.{28}mimetype": "an OpenDocument file. Save it as xlsx or CSV",
    rb"ARROW1\0": "in the Feather format. Pass pandas.read_feather(path)",
    rb"SQLite format 3\0": "a database. Read a table of it with pandas.read_sql",
    rb"\x93NUMPY": "a NumPy array. Pass pandas.DataFrame(numpy.load(path))",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ]": "an archive. Unpack it",
}
# A comment or a code fence may come first, so that the JSON parser gets to name it.
_JSON = re.compile(r'((//|```).*\n)?\s*(\[\s*)?\{\s*"')
_CONVERSIONS = {
    "networkx": "networkx.to_pandas_edgelist(source)",
    "scipy": "pandas.DataFrame(dict(enumerate(scipy.sparse.find(source))))",
}


def load(source: Source, choice: Choice, options: TextOptions) -> Table:
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, choice)
    if isinstance(source, str | os.PathLike):
        return _from_path(Path(os.path.expanduser(source)), choice, options)
    if hasattr(source, "read"):
        return _from_file(source, choice, options)
    library = type(source).__module__.split(".")[0]
    call = _CONVERSIONS.get(library, "pandas.DataFrame(source), which needs one link a row")
    raise TypeError(f"A {type(source).__name__} is not a table. Convert it with {call}.")


def _from_frame(frame: pd.DataFrame, choice: Choice) -> Table:
    """The named levels of the index count as the first columns."""
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    if levels:
        frame = frame.reset_index(levels)
    return Table(frame.reset_index(drop=True), positions(choice, list(frame)))


def _from_path(path: Path, choice: Choice, options: TextOptions) -> Table:
    if path.is_dir():
        return from_parquet(path.resolve(), choice)
    with path.open("rb") as file:
        if file.peek(len(_PARQUET)).startswith(_PARQUET):
            return from_parquet(file, choice)
        _check_size(path.stat().st_size, MAX_BYTES)
        return _from_file(file, choice, options)


def _from_file(file: IO[Any], choice: Choice, options: TextOptions) -> Table:
    content = file.read()
    if isinstance(content, str):
        content = content.encode()
        options = replace(options, encoding="utf-8")
    limit = min(MAX_BYTES, max(SMALL, MAX_EXPANSION * len(content)))
    if content.startswith(_ZIP) and b"xl/workbook." in content:
        return from_workbook(content, limit, choice, options)
    _refuse_other_formats(content)
    content = _unpacked(content, limit)
    if content.startswith(_PARQUET):
        return from_parquet(io.BytesIO(content), choice)
    _refuse_other_formats(content)
    text = _decoded(content, options.encoding)
    del content  # It is as large as the text.
    if not options.sep and _JSON.match(text):
        return _from_json(text, choice)
    return from_text(text, choice, options)


def _from_json(text: str, choice: Choice) -> Table:
    if text.lstrip().startswith("{"):  # As one array, whose lines keep their numbers.
        text = "[" + re.sub(r"\}([ \t]*\n\s*)\{", r"},\1{", text) + "]"
    try:
        frame = pd.DataFrame(json.loads(text), dtype=object)  # pandas' parser rounds large ids.
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"The JSON is not one object for each row ({error}).") from error
    return _from_frame(frame, choice)


def _refuse_other_formats(content: bytes) -> None:
    for start, description in _OTHER_FORMATS.items():
        if re.match(start, content, re.DOTALL):
            raise ValueError(f"The file is {description}.")


def _unpacked(content: bytes, limit: int) -> bytes:
    openers: dict[bytes, Any] = {
        b"\x1f\x8b": gzip.open,
        b"BZh": bz2.open,
        b"\xfd7z": lzma.open,
        _ZIP: _member,
    }
    start = next(filter(content.startswith, openers), None)
    if start:
        try:
            content = openers[start](io.BytesIO(content)).read(limit + 1)
        except Exception as error:  # Each packing has errors of its own.
            raise ValueError(f"The file is damaged or an archive ({error}). Unpack it.") from error
    _check_size(len(content), limit)
    return content


def _member(file: IO[bytes]) -> IO[bytes]:
    archive = ZipFile(file)
    # Folders do not count, nor do the hidden files that macOS adds.
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.", name)]
    if len(names) != 1:
        raise ValueError(f"it holds {len(names)} files")
    return archive.open(names[0])


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        cure = "Unpack it first" if limit < MAX_BYTES else "Split it, or convert it to Parquet"
        raise ValueError(f"The file holds more than {limit >> 20:,} MiB of text. {cure}.")


def _decoded(content: bytes, encoding: str) -> str:
    wide = encoding == "utf-8" and content.startswith((b"\xff\xfe", b"\xfe\xff"))
    cure = "Save it as CSV in UTF-8."
    if encoding == "utf-8":
        cure = "If it is text, name its encoding, such as encoding='cp1252'."
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-16" if wide else encoding).read()
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"The file is no table with {encoding=}. {cure}") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(
            f"Line {line} holds a NUL character, unlike a text table. Delete it, or pass "
            "encoding='utf-16-le' if the file is UTF-16."
        )
    return text.lstrip("\ufeff")
