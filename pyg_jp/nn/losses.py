"""A loss only decides K+ and K-. Each function sends them to the kernel and returns its sum."""

import itertools
import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from pyg_jp.nn import sampling
from pyg_jp.nn.graph import Graph
from pyg_jp.nn.kernel import Block, Kernel, Neighbourhoods, Sign
from pyg_jp.ops import blocks, dense
from pyg_jp.ops.pairs import Pairs
from pyg_jp.ops.sparse import Matrix, Pattern

LN2 = math.log(2)


def attract(kernel: Kernel, pairs: Pairs) -> Tensor:
    """``-Σ W+ log σ(S)``, whose kernel is ``K+ = W+ ⊙ σ(-S)``."""
    scores = kernel.scores(pairs)
    kernel.pull(pairs, pairs.weight * torch.sigmoid(-scores))
    return -(pairs.weight * F.logsigmoid(scores)).sum()


def attract_links(kernel: Kernel, graph: Graph) -> Tensor:
    """``attract`` for all of a graph's links, compiled, with nothing in memory for each."""
    if kernel.observer:
        attract(kernel.for_observer(), graph.pairs)
    matrix = graph.symmetric
    pattern = matrix.pattern
    entries = pattern.ptr, pattern.row, pattern.col, matrix.value
    return dense.pull(*entries, kernel.right, kernel.signs, kernel.messages) / 2


def repel(kernel: Kernel, pairs: Pairs, neg_weight: float = 1.0, sign: Sign = "-") -> Tensor:
    """``-λ Σ W- log σ(-S)``, whose kernel is ``K- = W- ⊙ σ(S)``."""
    scores = kernel.scores(pairs)
    kernel.push(pairs, pairs.weight * torch.sigmoid(scores), neg_weight, sign)
    return -neg_weight * (pairs.weight * F.logsigmoid(-scores)).sum()


def repel_all(
    kernel: Kernel, graph: Graph, mass: Tensor, neg_weight: float = 1.0, missing: float = 0.0
) -> Tensor:
    """``repel`` with every non-link as a negative, sharing the total weight ``mass`` equally.

    If a share m of the true links is ``missing``, a non-link costs ``-log(1 - (1 - m) σ(S))``, over
    ``1 - m``. That is bounded, so a pair that everything else speaks for is no longer pushed.
    """
    loss = mass.new_zeros(())
    weight = mass / max(_count_non_links(graph), 1)
    seen = 1 - missing
    for rows, first, excluded in graph.derived("strips", lambda: list(_strips(graph))):
        cols = torch.arange(first, graph.num_nodes, device=graph.device)
        block = Block(kernel, rows, cols)
        scores = block.scores.index_put_(excluded, mass.new_full((), -torch.inf))
        if missing:
            unlinked = (1 - seen * scores.sigmoid_()).clamp_(min=1e-12)
            scores.addcmul_(scores, scores, value=-1).div_(unlinked)
            loss -= unlinked.log_().sum() / seen
        else:
            loss += F.softplus(scores, threshold=40).sum()
            scores.sigmoid_()
        block.push(scores, weight, neg_weight)
    return neg_weight * weight * loss


def repel_groups(
    kernel: Kernel, graph: Graph, mass: Tensor, neg_weight: float, size: int, generator: Generator
) -> Tensor:
    """``repel_all`` within random groups, at linear cost. It is unbiased, and exact with one."""
    sources = torch.arange(len(graph.sources), device=graph.device)
    groups = sampling.groups(graph, sources, size, generator)._replace(own=None)
    non_links = len(sources) * len(graph.destinations) - len(graph.excluded.row)
    weight = mass * (len(groups.src) / non_links if non_links else 0)
    if not kernel.compiled:
        return _repel_blocks(kernel, graph, groups, weight, neg_weight)
    if kernel.observer:
        _repel_blocks(kernel.for_observer(), graph, groups, weight, neg_weight)
    weights = neg_weight * weight * groups.real
    return (weights * _push_compiled(kernel, groups, graph.excluded, weights)).sum()


