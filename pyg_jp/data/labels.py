"""Reads training and held-out links from split data, and refuses splits that leak."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.typing import EdgeType

from pyg_jp.data.events import Events
from pyg_jp.data.grades import FOUND, appended_negatives, lost_stars, rated_like
from pyg_jp.data.links import Links, events_in
from pyg_jp.data.nodes import Nodes, UnknownIdError
from pyg_jp.data.relation import ROLE, Relation, relation_of, reverses_of
from pyg_jp.ops.checks import NoLinksError, counted
from pyg_jp.ops.keys import take

AnyEvents = TypeVar("AnyEvents", bound=Events)

_SIGNS_LOST = (
    "The graph has negative weights or ratings, but the split has no `edge_label_weight` or "
    "`edge_label_rating`, so dislikes would count as likes. `LinkSplit` keeps them, if it is "
    "given any `weight_attr` or `rating_attr` too."
)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Links to predict, the `known` links to hide when ranking, and any [2, M] non-links."""

    known: Links
    links: Links
    negatives: Tensor | None = None
    #: How many more links were left out because an id of theirs is unknown.
    unknown: int = 0
    #: The likes among those whose source alone is unknown, under any numbering of such sources.
    strangers: Tensor = field(default_factory=lambda: torch.empty(2, 0, dtype=torch.long))


def training_links(data: Data | HeteroData, **options: Any) -> Links:
    """`training_events`, merged, with any ratings counted from the middle of their scale."""
    return Links.of(training_events(data, **options).centred())


def training_events(
    data: Data | HeteroData,
    *,
    directed: bool = False,
    edge_type: EdgeType | None = None,
    val: Data | HeteroData | None = None,
) -> Events:
    """The edges, and the labels that are known to be training links, without self-loops."""
    relation = relation_of(data, edge_type)
    role = getattr(data, ROLE, None)
    if role in ("val", "test"):
        raise ValueError(
            f"This is the {role} split, whose labels are held out. Train on the first of the "
            "three splits, or on the whole graph."
        )
    events = events_in(relation, directed)
    if events.weight is None and events.neutral is not None:
        raise ValueError(
            "The labels have ratings, but the links in `edge_index` have none. Name theirs with "
            "`rating_attr`, or split with `LinkSplit`."
        )
    if lost_stars(data, edge_type):
        warnings.warn(
            "The labels look like stars, but the split has dropped those of `edge_index`, so every "
            "link counts as a like. Split with `LinkSplit`.",
            stacklevel=4,
        )
    # A bare `edge_label_index` is where data sets such as AmazonBook keep their test links.
    marked = "pos_edge_label_index" in relation.store or "edge_label" in relation.store
    if relation.labelled and (marked or role == "train"):
        links = Links.of(events)
        labels, negatives = _labels(relation, links)
        if negatives is not None and links.contains(negatives).float().mean() > 0.9:
            raise ValueError(
                "The pairs with the label 0 are links in `edge_index`, so they would be likes in "
                "training and non-links in evaluation. If 0 is a dislike, pass "
                "`rating_attr='edge_label'`. Otherwise delete `edge_label` before you split."
            )
        extra = labels.select(~links.contains(labels.index))
        if extra.num_links and role != "train":
            extra = _vouched_for(extra, None if val is None else relation_of(val, edge_type))
        if extra.num_links and extra.weight is None and links.weight is not None:
            if links.signed or links.neutral is not None:
                _signs_lost(data)
                extra = replace(extra, weight=links.weight.max().expand(extra.num_links))
            else:
                warnings.warn(
                    f"{extra.num_links} training labels have no `edge_label_weight` and get "
                    "weight 1.",
                    stacklevel=2,
                )
        events = events.followed_by(extra)
    return _without_loops(events)


def _signs_lost(data: Data | HeteroData) -> None:
    """Ratings that no one asked for are no reason to refuse a split."""
    if not hasattr(data, FOUND):
        raise ValueError(_SIGNS_LOST)
    warnings.warn(
        "The split has dropped the ratings of its labelled links, so those count as likes. "
        "`LinkSplit` keeps them.",
        stacklevel=4,
    )


