"""Refusals of bad arguments, worded once."""

import difflib
import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_count(name: str, value: Any, least: int = 0, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    check_number(name, value, least, most)


def check_number(name: str, value: Any, least: float = 0, most: float = math.inf) -> None:
    if not (isinstance(value, Real) and math.isfinite(value) and least <= float(value) <= most):
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be a finite number {bounds}, not {value!r}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class NoLinksError(ValueError):
    """There are too few links to learn from, or to measure on."""


class DivergenceError(FloatingPointError, ValueError, RuntimeError):
    """Training has left the range in which scores mean anything."""

    def __init__(self, lr: float) -> None:
        super().__init__(lr)

    def __str__(self) -> str:
        return f"training diverged at the learning rate lr={self.args[0]:g}; lower lr"


def near(name: Any, names: Sequence[str]) -> str:
    """What to say of a relation that is not among the names."""
    lowered = {one.lower(): one for one in names}
    close = [lowered[one] for one in difflib.get_close_matches(str(name).lower(), lowered, 5, 0.5)]
    close += [one for one in names if str(name).lower() in one.lower() and one not in close][:5]
    offered = f"Near ones: {close}" if close else f"Some of the {len(names)}: {list(names[:10])}"
    return f"Unknown relation {name!r}. {offered}."
