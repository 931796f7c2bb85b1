"""A link split that cannot leak."""

import math
import warnings
from numbers import Integral, Real
from typing import Literal, get_args

import torch
from torch import Generator, Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import BaseTransform
from torch_geometric.typing import EdgeType

from pyg_jp.data import partition
from pyg_jp.data.links import Links, links_in
from pyg_jp.data.partition import TEST, TRAIN, VAL
from pyg_jp.data.repeats import events_of, without_later_repeats
from pyg_jp.data.sampling import predictable, sample_non_links
from pyg_jp.data.splits import HeldOut
from pyg_jp.data.stores import relation_of
from pyg_jp.data.writing import write_split

Rule = Literal["random", "source", "leave_one_out", "time"]


class LinkSplit(BaseTransform):
    """Splits the links in `edge_index` into `(train, val, test)`, like PyG's `RandomLinkSplit`.

    Each output has its own links in `edge_label_index`, with `edge_label` 1 (0 for negatives),
    `edge_label_weight` and `edge_label_time`. `edge_index` holds the training links, and in
    `test` the validation links too. Repeated pairs are merged first, reverse edges and reverse
    relations follow their links, and self-loops stay in `edge_index`.

    Args:
        num_val: A fraction of the links, or a count if it is an int.
        num_test: Likewise.
        by: `"random"`; `"source"`, which applies both sizes to each source node;
            `"leave_one_out"`, which takes one link per source for each size above 0, the
            latest where there are times; or `"time"`, which holds out the latest links and
            keeps equal times together. Per source, one link always stays in training.
        seed: Fixes the split and its negatives. Global random state is not used.
        directed: Whether (u, v) and (v, u) are different links.
        neg_sampling_ratio: Negatives per link. All are distinct, and none is a link.
        edge_type: The relation to split, if a `HeteroData` has several.
        add_negative_train_samples: Whether `train` gets negatives too.
        keep_reciprocal: Whether (u, v) and (v, u) of a directed graph go to the same part.
            They then count as one link.
    """

    def __init__(
        self,
        num_val: float = 0.1,
        num_test: float = 0.1,
        *,
        by: Rule = "random",
        seed: int = 0,
        directed: bool = False,
        neg_sampling_ratio: float = 0.0,
        edge_type: EdgeType | None = None,
        add_negative_train_samples: bool = True,
        keep_reciprocal: bool = False,
    ) -> None:
        self.num_val, self.num_test = _size("num_val", num_val), _size("num_test", num_test)
        if sum(n for n in (self.num_val, self.num_test) if isinstance(n, float)) >= 1:
            raise ValueError("`num_val` and `num_test` must add up to less than 1.")
        if by not in get_args(Rule):
            raise ValueError(f"`by` must be one of {get_args(Rule)}, got {by!r}.")
        if not 0 <= neg_sampling_ratio < math.inf:
            raise ValueError(f"`neg_sampling_ratio` must be 0 or more, got {neg_sampling_ratio}.")
        if keep_reciprocal and not (directed and by in ("random", "time")):
            raise ValueError(
                '`keep_reciprocal` needs `directed=True`, and `by` "random" or "time".'
            )
        self.by = by
        self.seed = seed
        self.directed = directed
        self.neg_sampling_ratio = neg_sampling_ratio
        self.edge_type = edge_type
        self.add_negative_train_samples = add_negative_train_samples
        self.keep_reciprocal = keep_reciprocal

    def forward(self, data: Data | HeteroData) -> tuple[Data | HeteroData, ...]:
        relation = relation_of(data, self.edge_type)
        if "edge_label" in relation.store and not relation.labelled:
            warnings.warn(
                "LinkSplit replaces `edge_label` with 1 for every link. To keep ratings, store "
                "them in `edge_weight`.",
                stacklevel=3,
            )
        links = links_in(relation, self.directed)
        generator = Generator().manual_seed(int(self.seed))
        eligible = predictable(links)
        part = torch.full((links.num_links,), TRAIN)
        part[eligible] = self._assign(links.select(eligible), generator)
        labels = [links.select(eligible & (part == number)) for number in (TRAIN, VAL, TEST)]

        counts = [int(self.neg_sampling_ratio * own.num_links) for own in labels]
        counts[TRAIN] *= self.add_negative_train_samples
        negatives = sample_non_links(links, sum(counts), generator).split(counts, dim=1)

        training = links.select(part == TRAIN)
        known = [training, training, links.select(part != TEST)]
        if self.by == "time" and links.weight is not None:
            events = events_of(links, relation)
            if (part > TRAIN).any():
                known[TRAIN] = known[VAL] = without_later_repeats(training, events)
            if (part == TEST).any():
                known[TEST] = without_later_repeats(known[TEST], events)
            # A part's links have the weights that the next part knows them by.
            for own, past in ((TRAIN, known[VAL]), (VAL, known[TEST])):
                labels[own] = past.select(labels[own].contains(past.index))
        return tuple(
            write_split(data, relation, HeldOut(known[i], labels[i], negatives[i]), role)
            for i, role in enumerate(("train", "val", "test"))
        )

    def _assign(self, links: Links, generator: Generator) -> Tensor:
        if links.num_links == 0:
            raise ValueError("The graph has no links to split.")
        if not (self.keep_reciprocal and links.kind == "directed"):
            return self._apply_rule(links, generator)
        leaders, group = partition.leaders(links).unique(return_inverse=True)
        return self._apply_rule(links.select(leaders), generator)[group]

    def _apply_rule(self, links: Links, generator: Generator) -> Tensor:
        val, test = self.num_val, self.num_test
        if self.by == "random":
            return partition.at_random(links, val, test, generator)
        if self.by == "time":
            return partition.by_time(links, val, test)
        if self.by == "source":
            return partition.per_source(links, val, test, generator)
        return partition.per_source(links, int(val > 0), int(test > 0), generator, latest=True)

    def __repr__(self) -> str:
        return (
            f"LinkSplit(num_val={self.num_val}, num_test={self.num_test}, by={self.by!r}, "
            f"seed={self.seed})"
        )


def _size(name: str, size: object) -> float:
    if isinstance(size, Integral) and not isinstance(size, bool) and int(size) >= 0:
        return int(size)
    if isinstance(size, Real) and 0 <= float(size) < 1:
        return float(size)
    raise ValueError(f"`{name}` must be a fraction in [0, 1) or an int count, got {size!r}.")