def _repel_blocks(
    kernel: Kernel, graph: Graph, groups: sampling.Groups, weight: Tensor, neg_weight: float
) -> Tensor:
    loss = weight.new_zeros(())
    for part, block in _blocks(kernel, groups, 1.0):
        scale = (weight * groups.real[part]).unsqueeze(2)
        loss += (scale * F.softplus(block.scores, threshold=40).sum(2, keepdim=True)).sum()
        block.push(block.scores.sigmoid_(), scale, neg_weight)
    # The blocks have pushed the links in them too. Taking that back is cheaper than masking them.
    excluded = graph.derived("excluded pairs", lambda: _excluded_pairs(graph))
    scores = kernel.scores(excluded)
    share = groups.meet(excluded.src, excluded.dst, graph.num_nodes)
    kernel.push(excluded, -weight * share * scores.sigmoid(), neg_weight)
    return neg_weight * (loss - weight * (share * F.softplus(scores, threshold=40)).sum())


def bpr(kernel: Kernel, links: Pairs, negatives: Pairs) -> Tensor:
    """``-Σ log σ(S_ui - S_uj)`` over aligned pairs. Both pairs weigh ``σ(S_uj - S_ui)``."""
    weight = links.weight * negatives.weight
    margin = kernel.scores(links) - kernel.scores(negatives)
    value = weight * torch.sigmoid(-margin)
    kernel.pull(links, value)
    kernel.push(negatives, value)
    return -(weight * F.logsigmoid(margin)).sum()


def softmax(
    kernel: Kernel, graph: Graph, group_size: int, generator: Generator | None, dtype: torch.dtype
) -> Tensor:
    """``-Σ A_ui log softmax_i(S_u·)``. Every link pulls by A; u pushes i by ``d_u softmax_i``.

    Only the push is sampled: a source meets one random group of destinations. Its own links are
    mostly in other groups, where nothing would ever stop their pull. So they join its softmax as
    one more candidate, at their mean score, and that candidate's share neither pulls nor pushes.
    """
    degree, size, sources = graph.derived("demand", lambda: _demand(graph))
    groups = sampling.groups(graph, sources, group_size, generator)
    count, everyone = len(groups.src), len(graph.destinations)
    links = Neighbourhoods(kernel, graph)
    mean = links.sums / degree
    # The share of the destinations that the added candidate stands for. With one group, none.
    extra = size * ((1 - 1 / count) / everyone)
    own = (mean + (extra * (everyone / count)).log())[groups.src]
    # In an undirected graph, a link counts half at each end.
    demand = degree * (size > 0) / (2 if graph.num_src is None else 1)
    # These two are scaled so that, at equal scores, the kernel and the loss are the exact ones.
    weights = (demand * (1 + extra))[groups.src] * groups.real
    offset = mean + extra.log1p() + math.log(everyone / count)
    loss = demand @ (math.log(everyone) - (1 + extra) * offset)

    if kernel.compiled:
        if kernel.observer:
            _push_softmax(kernel.for_observer(), groups, weights, own, mean.dtype)
        selves = graph.derived("selves", lambda: _selves(graph))
        others = _push_compiled(kernel, groups, selves, weights, own, dtype == torch.bfloat16)
    else:
        others = _push_softmax(kernel, groups, weights, own, dtype)
    total = torch.logaddexp(others, own)
    shares = weights * (others - total).exp_()
    pushed = torch.zeros_like(degree).index_add_(0, groups.src.flatten(), shares.flatten())
    links.pull(pushed / degree)
    return loss + (weights * total).sum()


def _push_softmax(
    kernel: Kernel, groups: sampling.Groups, weights: Tensor, own: Tensor, dtype: torch.dtype
) -> Tensor:
    """Pushes by a softmax over each source's group and ``own``. Returns the groups' logsumexp."""
    others = torch.empty_like(weights)
    for part, block in _blocks(kernel, groups, LN2, dtype):  # exp2 is twice as fast as exp.
        best = block.scores.amax(2, keepdim=True)
        sums = block.scores.sub_(best).exp2_().sum(2).to(weights.dtype)
        others[part] = sums.log().add_(best.squeeze(2), alpha=LN2)
        scale = weights[part] * (others[part] - own[part]).sigmoid_() / sums
        block.push(block.scores, scale.unsqueeze(2))
    return others


