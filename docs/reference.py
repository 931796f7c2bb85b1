"""Builds the API reference from the docstrings into build/api: ./run docs/reference.py"""

from pathlib import Path

import pdoc

import pyg_jp

MODULES = [
    "pyg_jp",
    "pyg_jp.serving.recommender",
    "pyg_jp.transforms",
    "pyg_jp.datasets",
    "pyg_jp.analysis",
    "pyg_jp.server",
]
OUTPUT = Path(__file__).parents[1] / "build" / "api"


def main(output: Path = OUTPUT) -> None:
    # The package imports its names on first use, and pdoc looks only at those that are there.
    vars(pyg_jp).update({name: getattr(pyg_jp, name) for name in pyg_jp.__all__})
    pdoc.render.configure(docformat="google", show_source=False)
    pdoc.pdoc(*MODULES, output_directory=output)


if __name__ == "__main__":
    main()
