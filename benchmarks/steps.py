"""One step against its floor and against autograd."""

import warnings

import torch
from common import median_seconds, parser, show
from torch_geometric.data import HeteroData
from torch_geometric.nn import LightGCN
from torch_geometric.utils import to_torch_csr_tensor

from pyg_jp import JustPropagate, LinkPredictor
from pyg_jp.datasets import Gowalla
from pyg_jp.nn.sampling import group_count
from pyg_jp.ops.memory import recycling
from pyg_jp.ops.sharding import Shards
from pyg_jp.ops.sparse import product
from pyg_jp.signals.embedding.loop import Run


@torch.no_grad()
def floor(train: HeteroData) -> dict[str, float]:
    """The float32 step's sparse products at the best float32 rate, and dense ones at the peak."""
    fitted = LinkPredictor(steps=0, signals=["embedding"], half_precision=False).fit(train).fitted
    chosen, run = fitted.settings, Run(fitted.links, fitted.settings, Shards())
    matrix = run.graph.normalized(chosen.norm)
    pattern, value = matrix.pattern, matrix.value
    x, square = run.model.embedding.weight, torch.randn(2048, 2048)
    csr = torch.sparse_csr_tensor(pattern.ptr, pattern.col, value, (len(x), len(x)))
    out, out_square = torch.empty_like(x), torch.empty_like(square)
    works = {
        "step": lambda: run.model.step(run.graph, optimizer=run.optimizer),
        "square": lambda: torch.mm(square, square, out=out_square),
        "csr": lambda: torch.addmm(out, csr, x, beta=0, out=out),
        "bag": lambda: product(pattern.ptr, pattern.col, value, x),
    }
    with recycling():
        times = median_seconds(works, 30)
    step, peak = times.pop("step"), 2 * len(square) ** 3 / times.pop("square")
    users, items = train["to"].size()
    scores = users * items / group_count(items, chosen.group_size)
    sparse = (2 * chosen.num_layers + 1) * min(times.values())
    dense = 3 * 2 * scores * chosen.embedding_dim / peak
    return {
        "step, ms": 1e3 * step,
        "sparse floor, ms": 1e3 * sparse,
        "dense floor, ms": 1e3 * dense,
        "peak, GFLOP/s": peak / 1e9,
        "step / floor": step / (sparse + dense),
    }


def autograd(train: HeteroData) -> dict[str, float]:
    """A full-batch logistic step with D = 64 and 3 layers, one negative a link."""
    users, nodes = train["user"].num_nodes, train.num_nodes
    pos = train["to"].edge_index + torch.tensor([[0], [users]])
    edges = torch.cat([pos, pos.flip(0)], dim=1)
    weight = edges[0].bincount(minlength=nodes).pow(-0.5)[edges].prod(0)
    adjacency = to_torch_csr_tensor(edges, weight, size=nodes)
    pairs = torch.cat([pos, torch.stack([pos[0], torch.randint_like(pos[0], users, nodes)])], 1)
    labels = torch.arange(pairs.size(1)) < pos.size(1)
    theirs = LightGCN(nodes, 64, 3, normalize=False)
    optimizer = torch.optim.SGD(theirs.parameters(), lr=0.1)

    def backpropagate() -> None:
        optimizer.zero_grad()
        theirs.link_pred_loss(theirs(adjacency, pairs), labels).backward()
        optimizer.step()

    fixed, fresh = (
        JustPropagate(nodes, 64, 3, num_src=users, negatives=kind) for kind in ("fixed", "uniform")
    )
    graph = fixed.prepare(edges)
    works = {
        "PyG": backpropagate,
        "ours, fixed negatives": lambda: fixed.step(graph),
        "ours, fresh negatives": lambda: fresh.step(graph),
    }
    times = median_seconds(works, 7)
    ratios = {f"PyG / {name}": times["PyG"] / times[name] for name in list(works)[1:]}
    return {f"{name}, ms": 1e3 * seconds for name, seconds in times.items()} | ratios


PARTS = {"floor": floor, "autograd": autograd}


def measure(root: str, part: str) -> dict[str, float]:
    warnings.filterwarnings("ignore", "Sparse")
    return PARTS[part](Gowalla(root).splits()[0])


if __name__ == "__main__":
    options = parser(__doc__, PARTS).parse_args()
    for name in options.only:
        show(f"Gowalla: {name}", measure(options.root, name))
