"""An embedding for someone who was not in training, with everyone else's frozen."""

import torch
from torch import Tensor

from pyg_jp.nn.sparse import normalizer
from pyg_jp.training.fitted import Fitted

#: How firmly the stranger's own embedding is held near zero, for each known link.
FIRMNESS = 0.6
ITERATIONS = 8


def fold_in(fitted: Fitted, known: Tensor) -> Tensor:
    """The ``[1, D]`` source factor of a new node that links to the destinations ``known``.

    It is one hop from those nodes, plus an own part that minimises the softmax loss of the links.
    """
    graph, right, width = fitted.graph, fitted.factors.dst, fitted.recipe.embedding_dim
    known = known.to(graph.device)
    nodes, count = known + graph.destinations.start, len(known)
    degree = torch.cat([graph.degree.new_tensor([count]), graph.degree[nodes] + 1])
    ends = torch.arange(1, count + 1, device=graph.device)
    weight = normalizer(degree, torch.zeros_like(ends), ends, fitted.model.conv.method.norm)
    # With a bias, the factor ends in (b, 1). A stranger's own b does not change their ranking.
    tail = right.new_tensor([0, 1][: right.size(1) - width])
    hop, own = weight @ fitted.hops[nodes], right.new_zeros(width)
    target = right[known].mean(0)

    def closure() -> Tensor:
        z = torch.cat([hop + own, tail])
        scores = right @ z
        own.grad = (scores.softmax(0) @ right - target)[:width] + FIRMNESS * own
        return scores.logsumexp(0) - target @ z + FIRMNESS / 2 * own @ own

    torch.optim.LBFGS(
        [own], max_iter=ITERATIONS, max_eval=ITERATIONS, line_search_fn="strong_wolfe"
    ).step(closure)
    return torch.cat([hop + own, tail])[None]
