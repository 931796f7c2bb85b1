"""Filtered ranks, as the field measures a knowledge graph."""

import numpy as np
import torch
from torch import Tensor

from pyg_jp.evaluation.metrics import ranks_among
from pyg_jp.facts.model import FactModel
from pyg_jp.facts.triples import Queries, Triples
from pyg_jp.ops.rows import row_numbers

#: Scores at once.
CHUNK = 2**23


def filtered_ranks(model: FactModel, held: Triples, true: list[Triples]) -> Tensor:
    """Each tail's rank among the nodes of its type that no `true` fact has."""
    ranks = torch.empty(len(held.head))
    for relation in np.unique(held.relation):
        tails = model.numbering.tails(relation)
        own = np.flatnonzero(held.relation == relation)
        own = own[held.head[own].argsort()]
        for part in np.array_split(own, len(own) * len(tails) // CHUNK + 1):
            heads, row = np.unique(held.head[part], return_inverse=True)
            queries = Queries(heads, np.full(len(heads), relation))
            scores = model.scores(queries, np.broadcast_to(tails, (len(heads), len(tails))))
            of_facts = scores[row, held.tail[part] - tails[0]]
            for facts in true:
                answers = facts.answers_of(queries)
                scores[row_numbers(answers), answers.indices - tails[0]] = -torch.inf
            ranks[part] = ranks_among(of_facts, scores[row]).to(ranks)
    return ranks
