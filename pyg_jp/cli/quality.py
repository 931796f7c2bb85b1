"""What `fit` and `evaluate` report, as a table and as a picture."""

from pathlib import Path
from typing import Any

import pandas as pd

from pyg_jp.cli.messages import note
from pyg_jp.cli.output import check_destination
from pyg_jp.files import replacing
from pyg_jp.ops.checks import counted
from pyg_jp.predictor import LinkPredictor

#: Enough for an AUC to about 0.005.
NON_LINKS = 10_000
#: With fewer held-out links, a single one moves a metric by more than a point.
FEW = 100
PICTURES = (".png", ".svg", ".pdf")


def measured(
    predictor: LinkPredictor,
    data: Any,
    baselines: list[str] | None,
    k: int,
    intervals: bool,
    max_sources: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """A row of metrics for the model, and one for each baseline."""
    result = predictor.evaluate(
        data,
        k,
        _baselines(predictor, baselines),
        non_links=NON_LINKS * (predictor.links.kind != "bipartite"),
        max_sources=max_sources,
        intervals=intervals,
        **options,
    )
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
    max_sources: int | None = None,
    **options: Any,
) -> None:
    if path is None:
        return
    from pyg_jp.analysis.report import plot_report

    names = _baselines(predictor, baselines)
    figure = plot_report(predictor, data, k, names, max_sources=max_sources, **options)
    with replacing(path.expanduser()) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=120)
    note(f"Drew {path}.")


def _baselines(predictor: LinkPredictor, names: list[str] | None) -> list[str]:
    return names or ["popularity" if predictor.links.kind == "bipartite" else "adamic_adar"]