def _vouched_for(extra: Links, val: Relation | None) -> Links:
    """Labels outside `edge_index`, if `val` shows them to be training links, and else none.

    A training part with `disjoint_train_ratio` looks just like a test part, or MovieLens100K.
    """
    if val and val.labelled:
        known = Links.of(events_in(val, extra.kind == "directed")).unweighted()
        extra.unweighted().check_alike(known)
        if _move(known, extra).contains(extra.index).all():
            return extra
    warnings.warn(
        f"Not training on {counted(extra.num_links, 'labelled link')} outside `edge_index`, which "
        "may be test links. If they are training links, as with `disjoint_train_ratio`, pass "
        "`val` from the same split or set `data.split_role = 'train'`. If they are test links, "
        "pass them to `evaluate`, and fit on a copy without `edge_label` to silence this.",
        stacklevel=6,
    )
    return extra.select(torch.arange(0))


def held_out(
    split: Data | HeteroData, trained: Links, *, edge_type: EdgeType | None = None
) -> HeldOut:
    """The labels of a split, or else the edges of a graph, in the rows of `trained`."""
    split = rated_like(split, edge_type, trained.neutral is not None)
    relation = relation_of(split, edge_type)
    known = Links.of(events_in(relation, trained.kind == "directed"))
    trained.check_alike(known)
    if not relation.labelled:
        return _later(_without_loops(known).centred(trained.neutral), trained)
    links, negatives = _labels(relation, known)
    links = _without_loops(links).centred(trained.neutral)
    if links.num_links == 0:
        raise NoLinksError("The split holds no true links. Raise `num_val` or `num_test`.")
    if links.weight is None and (known.signed or trained.signed):
        _signs_lost(split)

    cure = (
        "Pass a validation or test split, not the training one. Make it with `LinkSplit`, or "
        "merge repeated pairs and give `RandomLinkSplit` `is_undirected=True`."
    )
    _refuse_leak(links, known, "the split's own `edge_index`", cure)
    for key in reverses_of(split, relation.edge_type) if relation.edge_type else ():
        index, _, time = Relation(split[key], relation.dst, relation.src, key).edges()
        reverse = Links.merged(known.kind, known.src, known.dst, index.flip(0), None, time)
        cure = f"Split with `LinkSplit`, or give `RandomLinkSplit` `rev_edge_types={key}`."
        _refuse_leak(links, reverse, f"the reverse relation {key}", cure)

    if negatives is not None:
        negatives = _translate(negatives, known, trained)
    known, links = _move(known, trained), _move(links, trained)
    cure = "Fit on the training part of the same split, such as one call of `LinkSplit` returns."
    _refuse_leak(links, trained, "the training links", cure)
    # The edges of a loader's batch are only some of the links that the model knows.
    if not (listed := known.contains(trained.index)).all():
        known = Links.of(known.followed_by(trained.select(~listed)))
    return HeldOut(known, links, negatives)


def _later(links: Links, trained: Links) -> HeldOut:
    """A plain graph of links that came after training, without those that cannot be ranked."""
    if links.src.ids is None and trained.src.ids is not None:
        raise ValueError("The training graph has `ids`, but this one has none. Set them.")
    sides = zip((trained.src, trained.dst), (links.src, links.dst), links.index, strict=True)
    index = torch.stack([to.find(to.parse(own.vocabulary))[rows] for to, own, rows in sides])
    unknown, total = (index < 0).any(0), counted(links.num_links, "link")
    later = Links.of(replace(links, src=trained.src, dst=trained.dst, index=index).select(~unknown))
    if (leaked := _leaked(later, trained)).any():
        raise ValueError(
            f"The model was trained on {int(leaked.sum()):,} of these {total}, such as "
            f"{_first(later.select(leaked))}. Evaluate on links that `fit` and `update` never saw."
        )
    if unknown.any():
        warnings.warn(
            f"Leaving out {int(unknown.sum()):,} of {total} for unknown ids, such as "
            f"{_first(links.select(unknown))}.",
            stacklevel=4,
        )
    if (again := trained.contains(later.index)).any():
        count = counted(int(again.sum()), "later repeat")
        warnings.warn(f"Leaving out {count} of known links, which are hidden.", stacklevel=4)
    later = later.select(~again)
    if later.likes().num_links == 0:
        raise NoLinksError(
            "No link is positive, between known ids, and new to the model. Check the id columns, "
            "and note that repeats of known links are not measured."
        )
    strange = (index[0] < 0) & (index[1] >= 0) & (links.confidences() > 0)
    strangers = torch.stack([links.index[0], index[1]])[:, strange]
    return HeldOut(trained, later, None, int(unknown.sum()), strangers)


