"""Finds the relation to predict in a PyG object, and reads its attributes with checks."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric import EdgeIndex, Index
from torch_geometric.data import Data, HeteroData
from torch_geometric.typing import EdgeType

from pyg_jp.data.nodes import Nodes, as_index
from pyg_jp.ops.keys import encode
from pyg_jp.ops.machine import check_memory

#: The attribute in which `LinkSplit` and the data sets record "train", "val" or "test".
ROLE = "split_role"
#: The attribute in which `LinkSplit` records its `by`.
RULE = "split_rule"
LABEL_INDICES = ("edge_label_index", "pos_edge_label_index", "neg_edge_label_index")


@dataclass(frozen=True, eq=False)
class Relation:
    """One edge store and the nodes at its two ends, which are one object unless bipartite."""

    store: Any
    src: Nodes
    dst: Nodes
    edge_type: EdgeType | None = None

    @property
    def labelled(self) -> bool:
        return _labelled(self.store)

    @property
    def strength(self) -> str:
        """What the edges' numbers are, as in `edge_weight` and `edge_label_rating`."""
        rated = "edge_rating" in self.store or "edge_label_rating" in self.store
        return "rating" if rated else "weight"

    @property
    def neutral(self) -> float | None:
        """As in `Events`."""
        return 0.0 if self.strength == "rating" else None

    def index(self, key: str) -> Tensor:
        """The pairs under `key`, as a [2, E] long tensor whose rows exist."""
        index = _index(self.store, key)
        for row, nodes in zip(index, (self.src, self.dst), strict=True):
            for extreme in map(int, row.aminmax() if len(row) else ()):
                if not 0 <= extreme < nodes.size:
                    raise ValueError(
                        f"`{key}` holds the index {extreme}, out of range for the {nodes.size} "
                        f"nodes of type {nodes.name!r}. Count from 0 within each node type, and "
                        "check `num_nodes`."
                    )
        return index

    def column(self, key: str, count: int, dtype: torch.dtype | None = None) -> Tensor | None:
        """The `count` finite numbers under `key`, or None if there is no such attribute."""
        if key not in self.store:
            return None
        values = _tensor(self.store, key)
        if values.shape not in ((count,), (count, 1)):
            raise ValueError(
                f"`{key}` must hold one value for each of {count} links, "
                f"but has shape {list(values.shape)}."
            )
        values = values.reshape(count).to(dtype or values.dtype)
        if values.is_floating_point() and not values.isfinite().all():
            raise ValueError(f"`{key}` holds NaN or infinite values. Drop or fill those links.")
        return values

    def edges(self) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """The index, weights or ratings, and times of the edges, as stored."""
        index = self.index("edge_index")
        count = index.size(1)
        key = "edge_time" if "edge_time" in self.store else "time"
        # On a Data, PyG also uses `time` for the times of nodes.
        of_nodes = (
            key == "time"
            and self.edge_type is None
            and np.shape(self.store.get(key))[:1] == (self.src.size,) != (count,)
        )
        time = None if of_nodes else self.column(key, count)
        return index, self.column(f"edge_{self.strength}", count, torch.float32), time


def relation_of(data: Data | HeteroData, edge_type: EdgeType | str | None = None) -> Relation:
    """The relation named by `edge_type`, or else the only one that `data` can mean."""
    if isinstance(data, HeteroData):
        chosen = _choose(data) if edge_type is None else _named(data, edge_type)
        src = _typed_nodes(data, chosen[0])
        dst = src if chosen[0] == chosen[2] else _typed_nodes(data, chosen[2])
        return Relation(data[chosen], src, dst, chosen)
    if not isinstance(data, Data):
        raise TypeError(
            f"Expected a PyG Data or HeteroData, got {type(data).__name__}. Use `read_edges` "
            "for a table, `dataset[0]` for a data set, or `Data(edge_index=...)` for a tensor."
        )
    if edge_type is not None:
        raise ValueError("A Data has only one relation. Leave `edge_type` out.")
    store = data.stores[0]
    nodes = _nodes("node", store, _indices(store))
    return Relation(store, nodes, nodes)


