"""Reads a Parquet file, or a folder of them."""

import re
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.dataset import partitioning

from pyg_jp.tables.table import Choice, Table, positions, usual_names

MAX_ROWS = 500_000_000

# These formats keep replaced and deleted rows in their files, and a log of which ones count.
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


def from_parquet(source: IO[bytes] | Path, choice: Choice) -> Table:
    if isinstance(source, Path):
        _refuse_logged_table(source)
    try:
        dataset = _dataset(source)
        files = dataset.fragments
        if not files:
            raise ValueError(f"The folder {source} holds no Parquet files. Give a table's path.")
        if sum(file.count_rows() for file in files) > MAX_ROWS:
            raise ValueError(f"The table has more than {MAX_ROWS:,} rows. Split it.")
        names = _column_names(dataset)
        chosen = {role: names[at] for role, at in positions(choice, names).items()}
        if "id" not in choice:
            # A few more columns than the chosen ones show whether the default choice is plausible.
            wanted = {*names[:3], *filter(usual_names, names), *chosen.values()}
            names = [name for name in names if name in wanted]
        parts = [_read_file(file, dataset.schema, names) for file in files]
    except (pa.ArrowException, OSError) as error:
        cause = " ".join(str(error).split())
        raise ValueError(f"A file is damaged or not Parquet ({cause}). Replace it.") from error
    paths = [file.path for file in files]
    columns = [_joined(name, [part[name] for part in parts], paths) for name in names]
    frame = pa.table(columns, names).to_pandas(integer_object_nulls=True)
    return Table(frame, positions(chosen, names))


def _refuse_logged_table(folder: Path) -> None:
    for root in (folder, folder.parent):
        for pattern, kind in _LOGS.items():
            if any(root.glob(pattern)):
                raise ValueError(
                    f"{root} is a {kind} table, whose files also hold replaced and deleted rows. "
                    f"Read it into a DataFrame with a library for {kind}, or export it as plain "
                    "Parquet."
                )


def _dataset(source: IO[bytes] | Path) -> pq.ParquetDataset:
    dataset = pq.ParquetDataset(source)
    paths = "\n".join(file.path for file in dataset.fragments)
    # Arrow would take the folder item=007 for the number 7.
    padded = set(re.findall(r"/([^/=]+)=0[0-9]+(?=/)", paths))
    if not padded or dataset.partitioning is None:
        return dataset
    types = {key.name: key.type.value_type for key in dataset.partitioning.schema}
    fields = {name: pa.string() if name in padded else kind for name, kind in types.items()}
    return pq.ParquetDataset(source, partitioning=partitioning(pa.schema(fields), flavor="hive"))


def _column_names(dataset: pq.ParquetDataset) -> list[str]:
    """As in a DataFrame, a named index comes first and an unnamed one is no column."""
    index = [one["name"] if isinstance(one, dict) else one for one in _index(dataset.schema)]
    stored = [*dataset.schema.names, *_ranges(dataset.fragments[0])]
    names = dict.fromkeys([*index, *stored])
    return [name for name in names if name in stored and not _UNNAMED_INDEX.fullmatch(name)]


def _index(schema: pa.Schema) -> list[Any]:
    return (schema.pandas_metadata or {}).get("index_columns", [])


def _ranges(file: Any) -> dict[str, range]:
    """pandas keeps an index of evenly spaced integers only in a file's metadata."""
    described = [one for one in _index(file.physical_schema) if isinstance(one, dict)]
    ranges = {one["name"]: range(one["start"], one["stop"], one["step"]) for one in described}
    return {
        name: values
        for name, values in ranges.items()
        if isinstance(name, str) and len(values) == file.count_rows()
    }


def _read_file(file: Any, schema: pa.Schema, names: list[str]) -> dict[str, pa.ChunkedArray]:
    """The columns in the file's own types. Arrow would cast them to those of the first file."""
    own = file.physical_schema
    fields = [own.field(one.name) if one.name in own.names else one for one in schema]
    stored = [name for name in names if name in schema.names]
    table = file.to_table(schema=pa.schema(fields), columns=stored)
    columns = dict(zip(stored, table.columns, strict=True))
    for name, values in _ranges(file).items():
        numbers = np.arange(values.start, values.stop, values.step)
        columns.setdefault(name, pa.chunked_array([numbers]))
    for name in names:
        columns.setdefault(name, pa.chunked_array([pa.nulls(len(table))]))
    return columns


def _joined(name: str, parts: list[pa.ChunkedArray], paths: list[str]) -> pa.ChunkedArray:
    """One column of all files, in a type that holds each value as it is."""
    if len({part.type for part in parts}) > 1:
        parts = [_without_dictionary(part) for part in parts]
    tables = [pa.table({name: part}) for part in parts]
    try:
        return pa.concat_tables(tables, promote_options="permissive")[name]
    except pa.ArrowException as error:
        examples = {part.type: path for part, path in zip(parts, paths, strict=True)}
        types = " and ".join(f"{kind} in {path}" for kind, path in examples.items())
        raise ValueError(
            f"The column {name!r} is {types}. Save it with one type in all files."
        ) from error


def _without_dictionary(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
