"""Splits a score exactly over the source's known links."""

from typing import Any

import pandas as pd
import torch

from pyg_jp.training.fitted import Fitted


def explain(fitted: Fitted, src: Any, dst: Any) -> pd.DataFrame:
    """``z_u = alpha_0 x_u + Σ_i Ã_ui h_i``, so ``z_u · z_v`` has one term for each link (u, i)."""
    model, graph, links = fitted.model, fitted.graph, fitted.links
    if model.num_layers == 0:
        raise ValueError(
            "this model has no layers, so its scores do not split over known links; fit with "
            "method='auto' or 'lightgcn', and num_layers of at least 1"
        )
    sources, targets = links.src.rows(src), links.dst.rows(dst)
    if len(sources) != 1 or len(targets) != 1:
        raise ValueError("explain takes one src and one dst; call it once for each pair")
    u, v, width = int(sources), int(targets), model.embedding_dim
    left, right = fitted.factors.src[u], fitted.factors.dst[v]
    matrix = graph.normalized(model.conv.method.norm)
    pattern, value = matrix.pattern, matrix.value
    entries = slice(int(pattern.ptr[u]), int(pattern.ptr[u + 1]))
    neighbours = pattern.col[entries].long()

    via = links.dst.labels(neighbours - graph.destinations.start).tolist()
    parts = {"link": value[entries] * (fitted.hops[neighbours] @ right[:width])}
    parts["own embedding"] = (model.layer_weights()[0] * model.embedding.weight[u]) @ right[:width]
    if model.bias is not None:
        parts["bias"] = left[width:] @ right[width:]
    table = pd.DataFrame(
        {
            "part": ["link"] * len(via) + list(parts)[1:],
            "via": pd.Series(via + [None] * (len(parts) - 1), dtype=object),
            "contribution": torch.hstack(list(parts.values())).cpu().numpy(),
        }
    )
    return table.sort_values("contribution", ascending=False, kind="stable", ignore_index=True)
