"""Keeps a split's held-out links, and its future, out of the other relations."""

import torch
from torch_geometric.data import HeteroData

from pyg_jp.data.links import Links
from pyg_jp.data.log import first_times
from pyg_jp.data.pyg.relation import Relation, derived_from, relation_of, reverses_of


def trim_others(
    part: HeteroData, main: Relation, hidden: Links, cut: float | None, by_time: bool
) -> None:
    """Takes the `hidden` pairs, and all from the time `cut` on, out of the other relations.

    In a split `by_time`, a relation with times keeps what came before a source's hidden links.
    """
    assert main.edge_type is not None
    for key in derived_from(part, main.edge_type):
        del part[key]
    own = {main.edge_type, *reverses_of(part, main.edge_type)}
    for key in part.edge_types:
        if key in own or "edge_index" not in part[key]:
            continue
        relation = relation_of(part, key)
        index, _, time = relation.edges()
        gone = torch.zeros(index.size(1), dtype=torch.bool)
        for way, pairs in ((key[::2], index), (key[::-2], index.flip(0))):
            if way != main.edge_type[::2]:
                continue
            if by_time and time is not None and hidden.time is not None:
                starts, times = first_times(hidden, time)
                gone |= torch.from_numpy(times >= starts[pairs[0].numpy()])
            else:
                gone |= hidden.contains(pairs)
        if cut is not None and time is not None:
            gone |= torch.from_numpy(time.numpy() >= cut)
        if gone.any():
            for nodes in (relation.src, relation.dst):  # Fewer edges must not mean fewer nodes.
                part[nodes.name].num_nodes = nodes.size
            relation.keep_edges((~gone).nonzero().squeeze(1))
