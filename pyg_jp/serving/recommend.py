"""Top-k lists in the user's ids."""

from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_jp.data.nodes import Nodes
from pyg_jp.nn.topk import dense_scores, top_k
from pyg_jp.serving.fold_in import fold_in
from pyg_jp.training.fitted import Fitted

#: The most rows in one answer: about 10 GB as a DataFrame.
MAX_ROWS = 200_000_000


def recommend(fitted: Fitted, src: Any, k: int, candidates: Any, exclude: Any) -> pd.DataFrame:
    nodes = fitted.links.src
    rows = torch.arange(nodes.size) if src is None else nodes.rows(src)
    hidden, allowed = fitted.known.of(rows, own=True), _allowed(fitted, candidates, exclude)
    found = _search(fitted.factors.src, fitted.factors.dst, rows, k, hidden, allowed)
    return _table(nodes.labels(rows), fitted.links.dst, *found)


def recommend_to_stranger(
    fitted: Fitted, history: Any, k: int, candidates: Any, exclude: Any
) -> pd.DataFrame:
    known = fitted.links.dst.rows(history).unique()
    if len(known) == 0:
        raise ValueError(f"history is empty; give at least one id of {fitted.links.dst.name!r}")
    hidden = torch.stack([torch.zeros_like(known), known])
    allowed = _allowed(fitted, candidates, exclude)
    with torch.autocast(fitted.graph.device.type, enabled=False):
        stranger = fold_in(fitted, known)
    found = _search(stranger, fitted.factors.dst, hidden[0, :1], k, hidden, allowed)
    return _table(np.array([None]), fitted.links.dst, *found)


def similar(fitted: Fitted, ids: Any, k: int, node_type: str | None) -> pd.DataFrame:
    links, factors, width = fitted.links, fitted.factors, fitted.recipe.embedding_dim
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
    return _table(nodes.labels(rows), nodes, *_search(z, z, rows, k, hidden, None))


def _allowed(fitted: Fitted, candidates: Any, exclude: Any) -> Tensor | None:
    """A mask of the destinations that pass both filters."""
    if candidates is None and exclude is None:
        return None
    nodes = fitted.links.dst
    allowed = torch.full((nodes.size,), candidates is None)
    if candidates is not None:
        allowed[nodes.rows(candidates)] = True
    if exclude is not None:
        allowed[nodes.rows(exclude)] = False
    return allowed


def _search(
    left: Tensor, right: Tensor, rows: Tensor, k: int, hidden: Tensor, allowed: Tensor | None
) -> tuple[Tensor, Tensor]:
    if allowed is not None:  # Only the allowed destinations are scored at all.
        right, (position, column) = right[allowed], hidden[:, allowed[hidden[1]]]
        hidden = torch.stack([position, allowed.cumsum(0)[column] - 1])
    if (size := len(rows) * min(k, len(right))) > MAX_ROWS:
        raise ValueError(
            f"the answer would have {size:,} rows, and the limit is {MAX_ROWS:,}; "
            "lower k, or ask for fewer ids at a time"
        )
    rows, hidden = rows.to(left.device), hidden.to(left.device)
    found = top_k(lambda chunk: dense_scores(left[chunk], right), rows, len(right), k, hidden)
    scores, columns = (part.cpu() for part in found)
    if allowed is not None:
        columns = allowed.nonzero().squeeze(1)[columns].where(columns >= 0, -1)
    return scores, columns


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
