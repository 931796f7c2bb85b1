"""Figures of histories and comparisons. Each is returned, and none touches pyplot's state."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from pyg_jp.ops.checks import check_choice
from pyg_jp.signals.embedding.history import History

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.legend import Legend

#: One history, several, or several by label.
Histories: TypeAlias = History | Sequence[History] | Mapping[Any, History]

_SUBSTEPS = {
    "norm_1": "1: Z = PX",
    "norm_2": "2: M = KZ",
    "norm_3": "3: G = PᵀM",
    "norm_4": "4: X'",
}
_NOT_METRICS = {"step", "seconds", "loss", "k_pos", "k_neg", "norm", *_SUBSTEPS}
#: Users' labels are plain text, even with dollar signs or underscores in them.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def plot_training(histories: Histories) -> Figure:
    """The paper's Figure 1: the mean of K+, the norm of X, and the last history's substeps."""
    frames = _frames(histories)
    for label, frame in frames.items():
        if "k_pos" not in frame:
            raise ValueError(f"the history {label!r} has no kernels; fit with record=True")
    figure = figure_of(9, 3.8)
    kernel, norm, substeps = figure.subplots(1, 3)
    for frame in frames.values():
        kernel.plot(frame["step"], frame["k_pos"])
        norm.plot(frame["step"], frame["norm"])
    kernel.set(title="(a) Positive kernel", xlabel="step", ylabel="mean of K+", ylim=(0, None))
    norm.set(title="(b) Embeddings", xlabel="step", ylabel="Frobenius norm of X", ylim=(0, None))
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2)}  # Curves fill the panels.
    legend_of(kernel, frames, **below)
    legend_of(norm, frames, **below)

    label, frame = list(frames.items())[-1]
    for number, column in enumerate(_SUBSTEPS):  # Colours go on from those of the histories.
        substeps.plot(frame["step"], frame[column], color=f"C{len(frames) + number}")
    substeps.set(title="(c) Substeps", xlabel="step", ylabel="Frobenius norm", ylim=(0, None))
    legend = legend_of(substeps, _SUBSTEPS.values(), title=label, ncols=2, columnspacing=1, **below)
    legend.get_title().set(**PLAIN)
    return figure


def plot_validation(histories: Histories, x: str = "step") -> Figure:
    """The validation metric against ``"step"`` or ``"seconds"`` of training. Dots mark the best."""
    check_choice("x", x, ("step", "seconds"))
    frames, metrics = _frames(histories), set()
    figure = figure_of(7, 3.6)
    axes = figure.subplots()
    for label, frame in frames.items():
        metric = next((column for column in frame if column not in _NOT_METRICS), None)
        if metric is None:
            raise ValueError(f"the history {label!r} has no validation; pass val to fit")
        metrics.add(metric)
        read = frame.dropna(subset=metric)
        axes.plot(read[x], read[metric], marker="o", markevery=[read[metric].argmax()])
    if len(metrics) > 1:
        raise ValueError(f"the histories read {sorted(metrics)}; fit them all with one metric")
    axes.set(title="Validation", xlabel=x, ylabel=metrics.pop())
    legend_of(axes, frames)
    return figure


def plot_comparison(table: pd.DataFrame) -> Figure:
    """A table of ``compare`` as bars, with the standard deviation over the seeds."""
    figure = figure_of(7, 0.8 + 0.4 * len(table))
    axes = figure.subplots()
    places, heights = range(len(table)), table["test"].fillna(0)
    bars = axes.barh(places, heights, xerr=table["std"].fillna(0), height=0.65)
    values = ["diverged" if pd.isna(value) else f"{value:.3f}" for value in table["test"]]
    axes.bar_label(bars, values, padding=4)
    axes.set_yticks(places, map(str, table.index), **PLAIN)
    axes.set_xlabel(f"test {table.columns.name}", **PLAIN)
    axes.margins(x=0.12)
    axes.invert_yaxis()
    return figure


def _frames(histories: Histories) -> dict[str, pd.DataFrame]:
    given: Any = [histories] if isinstance(histories, History) else histories
    if isinstance(given, Sequence):
        given = {f"run {number}": one for number, one in enumerate(given, 1)}
    found = list(given.values()) if isinstance(given, Mapping) else []
    if not found or not all(isinstance(one, History) for one in found):
        raise TypeError("pass predictor.history, a list of such histories, or a dict of them")
    return {str(label): history.to_frame() for label, history in given.items()}


def figure_of(width: float, height: float) -> Figure:
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError("plots need matplotlib; pip install 'pyg-jp[plot]'") from error
    return Figure((width, height), layout="constrained")


def legend_of(axes: Axes, labels: Iterable[str], **layout: Any) -> Legend:
    # The texts are set afterwards, because matplotlib may drop a label with a leading underscore.
    legend = axes.legend(axes.lines, ["?"] * len(axes.lines), frameon=False, **layout)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)
    return legend
