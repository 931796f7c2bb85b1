"""Weights and ratings that PyG keeps under other names, such as `edge_attr` or `edge_label`."""

import copy
import re
import warnings

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.typing import EdgeType

from pyg_jp.data.links import events_in
from pyg_jp.data.relation import ROLE, Relation, relation_of, reverses_of

_STRENGTHS = ("edge_weight", "edge_rating", "edge_label_weight", "edge_label_rating")
#: The attribute of a graph that says where ratings were found that no one had named.
FOUND = "ratings_from"


def with_found_ratings(data: Data | HeteroData, edge_type: EdgeType | None) -> Data | HeteroData:
    """`data`, with any `rating`, or stars in `edge_label`, as its `edge_rating`."""
    if not (attr := _candidate(data, edge_type)):
        return data
    try:
        rated = _with_ratings(data, edge_type, attr)
        relation = relation_of(rated, edge_type)
        edges = relation.store.get("edge_rating")
        if edges is None or not (attr == "rating" or _are_stars(edges, relation)):
            return data
        events_in(relation, directed=False).centred()  # It refuses a scale that is unclear.
    except ValueError as error:
        warnings.warn(f"Not reading `{attr}` as ratings. {error}", stacklevel=5)
        return data
    return rated


def rated_like(
    data: Data | HeteroData, edge_type: EdgeType | None, rated: bool
) -> Data | HeteroData:
    """A later graph, with ratings if the model has them. A few stars do not show their scale."""
    if rated and (attr := _candidate(data, edge_type)):
        return _with_ratings(data, edge_type, attr)
    if not rated and hasattr(data, FOUND):
        data = copy.copy(data)
        store = relation_of(data, edge_type).store
        for key in {"edge_rating", "edge_label_rating"} & set(store):
            del store[key]
    return data


def lost_stars(data: Data | HeteroData, edge_type: EdgeType | None) -> bool:
    """Whether the labels are stars, while those of the edges are gone."""
    if _candidate(data, edge_type) != "edge_label":
        return False
    relation = relation_of(copy.copy(data), edge_type)
    labels, edges = _label_grades(relation, named=True) if relation.labelled else (None, None)
    return labels is not None and edges is None and _are_stars(labels[labels >= 0], relation)


def _candidate(data: Data | HeteroData, edge_type: EdgeType | None) -> str | None:
    """The attribute that may hold the ratings of users for items, if nothing else grades them."""
    keys = ("rating", "edge_label", "pos_edge_label")
    if not isinstance(data, HeteroData) or not any(k in s for s in data.edge_stores for k in keys):
        return None
    relation = relation_of(data, edge_type)
    if relation.src is relation.dst or any(key in relation.store for key in _STRENGTHS):
        return None
    for key in keys:
        values = relation.store.get(key)
        if isinstance(values, Tensor) and values.shape[1:] in ((), (1,)) and (values > 1).any():
            return key.removeprefix("pos_")
    return None


def _with_ratings(
    data: Data | HeteroData, edge_type: EdgeType | None, attr: str
) -> Data | HeteroData:
    rated = copy.copy(data)
    name_strength(rated, edge_type, attr, "rating")
    rated[FOUND] = attr
    if attr == "rating":  # A split hands it on, like any other attribute.
        relation_of(rated, edge_type).store[attr] = relation_of(data, edge_type).store[attr]
    return rated


def _are_stars(grades: Tensor, relation: Relation) -> bool:
    """Numbers alone cannot tell stars from classes, so the relation's names must agree."""
    if not len(grades) or (grades < 0).any() or (2 * grades).frac().any():
        return False
    assert relation.edge_type is not None
    src, name, _ = (part.lower() for part in relation.edge_type)
    top, classes = float(grades.max()), bool(grades.min() == 0 and not grades.frac().any())
    if re.search(r"(?<![a-z])(rate[sd]?|ratings?|review(s|ed)?|stars)(?![a-z])", name):
        return top in (5, 10) if classes else 1 < top <= 10
    return src in ("user", "users") and top == 5 and not classes


