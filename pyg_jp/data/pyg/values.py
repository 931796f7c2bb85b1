"""Weights and ratings that PyG keeps under other names, such as `edge_attr` or `edge_label`."""

import re

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_jp.data.pyg.labels import labels_of, repeated_edges
from pyg_jp.data.pyg.relation import ROLE, Relation, reverses_of
from pyg_jp.data.schema import Values

_OWN_KEYS = frozenset({"edge_weight", "edge_rating", "edge_label_weight", "edge_label_rating"})
_RATING_WORD = re.compile(r"(?<![a-z])(rate[sd]?|ratings?|review(s|ed)?|stars)(?![a-z])")


def infer_values(
    relation: Relation, weight_attr: str | None, rating_attr: str | None
) -> Values | None:
    """What the numbers on a first graph's edges mean, and where they are."""
    if weight_attr and rating_attr:
        raise ValueError("Give `weight_attr` or `rating_attr`, not both.")
    if weight_attr:
        return Values("weight", weight_attr)
    if rating_attr:
        return Values("rating", rating_attr)
    if relation.meaning == "rating":
        return Values("rating", "edge_rating")
    if not _OWN_KEYS.isdisjoint(relation.store):
        return Values("weight", "edge_weight")
    attr = _attr_above_one(relation)
    if attr == "rating" or (attr and _labels_are_stars(relation)):
        return Values("rating", attr)
    return None


def later_values(relation: Relation, values: Values | None) -> Values | None:
    """Where a later graph has the model's values. A few stars do not show their scale."""
    if values is None or relation.index("edge_index").numel() + relation.labelled == 0:
        return None
    if values.attr in relation.store and values.attr != "edge_label":
        return values
    if not _OWN_KEYS.isdisjoint(relation.store):
        return None
    if values.meaning == "weight":
        return None if values.attr == "edge_weight" else values
    if values.attr == "edge_label" and {"edge_label", "pos_edge_label"} & set(relation.store):
        return values
    attr = _attr_above_one(relation)
    return Values("rating", attr) if attr else None


def name_values(data: Data | HeteroData, relation: Relation, values: Values) -> None:
    """Sets `edge_weight` or `edge_rating`, and its like for the labels, in place."""
    store, attr = relation.store, values.attr
    name, label_name = f"edge_{values.meaning}", f"edge_label_{values.meaning}"
    in_labels = attr == "edge_label" and relation.labelled
    if {name, label_name} & set(store) and (in_labels or attr not in store):
        return  # `LinkSplit` or `read_edges` has named it.
    if in_labels and hasattr(data, ROLE):
        raise ValueError(
            f"`LinkSplit` has replaced `edge_label`. Give it `{values.meaning}_attr='edge_label'` "
            "too."
        )
    if attr not in store and not (in_labels and "pos_edge_label" in store):
        raise ValueError(
            f"`{values.meaning}_attr` is {attr!r}, but the edges have only {sorted(store.keys())}. "
            "Name one of those, or set that attribute."
        )

    if in_labels:
        of_edges, of_labels = _values_in_labels(data, relation, graded=True)
    else:
        of_edges = relation.column(attr, relation.index("edge_index").size(1), torch.float32)
        of_labels = None
        if name in store and of_edges.equal(torch.as_tensor(store[name]).cpu().float().flatten()):  # type: ignore[union-attr]
            of_labels = store.get(label_name)
        if of_labels is None and relation.labelled and values.meaning == "rating":
            # MovieLens100K has its edges' stars in `rating`, and its labels' in `edge_label`.
            of_labels = _values_in_labels(data, relation, graded=False)[1]

    replaced = set(_OWN_KEYS)
    if not in_labels and attr != "rating":  # A split hands `rating` on, like any other attribute.
        replaced.add(attr)
    for key in replaced & set(store):
        del store[key]
    for key, column in ((name, of_edges), (label_name, of_labels)):
        if column is not None:
            store[key] = column


def _values_in_labels(
    data: Data | HeteroData, relation: Relation, graded: bool
) -> tuple[Tensor | None, Tensor | None]:
    """The values of the edges and of the labels. It leaves the labels 1 and 0, in place."""
    labels = labels_of(relation, graded)
    if labels.classes is None or not (graded or (labels.classes > 1).any()):
        return None, None
    apart = "pos_edge_label_index" in relation.store
    relation.store["pos_edge_label" if apart else "edge_label"] = labels.true.float()
    count = repeated_edges(relation, labels.pairs)
    if count:
        directions = relation.index("edge_index").size(1) // count
        return labels.classes[:count].repeat(directions), labels.classes
    return _values_in_reverse(data, relation), labels.classes


def _values_in_reverse(data: Data | HeteroData, relation: Relation) -> Tensor | None:
    """`RandomLinkSplit` overwrites the edges' labels, but not their copy in a reverse relation."""
    index = relation.index("edge_index")
    for key in reverses_of(data, relation.edge_type) if relation.edge_type else ():
        reverse = Relation(data[key], relation.dst, relation.src, key)
        if not reverse.labelled and reverse.index("edge_index").flip(0).equal(index):
            return reverse.column("edge_label", index.size(1), torch.float32)
    return None


def _attr_above_one(relation: Relation) -> str | None:
    """The attribute that may hold the ratings of one kind of node for another."""
    if relation.src is relation.dst:
        return None
    for key in ("rating", "edge_label", "pos_edge_label"):
        values = relation.store.get(key)
        if isinstance(values, Tensor) and values.shape[1:] in ((), (1,)) and (values > 1).any():
            return key.removeprefix("pos_")
    return None


def _labels_are_stars(relation: Relation) -> bool:
    """Numbers alone cannot tell stars from classes, so the relation's name must agree."""
    if relation.labelled:
        labels = labels_of(relation)
        assert labels.classes is not None
        numbers = labels.classes[labels.true]
    else:
        numbers = relation.store["edge_label"].detach().cpu().float()
    top = float(numbers.max())
    if not 1 < top <= 10 or (numbers < 0).any() or (2 * numbers).frac().any():
        return False
    whole = not numbers.frac().any()
    from_zero = whole and numbers.min() == 0  # As classes are numbered.
    if _RATING_WORD.search(relation.key[1].lower()):
        return top in (5, 10) or not from_zero
    if not whole or (top in (5, 10) and not from_zero):
        raise ValueError(
            f"The `edge_label` of the relation {relation.key[1]!r} reaches {top:g}, so it may hold "
            "stars, counts or classes. Pass `rating_attr='edge_label'` for stars, or "
            "`weight_attr='edge_label'` for counts. For classes, delete `edge_label`."
        )
    return False
