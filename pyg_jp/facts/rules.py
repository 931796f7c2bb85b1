"""Typed paths: each sequence of relations counts by how often it closes to the asked relation."""

import threading
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pyg_jp.facts.triples import Queries, Triples
from pyg_jp.ops import walks
from pyg_jp.ops.jit import in_parts, in_pieces

#: Places in the table that counts one relation's types of path. It is filled to half at most.
TABLE = 2**21


@dataclass(frozen=True, eq=False)
class Rules:
    """Its first fields are parameters, and the last two what it has learned."""

    longest: int = 4
    #: As in `walks.walk`, and the most paths that are listed from one head.
    budget: int = 100_000
    max_paths: int = 30_000
    #: The heads that each relation's rules are learned from.
    heads: int = 1000
    #: Paths that are taken to have failed, so that a rule needs more than luck.
    smoothing: float = 10.0
    #: A path's type with the asked relation as one more digit, in order, and its confidence.
    keys: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    confidences: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))

    def fit(self, triples: Triples, seed: int) -> "Rules":
        walker, queries = Walker(self, triples), triples.queries
        order = np.random.default_rng(seed).permutation(len(queries.head))
        order = order[queries.relation[order].argsort(kind="stable")]
        sizes = np.bincount(queries.relation, minlength=triples.num_relations)
        heads = [own[: self.heads] for own in np.split(queries.head[order], sizes.cumsum()[:-1])]

        def learn(start: int, stop: int) -> list[tuple[np.ndarray, np.ndarray]]:
            table = np.zeros(TABLE, np.int64), np.zeros((TABLE, 2), np.int64)
            return [self._of_relation(walker, heads[r], r, *table) for r in range(start, stop)]

        pieces = in_pieces(learn, sizes.clip(max=self.heads) * 10_000)
        keys, confidences = map(
            np.concatenate, zip(*(one for p in pieces for one in p), strict=True)
        )
        order = keys.argsort()
        return replace(self, keys=keys[order], confidences=confidences[order].astype(np.float32))

    def _of_relation(
        self,
        walker: "Walker",
        heads: np.ndarray,
        relation: int,
        keys: np.ndarray,
        counts: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        used, is_tail = np.empty(TABLE // 2, np.int64), np.zeros(walker.size, np.int64)
        given = *walker.graph, heads, relation + 1, walker.paths, is_tail
        used = used[: walks.count_closing(*given, keys, counts, used)]
        types, (paths, closing) = keys[used], counts[used].T
        keys[used], counts[used] = 0, 0
        # A path visits no node twice, so only the relation itself could be the fact that it proves.
        kept = (closing >= 2) & (types != relation + 1)
        return types[kept] * walker.base + relation + 1, (closing / (paths + self.smoothing))[kept]


class Walker:
    """Applies rules to some facts."""

    def __init__(self, rules: Rules, triples: Triples) -> None:
        self.rules, self.size, self.base = rules, triples.numbering.size, triples.num_relations + 1
        queries, answers = triples.queries, triples.answers
        node_ptr = queries.head.searchsorted(np.arange(self.size + 1))
        groups = node_ptr, queries.relation + 1, answers.indptr, answers.indices
        limits = self.base, rules.longest, rules.budget
        self.graph = tuple(part.astype(np.int64) for part in groups), limits
        self._scratch = threading.local()

    @property
    def names(self) -> list[str]:
        lengths = range(1, self.rules.longest + 1)
        return [f"{name} of {length}" for length in lengths for name in ("best", "sum", "count")]

    @property
    def paths(self) -> np.ndarray:
        """This thread's room for a walk."""
        if not hasattr(self._scratch, "paths"):
            self._scratch.paths = np.empty((self.rules.max_paths + 1, 6), np.int64)
        return self._scratch.paths

    def at(self, queries: Queries, columns: np.ndarray) -> np.ndarray:
        """[statistics, queries, columns], by `names`."""
        return self._read(queries, columns, np.empty((len(self.names), *columns.shape), np.float32))

    def totals(self, queries: Queries) -> np.ndarray:
        """[queries, nodes], to propose tails by."""
        out = np.zeros((len(queries.head), self.size), np.float32)
        return self._read(queries, np.empty(0, np.int64), out)

    def between(self, head: int, relation: int, tail: int) -> dict[tuple[int, ...], float]:
        """The sum of the confidences of the paths to a tail, by their relations."""
        found = self.paths[1 : walks.walk(*self.graph, head, self.paths)]
        types, counts = np.unique(
            found[found[:, walks.END] == tail, walks.TYPE], return_counts=True
        )
        keys, sums = types * self.base + relation + 1, {}
        places = self.rules.keys.searchsorted(keys)
        for key, place, count in zip(keys.tolist(), places, counts, strict=True):
            if place < len(self.rules.keys) and self.rules.keys[place] == key:
                digits = [
                    key // self.base**power % self.base
                    for power in range(self.rules.longest, 0, -1)
                ]
                relations = tuple(digit - 1 for digit in digits if digit)
                sums[relations] = float(count * self.rules.confidences[place])
        return sums

    def _read(self, queries: Queries, columns: np.ndarray, out: np.ndarray) -> np.ndarray:
        flat = np.ascontiguousarray(columns, np.int64).ravel()
        given = *self.graph, *self._table, queries.head, queries.relation + 1, flat

        def some(start: int, stop: int) -> None:
            sums = np.zeros(self.size * len(self.names) * (len(flat) > 0), np.float32)
            walks.read_rules(*given, start, stop, self.paths, sums, out.ravel())

        if out.size:
            in_parts(some, len(queries.head), cost=100_000)
        return out

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        size = 2 << len(self.rules.keys).bit_length()
        table = np.zeros(size, np.int64), np.zeros(size, np.float32)
        walks.fill_table(self.rules.keys, self.rules.confidences, *table)
        return table
