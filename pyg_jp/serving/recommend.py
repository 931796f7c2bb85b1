"""Top-k lists in the user's ids."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_jp.data.nodes import Nodes, UnknownIdError, as_index
from pyg_jp.model.fitted import Fitted
from pyg_jp.ops.checks import counted
from pyg_jp.ops.precision import no_autocast
from pyg_jp.scorers.base import Scorer
from pyg_jp.scorers.factors import Factors
from pyg_jp.scorers.ranking import search
from pyg_jp.scorers.transposed import Transposed
from pyg_jp.serving import newcomers
from pyg_jp.serving.filters import Filters
from pyg_jp.signals.events.scorer import NextEvent


def for_sources(fitted: Fitted, scorer: Scorer, src: Any, k: int, filters: Filters) -> pd.DataFrame:
    sources, targets = fitted.links.src, fitted.links.dst
    rows = filters.everyone(sources)
    if src is not None:
        rows = _rows(
            sources, src, targets, f"to rank {sources.name!r} ids for it, pass it as `dst`"
        )
    hidden = fitted.known.of(rows, own=True, links=not filters.known)
    found = search(scorer, rows, k, filters.mask(hidden, sources, rows, targets))
    return table(sources.labels(rows), targets, *found)


def for_destinations(
    fitted: Fitted, scorer: Scorer, dst: Any, k: int, filters: Filters
) -> pd.DataFrame:
    sources, targets = fitted.links.src, fitted.links.dst
    rows = _rows(targets, dst, sources, "pass it as `src`")
    hidden = fitted.known_sources.of(rows, own=True, links=not filters.known)
    mask = filters.mask(hidden, targets, rows, sources)
    found = search(Transposed(scorer, sources.size), rows, k, mask)
    return swapped(table(targets.labels(rows), sources, *found))


@no_autocast()
def for_newcomer(
    fitted: Fitted, scorer: Scorer, history: Any, features: Any, k: int, filters: Filters
) -> pd.DataFrame:
    if filters.by_source:
        raise ValueError("a newcomer has no source id; give candidates and exclude as lists of ids")
    nodes, only = fitted.links.dst, torch.zeros(1, dtype=torch.long)
    newcomer = newcomers.newcomer_of(fitted, [] if history is None else history)
    seen = newcomer.dst[: 0 if filters.known else None].unique()
    mask = filters.mask(torch.stack([torch.zeros_like(seen), seen]), nodes, only, nodes)
    if isinstance(scorer, NextEvent) and features is None:
        return table(np.array([None]), nodes, *search(*scorer.with_newcomer(newcomer), k, mask))
    row = newcomers.row_for(fitted, scorer, newcomer, features)
    return table(np.array([None]), nodes, *mask.top_k(lambda _: row[None], only, k))


def similar(fitted: Fitted, ids: Any, k: int, side: str, filters: Filters) -> pd.DataFrame:
    links, width = fitted.links, fitted.settings.embedding_dim
    nodes, others = (links.src, links.dst) if side == "src" else (links.dst, links.src)
    rows = _rows(nodes, ids, others, f"pass node_type={others.name!r}")
    # A bias follows these columns. It tells how popular a node is, not what it is like.
    z = fitted.rows(side)[:, :width]
    if links.kind == "directed":
        z = torch.cat([fitted.rows(end)[:, :width] for end in ("src", "dst")], dim=1)
    placed = fitted.placed["src" if side == "src" else "dst"]
    if not placed[rows].all():
        count = counted(int((~placed[rows]).sum()), "id")
        warnings.warn(f"Nothing is known of {count}, so nothing is similar.", stacklevel=3)
    z = F.normalize(z, dim=1) * placed[:, None].to(z)
    mask = filters.mask(torch.stack([torch.arange(len(rows)), rows]), nodes, rows, nodes)
    return table(nodes.labels(rows), nodes, *search(Factors(z, z), rows, k, mask))


def with_columns(
    result: pd.DataFrame, fitted: Fitted, nodes: Nodes, columns: Any, end: str = "dst"
) -> pd.DataFrame:
    """The result, with some columns of the features table of the nodes at one `end`."""
    features = fitted.log.features.get(nodes.name)
    cells = features.table if features else None
    for name in as_index(() if columns is None else columns):
        if cells is None or name not in cells:
            have = "no features table" if cells is None else f"the columns {list(cells)}"
            raise ValueError(f"there is no column {name!r}: the model has {have}")
        values = cells[name].to_numpy()[nodes.rows(result[end]).numpy()]
        result[f"{end}_{name}" if name in result else name] = pd.Series(values, dtype=object)
    return result


def table(src: np.ndarray, nodes: Nodes, scores: Tensor, columns: Tensor) -> pd.DataFrame:
    kept = columns.numpy() >= 0
    ranks = np.broadcast_to(np.arange(1, kept.shape[1] + 1), kept.shape)
    return pd.DataFrame(
        {
            "src": src.repeat(kept.sum(1)),
            "dst": nodes.labels(torch.from_numpy(columns.numpy()[kept])),
            "rank": ranks[kept],
            "score": scores.numpy()[kept],
        },
        copy=False,
    )


def swapped(lists: pd.DataFrame) -> pd.DataFrame:
    return lists.assign(src=lists["dst"], dst=lists["src"])


def _rows(nodes: Nodes, ids: Any, others: Nodes, cure: str) -> Tensor:
    """`nodes.rows`, with a `cure` for an id of the other end."""
    try:
        return nodes.rows(ids)
    except UnknownIdError as error:
        unknown = as_index(ids)[nodes.find(ids).numpy() < 0][:1]
        if others is nodes or others.find(unknown) < 0:
            raise
        raise UnknownIdError(f"{error} It is an id of {others.name!r}: {cure}.") from None
