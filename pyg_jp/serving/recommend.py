"""Top-k lists in the user's ids."""

from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_jp.data.nodes import Nodes
from pyg_jp.fitted import Fitted
from pyg_jp.ranking import rank, search
from pyg_jp.scorers.base import Newcomer
from pyg_jp.scorers.factors import Factors


def recommend(fitted: Fitted, src: Any, k: int, candidates: Any, exclude: Any) -> pd.DataFrame:
    nodes, allowed = fitted.links.src, _allowed(fitted.links.dst, candidates, exclude)
    rows = torch.arange(nodes.size) if src is None else nodes.rows(src)
    found = rank(fitted.scorer, rows, fitted.known, k, allowed)
    return _table(nodes.labels(rows), fitted.links.dst, *found)


def recommend_to_newcomer(
    fitted: Fitted, history: Any, k: int, candidates: Any, exclude: Any
) -> pd.DataFrame:
    nodes = fitted.links.dst
    known = nodes.rows(history).unique()
    if len(known) == 0:
        raise ValueError(f"history is empty; give at least one id of {nodes.name!r}")
    with torch.autocast(fitted.scorer.device.type, enabled=False):
        row = fitted.scorer.row_for(Newcomer(known))
    hidden = torch.stack([torch.zeros_like(known), known])
    allowed = _allowed(nodes, candidates, exclude)
    found = search(lambda _: row[None], hidden[0, :1], nodes.size, k, hidden, allowed)
    return _table(np.array([None]), nodes, *found)


def similar(fitted: Fitted, ids: Any, k: int, node_type: str | None) -> pd.DataFrame:
    links, factors, width = fitted.links, fitted.embedding, fitted.settings.embedding_dim
    sides = {links.src.name: (links.src, factors.src), links.dst.name: (links.dst, factors.dst)}
    if node_type is not None and node_type not in sides:
        raise ValueError(f"node_type must be {' or '.join(map(repr, sides))}, not {node_type!r}")
    nodes, z = sides[node_type or links.dst.name]
    z = z[:, :width]  # A bias tells how popular a node is, not what it is like.
    if links.kind == "directed":
        z = torch.cat([factors.src[:, :width], z], dim=1)
    try:
        rows = nodes.rows(ids)
    except KeyError as error:
        if node_type is not None or links.kind != "bipartite":
            raise
        hint = f"For ids of {links.src.name!r}, pass node_type={links.src.name!r}."
        raise type(error)(f"{error} {hint}") from None
    z, hidden = F.normalize(z, dim=1), torch.stack([torch.arange(len(rows)), rows])
    return _table(nodes.labels(rows), nodes, *search(Factors(z, z).rows, rows, len(z), k, hidden))


def _allowed(nodes: Nodes, candidates: Any, exclude: Any) -> Tensor | None:
    """A mask of the destinations that pass both filters."""
    if candidates is None and exclude is None:
        return None
    allowed = torch.full((nodes.size,), candidates is None)
    if candidates is not None:
        allowed[nodes.rows(candidates)] = True
    if exclude is not None:
        allowed[nodes.rows(exclude)] = False
    return allowed


def _table(src: np.ndarray, nodes: Nodes, scores: Tensor, columns: Tensor) -> pd.DataFrame:
    row, place = (columns >= 0).nonzero().T
    return pd.DataFrame(
        {
            "src": src[row.numpy()],
            "dst": nodes.labels(columns[row, place]),
            "rank": place.numpy() + 1,
            "score": scores[row, place].numpy(),
        }
    )
