"""Every loss written densely, straight from its formula, for autograd to differentiate."""

import torch
import torch.nn.functional as F
from torch_geometric.utils import to_undirected

from pyg_jp import Method

METHODS = ["mf", "line", "deepwalk", "lightgcn"]
CUSTOM = Method(c3=0.3, a1=1, b1=2, a2=0, b2=2, norm="row", neg_norm="symmetric")


def constants(method, layers=2, window=3):
    """c3, a1, b1, a2, b2 and the two normalisations, from the paper's Table 2."""
    if isinstance(method, Method):
        return tuple(vars(method).values())
    return {
        "mf": (0, 0, 0, 0, 0, "none", "none"),
        "line": (1, 0, 0, 1, 1, "row", "row"),
        "deepwalk": (1, 0, 0, 1, window, "row", "row"),
        "lightgcn": (0, 0, layers, 0, 0, "symmetric", "none"),
    }[method]


def dense(index, weight, size):
    weight = torch.ones(index.size(1)).double() if weight is None else weight
    empty = torch.zeros(size, size).double()
    return empty.index_put((index[1], index[0]), weight, accumulate=True)


def normalize(a, norm):
    degree = a.sum(1)
    degree = degree + (degree == 0)
    if norm == "symmetric":
        return a / degree.sqrt()[:, None] / degree.sqrt()
    return a / degree[:, None] if norm == "row" else a


def powers(a, first, last):
    return torch.stack([a.matrix_power(i) for i in range(first, last + 1)]).mean(0)


def matrices(method, a, b):
    """P, W+ and W-."""
    c3, a1, b1, a2, b2, norm, neg_norm = constants(method)
    tilde = normalize(a, norm)
    return (
        powers(tilde, a1, b1),
        c3 * powers(tilde, a2, b2) + (1 - c3) * a,
        c3 * normalize(b, neg_norm) + (1 - c3) * b,
    )


def logistic(s, w_pos, w_neg, neg_weight=1.0):
    return -(w_pos * F.logsigmoid(s) + neg_weight * w_neg * F.logsigmoid(-s)).sum() / 2


def bpr(s, a, pos, neg):
    return -(a[pos[0], pos[1]] * F.logsigmoid(s[pos[0], pos[1]] - s[neg[0], neg[1]])).sum()


def softmax(s, a, num_src=None, directed=False):
    if num_src is not None:
        s, a = s[:num_src, num_src:], a[:num_src, num_src:]
    if num_src is not None and not directed:
        return -(a * s.log_softmax(1)).sum()
    own = torch.eye(len(s), dtype=torch.bool)
    total = -(a * s.masked_fill(own, -torch.inf).log_softmax(1).masked_fill(own, 0)).sum()
    return total if directed else total / 2


def layer(method, x, edge_index, neg, weight=None, neg_weight=None, lr=0.1, decay=0.0, lam=1.0):
    """One step of gradient descent on the paper's loss, itself differentiable."""
    x = x if x.requires_grad else x.clone().requires_grad_()
    c = dense(neg, neg_weight, len(x))
    p, w_pos, w_neg = matrices(method, dense(edge_index, weight, len(x)), c + c.T)
    loss = logistic(p @ x @ x.T @ p.T, w_pos, w_neg, lam) + decay / 2 * x.square().sum()
    return x - lr * torch.autograd.grad(loss, x, create_graph=True)[0]


class Case:
    """A small random graph with an isolated node and, unless it is bipartite, a self-loop."""

    def __init__(self, bipartite=False, weighted=False, seed=0, size=13):
        rng = torch.Generator().manual_seed(seed)
        self.size, self.num_src = size, 5 if bipartite else None
        linked = (torch.rand(size, size, generator=rng) < 0.4).triu(1)
        if bipartite:
            linked[5:], linked[:, :5] = False, False
        linked[:, -1] = False
        self.pos = linked.nonzero().T
        self.pos = self.pos[:, torch.randperm(self.pos.size(1), generator=rng)]
        others = torch.randint(self.num_src or 0, size, (self.pos.size(1),), generator=rng)
        self.neg = torch.stack([self.pos[0], others])
        if not bipartite:
            self.pos = torch.cat([self.pos, torch.tensor([[2], [2]])], 1)
            self.neg = torch.cat([self.neg, torch.tensor([[2], [7]])], 1)
        weight = torch.rand(self.pos.size(1), generator=rng).double() + 0.2
        self.edge_index, weight = to_undirected(self.pos, weight, size, reduce="max")
        self.weight = weight if weighted else None
        self.a = dense(self.edge_index, self.weight, size)
        self.b = dense(self.neg, None, size) + dense(self.neg, None, size).T
        self.x = torch.randn(size, 5, generator=rng).double() * 0.7
