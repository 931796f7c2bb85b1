"""Which destinations a list may hold. An id that the model lacks is ignored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyg_jp.data.nodes import Nodes, as_index


@dataclass(frozen=True)
class Filters:
    candidates: Any = None
    #: Ids, or a mapping from a source's id to ids.
    exclude: Any = None
    #: Whether a source's known links may come back.
    known: bool = False

    @property
    def by_source(self) -> bool:
        return isinstance(self.exclude, Mapping)

    def allowed(self, nodes: Nodes) -> Tensor | None:
        """A mask of the destinations that any source may get, or None for all."""
        exclude = None if self.by_source else self.exclude
        if self.candidates is None and exclude is None:
            return None
        allowed = torch.full((nodes.size + 1,), self.candidates is None)  # The last is for -1.
        for ids, value in ((self.candidates, True), (exclude, False)):
            if ids is not None:
                allowed[_rows(nodes, ids)] = value
        return allowed[:-1]

    def hidden(self, hidden: Tensor, sources: Nodes, rows: Tensor, nodes: Nodes) -> Tensor:
        """``hidden``, as ``top_k`` takes it, with what each of ``rows`` excludes for itself."""
        if not self.by_source:
            return hidden
        lists = [as_index(ids).tolist() for ids in self.exclude.values()]
        src = _rows(sources, list(self.exclude)).numpy().repeat([len(ids) for ids in lists])
        pairs = pd.DataFrame({"src": src, "dst": _rows(nodes, [x for ids in lists for x in ids])})
        asked = pd.DataFrame({"src": rows, "position": range(len(rows))})
        own = asked.merge(pairs[pairs.dst >= 0])[["position", "dst"]].to_numpy("int64")
        hidden = torch.cat([hidden, torch.tensor(own).T], dim=1)
        return hidden[:, hidden[0].argsort()]


def _rows(nodes: Nodes, ids: Any) -> Tensor:
    # Unknown ids are ignored, so these would filter nothing or everything, in silence.
    flat = as_index(ids)
    nested = len(flat) and isinstance(flat[0], list | tuple | set | np.ndarray)
    if isinstance(ids, Mapping) or (nested and not isinstance(nodes.vocabulary[0], tuple)):
        raise ValueError("give a flat list of ids; only exclude may be a dict from source to ids")
    if flat.inferred_type == "boolean":
        raise ValueError("give ids, not a mask of True and False; select the ids with it first")
    if flat.dtype.kind == "f" and (abs(flat) >= 2**53).any():
        raise ValueError("these ids have been rounded to floats; keep them as integers or strings")
    return nodes.find(nodes.parse(flat))
