"""The pairs that a split has labelled, in either of PyG's two layouts."""

from typing import NamedTuple

import torch
from torch import Tensor

from pyg_jp.data.pyg.relation import Relation


class Labels(NamedTuple):
    #: [2, L]: every labelled pair. With `split_labels`, only the links.
    pairs: Tensor
    #: A mask of the pairs that are links.
    true: Tensor
    #: What `edge_label` was before the split, if it told more than links from non-links.
    classes: Tensor | None
    #: [2, M]: the non-links.
    negatives: Tensor


def labels_of(relation: Relation, graded: bool = False) -> Labels:
    """With `graded`, `edge_label` is known to hold the links' own values, whatever they are."""
    store = relation.store
    apart = "pos_edge_label_index" in store
    key = "pos_edge_label" if apart else "edge_label"
    index = relation.index(f"{key}_index")
    label = relation.column(key, index.size(1))
    negatives = index[:, :0]
    if "neg_edge_label_index" in store:
        negatives = relation.index("neg_edge_label_index")

    true = torch.full((index.size(1),), True)
    if label is None:
        return Labels(index, true, None, negatives)
    if not (graded or apart or (label > 1).any() or (label < 0).any()):
        return Labels(index, label > 0, None, index[:, label == 0])
    if not apart:
        true = _before_the_negatives(relation, index, label)
        negatives = index[:, ~true]
    # To make room for its negatives, `RandomLinkSplit` adds 1 to labels, which must be integers.
    shifted = not label.is_floating_point() and negatives.numel() > 0
    return Labels(index, true, label.float() - int(shifted), negatives)


def repeated_edges(relation: Relation, index: Tensor) -> int:
    """How many of the first pairs of `index` are the edges themselves, as in a training part."""
    edges = relation.index("edge_index")
    count = edges.size(1)
    if index[:, :count].equal(edges):
        return count
    half = index[:, : count // 2]
    return count // 2 if edges.equal(torch.cat([half, half.flip(0)], dim=1)) else 0


def _before_the_negatives(relation: Relation, index: Tensor, label: Tensor) -> Tensor:
    """A mask of the links among labels in which 0 may also be the lowest value.

    PyG appends its negatives. So they follow the edges in a training part, and elsewhere they are
    a last run of zeros that is too long to be chance.
    """
    position = torch.arange(len(label))
    edges = repeated_edges(relation, index)
    if edges and not label[edges:].any():
        return position < edges
    nonzero = label.nonzero().flatten()
    start = int(nonzero[-1]) + 1 if len(nonzero) else 0
    zeros_before = 1 - len(nonzero) / max(start, 1)
    if zeros_before ** (len(label) - start) >= 1e-4:
        return position >= 0
    if zeros_before and not label.is_floating_point() and start < len(label):
        raise ValueError(
            "`RandomLinkSplit` has added 1 to `edge_label`, so its negatives cannot be told from "
            "the links that had -1. If those are dislikes, split with "
            "`LinkSplit(weight_attr='edge_label')`, or pass `neg_sampling_ratio=0`."
        )
    return position < start