def reverses_of(data: HeteroData, edge_type: EdgeType) -> list[EdgeType]:
    """The other relations that hold the links of `edge_type` backwards."""
    names = {name for _, name, _ in data.edge_types}
    src, name, dst = edge_type

    def reverses(other: EdgeType) -> bool:
        if f"rev_{name}" == other[1] or name == f"rev_{other[1]}":
            return True
        if src == dst:
            return False  # Two relations among the same nodes may well have the same links.
        if f"rev_{other[1]}" in names or other[1].removeprefix("rev_") in names - {other[1]}:
            return False  # Its name pairs it with a third relation.
        ours, theirs = (_index(data[key], "edge_index") for key in (edge_type, other))
        if ours.numel() == 0 or theirs.numel() == 0:
            return ours.numel() == theirs.numel()
        width = int(max(ours.max(), theirs.max())) + 1
        ours, theirs = encode(ours, width), encode(theirs.flip(0), width)
        if ours.equal(theirs):
            return True
        # A split that forgot the reverse relation leaves extra links in it.
        forgot = _labelled(data[edge_type]) and not hasattr(data, ROLE)
        return bool(np.isin(ours, theirs).all() and (forgot or np.isin(theirs, ours).all()))

    opposite = (key for key in _linked(data) if (key[0], key[2]) == (dst, src))
    return [other for other in opposite if other != edge_type and reverses(other)]


def _choose(data: HeteroData) -> EdgeType:
    candidates = [key for key in data.edge_types if _labelled(data[key])] or _linked(data)
    found: list[EdgeType] = []
    for key in sorted(candidates, key=lambda key: key[1].startswith("rev_")):
        if not any(key in reverses_of(data, earlier) for earlier in found):
            found.append(key)
    if not found:
        raise ValueError("The HeteroData has no relation with an `edge_index`. Add one.")
    if len(found) > 1:
        raise ValueError(f"The data has several relations: {found}. Choose one with `edge_type`.")
    return found[0]


def _named(data: HeteroData, edge_type: EdgeType | str) -> EdgeType:
    wanted = edge_type if isinstance(edge_type, str) else tuple(edge_type)
    found = [key for key in data.edge_types if wanted in (key, key[1], key[::2])]
    if len(found) != 1:
        raise ValueError(f"`edge_type` must name one of {data.edge_types}, got {edge_type!r}.")
    return found[0]


def _linked(data: HeteroData) -> list[EdgeType]:
    return [key for key in data.edge_types if "edge_index" in data[key]]


def _labelled(store: Any) -> bool:
    return any(key in store for key in LABEL_INDICES)


def _typed_nodes(data: HeteroData, name: str) -> Nodes:
    rows = [
        index[end]
        for key, store in data.edge_items()
        for index in _indices(store)
        for end in (0, 1)
        if key[2 * end] == name
    ]
    # Indexing a HeteroData with a missing node type would add it.
    return _nodes(name, data[name] if name in data.node_types else {}, rows)


def _nodes(name: str, store: Any, rows: list[Tensor]) -> Nodes:
    """The nodes of a store, counted from the `rows` in use if nothing else tells their number."""
    ids = as_index(store["ids"]) if "ids" in store else None
    size = _pyg_count(store)
    if size is None and ids is not None:
        size = len(ids)
    elif size is None:
        size = max([0, *(int(row.max()) + 1 for row in rows if row.numel())])
    if size > 10**7:  # Most often an id that was taken for an index.
        check_memory(
            40 * int(size),
            f"a graph with {int(size):,} nodes of type {name!r}",
            "no embedding_dim is small enough, so number the nodes from 0 without gaps, and keep "
            "your own numbers in `ids`",
        )
    return Nodes(name, int(size), ids)


def _pyg_count(store: Any) -> int | None:
    """PyG's number of nodes, unless it warns that it is guessing, which overlooks the labels."""
    with warnings.catch_warnings(action="error", category=UserWarning):
        try:
            return store.num_nodes if store else None
        except UserWarning:
            return None


def _indices(store: Any) -> list[Tensor]:
    return [_index(store, key) for key in ("edge_index", *LABEL_INDICES) if key in store]


def _index(store: Any, key: str) -> Tensor:
    if key not in store:
        raise ValueError(f"The data has no `{key}`. Set it to a [2, num_links] tensor.")
    index = _tensor(store, key)
    if index.dim() != 2 or index.size(0) != 2:
        raise ValueError(f"`{key}` must have shape [2, num_links], got {list(index.shape)}.")
    if index.numel() and (index.is_floating_point() or index.dtype == torch.bool):
        raise ValueError(f"`{key}` must hold integers, got {index.dtype}. Use `.long()`.")
    return index.long()


def _tensor(store: Any, key: str) -> Tensor:
    value = store[key]
    if isinstance(value, EdgeIndex | Index):
        value = value.as_tensor()
    if isinstance(value, Tensor):
        return value.detach().cpu()
    try:
        return torch.from_numpy(np.array(value))
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{key}` must hold numbers. Convert it to a tensor.") from error
