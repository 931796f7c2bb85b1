"""Scores for someone who was not in training, from a history, from features, or from both."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from pandas.api.types import is_integer_dtype, is_list_like, is_numeric_dtype
from torch import Tensor

from pyg_jp.data.features import Features
from pyg_jp.data.nodes import Nodes
from pyg_jp.model.fitted import Fitted
from pyg_jp.ops.checks import counted, near
from pyg_jp.scorers.base import Newcomer, Scorer
from pyg_jp.serving.filters import flat_ids
from pyg_jp.signals.vectors import normalize

#: A Series with one of these names holds no ids.
VALUE_NAMES = frozenset({"rating", "ratings", "stars", "weight", "weights", "plays", "count"})
#: The sources with the nearest features, whose scores a newcomer takes.
NEAREST = 50
#: Features count as much as a history of this many links.
FEATURE_LINKS = 0.5


def newcomer_of(fitted: Fitted, history: Any) -> Newcomer:
    """The known ids of a history, with their weights or ratings. Only events may repeat."""
    nodes = fitted.log.events.dst
    if _is_by_relation(fitted, history):
        own = {str(name): newcomer_of(fitted, ids) for name, ids in history.items()}
        target = own.pop(fitted.log.target[1], None) or newcomer_of(fitted, [])
        return target._replace(kinds={name: one.dst for name, one in own.items()})
    if isinstance(history, pd.Series) and _ids_in_index(history, nodes):
        history = dict(history.items())
    weighted = isinstance(history, Mapping)
    ids = flat_ids(nodes, list(history) if weighted else history)
    rows = nodes.find(ids)
    if unknown := ids[rows.numpy() < 0].tolist():
        count = counted(len(unknown), "unknown id")
        warnings.warn(f"Skipping {count} in the history, such as {unknown[0]!r}.", stacklevel=4)
    confidence = torch.ones(len(rows), dtype=torch.float32)
    if weighted:
        values = torch.tensor(pd.to_numeric(list(history.values()), errors="coerce")).float()
        if not values.isfinite().all():
            raise ValueError("the values of a history must be finite numbers: weights or ratings")
        confidence = fitted.links.confidences(values - (fitted.links.neutral or 0))
    kept = rows >= 0
    if not fitted.next_events:
        kept &= torch.tensor(~pd.Index(rows.numpy()).duplicated("last"))
    return Newcomer(rows[kept], confidence[kept])


def row_for(fitted: Fitted, scorer: Scorer, newcomer: Newcomer, features: Any) -> Tensor:
    """With features, it mixes the chances that the history gives with those of similar sources."""
    telling = newcomer.confidence != 0
    newcomer = Newcomer(newcomer.dst[telling], newcomer.confidence[telling], newcomer.kinds)
    rows, shares = torch.empty(0, fitted.links.dst.size), torch.empty(0)
    if features is not None:
        sources, shares = _nearest(fitted, features)
        rows = scorer.rows(sources).cpu() if len(sources) else rows
    count = len(newcomer.dst) + sum(map(len, newcomer.kinds.values()))
    if count:
        own = scorer.row_for(newcomer).cpu()
        if len(rows) == 0:
            return own
        rows = torch.cat([rows, own[None]])
        shares = torch.cat([FEATURE_LINKS * shares, torch.tensor([count])])
    if len(rows) == 0:
        return fitted.popularity.clone()
    shares, totals = shares / shares.sum(), rows.logsumexp(1)
    return (rows + (shares.log() - totals)[:, None]).logsumexp(0) + shares @ totals


def _is_by_relation(fitted: Fitted, history: Any) -> bool:
    """Whether a history maps the names of relations to their histories."""
    if not isinstance(history, Mapping) or not any(map(is_list_like, history.values())):
        return False
    names = [key[1] for key in (fitted.log.target, *fitted.log.parallel)]
    for name in history.keys() - set(names):
        raise ValueError(f"A history is a flat list, or one for each relation. {near(name, names)}")
    return True


def _nearest(fitted: Fitted, given: Any) -> tuple[Tensor, Tensor]:
    """The sources with likes whose features are most like these, and shares that add up to 1."""
    nodes = fitted.links.src
    features = fitted.log.features.get(nodes.name)
    if features is None:
        raise ValueError(
            f"the model has no features of {nodes.name!r}; fit with `src_features` or with `x`"
        )
    units, vectors = fitted.source_vectors
    cosines = vectors @ normalize(units.scaled(_row(features, given)).toarray())[0]
    cosines *= np.diff(fitted.links.like_matrix.indptr) > 0
    nearest, sources = torch.tensor(cosines).float().topk(min(NEAREST, nodes.size))
    shares = nearest.clamp(min=0) ** 4
    if not shares.any():
        warnings.warn("No source has any of these features, so they are not used.", stacklevel=5)
    return sources[shares > 0], shares[shares > 0] / shares.sum()


def _row(features: Features, given: Any) -> sp.csr_array:
    """A row of `x`, from such a row or from the cells of a features table."""
    width = features.matrix.shape[1]
    if isinstance(given, pd.DataFrame) and len(given) == 1:
        given = given.iloc[0]
    if isinstance(given, Mapping | pd.Series) and features.names and features.table is not None:
        from pyg_jp.tables.features import row_like

        return row_like(features, dict(given.items()))
    row = np.asarray(list(given.values()) if isinstance(given, Mapping) else given)
    if row.size != width or row.dtype.kind not in "biuf" or not np.isfinite(row).all():
        table = "" if features.table is None else "a dict from columns to cells, or "
        raise ValueError(f"give the features of one newcomer as {table}{width} finite numbers")
    return sp.csr_array(row.reshape(1, width), dtype=np.float32)


def _ids_in_index(history: pd.Series, nodes: Nodes) -> bool:
    """Whether a Series maps ids to numbers. Otherwise its values are the ids."""
    index, name = history.index, str(history.name).lower()
    if history.empty or not is_numeric_dtype(history) or name == nodes.name.lower():
        return False
    if str(index.name).lower() == nodes.name.lower():
        return True
    holds_values = bool(name in VALUE_NAMES or (history.dropna().astype(float) % 1).any())
    if not (nodes.find(nodes.parse(index)) >= 0).any():
        return holds_values
    if index.name is None and is_integer_dtype(index):  # Row numbers match ids by chance.
        if not holds_values and (
            history.name is not None or index.equals(pd.RangeIndex(len(index)))
        ):
            return False
    elif holds_values or not (nodes.find(history) >= 0).any():
        return True
    raise ValueError(
        "the history is a Series, and its ids could be its index or its values; pass "
        "history.to_dict() if it maps ids to weights or ratings, or else history.tolist()"
    )
