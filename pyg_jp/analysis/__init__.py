"""Why a model learns: the paper's analyses, for any graph and method."""

from pyg_jp.analysis.kernel import StepMatrices, step_matrices
from pyg_jp.analysis.plots import plot_comparison, plot_training, plot_validation
from pyg_jp.analysis.propagation import balance, reach
from pyg_jp.analysis.report import plot_report
from pyg_jp.analysis.studies import ablation, compare, initial_scales, normalizations

__all__ = [
    "StepMatrices",
    "ablation",
    "balance",
    "compare",
    "initial_scales",
    "normalizations",
    "plot_comparison",
    "plot_report",
    "plot_training",
    "plot_validation",
    "reach",
    "step_matrices",
]
