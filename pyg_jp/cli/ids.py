"""Ids as they are typed, which is as text, turned into the ids that a model holds."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pyg_jp.data.nodes import Nodes

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")


def typed(ids: Iterable[Any], nodes: Nodes) -> list[Any]:
    """Each id in the type that the model has for it. 7 and "7" are one id, and "007" another."""
    texts = [str(one) for one in ids]
    if numbered(nodes):
        return [int(text) if _INTEGER.fullmatch(text) else text for text in texts]
    if nodes.ids is None or nodes.ids.inferred_type == "string":
        return texts
    known = {str(one): one for one in nodes.ids.tolist()}
    return [known.get(text, text) for text in texts]


def numbered(nodes: Nodes) -> bool:
    return nodes.ids is None or nodes.ids.inferred_type == "integer"


def gathered(nodes: Nodes, values: list[str] | None, file: Path | None) -> list[Any] | None:
    """The ids in arguments and in a file, or None if neither was given."""
    if not values and file is None:
        return None
    texts: list[str] = []
    for value in values or ():
        # Commas part ids, but "Earth, Wind & Fire" may be one.
        whole = "," not in value or (nodes.ids is not None and value in nodes.ids)
        texts += [value] if whole else filter(None, map(str.strip, value.split(",")))
    if file is not None:
        try:
            lines = file.expanduser().read_text(encoding="utf-8-sig").split("\n")
        except UnicodeError:
            raise ValueError(f"{file} is not UTF-8 text; save it so, with one id a line") from None
        texts += filter(None, map(str.strip, lines))
    return typed(texts, nodes)
