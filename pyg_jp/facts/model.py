"""A fitted model of all relations. It never changes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_jp.data.log import EventLog
from pyg_jp.facts.rules import Rules
from pyg_jp.facts.terms import FactTerms
from pyg_jp.facts.triples import Numbering, Queries, Triples
from pyg_jp.model.combiner import Combiner
from pyg_jp.ops.precision import no_autocast
from pyg_jp.settings import Settings

#: Pairs whose terms are held at once.
CHUNK = 2**18


@dataclass(frozen=True, eq=False)
class FactModel:
    log: EventLog
    settings: Settings
    rules: Rules
    #: The embedding's rows for each node type, and for each relation and its inverse.
    nodes: dict[str, Tensor]
    maps: Tensor
    combiner: Combiner
    #: The validation facts, over the same nodes. They are not trained on, but filter rankings.
    val: EventLog | None = None
    #: How many facts have changed since the last whole fit, and those of them that were removed.
    changed: int = 0
    removed: EventLog | None = None

    @cached_property
    def numbering(self) -> Numbering:
        return Numbering.of(self.log)

    @cached_property
    def triples(self) -> Triples:
        return self.numbering.triples(self.log)

    @cached_property
    def terms(self) -> FactTerms:
        nodes = torch.cat([self.nodes[name] for name in self.numbering.sizes])
        return FactTerms(self.triples, self.rules, nodes, self.maps)

    @no_autocast()
    def scores(self, queries: Queries, columns: np.ndarray) -> Tensor:
        """Of each query's own row of tails."""
        out = torch.empty(columns.shape, dtype=torch.float32)
        height = CHUNK // max(columns.shape[1], 1) + 1
        for start in range(0, len(columns) if columns.size else 0, height):
            part = slice(start, start + height)
            own = np.array(columns[part])
            terms = self.terms.at(queries.select(part), own)
            out[part] = self.combiner.combined(terms, own.shape)
        return out

    def over(self, log: EventLog) -> "FactModel":
        """With a log that has the same relations and maybe more nodes, whose rows are zeros."""
        nodes = {
            name: F.pad(rows, (0, 0, 0, log.nodes[name].size - len(rows)))
            for name, rows in self.nodes.items()
        }
        return replace(self, log=log, nodes=nodes)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "terms"}
