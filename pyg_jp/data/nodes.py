"""The id vocabulary of one node type: the user's ids on one side, row numbers on the other."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from pandas.api.types import infer_dtype
from torch import Tensor

# Up to this many ids, single look-ups beat the fixed cost of `Index.get_indexer`.
_FEW = 32
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")


class UnknownIdError(KeyError, ValueError):
    """An id that names no node."""

    def __str__(self) -> str:
        # KeyError would wrap the message in quotes.
        return str(self.args[0])


class Ids(list[Any]):
    """A list of ids that PyG can slice with a tensor, as `subgraph` and its loaders do."""

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, Tensor):
            which = which.cpu().numpy()
        if isinstance(which, np.ndarray) and which.ndim == 1:
            return Ids(self[row] for row in np.arange(len(self))[which])
        return super().__getitem__(which)


@dataclass(frozen=True, eq=False)
class Nodes:
    """The nodes of one type. Without `ids`, an id is the node's index."""

    name: str
    size: int
    ids: pd.Index | None = None

    def __post_init__(self) -> None:
        if self.ids is None:
            return
        if len(self.ids) != self.size:
            raise ValueError(
                f"Node type {self.name!r} has {self.size} nodes but {len(self.ids)} ids. "
                "Give `ids` one entry per node."
            )
        if self.ids.hasnans:
            raise ValueError(f"Node type {self.name!r} has a missing id. Give every node an id.")
        if not self.ids.is_unique:
            repeated = self.ids[self.ids.duplicated()].tolist()[0]
            raise ValueError(
                f"Node type {self.name!r} has the id {repeated!r} twice. Make `ids` unique."
            )

    def rows(self, ids: Any) -> Tensor:
        """The rows of one id or of a collection of ids, as a 1-D long tensor."""
        wanted = as_index(ids)
        rows = self.find(wanted)
        if (rows < 0).any():
            raise UnknownIdError(self._describe(wanted[rows.numpy() < 0]))
        return rows

    def find(self, ids: Any) -> Tensor:
        """``rows``, with -1 for an unknown id."""
        wanted = as_index(ids)
        if len(wanted) <= _FEW or infer_dtype(wanted) not in ("integer", "string"):
            return torch.tensor([self._row(one) for one in wanted.tolist()], dtype=torch.long)
        return torch.tensor(self.vocabulary.get_indexer(wanted), dtype=torch.long)

    def parse(self, ids: Any) -> pd.Index:
        """The ids in the type that these nodes have. 7, 7.0 and "7" are one id, but not "007"."""
        given = as_index(ids)
        ours = infer_dtype(self.vocabulary)
        if ours == "string" == infer_dtype(given):
            return self._as_spelled(given)
        if ours == infer_dtype(given) or self.size == 0:
            return given
        # A gap in a pandas column turns its integers into floats.
        given = pd.Index([_whole(one) for one in given.tolist()], object, tupleize_cols=False)
        if ours == "string":
            return as_index([str(one) for one in given.tolist()])
        if ours == "integer":
            return as_index([int(x) if _INTEGER.fullmatch(str(x)) else x for x in given.tolist()])
        known = {str(one): one for one in self.vocabulary.tolist()}
        return as_index([x if self._row(x) >= 0 else known.get(str(x), x) for x in given.tolist()])

    def labels(self, rows: Tensor) -> np.ndarray:
        """The ids of `rows`, in the same shape."""
        positions = rows.cpu().numpy()
        if positions.size and not 0 <= positions.min() <= positions.max() < self.size:
            raise IndexError(f"Rows of node type {self.name!r} must lie in [0, {self.size}).")
        return self.vocabulary.take(positions.ravel()).to_numpy().reshape(positions.shape)

    def union(self, other: Nodes) -> tuple[Nodes, Tensor]:
        """These nodes followed by the new ones of `other`, and the new rows of all of `other`."""
        if other.size == 0:
            return self, torch.arange(0)
        if self.ids is None and other.ids is None:
            return Nodes(self.name, max(self.size, other.size)), torch.arange(other.size)
        if other.ids is None:
            raise ValueError(
                f"Node type {self.name!r} has `ids` in only one of the two graphs, so its nodes "
                "cannot be matched. Set `ids` on both, or on neither."
            )
        if other.ids is self.ids:
            return self, torch.arange(self.size)
        ids = self.parse(other.ids)
        new = ids[self.find(ids).numpy() < 0].unique().tolist()
        joined = self._extended(new) if new else self
        return joined, joined.find(ids)

    @property
    def id_type(self) -> str:
        return "index" if self.ids is None else infer_dtype(self.ids)

    @cached_property
    def vocabulary(self) -> pd.Index:
        """The id of each row."""
        return pd.RangeIndex(self.size) if self.ids is None else self.ids

    def _as_spelled(self, ids: pd.Index) -> pd.Index:
        """With each unknown id that looks like a known one, but is encoded otherwise, as that."""
        texts = ids.tolist()
        doubtful = [place for place, text in enumerate(texts) if not text.isascii()]
        if not doubtful:
            return ids
        for place in doubtful:
            if self._row(texts[place]) < 0:
                texts[place] = self._spellings.get(comparable(texts[place]), texts[place])
        return as_index(texts)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {comparable(text): text for text in self.vocabulary.tolist()}

    def _extended(self, new: list[Any]) -> Nodes:
        # Among integers, a stray header or "007" would become a node.
        for one in new if infer_dtype(self.vocabulary) == "integer" else ():
            if not isinstance(one, int) or (self.ids is None and not 0 <= one < 2**62):
                ids = "numbered from 0" if self.ids is None else "integers"
                raise ValueError(
                    f"The {self.name!r} ids are {ids}, and {one!r} is not. Correct it, or delete "
                    "the row."
                )
        if self.ids is None:
            return Nodes(self.name, max(new) + 1)
        # Through a list, since pandas joins signed and unsigned integers as floats.
        return Nodes(self.name, self.size + len(new), as_index(self.ids.tolist() + new))

    def _row(self, one: Any) -> int:
        """The row of one id, or -1."""
        if isinstance(one, Tensor | np.generic):
            one = one.tolist()
        if isinstance(one, bool):  # True == 1, but a mask is not a list of ids.
            return -1
        try:
            return int(self.vocabulary.get_loc(_whole(one)))
        except (KeyError, TypeError, OverflowError, pd.errors.InvalidIndexError):
            return -1

    def _describe(self, unknown: pd.Index) -> str:
        first = unknown[:1].tolist()[0]
        more = f" (and {len(unknown) - 1} more)" if len(unknown) > 1 else ""
        message = f"Unknown id {first!r}{more} for node type {self.name!r}."
        numeral = isinstance(first, str) and first.removeprefix("-").isdecimal()
        twin = int(first) if numeral else str(first)
        if self._row(twin) >= 0:
            return f"{message} Its ids are of type {type(twin).__name__}: did you mean {twin!r}?"
        if self.ids is None:
            return f"{message} Its ids are the integers from 0 to {self.size - 1}."
        return message


def comparable(one: object) -> str:
    """An id as text that is equal where two ids look the same. 7 is "7", but "007" is not."""
    return unicodedata.normalize("NFC", str(one)).replace("\xa0", " ")


def _whole(one: Any) -> Any:
    return int(one) if isinstance(one, float) and one.is_integer() else one


def as_index(ids: Any) -> pd.Index:
    """One id, or any collection of ids, as a flat index."""
    if isinstance(ids, pd.DataFrame):
        raise ValueError("Expected a flat list of ids, got a DataFrame. Pass one of its columns.")
    if isinstance(ids, Tensor):
        ids = ids.detach().cpu().numpy()
    if isinstance(ids, np.ndarray):
        if ids.ndim > 1:
            raise ValueError(f"Expected a flat list of ids, got shape {list(ids.shape)}.")
        ids = ids.reshape(-1)
    elif isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        ids = [ids]
    elif isinstance(ids, Set):
        # The order of a set of strings changes from one process to the next.
        ids = sorted(ids, key=lambda one: (isinstance(one, str), one))
    return pd.Index(ids, tupleize_cols=False)
