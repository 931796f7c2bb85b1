"""Two claims about how propagation moves embeddings: by the signs of paths, and how far."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path
from torch import Tensor

from pyg_jp.nn.graph import Graph
from pyg_jp.nn.kernel import Observer, Sign
from pyg_jp.ops.checks import check_count
from pyg_jp.ops.sharding import Shards
from pyg_jp.predictor import LinkPredictor
from pyg_jp.scorers.factors import Factors
from pyg_jp.signals.embedding.build import model_of
from pyg_jp.signals.embedding.loop import Run


def balance(predictor: LinkPredictor, samples: int = 200_000, seed: int = 0) -> pd.DataFrame:
    """The mean cosine between the ends of two-step paths, for each pair of signs on the way.

    A link is ``+``. A dislike is ``-``, and so is a negative that was drawn once and kept.
    Balance theory expects ``+ +`` and ``- -`` to end above ``random``, and ``+ -`` below it.

    Returns:
        A row for each group: its number of sampled ``paths``, the cosine of Z ``before`` and
        ``after`` training, and that of the same ends paired at ``random``, after training.
    """
    check_count("samples", samples, least=1)
    fitted, rng = predictor.fitted, np.random.default_rng(seed)
    # On the fit's own device, since a seed draws other negatives elsewhere.
    start = Run(fitted.links, fitted.settings, Shards(device=fitted.pipeline.evidence.device))
    graph, enemies = start.graph, _Enemies()
    before = start.model.get_embedding(graph).cpu()
    after = fitted.embedding.model.get_embedding(fitted.embedding.graph).cpu()
    if fitted.settings.negatives == "fixed":
        start.model.step(graph, observer=enemies)
    elif graph.dislikes is not None:
        enemies.entries("-", graph.dislikes.src, graph.dislikes.dst, graph.dislikes.weight)
    src, dst = enemies.pairs
    signed = {"+": _friends(graph), "-": _symmetric(src, dst, graph.num_nodes)}

    rows = {}
    for first, second in ("++", "+-", "--"):
        u, v = _path_ends(signed[first], signed[second], samples, rng)
        # Shuffling keeps each end's degree and node type, which alone would move a cosine.
        stranger, is_source = v.copy(), v < len(graph.sources)
        for side in (is_source, ~is_source):
            stranger[side] = rng.permutation(v[side])
        rows[f"{first} {second}"] = {
            "paths": len(u),
            "before": _cosine(before, u, v),
            "after": _cosine(after, u, v),
            "random": _cosine(after, u, stranger),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("signs")


def reach(
    predictor: LinkPredictor, src: Any = None, steps: int = 2, negatives: bool = False
) -> pd.DataFrame:
    """How far a change to one node has travelled after each of a few plain steps.

    Two float64 models of the predictor's method start alike but for one row of X. A change too
    small for float64 goes unseen, which cuts the count short after some tens of hops.

    Args:
        src: The id of the source to change. By default, the first that has a link.
        negatives: Keeps the predictor's negatives and dislikes, which are shortcuts through the
            graph. By default only links carry the change, under the logistic loss.

    Returns:
        A row for each ``step``: the most ``hops`` along links to a changed node, and the number
        of changed ``nodes``.
    """
    check_count("steps", steps, least=1)
    links, settings = predictor.fitted.links, predictor.fitted.settings
    if not negatives:
        links = links.likes()
        settings = replace(
            settings, loss="logistic", negatives="uniform", neg_weight=0.0, missing=0.0
        )
    origin = links.likes().index[0, :1] if src is None else links.src.rows(src)
    if len(origin) != 1:
        raise ValueError(f"reach follows a change to one node; give one src, not {len(origin)}")
    signs = None if links.weight is None else links.weight.sign()
    size = (links.src.size, links.dst.size)
    graph = Graph.from_links(links.index, size, links.kind, signs, torch.float64)
    distance = shortest_path(_friends(graph), unweighted=True, indices=int(origin))

    kept, changed = (model_of(settings, graph.num_nodes).double() for _ in range(2))
    changed.embedding.weight[origin] += settings.init_std
    rows = []
    for step in range(1, steps + 1):
        kept.step(graph)
        changed.step(graph)
        reached = distance[(kept.embedding.weight != changed.embedding.weight).any(1).numpy()]
        hops = reached[np.isfinite(reached)].max(initial=0)
        rows.append({"step": step, "hops": int(hops), "nodes": len(reached)})
    return pd.DataFrame(rows).set_index("step")


class _Enemies(Observer):
    """Collects the pairs that a step pushes apart."""

    def __init__(self) -> None:
        self.pairs = torch.empty(2, 0, dtype=torch.long)

    def entries(self, sign: Sign, row: Tensor, col: Tensor, value: Tensor) -> None:
        if sign != "+":
            self.pairs = torch.cat([self.pairs, torch.stack([row, col])[:, value > 0].cpu()], dim=1)


def _friends(graph: Graph) -> csr_array:
    return _symmetric(graph.pairs.src, graph.pairs.dst, graph.num_nodes)


def _symmetric(src: Tensor, dst: Tensor, size: int) -> csr_array:
    half = csr_array(
        (np.ones(len(src)), (src.cpu().numpy(), dst.cpu().numpy())), shape=(size, size)
    )
    return half + half.T


def _path_ends(
    first: csr_array, second: csr_array, samples: int, rng: np.random.Generator
) -> np.ndarray:
    """The ends of uniformly drawn paths. Listing all would take the square of a hub's degree."""
    through = np.diff(first.indptr).astype(float) * np.diff(second.indptr)
    if not through.any():
        return np.empty((2, 0), dtype=np.int64)
    middle = rng.choice(len(through), samples, p=through / through.sum())
    u, v = (
        hop.indices[rng.integers(hop.indptr[middle], hop.indptr[middle + 1])]
        for hop in (first, second)
    )
    return np.stack([u, v])[:, u != v]


def _cosine(z: Tensor, u: np.ndarray, v: np.ndarray) -> float:
    unit, (src, dst) = F.normalize(z), torch.from_numpy(np.stack([u, v])[:, u != v])
    return float(Factors(unit, unit).pairs(src, dst).mean())
