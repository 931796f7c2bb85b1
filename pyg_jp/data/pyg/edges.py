"""The edges and the labels of a PyG relation, as events."""

import warnings
from typing import TypeVar

import torch
from torch_geometric.data import Data, HeteroData

from pyg_jp.data.events import EdgeType, Events, Kind
from pyg_jp.data.links import Links
from pyg_jp.data.log import once_each
from pyg_jp.data.pyg.labels import Labels
from pyg_jp.data.pyg.relation import Relation, relation_of
from pyg_jp.ops.checks import counted

AnyEvents = TypeVar("AnyEvents", bound=Events)

SIGNS_LOST = (
    "The graph has negative weights or low ratings, but the split has dropped those of some links "
    "(it has no `edge_label_weight` or `edge_label_rating`), so dislikes would count as likes. "
    "`LinkSplit` keeps them, if it is given any `weight_attr` or `rating_attr` too."
)


def links_of(
    data: Data | HeteroData, *, directed: bool = False, edge_type: EdgeType | None = None
) -> Links:
    """The links in `edge_index`, with `edge_weight` and `time` (or `edge_time`) if present."""
    return Links.of(events_in(relation_of(data, edge_type), directed))


def events_in(relation: Relation, directed: bool) -> Events:
    """The relation's edges. An undirected graph must be symmetric, and each event is kept once."""
    kind: Kind = "directed" if directed else "undirected"
    if relation.src is not relation.dst:
        kind = "bipartite"
    names = relation.store.get("ends")
    ends = tuple(names.split("\n")) if kind == "directed" and isinstance(names, str) else ()
    events = Events(kind, relation.src, relation.dst, *relation.edges(), ends, relation.neutral)
    if kind != "undirected":
        return events
    first, second = events.index
    upward = events.select(first <= second)
    _check_symmetric(Links.of(upward), Links.of(events.select(first >= second)), relation.labelled)
    return upward if events.time is None else once_each(events)


def labelled_links(relation: Relation, labels: Labels, like: Events) -> Links:
    """The links among the labels, with their values and times, as links of the same kind."""
    _check_not_thumbs(labels)
    count = labels.pairs.size(1)
    value = relation.column(f"edge_label_{relation.meaning}", count, torch.float32)
    time = relation.column("edge_label_time", count)
    events = Events(**like.fields(index=labels.pairs, value=value, time=time))
    events = events.select(labels.true)
    if events.kind == "undirected" and value is not None:
        # A link listed in both directions has the weight of one, as in `edge_index`.
        src, dst = events.index
        upward = Links.merged("directed", like.src, like.dst, events.index[:, src < dst])
        events = events.select(~upward.contains(events.index.flip(0)))
    return Links.of(events)


def refuse_thumbs() -> None:
    raise ValueError(
        "Some links have the label 0, so they would be likes in training and non-links in "
        "evaluation. If 0 is a dislike, pass `rating_attr='edge_label'`. Otherwise delete "
        "`edge_label` before you split."
    )


def without_loops(events: AnyEvents) -> AnyEvents:
    loops = events.loops
    if not loops.any():
        return events
    count = counted(Links.of(events.select(loops)).num_links, "self-loop")
    warnings.warn(f"Ignoring {count}: a node is never predicted for itself.", stacklevel=3)
    return events.select(~loops)


def _check_not_thumbs(labels: Labels) -> None:
    if labels.classes is None:
        return
    classes = labels.classes[labels.true]
    if (classes < 0).any():
        raise ValueError(
            "`edge_label` has negative values. If they are dislikes, pass "
            "`weight_attr='edge_label'`. Otherwise use 0 for a non-link and 1 for a link."
        )
    if (classes == 0).any() and classes.max() == 1:
        refuse_thumbs()


def _check_symmetric(up: Links, down: Links, is_split: bool) -> None:
    # By default `to_undirected` adds up what both directions hold.
    adding = "`ToUndirected(reduce='max')`" if up.columns() else "`to_undirected`"
    if not up.index.equal(down.index):
        only_up = up.index[:, ~down.contains(up.index)]
        only_down = down.index[:, ~up.contains(down.index)].flip(0)
        one_way = torch.cat([only_up, only_down], dim=1)
        cure = f"Add the reverse edges with {adding}, or pass `directed=True`."
        if is_split:
            cure = (
                "If the whole graph is undirected, this split leaks held-out links: use "
                "`LinkSplit`, or `RandomLinkSplit(is_undirected=True)`. Only if its links have a "
                "direction, pass `directed=True`."
            )
        raise ValueError(
            f"The graph is not symmetric: {one_way.size(1)} of its edges have no reverse, such as "
            f"{tuple(up.src.labels(one_way[:, 0]).tolist())}. {cure}"
        )
    if up.value is not None and down.value is not None:
        differs = ~torch.isclose(up.value, down.value, atol=0.0)
        if differs.any():
            raise ValueError(
                f"The two directions of the link {up.select(differs).first_pair()} have different "
                f"weights. Combine them with {adding}, or pass `directed=True`."
            )
