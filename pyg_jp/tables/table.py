"""A table and the columns chosen from it, whatever it was read from."""

import re
import reprlib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

# A name or a position for each role in use: "src", "dst", "weight", "rating" and "time" in a
# table of links, or "id" in a table of features.
Choice = Mapping[str, str | int]

# Arrow's strings are several times faster than objects, which pandas 2 would use.
TEXT = pd.StringDtype("pyarrow")

LISTS = (
    " If each line lists a node and then its links, pass pandas.DataFrame((row[0], x) for row in "
    "map(str.split, open(path)) for x in row[1:])."
)
_USUAL_NAMES = {
    "src": "src|source|from|head|user|customer",
    "dst": "dst|target|destination|to|tail|item|product|movie|film|artist|track|song|book",
    "either": "node",
}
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
class TextOptions:
    sep: str | None = None
    header: bool | None = None
    skip: int = 0
    comments: bool | None = None
    quotes: bool = True
    encoding: str = "utf-8"


@dataclass(frozen=True)
class Table:
    """Rows, and the position of each role's column. Text has a `sep`, and lines as its index."""

    frame: pd.DataFrame
    roles: dict[str, int]
    sep: str | None = None

    def __getitem__(self, role: str) -> pd.Series:
        return self.frame.iloc[:, self.roles[role]]

    def where(self, row: int) -> str:
        return ("Line {}" if self.sep else "Row {} (counted from 0)").format(self.frame.index[row])

    def refuse(self, role: str, bad: np.ndarray, problem: str) -> None:
        """Raise for the first `bad` row, if there is one."""
        if bad.any():
            value = brief(self[role][bad].tolist()[0])
            raise ValueError(f"{self.where(int(bad.argmax()))}: the {role} value {value} {problem}")


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def plain(name: object) -> str:
    """A column's name as it is compared, and as it names a node type."""
    return name.strip().lower() if isinstance(name, str) else ""


def usual_names(*names: object, roles: Sequence[str] = tuple(_USUAL_NAMES)) -> bool:
    """Whether all are names that the columns of ids often have in these roles."""
    stems = "|".join(_USUAL_NAMES[role] for role in roles)
    return all(re.fullmatch(f"({stems})[ _.-]?(node)?[ _.-]?(id|name)?", plain(x)) for x in names)


def positions(choice: Choice, names: Sequence[object]) -> dict[str, int]:
    """The position among `names` of each chosen column."""
    roles: dict[int, str] = {}
    for role, column in choice.items():
        found = [i for i in range(len(names)) if column in (i, i - len(names))]
        if isinstance(column, str):
            alike = [i for i, name in enumerate(names) if plain(name) == plain(column)]
            found = [i for i in alike if names[i] == column] or alike
        if len(found) != 1:
            message = (
                f"{role}={column!r} matches {len(found) or 'none'} of the {len(names)} columns "
                f"{brief(list(names))}. Give the name of one, or its position counted from 0."
            )
            raise ValueError(message) if found else NoColumnError(message, role)
        if (other := roles.setdefault(found[0], role)) != role:
            both = f"{other}={choice[other]!r} and {role}={column!r}"
            raise ValueError(f"{both} are the same column. Choose a different one for each.")
    return {role: position for position, role in roles.items()}
