"""Finds the relation to predict in a PyG object, and reads its attributes with checks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric import EdgeIndex, Index
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.storage import N_KEYS

from pyg_jp.data.events import EdgeType
from pyg_jp.data.nodes import Nodes, as_index
from pyg_jp.ops.checks import near
from pyg_jp.ops.keys import encode, unique
from pyg_jp.ops.machine import check_memory

#: The attribute in which `LinkSplit` and the data sets record "train", "val" or "test".
ROLE = "split_role"
#: The attribute in which `LinkSplit` records its `by`.
RULE = "split_rule"
LABEL_INDICES = ("edge_label_index", "pos_edge_label_index", "neg_edge_label_index")
#: These are never attributes of edges, whatever their length.
NODE_KEYS = frozenset({"x", "ids", "feature_names", "table", "node_id", "n_id", "num_nodes"})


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
    def key(self) -> EdgeType:
        """`edge_type`, or a name in its place for the one relation of a Data."""
        return self.edge_type or (self.src.name, "to", self.dst.name)

    @property
    def meaning(self) -> str:
        """What the edges' numbers are, as in `edge_weight` and `edge_label_rating`."""
        rated = "edge_rating" in self.store or "edge_label_rating" in self.store
        return "rating" if rated else "weight"

    @property
    def neutral(self) -> float | None:
        """As in `Events`."""
        return 0.0 if self.meaning == "rating" else None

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
        if dtype is None and not values.is_floating_point():
            return values.long()  # torch has few operations on unsigned integers.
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
        return index, self.column(f"edge_{self.meaning}", count, torch.float32), time

    def edge_keys(self) -> list[str]:
        """The attributes that have an entry for each edge, besides `edge_index`."""
        count = self.index("edge_index").size(1)
        keys = [
            key
            for key, value in self.store.items()
            if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
            if len(value) == count and key not in {"edge_index", "relation_names", *NODE_KEYS}
            if not (self.labelled and "edge_label" in key) and key != "neg_dst"
        ]
        if self.edge_type is None and count == self.src.size:
            # A Data with as many nodes as edges leaves only the name to go by.
            return [key for key in keys if "edge" in key or key in ("msg", "time")]
        return keys

    def keep_edges(self, rows: Tensor) -> None:
        """Keeps these edges with their attributes, in place."""
        for key in self.edge_keys():
            self.store[key] = selected(self.store[key], rows)
        self.store["edge_index"] = self.store["edge_index"][:, rows]


def selected(values: Any, rows: Tensor) -> Any:
    """Some entries of an attribute, which may be a tensor, an array or a list."""
    if isinstance(values, list | tuple):
        return [values[row] for row in rows.tolist()]
    return values[rows.numpy()]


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
        edges, backwards = _index(data[edge_type], "edge_index"), _index(data[other], "edge_index")
        if _same_pairs(edges, backwards.flip(0)):
            return True
        return not hasattr(data, ROLE) and _was_forgotten(data[edge_type], backwards.flip(0))

    opposite = (key for key in _linked(data) if (key[0], key[2]) == (dst, src))
    return [other for other in opposite if other != edge_type and reverses(other)]


def derived_from(data: HeteroData, edge_type: EdgeType) -> list[EdgeType]:
    """The relations that `AddMetaPaths` has built from a relation, and so from its test links."""
    sources = [edge_type, *reverses_of(data, edge_type)]
    derived: list[EdgeType] = []
    for key, metapath in data.stores[0].get("metapath_dict", {}).items():
        names = {name for source in sources + derived for name in (source, source[::2])}
        if key in data.edge_types and not names.isdisjoint(map(tuple, metapath)):
            derived += [key, *reverses_of(data, key)]
    return derived


def _same_pairs(first: Tensor, second: Tensor) -> bool:
    if first.equal(second) or first.numel() == 0 or second.numel() == 0:
        return first.numel() == second.numel()
    return torch.equal(*_distinct_keys(first, second))


def _was_forgotten(store: Any, pairs: Tensor) -> bool:
    """Whether the pairs are the whole relation that `RandomLinkSplit` has made this part of.

    Then they are its edges, its labelled links, and at most a quarter more for the test part.
    """
    if "pos_edge_label_index" in store:
        labelled = _index(store, "pos_edge_label_index")
    elif "edge_label_index" in store and np.ndim(store.get("edge_label")) == 1:
        labelled = _index(store, "edge_label_index")[:, _tensor(store, "edge_label") != 0]
    else:
        return False
    part = torch.cat([_index(store, "edge_index"), labelled], dim=1)
    if part.numel() == 0 or pairs.numel() == 0:
        return False
    ours, theirs = _distinct_keys(part, pairs)
    return len(ours) >= 0.75 * len(theirs) and bool(np.isin(ours, theirs).all())


def _distinct_keys(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    width = int(max(first.max(), second.max())) + 1
    return unique(encode(first, width)), unique(encode(second, width))


def predictable(data: HeteroData) -> list[EdgeType]:
    """The labelled relations, or else all, without those that reverse another."""
    candidates = [key for key in data.edge_types if _labelled(data[key])] or _linked(data)
    found: list[EdgeType] = []
    for key in sorted(candidates, key=lambda key: key[1].startswith("rev_")):
        if not any(key in reverses_of(data, earlier) for earlier in found):
            found.append(key)
    return found


def _choose(data: HeteroData) -> EdgeType:
    found = predictable(data)
    if not found:
        raise ValueError("The HeteroData has no relation with an `edge_index`. Add one.")
    if len(found) > 1:
        raise ValueError(f"The data has several relations: {found}. Choose one with `edge_type`.")
    return found[0]


def _named(data: HeteroData, edge_type: EdgeType | str) -> EdgeType:
    wanted = edge_type if isinstance(edge_type, str) else tuple(edge_type)
    found = [key for key in data.edge_types if wanted in (key, key[1], key[::2])]
    if len(found) != 1:
        names = [key[1] for key in data.edge_types]
        if isinstance(edge_type, str) and not found:
            raise ValueError(f"`edge_type` must name one of the graph's. {near(edge_type, names)}")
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
    """PyG's number of nodes, unless it would guess from the edges, and overlook the labels."""
    for key, value in store.items():
        of_nodes = key in N_KEYS or "node" in key or key in ("adj", "adj_t")
        sized = isinstance(value, EdgeIndex) and any(value.sparse_size())
        if key == "num_nodes" or sized or (of_nodes and isinstance(value, Tensor | np.ndarray)):
            return store.num_nodes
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
