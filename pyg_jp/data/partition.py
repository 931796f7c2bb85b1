"""Rules that assign each link to training, validation or test.

Each returns one part number per link. A size is a count if it is an int, or else a fraction.
"""

import numpy as np
import torch
from torch import Generator, Tensor

from pyg_jp.data.events import Events
from pyg_jp.data.links import Links
from pyg_jp.ops.checks import NoLinksError

TRAIN, VAL, TEST = range(3)


def at_random(links: Links, num_val: float, num_test: float, generator: Generator) -> Tensor:
    """Hold out links drawn uniformly."""
    val, test = _counts(links.num_links, num_val, num_test)
    return _parts(torch.randperm(links.num_links, generator=generator), val, test)


def per_source(
    links: Links,
    num_val: float,
    num_test: float,
    generator: Generator,
    *,
    latest: bool = False,
    least: int = 0,
) -> Tensor:
    """Hold out some links of each source, but never all: random ones, or the `latest`.

    A fraction takes at `least` this many links.
    """
    source = links.index[0]
    if links.kind == "undirected":
        # Always taking the smaller end would favour the nodes with low numbers.
        coin = torch.rand(links.num_links, generator=generator) < 0.5
        source = torch.where(coin, source, links.index[1])
    order = torch.randperm(links.num_links, generator=generator)
    if latest and links.time is not None:
        order = order[links.time[order].argsort(descending=True, stable=True)]
    order = order[source[order].argsort(stable=True)]

    degree = source.bincount(minlength=links.src.size)
    rank = torch.empty_like(order)
    rank[order] = torch.arange(len(order)) - (degree.cumsum(0) - degree)[source[order]]

    def quota(size: float, limit: Tensor) -> Tensor:
        if isinstance(size, int):
            return limit.clamp(max=size)
        return limit.minimum((size * degree.double() + 0.5).long().clamp(min=least * (size > 0)))

    test = quota(num_test, degree - 1)
    val = quota(num_val, degree - 1 - test)
    return _parts(rank, val[source], test[source])


def by_time(links: Events, num_val: float, num_test: float) -> Tensor:
    """Hold out the latest links. Each cut moves to the nearest gap between two times."""
    time = check_timed(links, "time")
    val, test = _counts(links.count, num_val, num_test)
    _, moment, sizes = np.unique(time.numpy(), return_inverse=True, return_counts=True)
    needed = 1 + bool(val) + bool(test)
    if len(sizes) < needed:
        raise ValueError(
            f"Splitting by time needs {needed} different times, but the links have {len(sizes)}. "
            'Use finer times, or `by="random"`.'
        )
    before = sizes.cumsum() - sizes

    def cut(held: int, low: int, high: int) -> int:
        return low + int(np.abs(before[low:high] - (links.count - held)).argmin())

    first_test = cut(test, needed - 1, len(sizes)) if test else len(sizes)
    first_val = cut(val + test, 1, first_test) if val else first_test
    return torch.from_numpy(np.digitize(moment, [first_val, first_test]))


def at_times(events: Events, val_from: float | None, test_from: float | None) -> Tensor:
    """Hold out what comes at or after the given times."""
    time = check_timed(events, "time").numpy()
    if val_from is not None and test_from is not None and val_from > test_from:
        raise ValueError("`val_from` must not be later than `test_from`.")
    part = np.full(len(time), TRAIN)
    for number, start in ((VAL, val_from), (TEST, test_from)):
        if start is not None:
            part[time >= start] = number
    if not (part == TRAIN).any():
        raise NoLinksError(f"No link comes before the cut: the first has the time {time.min()}.")
    return torch.from_numpy(part)


def check_timed(events: Events, by: str) -> Tensor:
    if events.time is None:
        raise ValueError(f'`by="{by}"` needs a time for each link. Set `time` on the edges.')
    return events.time


def before_own_cut(events: Events, links: Links, held: Tensor) -> Tensor:
    """A mask of the events that came before every `held` link of their source."""
    assert events.time is not None
    edges = links.select(held).edge_attrs()
    source, time = edges["edge_index"][0], edges["time"]
    cut = time.new_zeros(links.src.size).scatter_reduce(0, source, time, "amin", include_self=False)
    uncut = source.bincount(minlength=links.src.size) == 0
    ends = events.index[: 2 if links.kind == "undirected" else 1]
    return (uncut[ends] | (events.time < cut[ends])).all(0)


def leaders(links: Links) -> Tensor:
    """For each directed link, the position of the one that decides for it and its reverse.

    That is the later of the two, so that no link from after a cut in time is trained on.
    """
    own, reverse = torch.arange(links.num_links), links.find(links.index.flip(0))
    follows = reverse < own
    if links.time is not None:
        ours, theirs = links.time, links.time[reverse]
        follows = torch.where(ours == theirs, follows, ours < theirs)
    return torch.where(follows & (reverse >= 0), reverse, own)


def _counts(total: int, num_val: float, num_test: float) -> tuple[int, int]:
    val, test = (n if isinstance(n, int) else int(n * total) for n in (num_val, num_test))
    if val + test >= total:
        raise NoLinksError(
            f"Holding out {val + test} of {total} links leaves none to train on. "
            "Lower `num_val` or `num_test`."
        )
    return val, test


def _parts(rank: Tensor, val: Tensor | int, test: Tensor | int) -> Tensor:
    """The lowest ranks go to test, and the next to validation."""
    return (rank < test).long() + (rank < test + val)