def _push_compiled(
    kernel: Kernel,
    groups: sampling.Groups,
    excluded: Pattern | None,
    weights: Tensor,
    own: Tensor | None = None,
    half: bool = False,
) -> Tensor:
    nodes = groups.src, groups.dst, groups.sizes
    rows = kernel.right, kernel.signs
    return blocks.push(*rows, *nodes, excluded, weights, own, kernel.messages, half)


def _blocks(
    kernel: Kernel, groups: sampling.Groups, unit: float, dtype: torch.dtype | None = None
) -> Iterator[tuple[tuple[slice, slice], Block]]:
    """Parts of ``groups.src``, and their scores in this ``unit``."""
    count, height = groups.src.shape
    width = groups.dst.size(1)
    stack = min(count, Block.STACK)
    tall = max(Block.SCORES // (stack * width), 64)
    tall = -(-height // -(-height // tall)) if height else 1  # Equal parts, with no sliver.
    space = kernel.left.new_empty(stack * tall * width, dtype=dtype)
    for first, top in itertools.product(range(0, count, stack), range(0, height, tall)):
        some, rows = slice(first, first + stack), slice(top, top + tall)
        block = Block(kernel, groups.src[some, rows], groups.dst[some], unit, space)
        last = block.scores[..., width - groups.spare.size(1) :]
        last.masked_fill_(groups.spare[some, None], -torch.inf)
        if groups.own is not None:
            _mask(block.scores, groups.own[some, rows, None])
        yield (some, rows), block


def _mask(scores: Tensor, column: Tensor) -> None:
    """Rules out one column in each row, or none where it is -1."""
    inside = column.clamp(min=0)
    scores.scatter_(2, inside, scores.gather(2, inside).masked_fill_(column >= 0, -torch.inf))


def _demand(graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
    """Each source's degree (1 in place of 0) and number of links, and the sources with any."""
    targets = graph.targets[0]
    degree = targets.row_sums()
    size = Matrix(targets.pattern, targets.value.sign()).row_sums()
    return degree.where(degree > 0, 1), size, degree.nonzero().squeeze(1)


def _selves(graph: Graph) -> Pattern | None:
    """Each source with its own node as a destination, if it is one."""
    if graph.kind == "bipartite":
        return None
    nodes = torch.arange(len(graph.sources), device=graph.device)
    return Pattern(nodes, nodes + graph.destinations.start, graph.adjacency.pattern.shape)


def _excluded_pairs(graph: Graph) -> Pairs:
    row, col = graph.excluded.row, graph.excluded.col
    return Pairs(row, col, torch.ones_like(row, dtype=graph.dtype), graph.num_nodes)


def _count_non_links(graph: Graph) -> int:
    free = len(graph.sources) * len(graph.destinations) - len(graph.excluded.row)
    return free // 2 if graph.num_src is None else free


def _strips(graph: Graph) -> Iterator[tuple[Tensor, int, tuple[Tensor, Tensor]]]:
    """Covers each pair once: some rows, the first of their columns, and the cells to leave out."""
    excluded, undirected = graph.excluded, graph.num_src is None
    height = min(max(Block.SCORES // len(graph.destinations), 32), 256)
    for start in range(0, len(graph.sources), height):
        stop = min(start + height, len(graph.sources))
        first = start if undirected else graph.destinations.start
        entries = slice(int(excluded.ptr[start]), int(excluded.ptr[stop]))
        row, col = excluded.row[entries].long() - start, excluded.col[entries].long() - first
        if undirected:  # The pairs below the diagonal belong to earlier rows.
            below = torch.tril_indices(stop - start, stop - start, -1, device=graph.device)
            row, col = torch.cat([torch.stack([row, col])[:, col >= row], below], dim=1)
        rows = torch.arange(start, stop, device=graph.device)
        yield rows, first, (row, col)
