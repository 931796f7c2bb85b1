"""A log's facts in one numbering of all nodes, each listed forwards and backwards."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pyg_jp.data.events import EdgeType
from pyg_jp.data.log import EventLog


class Queries(NamedTuple):
    """Heads and relations. Relation ``2 r`` is the log's r-th, and ``2 r + 1`` its inverse."""

    head: np.ndarray
    relation: np.ndarray

    def select(self, which: np.ndarray | slice) -> "Queries":
        return Queries(*(np.ascontiguousarray(part[which]) for part in self))


@dataclass(frozen=True, eq=False)
class Numbering:
    """The node types follow one another."""

    sizes: dict[str, int]
    relations: tuple[EdgeType, ...]

    @staticmethod
    def of(log: EventLog) -> "Numbering":
        return Numbering({name: one.size for name, one in log.nodes.items()}, tuple(log.relations))

    @cached_property
    def first(self) -> dict[str, int]:
        return dict(zip(self.sizes, np.cumsum([0, *self.sizes.values()]).tolist(), strict=False))

    @property
    def size(self) -> int:
        return sum(self.sizes.values())

    def tail_type(self, relation: int) -> str:
        return self.relations[relation // 2][0 if relation % 2 else 2]

    def tails(self, relation: int) -> np.ndarray:
        """The nodes that can answer a query."""
        name = self.tail_type(relation)
        return np.arange(self.sizes[name]) + self.first[name]

    def triples(self, log: EventLog) -> "Triples":
        """Of a log over these nodes, or over the first of each type."""
        parts = [np.empty((3, 0), np.int64)]
        for number, key in enumerate(self.relations):
            if key in log.relations:
                head, tail = log.relations[key].index.numpy()
                head, tail = head + self.first[key[0]], tail + self.first[key[2]]
                relation = np.full(len(head), 2 * number)
                parts += [np.stack([head, relation, tail]), np.stack([tail, relation + 1, head])]
        return Triples(self, *np.hstack(parts))


@dataclass(frozen=True, eq=False)
class Triples:
    numbering: Numbering
    head: np.ndarray
    relation: np.ndarray
    tail: np.ndarray

    @property
    def queries(self) -> Queries:
        """Each distinct head and relation, in order."""
        return Queries(*np.divmod(self._grouped[0], self.num_relations))

    @property
    def answers(self) -> sp.csr_array:
        """The tails of each of `queries`, and then an empty row."""
        return self._grouped[1]

    @property
    def num_relations(self) -> int:
        return 2 * len(self.numbering.relations)

    def answers_of(self, queries: Queries) -> sp.csr_array:
        return self.answers[self.find(queries)]

    def find(self, queries: Queries) -> np.ndarray:
        """The row of each in `answers`."""
        keys, wanted = self._grouped[0], queries.head * self.num_relations + queries.relation
        place = keys.searchsorted(wanted)
        return np.where(np.append(keys, -1)[place] == wanted, place, len(keys))

    def contains(self, other: "Triples") -> np.ndarray:
        rows = self.find(Queries(other.head, other.relation))
        return self.answers[rows, other.tail] > 0 if len(rows) else np.zeros(0, bool)

    def select(self, which: np.ndarray) -> "Triples":
        return Triples(self.numbering, self.head[which], self.relation[which], self.tail[which])

    @cached_property
    def _grouped(self) -> tuple[np.ndarray, sp.csr_array]:
        keys, row = np.unique(self.head * self.num_relations + self.relation, return_inverse=True)
        cells = row.astype(np.int32), self.tail.astype(np.int32)
        shape = len(keys) + 1, self.numbering.size
        return keys, sp.csr_array((np.ones(len(row), np.float32), cells), shape)
