"""A loss only decides K+ and K-. Each function sends them to the kernel and returns its sum."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from pyg_jp.nn import sampling
from pyg_jp.nn.graph import Graph
from pyg_jp.nn.kernel import Block, Kernel
from pyg_jp.nn.sparse import Pairs

LN2 = math.log(2)


def attract(kernel: Kernel, pairs: Pairs) -> Tensor:
    """``-Σ W+ log σ(S)``, whose kernel is ``K+ = W+ ⊙ σ(-S)``."""
    scores = kernel.scores(pairs)
    kernel.pull(pairs, pairs.weight * torch.sigmoid(-scores))
    return -(pairs.weight * F.logsigmoid(scores)).sum()


def repel(kernel: Kernel, pairs: Pairs, neg_weight: float = 1.0) -> Tensor:
    """``-λ Σ W- log σ(-S)``, whose kernel is ``K- = W- ⊙ σ(S)``."""
    scores = kernel.scores(pairs)
    kernel.push(pairs, pairs.weight * torch.sigmoid(scores), neg_weight)
    return -neg_weight * (pairs.weight * F.logsigmoid(-scores)).sum()


def repel_all(
    kernel: Kernel, graph: Graph, mass: Tensor, neg_weight: float = 1.0, missing: float = 0.0
) -> Tensor:
    """``repel`` with every non-link as a negative, sharing the total weight ``mass`` equally.

    If a share m of the true links is ``missing``, a non-link costs ``-log(1 - (1 - m) σ(S))``, over
    ``1 - m``. That is bounded, so a pair that everything else speaks for is no longer pushed.
    """
    loss, count = mass.new_zeros(()), graph.derived("non-links", lambda: _count_non_links(graph))
    weight, seen = mass / max(count, 1), 1 - missing
    for rows, first, taken in graph.derived("strips", lambda: list(_strips(graph))):
        cols = torch.arange(first, graph.num_nodes, device=graph.device)
        block = Block(kernel, rows, cols, kernel.right[first:])
        scores = block.scores.index_put_(taken, mass.new_full((), -torch.inf))
        if missing:
            unlinked = 1 - seen * scores.sigmoid_()
            scores.addcmul_(scores, scores, value=-1).div_(unlinked)
            loss -= unlinked.log_().sum() / seen
        else:
            loss += F.softplus(scores, threshold=40).sum()
            scores.sigmoid_()
        block.push(scores, weight, neg_weight)
    return neg_weight * weight * loss


def bpr(kernel: Kernel, links: Pairs, negatives: Pairs) -> Tensor:
    """``-Σ log σ(S_ui - S_uj)`` over aligned pairs. Both pairs weigh ``σ(S_uj - S_ui)``."""
    weight = links.weight * negatives.weight
    margin = kernel.scores(links) - kernel.scores(negatives)
    value = weight * torch.sigmoid(-margin)
    kernel.pull(links, value)
    kernel.push(negatives, value)
    return -(weight * F.logsigmoid(margin)).sum()


def softmax(kernel: Kernel, graph: Graph, group_size: int, generator: Generator | None) -> Tensor:
    """``-Σ A_ui log softmax_i(S_u·)``. Every link pulls by A; u pushes i by ``d_u softmax_i``.

    Only the push is sampled: a source spends its whole degree on one random group of destinations.
    """
    demand, sources = graph.derived("demand", lambda: _demand(graph))
    loss = -kernel.pull_matrix(graph.targets) / 2
    for group, cols, own in sampling.groups(graph, sources, group_size, generator):
        right = kernel.right.index_select(0, cols)
        # Scaling a group's sum up to all destinations keeps the loss comparable across sizes.
        missing = math.log(len(graph.destinations) / len(cols))
        for start in range(0, len(group), height := max(Block.SCORES // len(cols), 256)):
            rows = group[start : start + height]
            block = Block(kernel, rows, cols, right, unit=LN2)  # exp2 is twice as fast as exp.
            scores, weight = block.scores, demand.index_select(0, rows)[:, None]
            if own is not None:
                _mask_own(scores, own[start : start + height, None])
            top = scores.amax(1, keepdim=True)
            sums = scores.sub_(top).exp2_().sum(1, keepdim=True)
            block.push(scores, weight / sums)
            loss += (weight * (sums.log() + top * LN2 + missing)).sum()
    return loss


def _demand(graph: Graph) -> tuple[Tensor, Tensor]:
    """Each node's degree as a source, and the sources that have any."""
    degree = graph.targets.row_sums()[: len(graph.sources)]
    # In an undirected graph, a link counts half at each end.
    return degree / (2 if graph.num_src is None else 1), degree.nonzero().squeeze(1)


def _mask_own(scores: Tensor, own: Tensor) -> None:
    inside = own.clamp(0, scores.size(1) - 1)
    scores.scatter_(1, inside, scores.gather(1, inside).masked_fill_(inside == own, -torch.inf))


def _count_non_links(graph: Graph) -> int:
    free = len(graph.sources) * len(graph.destinations) - len(graph.taken.row)
    return free // 2 if graph.num_src is None else free


def _strips(graph: Graph) -> Iterator[tuple[Tensor, int, tuple[Tensor, Tensor]]]:
    """Covers each pair once: some rows, the first of their columns, and the cells to leave out."""
    taken, undirected = graph.taken, graph.num_src is None
    height = min(max(Block.SCORES // len(graph.destinations), 32), 256)
    for start in range(0, len(graph.sources), height):
        stop = min(start + height, len(graph.sources))
        first = start if undirected else graph.destinations.start
        entries = slice(int(taken.ptr[start]), int(taken.ptr[stop]))
        row, col = taken.row[entries].long() - start, taken.col[entries].long() - first
        if undirected:  # The pairs below the diagonal belong to earlier rows.
            below = torch.tril_indices(stop - start, stop - start, -1, device=graph.device)
            row, col = torch.cat([torch.stack([row, col])[:, col >= row], below], dim=1)
        rows = torch.arange(start, stop, device=graph.device)
        yield rows, first, (row, col)
