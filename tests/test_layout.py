"""Imports between the package's folders run one way."""

import ast

from commands import ROOT

#: Each may import only those before it.
LAYERS = ["files", "ops", "nn", "settings", "data", "tables", "scorers", "evaluation", "signals"]
LAYERS += [
    "model",
    "facts",
    "checkpoints",
    "serving",
    "predictor",
    "transforms",
    "datasets",
    "analysis",
]
LAYERS += ["server", "cli", "__main__"]


def imports():
    """Pairs of a folder and one that it imports, even inside a function."""
    for path in (ROOT / "pyg_jp").rglob("*.py"):
        own = path.relative_to(ROOT / "pyg_jp").with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("pyg_jp."):
                yield own, node.module.split(".")[1]


def test_imports_run_one_way():
    pairs = {pair for pair in imports() if pair[0] != "__init__"}
    assert {
        (own, other) for own, other in pairs if LAYERS.index(other) > LAYERS.index(own)
    } == set()
    assert {other for own, other in pairs if own == "nn"} == {"nn", "ops"}
