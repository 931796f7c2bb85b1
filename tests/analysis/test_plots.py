import io
import runpy
import sys

import pandas as pd
import pytest

from pyg_jp import LinkPredictor
from pyg_jp.analysis import plot_comparison, plot_training, plot_validation, plots

#: Matplotlib would hide the first, and fail to parse the second.
LABELS = ["_first", r"$\nonsense{ and 5$"]


@pytest.fixture(scope="module")
def histories(splits):
    fits = (LinkPredictor(m, steps=6).fit(*splits[:2], record=True) for m in ("mf", "lightgcn"))
    return {label: fit.history for label, fit in zip(LABELS, fits, strict=True)}


def drawn(figure):
    figure.savefig(io.BytesIO(), dpi=30)
    assert figure.canvas.manager is None  # pyplot gives its own figures one.
    return figure.axes


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_the_three_panels_show_the_record(histories):
    kernel, norm, substeps = drawn(plot_training(histories))
    first, last = histories.values()
    shown = {
        kernel: [(first, "k_pos"), (last, "k_pos")],
        norm: [(first, "norm"), (last, "norm")],
        substeps: [(last, f"norm_{number}") for number in (1, 2, 3, 4)],
    }
    for axes, curves in shown.items():
        assert axes.get_xlabel() and axes.get_ylabel()
        for line, (history, column) in zip(axes.lines, curves, strict=True):
            assert line.get_xydata().tolist() == [[row["step"], row[column]] for row in history]
    assert legend(kernel) == legend(norm) == LABELS


@pytest.mark.parametrize("x", ["step", "seconds"])
def test_validation_is_drawn_where_it_was_read(histories, x):
    (axes,) = drawn(plot_validation(histories, x))
    for line, history in zip(axes.lines, histories.values(), strict=True):
        points = [[row[x], row["recall@20"]] for row in history if "recall@20" in row]
        assert line.get_xydata().tolist() == points
    assert (legend(axes), axes.get_xlabel(), axes.get_ylabel()) == (LABELS, x, "recall@20")


def test_one_history_or_a_list_needs_no_labels(histories):
    several = list(histories.values())
    assert legend(plot_validation(several[0]).axes[0]) == ["run 1"]
    assert legend(plot_validation(several).axes[0]) == ["run 1", "run 2"]


def test_bars_show_the_test_column():
    table = pd.DataFrame({"test": [0.25, None], "std": [0.01, None]}, index=LABELS)
    (axes,) = drawn(plot_comparison(table))
    assert [bar.get_width() for bar in axes.patches] == [0.25, 0]
    assert [text.get_text() for text in axes.texts] == ["0.250", "diverged"]
    assert [text.get_text() for text in axes.get_yticklabels()] == LABELS


def test_refusals_name_their_cure(histories, splits):
    bare = LinkPredictor(steps=1).fit(splits[0])
    by_auc = LinkPredictor(steps=1).fit(*splits[:2], metric="auc")
    with pytest.raises(ValueError, match="record=True"):
        plot_training(bare.history)
    with pytest.raises(ValueError, match="pass val"):
        plot_validation(bare.history)
    with pytest.raises(ValueError, match="one metric"):
        plot_validation(histories | {"other": by_auc.history})
    for wrong in (bare, {}, [bare]):
        with pytest.raises(TypeError, match=r"predictor\.history"):
            plot_training(wrong)


def test_without_matplotlib_the_error_names_the_extra(histories, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    module = runpy.run_path(plots.__file__)  # Importing it must not need matplotlib.
    with pytest.raises(ImportError, match=r"pyg-jp\[plot\]"):
        module["plot_training"](histories)
