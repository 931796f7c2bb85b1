"""The chosen columns of a table, whatever it was read from."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

# A name or a position for each role in use: "src", "dst", "weight", "time".
Choice = Mapping[str, str | int]

MAX_PARQUET_ROWS = 500_000_000

_BRIEF = reprlib.Repr()
_BRIEF.maxstring, _BRIEF.maxother, _BRIEF.maxlist = 60, 60, 12
brief = _BRIEF.repr


class NoColumnError(ValueError):
    """No column has the name or the position that was chosen for `role`."""

    def __init__(self, message: str, role: str = "") -> None:
        super().__init__(message)
        self.role = role


class SameNameError(ValueError):
    """The two id columns have one name, so they cannot name two kinds of node."""


@dataclass(frozen=True)
class Table:
    """One column per role. `where` says where the user finds a row, such as "Line 7"."""

    columns: dict[str, pd.Series]
    where: Callable[[int], str]
    sep: str | None = None

    def refuse(self, role: str, bad: np.ndarray, problem: str) -> None:
        """Raise for the first `bad` row, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            value = self.columns[role].iloc[row : row + 1].tolist()[0]
            raise ValueError(f"{self.where(row)}: the {role} value {brief(value)} {problem}")


def plain(name: object) -> str:
    """A column's name as it is compared, and as it names a node type."""
    return name.strip().lower() if isinstance(name, str) else ""


def positions(choice: Choice, names: Sequence[object]) -> dict[str, int]:
    """The position among `names` of each chosen column."""
    found: dict[str, int] = {}
    for role, column in choice.items():
        if isinstance(column, str):
            matches = [i for i, name in enumerate(names) if name == column] or [
                i for i, name in enumerate(names) if plain(name) == plain(column)
            ]
        else:
            matches = [i for i in range(len(names)) if column in (i, i - len(names))]
        if len(matches) != 1:
            message = (
                f"{role}={column!r} matches {len(matches) or 'none'} of the {len(names)} columns "
                f"{brief(list(names))}. Give the name of one, or its position counted from 0."
            )
            raise ValueError(message) if matches else NoColumnError(message, role)
        for other, position in found.items():
            if position == matches[0]:
                raise ValueError(
                    f"{other}={choice[other]!r} and {role}={column!r} are the same column. "
                    "Choose a different one for each."
                )
        found[role] = matches[0]
    return found


def from_frame(frame: pd.DataFrame, choice: Choice) -> Table:
    columns = {role: frame.iloc[:, i] for role, i in positions(choice, list(frame)).items()}
    return Table(columns, lambda row: f"Row {row} (counted from 0)")


def from_parquet(file: BinaryIO, choice: Choice) -> Table:
    try:
        parquet = pq.ParquetFile(file)
        if parquet.metadata.num_rows > MAX_PARQUET_ROWS:
            raise ValueError(f"The file has more than {MAX_PARQUET_ROWS:,} rows. Split it.")
        names = parquet.schema_arrow.names
        chosen = {role: names[i] for role, i in positions(choice, names).items()}
        table = parquet.read(list(chosen.values()))
        # pandas' metadata could turn a chosen column into the index.
        return from_frame(table.to_pandas(ignore_metadata=True), chosen)
    except (pa.ArrowException, OSError) as error:
        cause = " ".join(str(error).split())
        raise ValueError(f"The Parquet file is damaged ({cause}). Export it again.") from error
