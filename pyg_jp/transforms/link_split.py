"""A link split that cannot leak."""

import math
import warnings
from numbers import Integral, Real
from typing import Any, Literal, get_args

import pandas as pd
import torch
from torch import Generator, Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import BaseTransform
from torch_geometric.typing import EdgeType

from pyg_jp.data import partition
from pyg_jp.data.events import Events
from pyg_jp.data.hold_out import HeldOut
from pyg_jp.data.links import Links
from pyg_jp.data.partition import TEST, TRAIN, VAL
from pyg_jp.data.pyg.edges import events_in
from pyg_jp.data.pyg.facts import has_facts, split_facts
from pyg_jp.data.pyg.layouts import AnyData, first_graph
from pyg_jp.data.pyg.relation import RULE, Relation, relation_of
from pyg_jp.data.pyg.side_split import trim_others
from pyg_jp.data.pyg.writing import write_events, write_split
from pyg_jp.data.sampling import sample_non_links
from pyg_jp.evaluation.negatives import hardest
from pyg_jp.ops.checks import NoLinksError, check_count

Rule = Literal["random", "source", "leave_one_out", "latest", "time"]


class LinkSplit(BaseTransform):
    """Splits the links in `edge_index` into `(train, val, test)`, like PyG's `RandomLinkSplit`.

    Each output has its own links in `edge_label_index`, with `edge_label` 1 (0 for negatives),
    `edge_label_weight` and `edge_label_time`. `edge_index` holds the training links, and in
    `test` the validation links too. Repeats of a pair go to one part and are merged there.
    Reverse edges and reverse relations follow their links, and self-loops stay in `edge_index`.

    Args:
        num_val: A fraction of the links, or a count if it is an int.
        num_test: Likewise.
        by: `"random"`; `"source"`, which applies both sizes to each source node;
            `"latest"`, which does the same with each source's latest links;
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
        val_from: Splits at this time, in place of `by` and the sizes. It is a number, or a
            date such as `"2024-01-31"`, in UTC.
        test_from: Likewise. With only one of the two, the other part is empty.
        weight_attr: The edge attribute that holds weights, such as `"edge_attr"`. The parts have
            it as `edge_weight` and `edge_label_weight`.
        rating_attr: The edge attribute that holds ratings, such as `"edge_label"`. The parts have
            it as `edge_rating` and `edge_label_rating`. Between users and items, `rating` and
            stars in `edge_label` are found without it.
        repeats: Splits the events by time, so that a later repeat of a pair is held out too.
        hard_negatives: Gives each link of `val` and `test` this many negatives of its own, as
            `neg_dst`. As in HeaRT, they are the non-links of its source that heuristics rank best.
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
        val_from: Any = None,
        test_from: Any = None,
        weight_attr: str | None = None,
        rating_attr: str | None = None,
        repeats: bool = False,
        hard_negatives: int = 0,
    ) -> None:
        self.cuts = None
        if val_from is not None or test_from is not None:
            self.cuts, by = (_moment(val_from), _moment(test_from)), "time"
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
        if repeats and (by != "time" or keep_reciprocal or neg_sampling_ratio or hard_negatives):
            raise ValueError('`repeats` needs `by="time"`, without negatives or `keep_reciprocal`.')
        check_count("hard_negatives", hard_negatives, most=100_000)
        self.repeats, self.hard_negatives = repeats, hard_negatives
        self.by = by
        self.seed = seed
        self.directed = directed
        self.neg_sampling_ratio = neg_sampling_ratio
        self.edge_type = edge_type
        self.add_negative_train_samples = add_negative_train_samples
        self.keep_reciprocal = keep_reciprocal
        self.weight_attr, self.rating_attr = weight_attr, rating_attr

    def forward(self, data: AnyData) -> tuple[Data | HeteroData, ...]:
        if self.edge_type is None and has_facts(data):
            if self.by != "random" or self.neg_sampling_ratio or self.hard_negatives:
                raise ValueError(
                    "Several relations are split only at random, and without negatives. To split "
                    "one of them in another way, choose it with `edge_type`."
                )
            return split_facts(data, self.num_val, self.num_test, int(self.seed))
        options = self.directed, self.edge_type, self.weight_attr, self.rating_attr
        data, relation = first_graph(data, *options)[0]
        if "edge_label" in relation.store and not relation.labelled:
            warnings.warn(
                "LinkSplit replaces `edge_label` with 1 for every link. To keep ratings, pass "
                "`rating_attr='edge_label'`.",
                stacklevel=3,
            )
        events = events_in(relation, self.directed)
        if self.repeats:
            return self._split_events(data, relation, events)
        links, generator = Links.of(events), Generator().manual_seed(int(self.seed))
        part = torch.full((links.num_links,), TRAIN)
        part[~links.loops] = self._assign(links.select(~links.loops), generator)

        # Each part has its links as they stood when the next part began.
        stood = [self._until(events, links, part, last) for last in (TRAIN, VAL, TEST)]
        labels = [
            past.select((part[links.find(past.index)] == number) & ~past.loops)
            for number, past in enumerate(stood)
        ]
        counts = [int(self.neg_sampling_ratio * own.num_links) for own in labels]
        counts[TRAIN] *= self.add_negative_train_samples
        negatives = sample_non_links(links, sum(counts), generator).split(counts, dim=1)
        known = stood[TRAIN], stood[TRAIN], stood[VAL]
        data[RULE] = "random" if events.time is None else self.by  # `data` is a shallow copy.
        parts = []
        for number, role in enumerate(("train", "val", "test")):
            held = HeldOut(known[number], labels[number], negatives[number])
            parts.append(write_split(data, relation, held, role))
            if isinstance(data, HeteroData) and len(data.edge_types) > 1:
                last = max(number - 1, TRAIN)
                hidden, cut = links.select(part > last), self._cut(links, part, last)
                trim_others(parts[-1], relation, hidden, cut, self.by not in ("random", "source"))
            if self.hard_negatives and number != TRAIN:
                drawn = hardest(
                    known[number], links, labels[number], self.hard_negatives, generator
                )
                relation_of(parts[-1], relation.edge_type).store["neg_dst"] = drawn
        return tuple(parts)

    def _split_events(
        self, data: Data | HeteroData, relation: Relation, events: Events
    ) -> tuple[Data | HeteroData, ...]:
        events = events.select(~events.loops)
        time = partition.check_timed(events, "time").numpy()
        if self.cuts:
            part = partition.at_times(events, *self.cuts)
        else:
            part = partition.by_time(events, self.num_val, self.num_test)
        data[RULE], parts = "time", []
        for number, role in enumerate(("train", "val", "test")):
            later = time[part.numpy() > max(number - 1, TRAIN)]
            cut = later.min() if len(later) else math.inf
            parts.append(write_events(data, relation, cut, events.select(part == number), role))
            if isinstance(data, HeteroData):
                trim_others(parts[-1], relation, Links.of(events.select(part < 0)), cut, True)
        return tuple(parts)

    def _cut(self, links: Links, part: Tensor, last: int) -> float | None:
        """In a split by time, the first moment that the parts up to `last` do not see."""
        later = part > last
        if self.cuts:
            return next((cut for cut in self.cuts[last:] if cut is not None), None)
        if self.by != "time" or links.time is None or not later.any():
            return None
        # With `keep_reciprocal`, a link is held out from the time of its pair's later half.
        leader = partition.leaders(links)[later] if self.keep_reciprocal else later
        return links.time[leader].min().item()

    def _until(self, events: Events, links: Links, part: Tensor, last: int) -> Links:
        """The links of the parts up to `last`, without events from after the split's cut."""
        later, cut = part > last, self._cut(links, part, last)
        per_source = self.by in ("leave_one_out", "latest") and later.any()
        if events.time is None or links.time is None or (cut is None and not per_source):
            return links.select(~later)
        link = links.find(events.index)
        if cut is None:
            early = partition.before_own_cut(events, links, later)
            early |= events.time == links.time[link]  # It may tie with a held-out link.
        else:
            early = torch.from_numpy(events.time.numpy() < cut)
        return Links.of(events.select(early & ~later[link]))

    def _assign(self, links: Links, generator: Generator) -> Tensor:
        if links.num_links == 0:
            raise NoLinksError("The graph has no links to split.")
        if not (self.keep_reciprocal and links.kind == "directed"):
            return self._apply_rule(links, generator)
        leaders, group = partition.leaders(links).unique(return_inverse=True)
        return self._apply_rule(links.select(leaders), generator)[group]

    def _apply_rule(self, links: Links, generator: Generator) -> Tensor:
        val, test = self.num_val, self.num_test
        if self.by == "random":
            return partition.at_random(links, val, test, generator)
        if self.cuts:
            return partition.at_times(links, *self.cuts)
        if self.by == "time":
            return partition.by_time(links, val, test)
        if self.by == "source":
            return partition.per_source(links, val, test, generator)
        if self.by == "latest":
            partition.check_timed(links, self.by)
            return partition.per_source(links, val, test, generator, latest=True)
        return partition.per_source(links, int(val > 0), int(test > 0), generator, latest=True)

    def __repr__(self) -> str:
        return (
            f"LinkSplit(num_val={self.num_val}, num_test={self.num_test}, by={self.by!r}, "
            f"seed={self.seed})"
        )


def _moment(time: Any) -> float | None:
    """Dates are seconds since 1970, as `read_edges` gives them."""
    if time is None or isinstance(time, Real):
        return time  # type: ignore[return-value]
    try:
        return pd.to_datetime(time, utc=True, format="ISO8601").timestamp()
    except (ValueError, TypeError):
        raise ValueError(
            f'Give a cut as a number, or a date like "2024-01-31", not {time!r}.'
        ) from None


def _size(name: str, size: object) -> float:
    if isinstance(size, Integral) and not isinstance(size, bool) and int(size) >= 0:
        return int(size)
    if isinstance(size, Real) and 0 <= float(size) < 1:
        return float(size)
    raise ValueError(f"`{name}` must be a fraction in [0, 1) or an int count, got {size!r}.")
