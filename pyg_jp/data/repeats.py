"""A repeated pair's weight is a sum over time, and a split by time must not see its later terms."""

import warnings

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_jp.data.links import Links
from pyg_jp.data.sampling import predictable
from pyg_jp.data.stores import TABLE_ROWS, Relation

#: The index, weights and times of pairs that have not been merged.
Events = tuple[Tensor, Tensor, Tensor]


def keep_rows(data: Data | HeteroData, rows: Events) -> None:
    """Stores a table's rows beside the merged edges of ``Links.to_data``."""
    (src, dst), weight, time = rows
    for store, ends in zip(data.edge_stores, ((src, dst), (dst, src)), strict=False):
        # A dict, because PyG takes a tensor or a list for an attribute of the edges.
        store[TABLE_ROWS] = {"src": ends[0], "dst": ends[1], "weight": weight, "time": time}


def events_of(links: Links, relation: Relation) -> Events:
    """What ``links`` were merged from: the relation's edges, or the table's rows behind them."""
    index, weight, time = relation.edges()
    assert weight is not None and time is not None
    if links.kind == "undirected":  # Merging adds both directions up.
        weight = weight.where(index[0] == index[1], weight / 2)
    if TABLE_ROWS not in relation.store:
        return index, weight, time
    rows = {key: values.cpu() for key, values in relation.store[TABLE_ROWS].items()}
    pairs = torch.stack([rows["src"], rows["dst"]])
    summed = Links.merged(links.kind, links.src, links.dst, pairs, rows["weight"], rows["time"])
    # A link that was edited since it was read is taken as it stands.
    found = links.find(summed.index)
    assert links.weight is not None and links.time is not None
    same = (links.weight[found] == summed.weight) & (links.time[found] == summed.time)
    intact = summed.select((found >= 0) & same)
    if intact.num_links < links.num_links:
        warnings.warn(
            "The links were edited after `read_edges` summed their repeats, so a training weight "
            "may include later rows. Split first, and edit the parts.",
            stacklevel=4,
        )
    edited, read = ~intact.contains(index), intact.contains(pairs)
    return (
        torch.cat([index[:, edited], pairs[:, read]], dim=1),
        torch.cat([weight[edited], rows["weight"][read]]),
        torch.cat([time[edited], rows["time"][read].to(time.dtype)]),
    )


def without_later_repeats(known: Links, events: Events) -> Links:
    """The links with the weight that they had when the last of them appeared."""
    index, weight, time = events
    assert known.time is not None
    early = time <= known.time[predictable(known)].max()
    past = Links.merged(
        known.kind, known.src, known.dst, index[:, early], weight[early], time[early]
    )
    return past.select(known.contains(past.index))
