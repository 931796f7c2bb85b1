"""The splits of ogbl-biokg and ogbl-wikikg2, which list facts and each one's own negatives."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from pyg_jp.data.events import EdgeType

Part = dict[str, Any]


def by_relation(part: Part) -> Iterator[tuple[EdgeType, Tensor]]:
    """Each relation, named by its number, and the rows of its facts."""
    numbers, counts = part["relation"].unique(return_counts=True)
    rows = part["relation"].argsort(stable=True).split(counts.tolist())
    for number, own in zip(numbers.tolist(), rows, strict=True):
        src, dst = (
            str(part[key][own[0]]) if key in part else "node" for key in ("head_type", "tail_type")
        )
        yield (src, str(number), dst), own


def graph_of(part: Part, sizes: dict[str, int]) -> HeteroData:
    data = HeteroData({name: {"num_nodes": size} for name, size in sizes.items()})
    for key, rows in by_relation(part):
        data[key].edge_index = torch.stack([part["head"][rows], part["tail"][rows]])
    return data


def rankings(
    part: Part, score: Callable[..., Tensor], chunk_size: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Some facts' scores with those of their negatives, for the tail and for the head."""
    for key, own in by_relation(part):
        for inverse, asked, answer in ((False, "head", "tail"), (True, "tail", "head")):
            width = part[f"{answer}_neg"].size(1) + 1
            for rows in own.split(max(chunk_size // width, 1)):
                answers = torch.cat([part[answer][rows, None], part[f"{answer}_neg"][rows]], dim=1)
                pair = part[asked][rows].repeat_interleave(width), answers.flatten()
                src, dst = pair[::-1] if inverse else pair
                scores = score(src, dst, relation=key, inverse=inverse).view_as(answers)
                yield scores[:, 0], scores[:, 1:]
