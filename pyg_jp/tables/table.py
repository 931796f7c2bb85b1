"""A table and the columns chosen from it, whatever it was read from."""

import re
import reprlib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

# A name or a position for each role in use: "src", "dst", "weight", "rating" and "time" in a
# table of links, or "id" in a table of features.
Choice = Mapping[str, str | int]

# Arrow's strings are several times faster than objects, which pandas 2 would use.
TEXT = pd.StringDtype("pyarrow")

SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"]
ROW_NUMBER = re.compile(r"|id|index|row[ _]?(id)?|no\.?|nr|#|unnamed: 0")

_USUAL_NAMES = {
    "src": "src|source|from|head|user|customer",
    "dst": "dst|target|destination|to|tail|item|product|movie|film|artist|track|song|book",
    "either": "node",
}
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 60
_BRIEF.maxlist = 12
brief = _BRIEF.repr


class NoColumnError(ValueError):
    """No column has the name or the position that was chosen for `role`."""

    def __init__(self, message: str, role: str = "") -> None:
        super().__init__(message)
        self.role = role


class SameNameError(ValueError):
    """The two id columns have one name, so they cannot name two kinds of node."""


class LayoutError(ValueError):
    """A text file needs an option. The cause is kept apart, as a features file has no options."""

    def __init__(self, cause: str, cure: str = "") -> None:
        super().__init__(f"{cause} {cure}")
        self.cause = cause


class QuoteError(ValueError):
    """The double quotes of a text file may be ordinary characters."""


@dataclass(frozen=True)
class TextOptions:
    """The options of `read_edges` that describe a text file."""

    sep: str | None = None
    header: bool | None = None
    skip: int = 0
    comments: bool | None = None
    quotes: bool | None = None
    encoding: str = "utf-8"


@dataclass(frozen=True)
class Table:
    """Rows, and the position of each role's column. Text has a `sep`, and lines as its index."""

    frame: pd.DataFrame
    roles: dict[str, int]
    sep: str | None = None

    def __getitem__(self, role: str) -> pd.Series:
        return self.frame.iloc[:, self.roles[role]]

    def select(self, rows: np.ndarray) -> Self:
        return replace(self, frame=self.frame[rows])

    def where(self, row: int) -> str:
        """The row's place, as its author would count it."""
        number = self.frame.index[row]
        return f"Line {number}" if self.sep else f"Row {number} (counted from 0)"

    def refuse(self, role: str, bad: np.ndarray, problem: str) -> None:
        """Raise for the first `bad` row, if there is one."""
        if bad.any():
            value = brief(self[role][bad].tolist()[0])
            raise ValueError(f"{self.where(int(bad.argmax()))}: the {role} value {value} {problem}")


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def as_text(column: pd.Series) -> pd.Series:
    return column.astype(TEXT).fillna("")


def plain(name: object) -> str:
    """A column's name as it is compared, and as it names a node type."""
    return name.strip().lower() if isinstance(name, str) else ""


def usual_names(*names: object, roles: Sequence[str] = tuple(_USUAL_NAMES)) -> bool:
    """Whether all are names that the columns of ids often have in these roles."""
    stems = "|".join(_USUAL_NAMES[role] for role in roles)
    pattern = f"({stems})[ _.-]?(node)?[ _.-]?(id|name)?"
    return all(re.fullmatch(pattern, plain(name)) for name in names)


def advice_on_columns(names: Sequence[object]) -> str:
    """Asks for the id columns, and offers those that are named like them."""
    sources = [name for name in names if usual_names(name, roles=["src"])]
    targets = [name for name in names if usual_names(name, roles=["dst"])]
    if sources and targets:
        return f"Choose `src` and `dst`, as in src={sources[0]!r}, dst={targets[0]!r}."
    return "Choose `src` and `dst`, by name or by position from 0."


class Default(int):
    """A position that was not chosen. It skips the column of relations."""


def positions(choice: Choice, names: Sequence[object]) -> dict[str, int]:
    """The position among `names` of each chosen column."""
    roles: dict[int, str] = {}
    for role, column in choice.items():
        position = _position(role, column, names)
        if isinstance(column, Default) and "relation" in choice:
            position += position >= _position("relation", choice["relation"], names)
        if position in roles:
            other = roles[position]
            cure = "Choose a different one for each."
            if other in ("src", "dst"):
                cure = advice_on_columns(names)
            raise ValueError(
                f"{other}={choice[other]!r} and {role}={column!r} are the same column. {cure}"
            )
        roles[position] = role
    return {role: position for position, role in roles.items()}


def _position(role: str, column: str | int, names: Sequence[object]) -> int:
    if isinstance(column, str):
        alike = [at for at, name in enumerate(names) if plain(name) == plain(column)]
        found = [at for at in alike if names[at] == column] or alike
    else:
        found = [at for at in range(len(names)) if column in (at, at - len(names))]
    if len(found) == 1:
        return found[0]
    message = (
        f"{role}={column!r} matches {len(found) or 'none'} of the {len(names)} columns "
        f"{brief(list(names))}. Give the name of one, or its position counted from 0."
    )
    if found:
        raise ValueError(message)
    raise NoColumnError(message, role)
