"""W+ and W-: how much each pair of nodes counts in the logistic loss."""

from dataclasses import replace

import torch
from torch import Generator, Tensor

from pyg_jp.nn import sampling
from pyg_jp.nn.graph import Graph, normalizer, upper_pairs
from pyg_jp.nn.method import Method, Norm
from pyg_jp.ops.pairs import Pairs
from pyg_jp.ops.sparse import Matrix

#: Up to this many nodes, powers of Ã in W+ are exact. They fill in to N² entries.
EXACT_NODES = 2048


def positive(
    method: Method, graph: Graph, batch: Pairs | None = None, generator: Generator | None = None
) -> Pairs:
    """``W+ = c3 P(a2, b2) + (1 - c3) A``, or the share of it that starts with a batch's links."""
    links = graph.pairs if batch is None else batch
    if method.c3 == 0:
        return links

    def build() -> Pairs:
        parts = [(1 - method.c3, links)]
        orders = range(method.a2, method.b2 + 1)
        if method.a2 == 0:
            nodes = torch.arange(graph.num_nodes, device=graph.device)
            share = len(links.src) / max(len(graph.pairs.src), 1) if batch else 1.0
            identity = Pairs(nodes, nodes, torch.full_like(graph.degree, share / 2), len(nodes))
            parts.append((method.c3 / len(orders), identity))
        if hops := range(max(method.a2, 1), orders.stop):
            pairs = _hops(graph, method.norm, hops, batch, generator)
            parts.append((method.c3 * len(hops) / len(orders), pairs))
        return _sum(parts)

    repeatable = batch is None and (method.b2 <= 1 or graph.num_nodes <= EXACT_NODES)
    return graph.derived(method, build) if repeatable else build()


def negative(method: Method, pairs: Pairs) -> Pairs:
    """``W- = c3 B̃ + (1 - c3) B``, where B holds each pair in both directions."""
    if method.c3 == 0:
        return pairs
    src, dst, weight = pairs.src, pairs.dst, pairs.weight
    degree = weight.new_zeros(pairs.size).index_add(0, src, weight).index_add(0, dst, weight)
    scale = _both_ways(degree, src, dst, method.neg_norm)
    return replace(pairs, weight=weight * (method.c3 * scale + 1 - method.c3))


def _hops(
    graph: Graph, norm: Norm, hops: range, batch: Pairs | None, generator: Generator | None
) -> Pairs:
    """The mean of the given powers of Ã."""
    step = graph.normalized(norm)
    if batch is None:
        first = Pairs(step.pattern.row, step.pattern.col, step.value, graph.num_nodes)
    else:
        src, dst = torch.cat([batch.src, batch.dst]), torch.cat([batch.dst, batch.src])
        weight = batch.weight.repeat(2) * normalizer(graph.degree, src, dst, norm)
        first = Pairs(src, dst, weight, graph.num_nodes)
    if hops.stop == 2 and batch is None:
        return upper_pairs(step, graph.normalized(norm, transpose=True))
    if batch is None and graph.num_nodes <= EXACT_NODES:
        return _exact(step, hops)
    pairs = sampling.walks(graph, step, first, hops, generator) if len(step.value) else first
    return replace(pairs, weight=pairs.weight / 2)  # Ordered pairs each count a half.


def _exact(step: Matrix, hops: range) -> Pairs:
    dense = power = step.to_dense()
    total = torch.zeros_like(dense)
    for order in range(1, hops.stop):
        power = power @ dense if order > 1 else power
        total = total + power if order in hops else total
    total = (total.triu() + total.T.triu(1)) / (2 * len(hops))
    src, dst = total.nonzero().T
    return Pairs(src, dst, total[src, dst], len(dense))


def _both_ways(degree: Tensor, src: Tensor, dst: Tensor, norm: Norm) -> Tensor:
    return (normalizer(degree, src, dst, norm) + normalizer(degree, dst, src, norm)) / 2


def _sum(parts: list[tuple[float, Pairs]]) -> Pairs:
    scaled = [(p.src, p.dst, share * p.weight) for share, p in parts if share]
    src, dst, weight = map(torch.cat, zip(*scaled, strict=True))
    return Pairs(src, dst, weight, parts[0][1].size)
