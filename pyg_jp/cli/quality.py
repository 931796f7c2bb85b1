"""What `fit` and `evaluate` report, as a table and as a picture."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pyg_jp.cli.messages import note
from pyg_jp.cli.output import check_destination
from pyg_jp.data.links import Links
from pyg_jp.data.pyg.edges import events_in
from pyg_jp.data.pyg.facts import decode_edges, has_facts
from pyg_jp.data.pyg.layouts import first_graph
from pyg_jp.data.pyg.relation import RULE
from pyg_jp.facts.model import FactModel
from pyg_jp.files import replacing
from pyg_jp.model.next_events import REPEATS
from pyg_jp.ops.checks import counted
from pyg_jp.predictor import LinkPredictor
from pyg_jp.signals.events.clock import Clock
from pyg_jp.transforms import LinkSplit

#: Enough for an AUC to about 0.005.
NON_LINKS = 10_000
#: With fewer held-out links, a single one moves a metric by more than a point.
FEW = 100
PICTURES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Plan:
    """How a table is split, so that the measured model is fitted as the saved one is."""

    description: str
    options: dict[str, Any]
    facts: bool = False
    repeats: bool = False

    @staticmethod
    def of(data: Any, keywords: dict[str, Any], rule: str | None) -> "Plan":
        if keywords["edge_type"] is None and has_facts(data):
            relations = counted(len(decode_edges(data).relations), "relation")
            return Plan(f"the facts of {relations}", {"by": rule or "random"}, facts=True)
        reading = {name: keywords[name] for name in ("directed", "edge_type")}
        graph = first_graph(data, **reading)[0]
        events = events_in(graph.relation, keywords["directed"])
        links = Links.of(events)
        if events.time is None:
            return Plan(str(links), reading | {"by": rule or "random"})
        recurs = not (events.rated or links.signed) and links.count <= (1 - REPEATS) * events.count
        if recurs and rule in (None, "time") and Clock.of(events).shared:
            return Plan(str(links), reading | {"by": "time", "repeats": True}, repeats=True)
        return Plan(str(links), reading | {"by": rule or "latest"})

    def split(self, data: Any, share: float, seed: int) -> tuple[Any, ...]:
        parts = LinkSplit(0, share, seed=seed, **self.options)(data)
        if not self.facts:
            parts[0][RULE] = "time"  # The saved model, too, is fitted for later links.
        return parts


def has_all(predictor: LinkPredictor) -> bool:
    """Whether it is a model of all relations."""
    return isinstance(predictor._fitted, FactModel)


def measured(
    predictor: LinkPredictor,
    data: Any,
    baselines: list[str] | None,
    k: int,
    intervals: bool,
    **options: Any,
) -> pd.DataFrame:
    """A row of metrics for the model, and one for each baseline. For facts, for each relation."""
    options["intervals"] = intervals
    if has_all(predictor):
        result = predictor.evaluate(data, None, baselines or False, by_relation=True, **options)
        return result.reset_index(names="scorer")
    names = _baselines(predictor, baselines, options)
    if options.get("stream"):
        return predictor.evaluate(data, k, names, **options).reset_index(names="scorer")
    non_links = NON_LINKS * (predictor.links.kind != "bipartite" and not options["known"])
    result = predictor.evaluate(data, k, names, non_links=non_links, **options)
    links, known, new = result.iloc[0][["links", "known_sources", "new_sources"]].astype(int)
    rough = ", so these figures are rough" if links < FEW else ""
    note(f"Measured {known:,} known and {new:,} new sources on {counted(links, 'link')}{rough}.")
    return result.reset_index(names="scorer")


def check_plot(path: Path | None, *others: Path | None) -> None:
    """Before the work, so that a bad choice costs no time."""
    if path is None:
        return
    from pyg_jp.analysis.plots import figure_of

    if path.suffix.lower() not in PICTURES:
        raise ValueError(f"end the name of --plot in one of {', '.join(PICTURES)}")
    path = path.expanduser().resolve()
    if any(path == other.expanduser().resolve() for other in others if other):
        raise ValueError(f"{path} is another file of this command; choose another --plot")
    check_destination(path)
    figure_of(1, 1)  # Asks for matplotlib.


def draw(
    path: Path | None,
    predictor: LinkPredictor,
    data: Any,
    baselines: list[str] | None,
    k: int,
    **options: Any,
) -> None:
    if path is None:
        return
    from pyg_jp.analysis.report import plot_report

    names = _baselines(predictor, baselines, options)
    figure = plot_report(predictor, data, k, names, **options)
    with replacing(path.expanduser()) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=120)
    note(f"Drew {path}.")


def _baselines(
    predictor: LinkPredictor, names: list[str] | None, options: dict[str, Any]
) -> list[str]:
    if options.get("known") or options.get("stream"):
        return names or ["latest", "frequent"]
    return names or ["popularity" if predictor.links.kind == "bipartite" else "adamic_adar"]
