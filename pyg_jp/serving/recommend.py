"""Top-k lists in the user's ids."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from pandas.api.types import is_integer_dtype, is_numeric_dtype
from torch import Tensor

from pyg_jp.data.nodes import Nodes, as_index
from pyg_jp.model.fitted import Fitted
from pyg_jp.ops.checks import counted
from pyg_jp.ops.precision import no_autocast
from pyg_jp.scorers.base import Newcomer, Scorer
from pyg_jp.scorers.factors import Factors
from pyg_jp.scorers.mask import Mask
from pyg_jp.scorers.ranking import search
from pyg_jp.serving.filters import Filters

#: A Series with one of these names holds no ids.
GRADES = frozenset({"rating", "ratings", "stars", "weight", "weights", "plays", "count"})


def recommend(fitted: Fitted, scorer: Scorer, src: Any, k: int, filters: Filters) -> pd.DataFrame:
    nodes, targets = fitted.links.src, fitted.links.dst
    rows = torch.arange(nodes.size) if src is None else nodes.rows(src)
    hidden = fitted.known.of(rows, own=True, links=not filters.known)
    hidden = filters.hidden(hidden, nodes, rows, targets)
    found = search(
        scorer, rows, k, Mask.of(hidden, (len(rows), targets.size), filters.allowed(targets))
    )
    return _table(nodes.labels(rows), targets, *found)


def recommend_to_newcomer(
    fitted: Fitted, scorer: Scorer, history: Any, k: int, filters: Filters
) -> pd.DataFrame:
    nodes, newcomer = fitted.links.dst, _newcomer(fitted, history)
    if filters.by_source:
        raise ValueError("a history has no source id; give exclude as a list of ids")
    if newcomer.confidence.any():
        with no_autocast():
            row = scorer.row_for(Newcomer(*(part[newcomer.confidence != 0] for part in newcomer)))
    else:
        row = fitted.popularity.clone()
    seen = newcomer.dst[: 0 if filters.known else None]
    hidden, only = torch.stack([torch.zeros_like(seen), seen]), torch.zeros(1, dtype=torch.long)
    found = Mask.of(hidden, (1, nodes.size), filters.allowed(nodes)).top_k(
        lambda _: row[None], only, k
    )
    return _table(np.array([None]), nodes, *found)


def similar(fitted: Fitted, ids: Any, k: int, side: str, filters: Filters) -> pd.DataFrame:
    links, factors, width = fitted.links, fitted.embedding, fitted.settings.embedding_dim
    nodes: Nodes = getattr(links, side)
    z = getattr(factors, side)[
        :, :width
    ]  # A bias tells how popular a node is, not what it is like.
    if links.kind == "directed":
        z = torch.cat([factors.src[:, :width], factors.dst[:, :width]], dim=1)
    try:
        rows = nodes.rows(ids)
    except KeyError as error:
        if side == "src" or links.kind != "bipartite":
            raise
        hint = f"For ids of {links.src.name!r}, pass node_type={links.src.name!r}."
        raise type(error)(f"{error} {hint}") from None
    z, hidden = F.normalize(z, dim=1), torch.stack([torch.arange(len(rows)), rows])
    hidden = filters.hidden(hidden, nodes, rows, nodes)
    found = search(
        Factors(z, z), rows, k, Mask.of(hidden, (len(rows), len(z)), filters.allowed(nodes))
    )
    return _table(nodes.labels(rows), nodes, *found)


def with_columns(result: pd.DataFrame, fitted: Fitted, side: str, columns: Any) -> pd.DataFrame:
    """The result, with some columns of its destinations' features table."""
    names = as_index(() if columns is None else columns)
    features = fitted.log.features.get(getattr(fitted.links, side).name)
    table = features.table if features else None
    for name in names:
        if table is None or name not in table:
            have = "no features table" if table is None else f"the columns {list(table)}"
            raise ValueError(f"there is no column {name!r}: the model has {have}")
        values = table[name].to_numpy()[getattr(fitted.links, side).rows(result["dst"]).numpy()]
        result[f"dst_{name}" if name in result else name] = pd.Series(values, dtype=object)
    return result


def _newcomer(fitted: Fitted, history: Any) -> Newcomer:
    """The known ids of a history, each at its last place, with their weights or ratings."""
    if isinstance(history, pd.Series) and _ids_in_index(history, fitted.links.dst):
        history = dict(history.items())
    weighted = isinstance(history, Mapping)
    ids = as_index(list(history) if weighted else history)
    rows = fitted.links.dst.find(fitted.links.dst.parse(ids))
    if unknown := ids[rows.numpy() < 0].tolist():
        count = counted(len(unknown), "unknown id")
        warnings.warn(f"Skipping {count} in the history, such as {unknown[0]!r}.", stacklevel=4)
    confidence = torch.ones(len(rows), dtype=torch.float32)
    if weighted:
        values = torch.tensor(pd.to_numeric(list(history.values()), errors="coerce")).float()
        if not values.isfinite().all():
            raise ValueError("the values of a history must be finite numbers: weights or ratings")
        confidence = fitted.links.confidences(values - (fitted.links.neutral or 0))
    kept = (rows >= 0) & torch.tensor(~pd.Index(rows.numpy()).duplicated("last"))
    return Newcomer(rows[kept], confidence[kept])


def _ids_in_index(history: pd.Series, nodes: Nodes) -> bool:
    """Whether a Series maps ids to numbers. Otherwise its values are the ids."""
    index, name = history.index, str(history.name).lower()
    if history.empty or not is_numeric_dtype(history) or name == nodes.name.lower():
        return False
    if str(index.name).lower() == nodes.name.lower():
        return True
    graded = bool(name in GRADES or (history.dropna().astype(float) % 1).any())
    if not (nodes.find(nodes.parse(index)) >= 0).any():
        return graded
    if index.name is None and is_integer_dtype(index):  # Row numbers match ids by chance.
        if not graded and (history.name is not None or index.equals(pd.RangeIndex(len(index)))):
            return False
    elif graded or not (nodes.find(history) >= 0).any():
        return True
    raise ValueError(
        "the history is a Series, and its ids could be its index or its values; pass "
        "history.to_dict() if it maps ids to weights or ratings, or else history.tolist()"
    )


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
