"""From a user's held-out links, and what their lists may hold, to a table of metrics."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from pyg_jp.data.descriptions import parallel_events
from pyg_jp.data.hold_out import HeldOut
from pyg_jp.data.links import Links
from pyg_jp.data.pyg.held_out import decode_held_out, decode_known, refuse_removed
from pyg_jp.data.pyg.later_events import decode_later_events
from pyg_jp.data.pyg.layouts import AnyData
from pyg_jp.data.sampling import with_non_links
from pyg_jp.evaluation.baselines import Baseline
from pyg_jp.evaluation.intervals import Measure, compared
from pyg_jp.evaluation.report import Report
from pyg_jp.model.fitted import Fitted
from pyg_jp.ops.checks import NoLinksError, counted
from pyg_jp.scorers.base import Scorer
from pyg_jp.scorers.mask import Mask
from pyg_jp.serving.filters import Filters
from pyg_jp.signals.base import Signal
from pyg_jp.signals.events.scorer import RULES, Rule
from pyg_jp.signals.evidence import Change, Evidence
from pyg_jp.signals.pipeline import Pipeline


def report_of(
    fitted: Fitted,
    split: AnyData,
    ks: Sequence[int],
    *,
    non_links: int = 0,
    max_sources: int | None = None,
    candidates: Any = None,
    exclude: Any = None,
    known: bool = False,
) -> Report:
    links = fitted.links
    held = _with_repeats(fitted, split) if known else decode_held_out(split, fitted.schema, links)
    if fitted.removed is not None:
        refuse_removed(held, fitted.removed)
    if isinstance(exclude, AnyData):
        hidden = decode_known(exclude, fitted.schema, links)
        held = _among(held, ~hidden.contains(held.links.index))
        held, exclude = replace(held, known=held.known.union(hidden)), None
    held = with_non_links(held, non_links, torch.Generator().manual_seed(fitted.settings.seed))
    if candidates is None and exclude is None:
        return Report(held, links, ks, max_sources)

    if isinstance(candidates, Mapping):  # A source without a list is not measured.
        candidates = dict.fromkeys(links.src.labels(held.links.index[0]), ()) | dict(candidates)
        if links.kind == "undirected":
            candidates = dict.fromkeys(links.src.labels(held.links.index[1]), ()) | candidates
    filters = Filters(candidates, exclude)

    def mask_of(hidden: Tensor, sources: Tensor) -> Mask:
        return filters.mask(hidden, links.src, sources, links.dst)

    def listable(src: Tensor, dst: Tensor) -> Tensor:
        sources, position = src.unique(return_inverse=True)
        return mask_of(src.new_empty(2, 0), sources).permits(position, dst)

    reachable = listable(*held.links.index)
    if links.kind == "undirected":
        reachable |= listable(*held.links.index.flip(0))
    return Report(_among(held, reachable), links, ks, max_sources, mask_of)


def as_before(fitted: Fitted, held: Links) -> Fitted:
    """The model without the other kinds of event that came after a source's held-out links."""
    if not (fitted.schema.forecast and fitted.log.parallel):
        return fitted
    log = fitted.log.before(held)
    if all(log.relations[key].count == fitted.log.relations[key].count for key in log.parallel):
        return fitted
    if fitted.appended:
        settled = as_before(
            fitted.settled, held.select(held.index[0] < fitted.settled.links.src.size)
        )
        return settled.followed_by(log)
    evidence = replace(fitted.pipeline.evidence, log=log, vectors={}, cold={})
    nothing = Change(log.links, held.select(torch.arange(0)), descriptions=True)

    def earlier(signal: Signal, seen: Evidence) -> Signal:
        return signal.update(seen, nothing) if signal.name == "kinds" else signal

    pipeline = Pipeline.of(fitted.pipeline.signals.values(), evidence, earlier)
    return replace(fitted, pipeline=pipeline)


def shares_held(fitted: Fitted, held: Links) -> dict[str, float]:
    """The share of the held-out pairs that each other kind of event holds."""
    shares = {}
    for name, events in parallel_events(fitted.log).items():
        shares[f"share_in_{name}"] = float(Links.of(events).contains(held.index).double().mean())
    return shares


def result_of(
    measures: Mapping[str, Measure], counts: dict[str, float], intervals: bool
) -> dict[str, float] | pd.DataFrame:
    """A dict for the model alone, or else a row for each scorer."""
    table = compared(measures, intervals)
    if len(measures) == 1:
        return {str(name): float(value) for name, value in table.iloc[0].items()} | counts
    return table.assign(**counts)


def _with_repeats(fitted: Fitted, split: AnyData) -> HeldOut:
    """Later events as links to find, with no link hidden from the lists."""
    links, later = fitted.links, decode_later_events(split, fitted.schema, fitted.log).held
    pairs = Links.of(later)
    has_src, has_dst = pairs.index[0] < links.src.size, pairs.index[1] < links.dst.size
    held = replace(pairs.select(has_src & has_dst), src=links.src, dst=links.dst)
    if held.likes().num_links == 0:
        raise NoLinksError("No later event is a like between known ids. Check the id columns.")
    unknown = pairs.num_links - held.num_links
    if unknown:
        warnings.warn(f"Leaving out {counted(unknown, 'link')} for unknown ids.", stacklevel=4)
    theirs = pairs.index[:, ~has_src & has_dst & (pairs.confidences() > 0)]
    return HeldOut(links.select(torch.arange(0)), held, None, unknown, theirs)


def baseline_of(fitted: Fitted, name: str) -> Scorer:
    if name in (*RULES, "transitions"):
        return Rule(fitted.event_terms, name)
    return Baseline(name, fitted.links)


def _among(held: HeldOut, kept: Tensor) -> HeldOut:
    if not kept.any():
        raise NoLinksError(
            "`candidates` and `exclude` rule out every held-out link; check their ids"
        )
    if not kept.all():
        count = counted(int((~kept).sum()), "held-out link")
        warnings.warn(f"Leaving out {count} that no list may hold.", stacklevel=4)
    return replace(held, links=held.links.select(kept))
