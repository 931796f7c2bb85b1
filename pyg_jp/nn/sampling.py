"""Random negatives, walks and groups. Each has a fixed shape, so none loops or waits on a GPU."""

from typing import NamedTuple

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Generator, Tensor

from pyg_jp.nn.graph import Graph
from pyg_jp.ops.keys import locate
from pyg_jp.ops.pairs import Pairs
from pyg_jp.ops.sparse import Matrix
from pyg_jp.ops.topk import fast_width


def seeded(seed: int, device: torch.device) -> Generator:
    """On the CPU among several processes: one seed draws differently on different models of GPU."""
    shared = dist.is_available() and dist.is_initialized()
    return Generator("cpu" if shared else device).manual_seed(seed)


def negatives(
    graph: Graph, links: Pairs, generator: Generator | None, by_popularity: bool = False
) -> Pairs:
    """One non-link for each link, in the same order and with the same source.

    A source that is linked to every destination has none: its pairs get weight 0.
    """
    src = links.src.long()
    if graph.num_src is None:  # Either end of an undirected link is a source.
        src = src.where(_uniform(src, generator) < 0.5, links.dst)
    excluded, first = graph.excluded, graph.destinations.start
    start = excluded.ptr[src]
    free = len(graph.destinations) - (excluded.ptr[src + 1] - start)

    # The r-th free destination is r plus the excluded ones before it, so no draw is ever rejected.
    def free_before() -> Tensor:
        place = torch.arange(len(excluded.row), device=graph.device) - excluded.ptr[excluded.row]
        return excluded.keys() - place

    rank = (_uniform(src, generator) * free).long() + first
    keys = graph.derived("free before", free_before)
    dst = rank + torch.searchsorted(keys, src * graph.num_nodes + rank, right=True) - start
    if by_popularity and len(graph.adjacency.value):
        # The far end of a random edge is drawn in proportion to its number of links.
        ends = graph.derived("ends", lambda: _destination_ends(graph))
        popular = ends[(_uniform(src, generator) * len(ends)).long()]
        keys = graph.derived("excluded keys", excluded.keys)
        dst = dst.where(locate(keys, src * graph.num_nodes + popular) >= 0, popular)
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


class Groups(NamedTuple):
    """Groups of one shape, one a row. Node 0 pads the rows of ``src`` and ``dst``."""

    src: Tensor
    dst: Tensor
    #: Which sources are not padding.
    real: Tensor
    #: Which of the last columns of ``dst`` are padding.
    spare: Tensor
    #: The column of each source's own node, or -1 in another group. None on a bipartite graph.
    own: Tensor | None

    @property
    def sizes(self) -> Tensor:
        """Each group's number of destinations, without the padding."""
        return self.dst.size(1) - self.spare.sum(1)

    def meet(self, src: Tensor, dst: Tensor, size: int) -> Tensor:
        """Whether each pair of nodes is in one group, provided that every source was dealt."""
        number = torch.arange(len(self.src), device=src.device)[:, None]
        # Node 0 also pads, so the padding is sent to a place of its own.
        used = F.pad(~self.spare, (self.dst.size(1) - self.spare.size(1), 0), value=True)
        of_src, of_dst = (
            src.new_empty(size + 1, dtype=torch.long).index_put_((nodes.where(real, size),), number)
            for nodes, real in ((self.src, self.real), (self.dst, used))
        )
        return of_src[src] == of_dst[dst]


def group_count(destinations: int, size: int) -> int:
    return max(1, round(destinations / size))


def groups(graph: Graph, sources: Tensor, size: int, generator: Generator | None) -> Groups:
    """Deals sources and destinations at random into groups of about ``size`` destinations."""
    first, total, device = graph.destinations.start, len(graph.destinations), graph.device
    count = group_count(total, size)

    def deal(cards: Tensor, width: int) -> Tensor:
        return F.pad(cards, (0, count * width - len(cards))).view(width, count).T.contiguous()

    height, width = -(-len(sources) // count), fast_width(-(-total // count))
    src = sources[_permutation(len(sources), generator, device)]
    dst = _permutation(total, generator, device)
    own = None
    if graph.kind != "bipartite":
        place = deal(dst.argsort()[src], height)
        here = place % count == torch.arange(count, device=device)[:, None]
        own = (place // count).where(here, -1)
    real, used = (torch.ones_like(cards, dtype=torch.bool) for cards in (src, dst))
    spare = ~deal(used, width)[:, total // count :]
    return Groups(deal(src, height), deal(dst + first, width), deal(real, height), spare, own)


def _destination_ends(graph: Graph) -> Tensor:
    pattern = graph.adjacency.pattern
    return pattern.col[: int(pattern.ptr[len(graph.sources)])].long()


def _permutation(count: int, generator: Generator | None, device: torch.device) -> Tensor:
    drawn_on = generator.device if generator else device
    return torch.randperm(count, generator=generator, device=drawn_on).to(device)


def _uniform(like: Tensor, generator: Generator | None) -> Tensor:
    drawn_on = generator.device if generator else like.device
    # float32 has too few values to reach every node of a large graph evenly.
    drawn = torch.rand(len(like), generator=generator, device=drawn_on, dtype=torch.float64)
    return drawn.to(like.device)
