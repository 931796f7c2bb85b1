"""Adds events to those that a model has, and takes links or nodes out of them."""

import warnings
from dataclasses import replace

import pandas as pd
import torch
from torch import Tensor

from pyg_jp.data.events import Events
from pyg_jp.data.links import Links
from pyg_jp.data.nodes import Nodes
from pyg_jp.ops.checks import counted
from pyg_jp.ops.keys import ordered


def added(old: Events, new: Events, replacing: bool) -> tuple[Events, int]:
    """Both sets of events, and how many links have changed. `new` is aligned with `old`.

    Weights add up, unless they are `replacing` the old ones or have the other sign.
    """
    old = replace(old, src=new.src, dst=new.dst)
    timed = old.time is not None and new.time is not None
    if replacing:
        old = removed(old, new)[0]
    elif timed:
        if (had := _had(old, new)).any():
            message = f"Skipping {counted(int(had.sum()), 'event')} that the model has already."
            warnings.warn(message, stacklevel=4)
        new = new.select(~had & ~_overturned(old, new))
    old, new = _with_same_columns(old, new)
    known, fresh = Links.of(old), Links.of(new)
    found = known.find(fresh.index)
    repeats = found >= 0
    if known.weight is None or fresh.weight is None or not repeats.any():
        return old.followed_by(new), int((~repeats).sum())
    if known.neutral is None:
        turned = repeats & (known.weight[found].sign() * fresh.weight.sign() < 0)
        old = removed(old, fresh.select(turned))[0]
        if not timed and (count := int((repeats & ~turned).sum())):
            warnings.warn(
                f"The model had {count:,} of these {counted(fresh.num_links, 'link')}, so their "
                "weights add up. If both have times, events that the model has are skipped.",
                stacklevel=4,
            )
    return old.followed_by(new), fresh.num_links


def check_same_unit(old: Events, new: Events) -> None:
    """Times in milliseconds after times in seconds would stay the latest for ever."""
    if old.time is None or new.time is None or not (len(old.time) and len(new.time)):
        return
    ours = float(old.time.median())
    for theirs in map(float, new.time.aminmax()):
        low, high = sorted((ours, theirs))
        if low > 1e8 and high > 100 * low:  # Both count from 1970.
            raise ValueError(
                f"The model's times lie around {ours:.0f}, and a new one is {theirs:.0f}. Convert "
                "the new times to the model's unit. Dates are read as seconds."
            )


def check_same_scale(old: Events, new: Events) -> None:
    """Refuses ratings far off the scale whose middle the model has inferred."""
    if old.neutral is None or old.weight is None or new.weight is None or not len(old.weight):
        return
    if (off := new.weight.abs() > 2 * old.weight.abs().max().clamp(min=old.neutral - 1)).any():
        raise ValueError(
            f"The rating {float(new.weight[off][0]) + old.neutral:g} is far off the model's scale, "
            f"whose middle is {old.neutral:g}. Correct it, or fit again with `neutral_rating`."
        )


def removed(old: Events, gone: Events) -> tuple[Events, int]:
    """`old` without any event of the pairs in `gone`, and how many links those were."""
    lost = Links.of(gone).contains(old.index)
    return old.select(~lost), Links.of(old.select(lost)).num_links


def without_nodes(events: Events, rows: Tensor, side: str) -> Events:
    """Without some nodes and their events. Nodes that have no ids keep their empty places."""
    nodes: Nodes = getattr(events, side)
    stays = torch.full((nodes.size,), True).index_fill_(0, rows, False)
    ends = [0, 1] if events.kind != "bipartite" else [("src", "dst").index(side)]
    events = events.select(stays[events.index[ends]].all(0))
    if nodes.ids is None:
        return events
    left, index = (
        Nodes(nodes.name, int(stays.sum()), nodes.ids[stays.numpy()]),
        events.index.clone(),
    )
    index[ends] = (stays.cumsum(0) - 1)[index[ends]]
    src, dst = (left if end in ends else own for end, own in enumerate((events.src, events.dst)))
    return replace(events, src=src, dst=dst, index=index)


def _had(old: Events, new: Events) -> Tensor:
    """A mask of the new events whose pair, time and any weight or rating an old one has."""

    def keys(events: Events) -> pd.MultiIndex:
        index = ordered(events.index) if events.kind == "undirected" else events.index
        weight = [events.weight] * (old.weight is not None and new.weight is not None)
        return pd.MultiIndex.from_arrays([part.numpy() for part in (*index, events.time, *weight)])  # type: ignore[union-attr]

    return torch.tensor(keys(new).isin(keys(old.select(Links.of(new).contains(old.index)))))


def _overturned(old: Events, new: Events) -> Tensor:
    """A mask of the new events that are older than a known link of the other sign."""
    known = Links.of(old.select(Links.of(new).contains(old.index)))
    found = known.find(new.index)
    if known.weight is None or new.weight is None or old.neutral is not None or not known.num_links:
        return torch.zeros_like(found, dtype=torch.bool)
    assert known.time is not None and new.time is not None
    return (found >= 0) & (known.weight[found] * new.weight < 0) & (new.time < known.time[found])


def _with_same_columns(old: Events, new: Events) -> tuple[Events, Events]:
    """A missing weight is a typical like's, and a missing time is the latest."""
    count = new.index.size(1)
    if count and old.index.size(1):
        if old.time is not None and new.time is None:
            new = replace(new, time=old.time.max().expand(count))
        if old.weight is not None and new.weight is None:
            new = replace(new, weight=old.weight.abs().median().expand(count))
        if old.weight is None and new.weight is not None:
            old = replace(old, weight=new.weight.abs().median().expand(old.index.size(1)))
    return old, new
