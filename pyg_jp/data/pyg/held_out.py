"""Reads held-out links against a model's schema, and refuses those that leak."""

import warnings
from dataclasses import replace

import torch
from torch import Tensor

from pyg_jp.data.events import Events, common_type
from pyg_jp.data.hold_out import HeldOut, OwnNegatives
from pyg_jp.data.links import Links
from pyg_jp.data.nodes import Nodes, UnknownIdError
from pyg_jp.data.pyg.edges import SIGNS_LOST, events_in, labelled_links, without_loops
from pyg_jp.data.pyg.labels import Labels, labels_of
from pyg_jp.data.pyg.layouts import AnyData, Standard, later_graph
from pyg_jp.data.pyg.relation import Relation, reverses_of
from pyg_jp.data.schema import Schema
from pyg_jp.ops.checks import NoLinksError, counted


def decode_held_out(split: AnyData, schema: Schema, trained: Links, quiet: bool = False) -> HeldOut:
    """The labels of a split, or else the edges of a graph, in the rows of `trained`."""
    graph = later_graph(split, schema)
    edges = events_in(graph.relation, schema.kind == "directed")
    schema.check_links(edges)
    edges.check_same_way(trained)
    edges = Links.of(replace(edges, neutral=trained.neutral))
    if graph.relation.labelled:
        return _of_split(graph, edges, trained, quiet)
    if edges.time is not None and edges.count and schema.usual_time is not None:
        schema.check_times(edges.time)
    return _of_later_links(without_loops(edges), trained, quiet)


def decode_known(data: AnyData, schema: Schema, trained: Links) -> Links:
    """All pairs of a graph, with a split's labelled links, as far as the model knows their ids."""
    relation = later_graph(data, replace(schema, values=None)).relation
    pairs = Links.of(events_in(relation, schema.kind == "directed")).unweighted()
    replace(schema, values=None).check_links(pairs)
    pairs.check_same_way(trained)
    if relation.labelled:
        pairs = pairs.union(labelled_links(relation, labels_of(relation), pairs))
    index = rows_in(pairs, trained)
    return Links.merged(trained.kind, trained.src, trained.dst, index[:, (index >= 0).all(0)])


def rows_in(events: Events, trained: Events) -> Tensor:
    """The events' index in the rows of the training graph, with -1 for an unknown id."""
    sides = zip((trained.src, trained.dst), (events.src, events.dst), events.index, strict=True)
    return torch.stack([to.find(to.parse(own.vocabulary))[rows] for to, own, rows in sides])


def refuse_removed(held: HeldOut, removed: Links) -> None:
    """The embedding keeps a trace of a removed link until the next whole fit."""
    leaked = _leaked(held.links, removed)
    if leaked.any():
        raise ValueError(
            f"The model was trained on {int(leaked.sum()):,} of these links before they were "
            f"removed, such as {held.links.select(leaked).first_pair()}, so they still score too "
            "high. To measure on them, fit a new model without them."
        )


def in_rows_of(events: Events, trained: Events) -> Events:
    """The events of a split, over the nodes of the training graph and on its scale."""
    index = _translate(events.index, events, trained)
    return Events(
        **events.fields(src=trained.src, dst=trained.dst, index=index, neutral=trained.neutral)
    )


def _of_split(graph: Standard, edges: Links, trained: Links, quiet: bool) -> HeldOut:
    relation = graph.relation
    labels = labels_of(relation)
    links = without_loops(labelled_links(relation, labels, edges))
    if links.num_links == 0:
        raise NoLinksError("The split holds no true links. Raise `num_val` or `num_test`.")
    if links.value is None and (edges.signed or trained.signed):
        raise ValueError(SIGNS_LOST)

    cure = (
        "Pass a validation or test split, not the training one. Make it with `LinkSplit`, or "
        "merge repeated pairs and give `RandomLinkSplit` `is_undirected=True`."
    )
    _refuse_leak(links, edges, "the split's own `edge_index`", cure)
    for key in reverses_of(graph.data, relation.edge_type) if relation.edge_type else ():
        index, _, time = Relation(graph.data[key], relation.dst, relation.src, key).edges()
        reverse = Links.merged(edges.kind, edges.src, edges.dst, index.flip(0), None, time)
        cure = f"Split with `LinkSplit`, or give `RandomLinkSplit` `rev_edge_types={key}`."
        _refuse_leak(links, reverse, f"the reverse relation {key}", cure)

    own = _own_negatives(relation, labels)
    negatives = labels.negatives if own is None else own.pairs
    negatives = _translate(negatives, edges, trained)
    if own is not None:
        own = OwnNegatives(_translate(own.links, edges, trained), negatives[1].view_as(own.dst))
    known, links = (Links.of(in_rows_of(part, trained)) for part in (edges, links))
    cure = "Fit on the training part of the same split, such as one call of `LinkSplit` returns."
    _refuse_leak(links, trained, "the training links", cure)
    repeated = trained.contains(links.index) | known.contains(links.index)
    if repeated.any() and negatives.numel() == 0:  # No list could hold it, though it is no leak.
        links = _without_repeats(links, repeated, quiet)
    # The edges of a loader's batch are only some of the links that the model knows.
    if not known.contains(trained.index).all():
        known = known.union(trained)
    return HeldOut(known, links, negatives if negatives.numel() else None, own_negatives=own)


