"""A graph whose relations are all predicted, as a log with a directed relation for each."""

import copy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_jp.data import partition
from pyg_jp.data.events import MAX_RELATIONS, EdgeType, Events
from pyg_jp.data.links import Links
from pyg_jp.data.log import EventLog
from pyg_jp.data.nodes import Nodes
from pyg_jp.data.pyg.labels import labels_of
from pyg_jp.data.pyg.relation import ROLE, Relation, predictable, relation_of, reverses_of
from pyg_jp.data.pyg.typed import is_typed, relations_in
from pyg_jp.ops.checks import NoLinksError

ROLES = ("train", "val", "test")


def has_facts(data: Any) -> bool:
    """Whether a graph has several relations, of which none is singled out by its labels."""
    if is_typed(data):
        return True
    if not isinstance(data, HeteroData) or len(data.edge_types) < 2:
        return False
    return len(predictable(data)) > 1


def has_masks(data: Any) -> bool:
    """Whether masks part its edges, as in PyG's `WordNet18RR`."""
    return is_typed(data) and "train_mask" in data and len(data.train_mask) == data.num_edges


def decode_facts(data: Any, role: str) -> EventLog:
    """The edges, or for another `role` than "train" the labelled ones if there are some."""
    if not (is_typed(data) or isinstance(data, HeteroData)):
        raise ValueError(
            "The model has several relations, but these links name none. Read them with "
            "`relation`, or set `edge_type`."
        )
    if role == "train" and getattr(data, ROLE, "train") != "train":
        raise ValueError(f"This is the {data[ROLE]} split. Train on the first of the three.")
    relations = _of_data(data, role) if isinstance(data, Data) else _of_hetero(data, role)
    if not relations:
        raise NoLinksError("The graph has no facts.")
    if len(relations) > MAX_RELATIONS:
        raise ValueError(f"The graph has over {MAX_RELATIONS:,} relations. Drop the rarest.")
    return EventLog(next(iter(relations)), relations)


def decode_edges(data: Any) -> EventLog:
    """All facts in `edge_index`, whatever part they belong to."""
    return decode_facts(data, "edges")


def _of_data(data: Data, role: str) -> dict[EdgeType, Events]:
    relation = relation_of(data)
    if role in ROLES[1:] and relation.labelled:
        labels = labels_of(relation)
        index, chosen = labels.pairs, labels.true
        numbers, names = relations_in(data, "edge_label_type")
    else:
        index, (numbers, names) = relation.index("edge_index"), relations_in(data)
        chosen = _likes(relation)
        if has_masks(data) and role in ROLES:
            chosen &= data[f"{role}_mask"].cpu()
    sizes = numbers[chosen].bincount(minlength=len(names)).tolist()
    parts = index[:, chosen][:, numbers[chosen].argsort()].split(sizes, dim=1)
    ends = tuple(data.ends.split("\n")) if isinstance(getattr(data, "ends", 0), str) else ()
    return {
        ("node", name, "node"): Links.merged(
            "directed", *[relation.src] * 2, part, None, None, ends
        )
        for name, part in zip(names, parts, strict=True)
        if part.numel()
    }


def _of_hetero(data: HeteroData, role: str) -> dict[EdgeType, Events]:
    nodes: dict[str, Nodes] = {}
    relations: dict[EdgeType, Events] = {}
    keys = _forward(data)
    held = role in ROLES[1:] and any("edge_label_index" in data[key] for key in keys)
    for key in keys:
        relation = relation_of(data, key)
        index = relation.index("edge_index")[:, _likes(relation)]
        if held:
            labels = labels_of(relation) if relation.labelled else None
            index = index[:, :0] if labels is None else labels.pairs[:, labels.true]
        src, dst = (nodes.setdefault(end.name, end) for end in (relation.src, relation.dst))
        relations[key] = Links.merged("directed" if src is dst else "bipartite", src, dst, index)
    return relations


def _forward(data: HeteroData) -> list[EdgeType]:
    """The relations without those that only reverse another, as `ToUndirected` adds them."""
    found: list[EdgeType] = []
    for key in sorted(data.edge_types, key=lambda key: key[1].startswith("rev_")):
        if "edge_index" in data[key] and not any(key in reverses_of(data, one) for one in found):
            found.append(key)
    return found


def _likes(relation: Relation) -> Tensor:
    index, value, _ = relation.edges()
    if value is not None and (relation.meaning == "rating" or (value < 0).any()):
        raise ValueError(
            "A model of all relations takes each edge for a fact, so it cannot read ratings or "
            "dislikes. Choose the relation to predict with `edge_type`, or drop those edges."
        )
    return torch.full((index.size(1),), True) if value is None else value > 0


def split_facts(
    data: Data | HeteroData, num_val: float, num_test: float, seed: int
) -> tuple[Data | HeteroData, ...]:
    """At random. Copies of a fact go to one part, and a reverse relation follows its own."""
    keys: list[Any] = _forward(data) if isinstance(data, HeteroData) else [None]
    relations = [relation_of(data, key) for key in keys]
    rows = []
    for number, relation in enumerate(relations):
        index = relation.index("edge_index")
        kinds = relations_in(data)[0] if keys == [None] else torch.full_like(index[0], number)
        rows.append(torch.cat([index, kinds[None]]))
    distinct, fact = torch.cat(rows, dim=1).unique(dim=1, return_inverse=True)
    outline = replace(
        Links.merged("directed", *[relations[0].src] * 2, distinct[:2, :0]), index=distinct[:2]
    )
    drawn = partition.at_random(outline, num_val, num_test, torch.Generator().manual_seed(seed))
    parts_of = drawn[fact].split([own.size(1) for own in rows])

    parts = []
    for number, role in enumerate(ROLES):
        out = copy.copy(data)
        out[ROLE] = role
        for key, relation, own, part in zip(keys, relations, rows, parts_of, strict=True):
            _write(
                out, key, relation, own[:, part == number].unique(dim=1), part <= max(number - 1, 0)
            )
        parts.append(out)
    return tuple(parts)


def _write(out: Any, key: Any, whole: Relation, labels: Tensor, known: Tensor) -> None:
    for nodes in (whole.src, whole.dst):  # Fewer edges must not mean fewer nodes.
        (out[nodes.name] if key else out).num_nodes = nodes.size
    reverses = reverses_of(out, key) if key else []
    relation = relation_of(out, key)
    relation.keep_edges(known.nonzero().squeeze(1))
    for reverse in reverses:
        del out[reverse]
        out[reverse].edge_index = relation.store["edge_index"].flip(0)
    relation.store.update(
        {"edge_label_index": labels[:2], "edge_label": torch.ones(labels.size(1))}
    )
    if key is None:
        out.edge_label_type = labels[2]
        for role in ROLES:
            relation.store.pop(f"{role}_mask", None)
