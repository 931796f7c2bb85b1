"""A `TemporalData` as a graph with one kind of node, or with users and items."""

from collections.abc import Sequence

import torch
from torch_geometric.data import Data, HeteroData, TemporalData

from pyg_jp.data.links import Links

_TYPES = ("src", "dst")


def graph_of_stream(
    stream: TemporalData, directed: bool, node_types: Sequence[str] | None
) -> Data | HeteroData:
    """Streams such as JODIE's number users and items in one range, and no node is at both ends."""
    # In a batch of events, `src` and `dst` are global already, and `n_id` only lists them.
    attrs = {key: value for key, value in stream.to_dict().items() if key != "n_id"}
    if not {"src", "dst"} <= attrs.keys():
        raise ValueError("The TemporalData lacks `src` or `dst`. Set both.")
    index = torch.stack([attrs.pop("src"), attrs.pop("dst")])
    attrs["edge_time"] = attrs.pop("t", None)
    if node_types is None:
        node_types = () if directed or torch.isin(*index).any() else _TYPES
    if len(node_types) != 2:
        return Data(edge_index=index, **attrs)
    data = HeteroData()
    for name, nodes in zip(node_types, index, strict=True):
        ids, nodes[:] = nodes.unique(return_inverse=True)
        data[name].update({"ids": ids.tolist(), "num_nodes": len(ids)})
    data[node_types[0], "to", node_types[1]].update(attrs | {"edge_index": index})
    return data


def check_still_two_kinds(stream: TemporalData, known: Links) -> None:
    if (known.src.name, known.dst.name) != _TYPES:
        return
    src, dst = ({*getattr(known, end).vocabulary, *stream[end].tolist()} for end in _TYPES)
    if src & dst:
        raise ValueError(
            "The first events were read as users and items, since no node was at both ends, "
            "but now some are. Fit on more events, or use `LinkPredictor(directed=True)`."
        )
