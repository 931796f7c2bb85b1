"""Which nodes a list may hold. An id that the model lacks is ignored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyg_jp.data.nodes import Nodes, as_index
from pyg_jp.scorers.mask import Mask

_COLLECTIONS = (list, tuple, set, dict, np.ndarray, pd.Series, pd.Index)


@dataclass(frozen=True)
class Filters:
    #: Each is ids, or a mapping from the id that a list is for to its own ids.
    candidates: Any = None
    exclude: Any = None
    #: Whether known links may come back.
    known: bool = False

    @property
    def by_source(self) -> bool:
        return isinstance(self.candidates, Mapping) or isinstance(self.exclude, Mapping)

    def everyone(self, sources: Nodes) -> Tensor:
        """The rows that get a list if none is named."""
        if isinstance(self.candidates, Mapping):
            return sources.rows(sources.parse(list(self.candidates)))
        return torch.arange(sources.size)

    def mask(self, hidden: Tensor, sources: Nodes, rows: Tensor, nodes: Nodes) -> Mask:
        """For the lists of these `rows`, which also leave out the cells `hidden` from them."""
        shape = len(rows), nodes.size
        if isinstance(self.exclude, Mapping):
            hidden = torch.cat([hidden, _cells(self.exclude, sources, rows, nodes)], dim=1)
            hidden = hidden[:, hidden[0].argsort()]
        mask = Mask.of(hidden, shape, self._allowed(nodes))
        if not isinstance(self.candidates, Mapping):
            return mask
        unlisted = rows[~torch.isin(rows, _rows(sources, list(self.candidates)))]
        if len(unlisted):
            raise ValueError(
                f"candidates has no list for {sources.labels(unlisted[:1]).tolist()[0]!r}; give "
                "it one, which may be empty"
            )
        return replace(
            mask, own=Mask.of(_cells(self.candidates, sources, rows, nodes), shape).hidden
        )

    def _allowed(self, nodes: Nodes) -> Tensor | None:
        """A mask of the nodes that any list may hold, or None for all."""
        candidates = None if isinstance(self.candidates, Mapping) else self.candidates
        exclude = None if isinstance(self.exclude, Mapping) else self.exclude
        if candidates is None and exclude is None:
            return None
        allowed = torch.full((nodes.size + 1,), candidates is None)  # The last is for -1.
        for ids, value in ((candidates, True), (exclude, False)):
            if ids is not None:
                allowed[_rows(nodes, ids)] = value
        return allowed[:-1]


def flat_ids(nodes: Nodes, ids: Any) -> pd.Index:
    """The ids in the nodes' type. Unknown ids are ignored, so a wrong form is refused."""
    flat = as_index(ids)
    nested = flat.dtype == object and any(isinstance(x, _COLLECTIONS) for x in flat)
    if isinstance(ids, Mapping) or (nested and not isinstance(nodes.vocabulary[0], tuple)):
        raise ValueError("give a flat list of ids, not a list of lists")
    if flat.inferred_type == "boolean":
        raise ValueError("give ids, not a mask of True and False; select the ids with it first")
    if flat.dtype.kind == "f" and (abs(flat) >= 2**53).any():
        raise ValueError("these ids have been rounded to floats; keep them as integers or strings")
    return nodes.parse(flat)


def _cells(lists: Mapping[Any, Any], sources: Nodes, rows: Tensor, nodes: Nodes) -> Tensor:
    """``[2, M]``: positions in `rows`, in order, and the distinct nodes of their lists."""
    own = [as_index(ids).tolist() for ids in lists.values()]
    src = _rows(sources, list(lists)).numpy().repeat([len(ids) for ids in own])
    pairs = pd.DataFrame({"src": src, "dst": _rows(nodes, [x for ids in own for x in ids])})
    asked = pd.DataFrame({"src": rows, "position": range(len(rows))})
    cells = asked.merge(pairs[pairs.dst >= 0].drop_duplicates())
    return torch.tensor(cells[["position", "dst"]].to_numpy("int64")).T


def _rows(nodes: Nodes, ids: Any) -> Tensor:
    return nodes.find(flat_ids(nodes, ids))
