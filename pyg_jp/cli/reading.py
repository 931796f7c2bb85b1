"""Passes a table's options to a reader, and ids as they are typed to a model."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor

from pyg_jp.cli.options import Reading
from pyg_jp.data.nodes import Nodes
from pyg_jp.tables.table import NoColumnError


def read(reader: Callable[..., Any], path: Path | None, options: Reading, **kind: Any) -> Any:
    keywords = {name: value for name, value in vars(options).items() if value is not None}
    for role in keywords.keys() & {"src", "dst", "weight", "rating", "time", "relation"}:
        text = keywords[role]
        keywords[role] = int(text) if re.fullmatch(r"-?\d+", text) else text.removeprefix("name:")
    try:
        return reader(path, **keywords | kind)
    except NoColumnError as error:
        if isinstance(column := keywords.get(error.role), int) and column >= 0:
            raise ValueError(f"{error} For a name of digits, write name:{column}.") from None
        raise


def gathered(nodes: Nodes, values: list[str] | None, file: Path | None) -> list[Any] | None:
    """The ids in arguments and in a file, or None if neither was given."""
    if not values and file is None:
        return None
    texts: list[str] = []
    for value in values or ():
        # Commas part ids, but "Earth, Wind & Fire" may be one.
        whole = "," not in value or _known(nodes, [value, value.rpartition("=")[0]]).any()
        texts += [value] if whole else filter(None, map(str.strip, value.split(",")))
    if file is not None:
        try:
            lines = file.expanduser().read_text(encoding="utf-8-sig").split("\n")
        except UnicodeError:
            raise ValueError(f"{file} is not UTF-8 text; save it so, with one id a line") from None
        texts += filter(None, map(str.strip, lines))
    ids = nodes.parse(texts)
    for row in (nodes.find(ids) < 0).nonzero().flatten().tolist()[:100]:
        _check_not_wrapped(nodes, texts[row])
    return ids.tolist()


def _check_not_wrapped(nodes: Nodes, text: str) -> None:
    """Unknown ids are ignored, so a ban that is a CSV row would fail in silence."""
    first = re.match(r'"([^"]*)"|[^,;\t]*', text)
    cell, words = first[1] or first[0] if first else "", text.split()
    if _known(nodes, [cell]).any() or (words and _known(nodes, words).all()):
        raise ValueError(
            f"{text!r} is no known id, but begins with one; put one id on each line of a file, "
            "without quotes, or part ids with commas"
        )


def weighted_history(nodes: Nodes, history: list[Any] | None) -> list[Any] | dict[Any, str] | None:
    """A history in which every entry reads ID=NUMBER, as a mapping."""
    found = [re.fullmatch(r"(.+)=(-?\d*\.?\d+)", str(one)) for one in history or ()]
    pairs = {one[1]: one[2] for one in found if one}
    if not pairs or _known(nodes, [one[0] for one in found if one]).any():
        return history
    if not all(found):
        raise ValueError("give a number for every id of the history, as in a=5,b=1, or for none")
    return dict(zip(nodes.parse(list(pairs)).tolist(), pairs.values(), strict=True))


def _known(nodes: Nodes, texts: list[str]) -> Tensor:
    return nodes.find(nodes.parse(texts)) >= 0
