"""Link prediction and recommendation for PyTorch Geometric, trained by propagation alone."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyg_jp.nn.conv import PropagationConv
    from pyg_jp.nn.graph import Graph
    from pyg_jp.nn.method import Method
    from pyg_jp.nn.model import JustPropagate
    from pyg_jp.predictor import LinkPredictor
    from pyg_jp.tables import read_edges

__version__ = "0.1.0"
__all__ = ["Graph", "JustPropagate", "LinkPredictor", "Method", "PropagationConv", "read_edges"]

_HOMES = {
    "Graph": "nn.graph",
    "JustPropagate": "nn.model",
    "LinkPredictor": "predictor",
    "Method": "nn.method",
    "PropagationConv": "nn.conv",
    "read_edges": "tables",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `pyg-jp --help` does not wait for torch.
    if name not in _HOMES:
        raise AttributeError(f"module 'pyg_jp' has no attribute {name!r}")
    return getattr(import_module(f"pyg_jp.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