def _first(links: Links) -> tuple[object, object]:
    src, dst = links.index[:, :1]
    return links.src.labels(src).tolist()[0], links.dst.labels(dst).tolist()[0]


def _labels(relation: Relation, like: Links) -> tuple[Links, Tensor | None]:
    """The true links and the non-links among the labels, in either of PyG's two layouts."""
    apart = "pos_edge_label_index" in relation.store
    index = relation.index("pos_edge_label_index" if apart else "edge_label_index")
    count = index.size(1)
    weight = relation.column(f"edge_label_{relation.strength}", count, torch.float32)
    time = relation.column("edge_label_time", count)
    label = None if apart else relation.column("edge_label", count)
    negatives = index[:, :0]
    if label is not None:
        if (label < 0).any():
            raise ValueError(
                "`edge_label` has negative values. If they are dislikes, pass "
                "`weight_attr='edge_label'`. Otherwise use 0 for a non-link and 1 for a link."
            )
        # Among stars, 0 is a rating: MovieLens rounds half a star down to it.
        true = ~appended_negatives(label) if (label > 1).any() else label > 0
        negatives = index[:, ~true]
        index, weight, time = index[:, true], take(weight, true), take(time, true)
    elif "neg_edge_label_index" in relation.store:
        negatives = relation.index("neg_edge_label_index")

    if like.kind == "undirected" and weight is not None:
        # A link listed in both directions has the weight of one, as in `edge_index`.
        upward = Links.merged("directed", like.src, like.dst, index[:, index[0] < index[1]])
        once = ~upward.contains(index.flip(0))
        index, weight, time = index[:, once], weight[once], take(time, once)
    links = Links.of(replace(like, index=index, weight=weight, time=time))
    return links, negatives if negatives.numel() else None


def _without_loops(links: AnyEvents) -> AnyEvents:
    if not (loops := links.loops).any():
        return links
    count = counted(Links.of(links.select(loops)).num_links, "self-loop")
    warnings.warn(f"Ignoring {count}: a node is never predicted for itself.", stacklevel=3)
    return links.select(~loops)


def _leaked(held: Links, seen: Links) -> Tensor:
    """A mask of the held-out links that were seen. A repeat at a later time is no leak."""
    position = seen.find(held.index)
    leaked = position >= 0
    if leaked.any() and held.time is not None and seen.time is not None:
        leaked &= held.time <= seen.time[position]
    return leaked


def _refuse_leak(held: Links, seen: Links, place: str, cure: str) -> None:
    if (leaked := _leaked(held, seen)).any():
        raise ValueError(
            f"The split leaks: {int(leaked.sum())} of its {held.num_links} held-out links are "
            f"also in {place}. {cure}"
        )


def _move(links: Links, onto: Links) -> Links:
    index = _translate(links.index, links, onto)
    if index.equal(links.index):
        return replace(links, src=onto.src, dst=onto.dst)
    return Links.of(replace(links, src=onto.src, dst=onto.dst, index=index))


def _translate(index: Tensor, own: Links, onto: Links) -> Tensor:
    return torch.stack([_rows(index[0], own.src, onto.src), _rows(index[1], own.dst, onto.dst)])


def _rows(rows: Tensor, own: Nodes, onto: Nodes) -> Tensor:
    """`rows` of the split's nodes as rows of the trained nodes."""
    cure = "Split one graph that holds every node, with `num_nodes` set."
    if own.ids is None:
        # Without ids on either side, the trained graph may have grown since the split.
        if own.size > onto.size or (onto.ids is not None and own.size != onto.size):
            raise ValueError(
                f"The split has {own.size} nodes of type {own.name!r}, but the training graph "
                f"has {onto.size}. {cure}"
            )
        return rows
    if onto.ids is None:
        raise ValueError(f"The split has `ids`, but the training graph has none. {cure}")
    if own.ids.equals(onto.ids):
        return rows
    used, inverse = rows.unique(return_inverse=True)
    try:
        return onto.rows(own.labels(used))[inverse]
    except UnknownIdError as error:
        raise UnknownIdError(
            f"The split does not match the training graph. {error} {cure}"
        ) from None
