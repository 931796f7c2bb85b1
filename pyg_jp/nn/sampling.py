"""Random negatives, walks and groups. Each has a fixed shape, so none loops or waits on a GPU."""

from collections.abc import Iterator

import torch
from torch import Generator, Tensor

from pyg_jp.nn.graph import Graph
from pyg_jp.nn.sparse import Matrix, Pairs


def negatives(
    graph: Graph, links: Pairs, generator: Generator | None, by_popularity: bool = False
) -> Pairs:
    """One non-link for each link, in the same order and with the same source.

    A source that is linked to every destination has none: its pairs get weight 0.
    """
    src = links.src.long()
    if graph.num_src is None:  # Either end of an undirected link is a source.
        src = src.where(_uniform(src, generator) < 0.5, links.dst)
    taken, first = graph.taken, graph.destinations.start
    start = taken.ptr[src]
    free = len(graph.destinations) - (taken.ptr[src + 1] - start)

    # The r-th free destination is r plus the taken ones before it, so no draw is ever rejected.
    def free_before() -> Tensor:
        place = torch.arange(len(taken.row), device=graph.device) - taken.ptr[taken.row]
        return taken.keys() - place

    rank = (_uniform(src, generator) * free).long() + first
    keys = graph.derived("free before", free_before)
    dst = rank + torch.searchsorted(keys, src * graph.num_nodes + rank, right=True) - start
    if by_popularity and len(graph.adjacency.value):
        # The far end of a random edge is drawn in proportion to its number of links.
        ends = graph.derived("ends", lambda: _destination_ends(graph))
        popular = ends[(_uniform(src, generator) * len(ends)).long()]
        keys = graph.derived("taken keys", taken.keys)
        dst = dst.where(find(keys, src * graph.num_nodes + popular) >= 0, popular)
    return Pairs(src, dst.where(free > 0, first), (free > 0).to(graph.dtype), graph.num_nodes)


def walks(
    graph: Graph, step: Matrix, start: Pairs, orders: range, generator: Generator | None
) -> Pairs:
    """An unbiased estimate of the mean of ``start · stepⁱ⁻¹`` over the ``orders`` i ≥ 1.

    One walk leaves from each pair of ``start``. A hop follows an entry of ``step`` in proportion
    to its value, and the walk's weight is divided by that chance.
    """
    pattern = step.pattern
    value = step.value.detach().double()
    reached = torch.cat([value.new_zeros(1), value.cumsum(0)])
    sums = step.row_sums().detach()
    node, weight, visits, weights = start.dst, start.weight, [], []
    for order in range(1, orders.stop):
        if order > 1:
            low, high = pattern.ptr[node].long(), pattern.ptr[node + 1].long()
            point = reached[low].lerp(reached[high], _uniform(node, generator))
            entry = (torch.searchsorted(reached, point, right=True) - 1).minimum(high - 1)
            hop = step.value[entry]
            # hop / hop is 1, with the gradient of the entry that was followed.
            weight = weight * sums[node] * hop / hop.detach().where(hop > 0, 1)
            node = pattern.col[entry]
        if order in orders:
            visits.append(node)
            weights.append(weight / len(orders))
    src = start.src.repeat_interleave(len(visits))
    dst, weight = torch.stack(visits, 1).flatten(), torch.stack(weights, 1).flatten()
    return Pairs(src, dst, weight, graph.num_nodes)


def groups(
    graph: Graph, sources: Tensor, size: int, generator: Generator | None
) -> Iterator[tuple[Tensor, Tensor, Tensor | None]]:
    """Shuffles sources and destinations into equally many groups of about ``size`` destinations.

    Yields sources, destinations and, unless the graph is bipartite, where each source's own node
    lies relative to the start of the group. That is out of range if it lies in another group.
    """
    first, total = graph.destinations.start, len(graph.destinations)
    count = max(1, round(total / size))
    src = sources[torch.randperm(len(sources), generator=generator, device=graph.device)]
    dst = torch.randperm(total, generator=generator, device=graph.device)
    place = None if graph.twin is None else dst.argsort()
    unit = 8 if size >= 256 else 1  # Dense products are a tenth faster on whole vector registers.
    cuts = [round(total * group / count / unit) * unit for group in range(1, count)]
    start = 0
    for rows, cols in zip(src.tensor_split(count), (dst + first).tensor_split(cuts), strict=True):
        if len(rows):
            yield rows, cols, None if place is None else place[rows] - start
        start += len(cols)


def find(keys: Tensor, wanted: Tensor) -> Tensor:
    """The position of each wanted key among sorted keys, or -1."""
    if len(keys) == 0:
        return torch.full_like(wanted, -1)
    position = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
    return position.where(keys[position] == wanted, -1)


def _destination_ends(graph: Graph) -> Tensor:
    pattern = graph.adjacency.pattern
    return pattern.col[: int(pattern.ptr[len(graph.sources)])].long()


def _uniform(like: Tensor, generator: Generator | None) -> Tensor:
    # float32 has too few values to reach every node of a large graph evenly.
    return torch.rand(len(like), generator=generator, device=like.device, dtype=torch.float64)
