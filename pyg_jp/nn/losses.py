"""A loss only decides K+ and K-. Each function sends them to the kernel and returns its sum."""

import itertools
import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from pyg_jp.nn import sampling
from pyg_jp.nn.graph import Graph
from pyg_jp.nn.kernel import Block, Kernel, Sign
from pyg_jp.nn.sparse import Pairs

LN2 = math.log(2)


def attract(kernel: Kernel, pairs: Pairs) -> Tensor:
    """``-Σ W+ log σ(S)``, whose kernel is ``K+ = W+ ⊙ σ(-S)``."""
    scores = kernel.scores(pairs)
    kernel.pull(pairs, pairs.weight * torch.sigmoid(-scores))
    return -(pairs.weight * F.logsigmoid(scores)).sum()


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
    loss, count = mass.new_zeros(()), graph.derived("non-links", lambda: _count_non_links(graph))
    weight, seen = mass / max(count, 1), 1 - missing
    for rows, first, taken in graph.derived("strips", lambda: list(_strips(graph))):
        cols = torch.arange(first, graph.num_nodes, device=graph.device)
        block = Block(kernel, rows, cols)
        scores = block.scores.index_put_(taken, mass.new_full((), -torch.inf))
        if missing:
            unlinked = (1 - seen * scores.sigmoid_()).clamp_(min=1e-12)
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
    groups = sampling.groups(graph, sources, group_size, generator)
    (count, height), width = groups.src.shape, groups.dst.size(1)
    weights = (demand[groups.src] * groups.real).unsqueeze(2)
    # Scaling each group's sum up to all destinations keeps the loss comparable across sizes.
    loss += weights.sum() * math.log(count)
    stack = min(count, Block.STACK)
    tall = max(Block.SCORES // (stack * width), 64)
    tall = -(-height // -(-height // tall)) if height else 1  # Equal parts, with no sliver.
    for first, top in itertools.product(range(0, count, stack), range(0, height, tall)):
        some, rows = slice(first, first + stack), slice(top, top + tall)
        # In units of ln 2, because exp2 is twice as fast as exp.
        block = Block(kernel, groups.src[some, rows], groups.dst[some], unit=LN2)
        scores, weight = block.scores, weights[some, rows]
        scores[..., width - groups.spare.size(1) :].masked_fill_(
            groups.spare[some, None], -torch.inf
        )
        if groups.own is not None:
            _mask(scores, groups.own[some, rows, None])
        best = scores.amax(2, keepdim=True)
        sums = scores.sub_(best).exp2_().sum(2, keepdim=True)
        block.push(scores, weight / sums)
        loss += (weight * (sums.log() + best * LN2)).sum()
    return loss


def _mask(scores: Tensor, column: Tensor) -> None:
    """Rules out one column in each row, or none where it is -1."""
    inside = column.clamp(min=0)
    scores.scatter_(2, inside, scores.gather(2, inside).masked_fill_(column >= 0, -torch.inf))


def _demand(graph: Graph) -> tuple[Tensor, Tensor]:
    """Each node's degree as a source, and the sources that have any."""
    degree = graph.targets.row_sums()[: len(graph.sources)]
    # In an undirected graph, a link counts half at each end.
    return degree / (2 if graph.num_src is None else 1), degree.nonzero().squeeze(1)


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
