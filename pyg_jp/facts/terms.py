"""What describes a possible fact, in the direction in which it is asked."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.facts.rules import Rules, Walker
from pyg_jp.facts.triples import Queries, Triples
from pyg_jp.ops.csr import products_at
from pyg_jp.ops.pairs import scores_at
from pyg_jp.ops.topk import score_rows, top_k
from pyg_jp.signals.events.counts import Terms, log1p, one_hot


@dataclass(frozen=True, eq=False)
class FactTerms:
    triples: Triples
    rules: Rules
    #: A row for each node and for each relation, of complex numbers as pairs.
    nodes: Tensor
    maps: Tensor

    @cached_property
    def walker(self) -> Walker:
        return Walker(self.rules, self.triples)

    def at(self, queries: Queries, columns: np.ndarray) -> Terms:
        """Each term is named `signal/term`, and broadcasts to the shape of the columns."""
        head, relation = queries
        terms = {"embedding/product": self._products(queries, columns)}
        paths = self.walker.at(queries, columns)
        paths *= np.resize(np.array([100, 30, 1], np.float32), len(paths))[:, None, None]
        terms |= {
            f"paths/{name}": one for name, one in zip(self.walker.names, log1p(paths), strict=True)
        }
        as_tail = products_at(one_hot(relation, self.triples.num_relations), self._tails, columns)
        known = np.diff(self.triples.answers.indptr)[self.triples.find(queries)]
        terms |= {
            "popularity/in the relation": log1p(as_tail),
            "popularity/ever in the relation": np.sign(as_tail),
            "popularity/facts": self._log_degree[columns],
            "popularity/itself": (columns == head[:, None])
            * self._relations["loops"][relation, None],
            "activity/facts": self._log_degree[head, None],
            "activity/in the relation": np.log1p(known, dtype=np.float32)[:, None],
        }
        return terms | {
            f"relation/{name}": one[relation, None] for name, one in self._relations.items()
        }

    def candidates(self, queries: Queries, count: int) -> Tensor:
        """The best tails by the embedding and by the rules, and the head itself."""
        rows, everyone, size = self._rows(queries), torch.arange(len(queries.head)), len(self.nodes)

        def by_rules(some: Tensor) -> Tensor:
            return torch.from_numpy(self.walker.totals(queries.select(some.numpy())))

        scores = (lambda some: score_rows(rows[some], self.nodes)), by_rules
        found = [top_k(score, everyone, size, count)[1] for score in scores]
        return torch.cat([*found, torch.from_numpy(queries.head)[:, None]], dim=1)

    def _rows(self, queries: Queries) -> Tensor:
        factors = self.nodes[queries.head], self.maps[queries.relation]
        heads, turns = (torch.view_as_complex(one.unflatten(1, (-1, 2))) for one in factors)
        return torch.view_as_real(heads * turns).flatten(1)

    def _products(self, queries: Queries, columns: np.ndarray) -> np.ndarray:
        rows, wanted = self._rows(queries), torch.from_numpy(columns)
        if 8 * columns.shape[1] > len(self.nodes):
            return score_rows(rows, self.nodes).cpu().gather(1, wanted).numpy()
        return scores_at(rows, self.nodes, torch.arange(len(rows)), wanted).cpu().numpy()

    @cached_property
    def _tails(self) -> sp.csr_array:
        """How often each node is a tail of each relation."""
        triples = self.triples
        cells = triples.relation.astype(np.int32), triples.tail.astype(np.int32)
        shape = triples.num_relations, triples.numbering.size
        return sp.csr_array((np.ones(len(triples.tail), np.float32), cells), shape)

    @cached_property
    def _log_degree(self) -> np.ndarray:
        return np.log1p(self._tails.sum(0))

    @cached_property
    def _relations(self) -> dict[str, np.ndarray]:
        """What each relation is like, which tells the network whom to trust."""
        triples, rules = self.triples, self.rules
        facts, tails = self._tails.sum(1), np.diff(self._tails.indptr)
        heads = tails.reshape(-1, 2)[:, ::-1].ravel()
        loops = np.bincount(triples.relation[triples.head == triples.tail], minlength=len(facts))
        best = np.zeros(len(facts))
        np.maximum.at(best, rules.keys % self.walker.base - 1, rules.confidences)
        counts = {
            "facts": facts,
            "heads": heads,
            "tails": tails,
            "loops": 100 * loops / (facts + 1),
        }
        values = {name: np.log1p(count) for name, count in counts.items()} | {"best rule": best}
        return {name: one.astype(np.float32) for name, one in values.items()}