def _own_negatives(relation: Relation, labels: Labels) -> OwnNegatives | None:
    """`neg_dst`, or the labelled non-links if each link has several with its own source."""
    links = labels.pairs[:, labels.true]
    count = links.size(1)
    if "neg_dst" in relation.store:
        dst = torch.as_tensor(relation.store["neg_dst"]).cpu()
        if dst.dim() != 2 or len(dst) != count or dst.size(1) == 0 or dst.is_floating_point():
            raise ValueError(
                f"`neg_dst` must hold node indices in the shape [{count}, K], with a row for each "
                f"held-out link, but has {dst.dtype} in the shape {list(dst.shape)}."
            )
        own = OwnNegatives(links, dst.long())
        replace(relation, store={"neg_dst": own.pairs}).index("neg_dst")  # Checks their range.
        return own
    each, rest = divmod(labels.negatives.size(1), count)
    if each < 2 or rest:
        return None
    links, negatives = (p[:, p[0].argsort(stable=True)] for p in (links, labels.negatives))
    own = OwnNegatives(links, negatives[1].view(count, each))
    return own if own.pairs.equal(negatives) else None


def _of_later_links(links: Links, trained: Links, quiet: bool) -> HeldOut:
    """A plain graph of links that came after training, without those that cannot be ranked."""
    if links.src.ids is None and trained.src.ids is not None:
        raise ValueError("The training graph has `ids`, but this one has none. Set them.")
    if links.value is None and trained.signed:
        raise ValueError(
            "The model has dislikes, but these links have no weights, so all would count as "
            "likes. Name their column with `weight`, or set `edge_weight`."
        )
    index = rows_in(links, trained)
    unknown, total = (index < 0).any(0), counted(links.num_links, "link")
    later = Links.of(replace(links, src=trained.src, dst=trained.dst, index=index).select(~unknown))
    leaked = _leaked(later, trained)
    if leaked.any():
        raise ValueError(
            f"The model was trained on {int(leaked.sum()):,} of these {total}, such as "
            f"{later.select(leaked).first_pair()}. Evaluate on links that `fit` and `update` never "
            "saw."
        )
    if unknown.any() and not quiet:
        warnings.warn(
            f"Leaving out {int(unknown.sum()):,} of {total} for unknown ids, such as "
            f"{links.select(unknown).first_pair()}.",
            stacklevel=4,
        )
    later = _without_repeats(later, trained.contains(later.index), quiet)
    of_new_source = (index[0] < 0) & (index[1] >= 0) & (links.confidences() > 0)
    theirs = torch.stack([links.index[0], index[1]])[:, of_new_source]
    return HeldOut(trained, later, None, int(unknown.sum()), theirs)


def _without_repeats(later: Links, repeated: Tensor, quiet: bool) -> Links:
    if repeated.any() and not quiet:
        warnings.warn(
            f"Leaving out {counted(int(repeated.sum()), 'later repeat')} of known links, which are "
            "hidden. To count them, pass `known=True`.",
            stacklevel=5,
        )
    later = later.select(~repeated)
    if later.likes().num_links == 0:
        raise NoLinksError(
            "No link is positive, between known ids, and new to the model. Check the id columns, "
            "or pass `known=True` to measure repeats of known links too."
        )
    return later


def _leaked(held: Links, seen: Links) -> Tensor:
    """A mask of the held-out links that were seen. A repeat at a later time is no leak."""
    position = seen.find(held.index)
    leaked = position >= 0
    if leaked.any() and held.time is not None and seen.time is not None:
        held_time, seen_time = common_type(held.time, seen.time)
        leaked &= held_time <= seen_time[position]
    return leaked


def _refuse_leak(held: Links, seen: Links, place: str, cure: str) -> None:
    leaked = _leaked(held, seen)
    if leaked.any():
        raise ValueError(
            f"The split leaks: {int(leaked.sum())} of its {held.num_links} held-out links are "
            f"also in {place}. {cure}"
        )


def _translate(index: Tensor, own: Events, onto: Events) -> Tensor:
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
