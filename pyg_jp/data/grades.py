"""Weights and ratings that PyG keeps under other names, such as `edge_attr` or `edge_label`."""

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.typing import EdgeType

from pyg_jp.data.relation import ROLE, Relation, relation_of

_STRENGTHS = ("edge_weight", "edge_rating", "edge_label_weight", "edge_label_rating")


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
    if name in store and (of_labels or attr not in store):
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
        edges = own if of_labels else edges
    for key, values in ((name, edges), (f"edge_label_{strength}", labels)):
        if values is not None:
            store[key] = values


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
