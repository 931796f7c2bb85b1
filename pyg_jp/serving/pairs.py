"""Scores and terms of given pairs, in the user's ids."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyg_jp.data.nodes import as_index
from pyg_jp.model.fitted import Fitted
from pyg_jp.ops.precision import no_autocast
from pyg_jp.signals.events.scorer import NextEvent
from pyg_jp.signals.events.segment import Moments
from pyg_jp.signals.events.terms import matrix_of
from pyg_jp.signals.pipeline import Pipeline

_NANOSECONDS = {"nanoseconds": 1, "microseconds": 10**3, "milliseconds": 10**6, "seconds": 10**9}


def rows_of(fitted: Fitted, src: Any, dst: Any) -> tuple[Tensor, Tensor]:
    events = fitted.log.events
    return paired(events.src.rows(src), events.dst.rows(dst))


def paired(src: Tensor, dst: Tensor) -> tuple[Tensor, Tensor]:
    if len(src) != len(dst) and 1 not in (len(src), len(dst)):
        raise ValueError(f"got {len(src)} src and {len(dst)} dst ids; give one a pair")
    return torch.broadcast_tensors(src, dst)


@no_autocast()
def scores(fitted: Fitted, src: Any, dst: Any, time: Any) -> Tensor:
    sources, targets = rows_of(fitted, src, dst)
    if time is None:
        return fitted.scorer.pairs(sources, targets)
    moments, columns = _asked(fitted, sources, targets, time)
    if isinstance(fitted.scorer, NextEvent):
        return fitted.scorer.scores(moments, columns).flatten()
    if (moments.now <= fitted.event_terms.last).any():
        raise ValueError(
            "this model scores only what comes after its last link; to score at any time, fit with "
            "`next_events=True`"
        )
    return fitted.scorer.at(torch.from_numpy(moments.src), torch.from_numpy(columns)).flatten()


@no_autocast()
def features(fitted: Fitted, src: Any, dst: Any, time: Any) -> pd.DataFrame:
    sources, targets = rows_of(fitted, src, dst)
    if time is None and not fitted.next_events:
        for links in (fitted.links, fitted.removed):
            if (
                links is not None
                and (seen := links.contains(torch.stack([sources, targets]))).any()
            ):
                pair = links.select(links.find(torch.stack([sources, targets]))[seen]).first_pair()
                raise ValueError(
                    f"The model was trained on {int(seen.sum()):,} of these pairs, such as {pair}, "
                    "so their terms give them away. Use `AddPairFeatures` for training links."
                )
        return link_features(fitted.pipeline, sources, targets)
    terms = fitted.event_terms
    moments, columns = Moments.at(sources.numpy(), terms.end), targets.numpy()[:, None]
    if time is not None:
        moments, columns = _asked(fitted, sources, targets, time)
    found = terms.at(moments, columns)
    if (moments.now <= fitted.settled.event_terms.last).any():
        found = {
            name: one for name, one in found.items() if not name.startswith(("links", "taste"))
        }
    values = matrix_of(found, columns.shape).reshape(len(found), -1)
    return pd.DataFrame(values.T, columns=list(found))


def link_features(pipeline: Pipeline, src: Tensor, dst: Tensor) -> pd.DataFrame:
    """Every term of every signal, whatever its weight."""
    src, dst = src.contiguous(), dst.contiguous()
    columns = {name: term.build().pairs(src, dst).cpu() for name, term in pipeline.terms.items()}
    for signal, terms in pipeline.pair_terms().items():
        names = (f"{signal}/{name}" for name in terms.names)
        columns |= zip(names, terms.pairs(src, dst).T, strict=True)
    return pd.DataFrame({name: values.float().numpy() for name, values in columns.items()})


def _asked(fitted: Fitted, src: Tensor, dst: Tensor, time: Any) -> tuple[Moments, np.ndarray]:
    """The pairs as moments with a row of destinations each. One moment is read only once."""
    now = fitted.event_terms.counts.clock.read(_in_model_units(fitted, time))
    if len(now) != len(src) and 1 not in (len(now), len(src)):
        raise ValueError(f"got {len(src)} pairs and {len(now)} times; give one time, or one a pair")
    sources, targets, now = np.broadcast_arrays(src.numpy(), dst.numpy(), now)
    if len(now) and (sources == sources[0]).all() and (now == now[0]).all():
        return Moments.at(sources[:1].copy(), now[0]), targets[None].copy()
    return Moments.at(sources.copy(), now), targets[:, None].copy()


def _in_model_units(fitted: Fitted, time: Any) -> np.ndarray:
    times, unit = as_index(time), fitted.schema.time_unit
    if times.inferred_type not in ("integer", "floating", "mixed-integer-float", "empty"):
        if unit not in _NANOSECONDS:
            raise ValueError("the model's times are plain numbers; give `time` as such a number")
        try:
            dates = pd.to_datetime(times, utc=True, format="ISO8601")
        except (ValueError, TypeError):
            raise ValueError('give `time` as a number, or as a date like "2024-01-31"') from None
        times = (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(_NANOSECONDS[unit], "ns")
    values = pd.to_numeric(times).to_numpy()
    if not np.isfinite(values).all():
        raise ValueError("`time` has a gap; give every pair a time")
    if len(values):
        fitted.schema.check_times(torch.tensor(values))
    return values
