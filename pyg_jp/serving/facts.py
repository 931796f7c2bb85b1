"""What a model of all relations can be asked, in the user's ids and names."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyg_jp.data.nodes import Nodes, UnknownIdError, as_index
from pyg_jp.facts.model import FactModel
from pyg_jp.facts.triples import Queries
from pyg_jp.model.combiner import signal_of
from pyg_jp.ops.checks import counted, near
from pyg_jp.ops.rows import row_numbers
from pyg_jp.scorers.base import Scorer
from pyg_jp.scorers.ranking import search
from pyg_jp.serving import recommend as lists
from pyg_jp.serving.filters import Filters
from pyg_jp.serving.pairs import paired


@dataclass(eq=False)
class OneRelation(Scorer):
    """The scores of one relation or its inverse, in the rows of its two node types."""

    model: FactModel
    relation: int

    def queries(self, src: Tensor) -> Queries:
        numbering = self.model.numbering
        first = numbering.first[numbering.tail_type(self.relation ^ 1)]
        return Queries(src.numpy() + first, np.full(len(src), self.relation))

    @property
    def tails(self) -> np.ndarray:
        return self.model.numbering.tails(self.relation)

    def at(self, src: Tensor, columns: Tensor) -> Tensor:
        return self.model.scores(self.queries(src), self.tails[columns.numpy()])

    def rows(self, src: Tensor) -> Tensor:
        return self.at(src, torch.arange(len(self.tails)).expand(len(src), -1))

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        """A run of pairs with one source shares its walk, if all runs are as long."""
        sources, counts = src.unique_consecutive(return_counts=True)
        if len(src) and (counts == counts[0]).all():
            return self.at(sources, dst.reshape(len(sources), -1)).flatten()
        return self.at(src, dst[:, None])[:, 0]


def relation_number(model: FactModel, relation: Any) -> int:
    """A name, an edge type, or a place among the relations, unless they are named by numbers."""
    keys = model.numbering.relations
    names = [key[1] for key in keys]
    if relation is None:
        raise ValueError(
            f"this model has several relations; name one as `relation`, such as {names[0]!r}"
        )
    found = [n for n, key in enumerate(keys) if relation == key or str(relation) == key[1]]
    is_place = isinstance(relation, int) and not any(map(str.isdecimal, names))
    if not found and is_place and 0 <= relation < len(keys):
        found = [relation]
    if not found:
        raise UnknownIdError(near(relation, names))
    if len(found) > 1:
        raise ValueError(
            f"{relation!r} names several relations; give one of {[keys[n] for n in found]}"
        )
    return found[0]


def ends_of(model: FactModel, relation: Any) -> tuple[Nodes, Nodes]:
    events = model.log.relations[model.numbering.relations[relation_number(model, relation)]]
    return events.src, events.dst


def score(model: FactModel, src: Any, dst: Any, relation: Any, inverse: bool = False) -> Tensor:
    """As the list for the head has it, or with `inverse` the list for the tail."""
    is_one = relation is None or (isinstance(relation, tuple) and relation in model.log.relations)
    relations = pd.Series([relation] if is_one else as_index(relation), dtype=object)
    heads, tails = as_index(src), as_index(dst)
    lengths = {len(heads), len(tails), len(relations)} - {1}
    if len(lengths) > 1:
        raise ValueError("give src, dst and relation one entry a fact, or a single one for all")
    count = lengths.pop() if lengths else 1
    codes, distinct = pd.factorize(relations, use_na_sentinel=False)
    codes, scores = np.broadcast_to(codes, count), torch.empty(count, dtype=torch.float32)
    for code, one in enumerate([relation] if is_one else distinct.tolist()):
        own = np.flatnonzero(codes == code)
        ends = zip(ends_of(model, one), (heads, tails), strict=True)
        pair = [nodes.rows(ids[own % len(ids)]) for nodes, ids in ends]
        scorer = OneRelation(model, 2 * relation_number(model, one) + inverse)
        scores[own] = scorer.pairs(*paired(*(pair[::-1] if inverse else pair)))
    return scores


def recommend(
    model: FactModel, src: Any, dst: Any, relation: Any, k: int, filters: Filters
) -> pd.DataFrame:
    inverse = dst is not None
    asked, answers = ends_of(model, relation)[:: -1 if inverse else 1]
    ids = dst if inverse else src
    rows = filters.everyone(asked) if ids is None else asked.rows(ids)
    scorer = OneRelation(model, 2 * relation_number(model, relation) + inverse)
    known = model.triples.answers_of(scorer.queries(rows))
    hidden = torch.from_numpy(
        np.stack([row_numbers(known), known.indices - scorer.tails[0]])
    ).long()
    mask = filters.mask(hidden[:, : 0 if filters.known else None], asked, rows, answers)
    table = lists.table(asked.labels(rows), answers, *search(scorer, rows, k, mask))
    return lists.swapped(table) if inverse else table


def explain(
    model: FactModel, src: Any, dst: Any, relation: Any, reasons: int | None
) -> pd.DataFrame:
    """The paths' part is shared among their types, by the sums of their confidences."""
    scorer = OneRelation(model, 2 * relation_number(model, relation))
    heads, tails = (
        nodes.rows(ids) for nodes, ids in zip(ends_of(model, relation), (src, dst), strict=True)
    )
    if len(heads) != 1 or len(tails) != 1:
        raise ValueError("explain takes one src and one dst; call it once for each pair")
    query, tail = scorer.queries(heads), scorer.tails[tails.numpy()]
    sums = model.combiner.shares(model.terms.at(query, tail[None]))
    paths = model.terms.walker.between(int(query.head[0]), scorer.relation, int(tail[0]))
    named = sorted(paths, key=lambda path: -paths[path])[:reasons]
    unit = sums["paths"] / sum(paths.values()) if paths else 0
    rows: list[Any] = [
        ("path", _in_words(model, path), unit * paths[path], "paths") for path in named
    ]
    sums["paths"] -= sum(row[2] for row in rows)
    parts = {"paths": "other paths", "network": "correction"}
    rows += [(parts.get(signal, "whole"), None, value, signal) for signal, value in sums.items()]
    return pd.DataFrame(rows, columns=["part", "via", "contribution", "signal"])


def _in_words(model: FactModel, path: tuple[int, ...]) -> str:
    names = (model.numbering.relations[one // 2][1] + " backwards" * (one % 2) for one in path)
    return ", then ".join(names)


def weights_by_signal(model: FactModel) -> dict[str, float]:
    weights = pd.Series(model.combiner.weights).groupby(signal_of, sort=False).sum()
    return weights[["embedding", "paths", "popularity"]].to_dict()


def described(model: FactModel) -> str:
    facts, relations = len(model.triples.head) // 2, len(model.numbering.relations)
    nodes = counted(model.numbering.size, "node")
    return f"{counted(facts, 'fact')} of {counted(relations, 'relation')} among {nodes}"


def summary(model: FactModel) -> str:
    weights = ", ".join(f"{name} {weight:.2f}" for name, weight in weights_by_signal(model).items())
    return (
        f"Signals: {weights}, with {counted(len(model.rules.keys), 'rule')}.\n"
        f"Used: {described(model)}. All are predicted; to predict one, name it as `edge_type`.\n"
        "Unused: any weights, times and features."
    )
