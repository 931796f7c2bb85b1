"""ComplEx (Trouillon et al. 2016), trained by the layer's step without backpropagation.

A query is a source whose row is ``q = e_head ∘ w_relation``, in complex numbers. Its scores are
``q · e_tail``, which is a matrix factorisation. So one propagation gives the direction G in which
the loss falls for each query and tail, and a query hands its own on to its head and its relation::

    G_head = G_q ∘ conj(w_relation)        G_relation = G_q ∘ conj(e_head)
"""

import math
import time
from typing import NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor
from tqdm.auto import tqdm

from pyg_jp.facts.triples import Queries, Triples
from pyg_jp.nn import losses
from pyg_jp.nn.conv import PropagationConv
from pyg_jp.nn.graph import Graph
from pyg_jp.nn.kernel import Kernel
from pyg_jp.ops.checks import DivergenceError
from pyg_jp.ops.memory import recycling
from pyg_jp.ops.precision import no_autocast
from pyg_jp.ops.rows import row_numbers
from pyg_jp.ops.topk import fast_dtype
from pyg_jp.settings import Settings
from pyg_jp.signals.embedding.history import History
from pyg_jp.signals.embedding.loop import BAR_DELAY, Callback

#: The queries in one step.
BATCH = 2**14


class Batch(NamedTuple):
    head: Tensor
    relation: Tensor
    #: From the queries to their tails.
    graph: Graph
    #: How many of the batch's facts each node and each relation is in.
    node_facts: Tensor
    relation_facts: Tensor

    @staticmethod
    def of(triples: Triples, rows: np.ndarray, device: torch.device) -> "Batch":
        queries: Queries = triples.queries.select(rows)
        answers, size = triples.answers[rows], triples.numbering.size
        index = torch.from_numpy(np.stack([row_numbers(answers), answers.indices])).long()
        graph = Graph.from_links(index.to(device), (len(rows), size), "bipartite")
        head, relation = (torch.from_numpy(part).to(device) for part in queries)
        tails, facts = graph.degree[len(rows) :], graph.degree[: len(rows)]
        of_relations = facts.new_zeros(triples.num_relations).index_add_(0, relation, facts)
        return Batch(head, relation, graph, tails.index_add(0, head, facts), of_relations)


def gradients(
    conv: PropagationConv,
    nodes: Tensor,
    maps: Tensor,
    batch: Batch,
    settings: Settings,
    generator: Generator | None,
) -> Tensor:
    """Returns the loss of a softmax over the tails. Its gradients and N3's go to `.grad`."""
    count, graph = len(batch.head), batch.graph
    heads = _complex(nodes.index_select(0, batch.head))
    turns = _complex(maps.index_select(0, batch.relation))
    x = nodes.new_empty(count + len(nodes), nodes.size(1))
    torch.mul(heads, turns, out=_complex(x[:count]))
    x[count:] = nodes
    dtype = (
        fast_dtype(x, min(settings.group_size, len(nodes))) if settings.half_precision else x.dtype
    )

    def softmax(kernel: Kernel) -> Tensor:
        return losses.softmax(kernel, graph, settings.group_size, generator, dtype)

    step = conv.step(x, graph, softmax)
    of_queries = _complex(step.g[:count])
    nodes.grad = _n3(nodes, batch.node_facts * settings.weight_decay).sub_(step.g[count:])
    nodes.grad.index_add_(0, batch.head, _real(turns.conj_physical_().mul_(of_queries)), alpha=-1)
    maps.grad = _n3(maps, batch.relation_facts * settings.weight_decay)
    maps.grad.index_add_(
        0, batch.relation, _real(heads.conj_physical_().mul_(of_queries)), alpha=-1
    )
    return step.loss


@torch.no_grad()
@no_autocast()
@recycling()
def train(
    triples: Triples,
    nodes: Tensor,
    maps: Tensor,
    settings: Settings,
    steps: int,
    callback: Callback | None = None,
) -> History:
    """In place."""
    generator = torch.Generator(nodes.device).manual_seed(settings.seed)
    order = np.random.default_rng(settings.seed).permutation(len(triples.queries.head))
    parts = np.array_split(order, batch_count(triples))[:steps]
    batches = [Batch.of(triples, np.sort(rows), nodes.device) for rows in parts]
    conv, history, began = PropagationConv("mf"), History(), time.perf_counter()
    optimizer = torch.optim.Adam([nodes, maps], settings.lr, BETAS, eps=EPS, fused=True)
    for step in tqdm(range(steps), "fit", leave=False, disable=None, delay=BAR_DELAY):
        optimizer.param_groups[0]["lr"] = settings.lr * min(1, 2 - 2 * step / steps)
        loss = float(
            gradients(conv, nodes, maps, batches[step % len(batches)], settings, generator)
        )
        if not math.isfinite(loss):
            raise DivergenceError(settings.lr)
        optimizer.step()
        history.append({"step": step + 1, "seconds": time.perf_counter() - began, "loss": loss})
        if callback and callback(dict(history[-1])):
            break
    nodes.grad = maps.grad = None
    return history


BETAS, EPS = (0.9, 0.999), 1e-4


def batch_count(triples: Triples) -> int:
    """Each step passes over all nodes, so a batch has at least half as many queries."""
    return -(-len(triples.queries.head) // max(BATCH, triples.numbering.size // 2))


def _n3(rows: Tensor, weights: Tensor) -> Tensor:
    """The gradient of ``Σ weight |z|³``."""
    pairs = rows.unflatten(1, (-1, 2))
    size = torch.hypot(pairs[..., 0], pairs[..., 1]).mul_(3 * weights[:, None])
    return _real(_complex(rows) * size)


def _complex(rows: Tensor) -> Tensor:
    return torch.view_as_complex(rows.unflatten(1, (-1, 2)))


def _real(rows: Tensor) -> Tensor:
    return torch.view_as_real(rows).flatten(1)
