"""A model's quality beside baselines: on links held out of a table, or on a second table."""

import warnings
from dataclasses import replace

import pandas as pd
import torch
from torch_geometric.data import Data, HeteroData

from pyg_jp.checks import check_choice
from pyg_jp.cli.messages import counted, note
from pyg_jp.data.links import Links
from pyg_jp.data.sampling import count_non_links, predictable, sample_non_links
from pyg_jp.data.splits import HeldOut, held_out, training_links
from pyg_jp.evaluation.baselines import BASELINES, Baseline
from pyg_jp.evaluation.metrics import likes, report
from pyg_jp.evaluation.validation import SOURCES
from pyg_jp.training.fitted import Fitted
from pyg_jp.transforms import LinkSplit, Rule

#: Enough for an AUC to about 0.005.
NON_LINKS = 10_000
#: With fewer held-out links, a single one moves a metric by more than a point.
FEW = 100


def check_baselines(names: list[str] | None) -> None:
    for name in names or ():
        check_choice("--baseline", name, BASELINES)


def split(
    data: Data | HeteroData, links: Links, fraction: float, by: Rule, seed: int
) -> HeldOut | None:
    """Links to fit on and links to measure on, or None if there are too few for both."""
    if int(fraction * links.num_links) == 0:
        return None
    directed = links.kind == "directed"
    train, _, test = LinkSplit(0, fraction, by=by, seed=seed, directed=directed)(data)
    with warnings.catch_warnings(action="ignore"):  # Reading has warned of self-loops already.
        kept = training_links(train, directed=directed)
        held = replace(held_out(test, kept), known=kept)
    return held if likes(kept).num_links and likes(held.links).num_links else None


def sampled(held: Links, seed: int) -> Links:
    """All the links of a bounded number of sources, because ranking costs a row for each."""
    links = held
    if held.kind == "undirected":  # Either end is a source, and needs all of its links.
        edges = held.edge_attrs()
        index, weight = edges["edge_index"], edges.get("edge_weight")
        links = Links.merged("directed", held.src, held.dst, index, weight)
    sources = likes(links).index[0].unique()
    if len(sources) <= SOURCES:
        return held
    note(f"Measuring on {SOURCES:,} of the {len(sources):,} sources with held-out links.")
    order = torch.randperm(len(sources), generator=torch.Generator().manual_seed(seed))
    return links.select(torch.isin(links.index[0], sources[order[:SOURCES]]))


def measurable(model: Links, table: Links) -> tuple[Links, int]:
    """The links that the model can be tested on, and how many have an id that it lacks."""
    unknown = (table.index[0] >= model.src.size) | (table.index[1] >= model.dst.size)
    links = replace(table.select(~unknown & predictable(table)), src=model.src, dst=model.dst)
    total, trained = counted(table.num_links, "link"), model.contains(links.index)
    if trained.any():
        raise ValueError(
            f"the model was trained on {int(trained.sum()):,} of the table's {total}, such as "
            f"{_first(links.select(trained))}; evaluate on links that `fit` and `update` never saw"
        )
    if unknown.any():
        warnings.warn(
            f"leaving out {int(unknown.sum()):,} of the table's {total} for unknown ids, such as "
            f"{_first(table.select(unknown))}",
            stacklevel=2,
        )
    if loops := int((~unknown & ~predictable(table)).sum()):
        warnings.warn(f"leaving out {counted(loops, 'self-loop')}", stacklevel=2)
    if likes(links).num_links == 0:
        raise ValueError("the table has no positive link between known ids; check --src and --dst")
    return links, int(unknown.sum())


def compare(
    fitted: Fitted, held: Links, every: Links, baselines: list[str] | None, k: int, seed: int
) -> pd.DataFrame:
    """A row of metrics for the model and for each baseline. No non-link is among ``every``."""
    known, negatives = fitted.links, None
    if known.kind != "bipartite" and (count := min(NON_LINKS, count_non_links(every))):
        negatives = sample_non_links(every, count, torch.Generator().manual_seed(seed))
    if held.num_links < FEW:
        note(f"With only {counted(held.num_links, 'held-out link')}, these figures are rough.")
    test = HeldOut(known, held, negatives)
    rows = [{"scorer": "model"} | report(fitted.factors, test, known, k)]
    for name in baselines or ["popularity" if known.kind == "bipartite" else "adamic_adar"]:
        rows.append({"scorer": name} | report(Baseline(name, known), test, known, k))
    return pd.DataFrame(rows)


def _first(links: Links) -> tuple[object, object]:
    src, dst = links.index[:, :1]
    return links.src.labels(src).tolist()[0], links.dst.labels(dst).tolist()[0]