def appended_negatives(label: Tensor) -> Tensor:
    """A mask of the non-links among graded labels, in which 0 may also be the lowest grade.

    PyG appends its negatives. So they are a last run of zeros that is too long to be chance.
    """
    graded = label.nonzero().flatten()
    start = int(graded[-1]) + 1 if len(graded) else 0
    chance = (1 - len(graded) / max(start, 1)) ** (len(label) - start)
    return (torch.arange(len(label)) >= start) & (chance < 1e-4)


def name_strength(
    data: Data | HeteroData, edge_type: EdgeType | None, attr: str, strength: str
) -> None:
    """Renames `attr` to `edge_weight` or `edge_rating`, in place, for edges and for labels."""
    relation = relation_of(data, edge_type)
    store, name = relation.store, f"edge_{strength}"
    of_labels = attr == "edge_label" and relation.labelled
    if name in store and (of_labels or attr not in store or getattr(data, FOUND, None) == attr):
        return  # `LinkSplit` or `read_edges` has named it.
    if of_labels and hasattr(data, ROLE):
        raise ValueError(
            f"`LinkSplit` has replaced `edge_label`. Give it `{strength}_attr='edge_label'` too."
        )
    if attr not in store and not (of_labels and "pos_edge_label" in store):
        raise ValueError(
            f"`{strength}_attr` is {attr!r}, but the edges have only {sorted(store.keys())}. "
            "Name one of those, or set that attribute."
        )
    edges = None
    if not of_labels:
        edges = relation.column(attr, relation.index("edge_index").size(1), torch.float32)
    labels = store.get(f"edge_label_{strength}") if attr == name else None
    for key in set(_STRENGTHS if of_labels else (attr, *_STRENGTHS)) & set(store):
        del store[key]
    # MovieLens100K has the stars of its edges in `rating`, and those of its labels in `edge_label`.
    if labels is None and relation.labelled and (of_labels or strength == "rating"):
        labels, own = _label_grades(relation, of_labels)
        if of_labels:
            edges = _reverse_grades(data, relation) if own is None else own
    for key, values in ((name, edges), (f"edge_label_{strength}", labels)):
        if values is not None:
            store[key] = values


def _reverse_grades(data: Data | HeteroData, relation: Relation) -> Tensor | None:
    """`RandomLinkSplit` overwrites the edges' grades, but not their copy in a reverse relation."""
    index = relation.index("edge_index")
    for key in reverses_of(data, relation.edge_type) if relation.edge_type else ():
        reverse = Relation(data[key], relation.dst, relation.src, key)
        if not reverse.labelled and reverse.index("edge_index").flip(0).equal(index):
            return reverse.column("edge_label", index.size(1), torch.float32)
    return None


def _label_grades(relation: Relation, named: bool) -> tuple[Tensor | None, Tensor | None]:
    """Takes the grades out of the labels. Those of a training part are also its edges' grades."""
    store = relation.store
    key = "pos_edge_label" if "pos_edge_label_index" in store else "edge_label"
    index = relation.index(f"{key}_index")
    label = relation.column(key, index.size(1))
    if label is None or not (named or (label > 1).any()):
        return None, None
    true = ~appended_negatives(label) | (key != "edge_label")
    # To make room for its negatives, `RandomLinkSplit` adds 1 to labels, which must be integers.
    shifted = not label.is_floating_point() and ("neg_edge_label_index" in store or not true.all())
    grades, store[key] = label.float() - int(shifted), true.float()
    edges, index = relation.index("edge_index"), index[:, true]
    if edges.equal(index):
        return grades, grades[true]
    both_ways = edges.equal(torch.cat([index, index.flip(0)], dim=1))
    return grades, grades[true].repeat(2) if both_ways else None
