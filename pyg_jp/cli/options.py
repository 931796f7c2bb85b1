"""The options that several commands share, and the groups that options come in."""

import functools
import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from pyg_jp.ops.checks import check_choice
from pyg_jp.settings import MEANINGS

Format = Literal["table", "csv", "jsonl", "parquet"]


def _check_baselines(names: list[str] | None) -> list[str] | None:
    for name in names or ():
        from pyg_jp.evaluation.baselines import BASELINES
        from pyg_jp.signals.events.scorer import RULES

        check_choice("--baseline", name, BASELINES + RULES)
    return names


Model = Annotated[Path, Argument(help="A model that `fit` saved.")]
Table = Annotated[
    Path, Argument(help="One link a row: CSV, TSV, an edge list, JSON Lines, xlsx or Parquet.")
]
Count = Annotated[int, Option("-k", "--k", min=1, help="The length of each list.")]
Device = Annotated[str, Option(help="cpu, cuda or cuda:N.")]
Steps = Annotated[int | None, Option(min=0, help=MEANINGS["steps"])]
Formatted = Annotated[
    Format | None, Option("--format", help="By default a table, or what a file's suffix says.")
]
Output = Annotated[
    Path | None,
    Option("-o", "--output", help="Write to a .csv, .jsonl or .parquet file, not to stdout."),
]
Baselines = Annotated[
    list[str] | None,
    Option(
        callback=_check_baselines,
        metavar="NAME",
        help="Compare with popularity (the default for two kinds of node), adamic_adar (for "
        "one), common_neighbours or resource_allocation; for events, edgebank, latest, frequent or "
        "trending. May be repeated.",
    ),
]


def _column(text: str) -> Any:
    return Option(metavar="COLUMN", help=text)


@dataclass(frozen=True)
class Reading:
    """How to read a table. The fields are keywords of ``read_edges``."""

    src: Annotated[
        str | None,
        _column(
            "The source ids, such as users. A COLUMN is a name, or a position from 0. Digits "
            "are always a position: write name:2024 for a column named 2024."
        ),
    ] = None
    dst: Annotated[str | None, _column("The destination ids, such as items.")] = None
    weight: Annotated[
        str | None, _column("Counts or confidences. A negative one is a dislike.")
    ] = None
    rating: Annotated[str | None, _column("Stars on any scale. Low ones are dislikes.")] = None
    time: Annotated[str | None, _column("Dates, or numbers that grow with time.")] = None
    relation: Annotated[str | None, _column("Each row's relation, or kind of event.")] = None
    src_features: Annotated[Path | None, Option(help="A table with a row for each source.")] = None
    dst_features: Annotated[Path | None, Option(help="The same for the destinations.")] = None
    drop_missing: Annotated[bool, Option(help="Whether to drop rows with a missing value.")] = False
    unrated: Annotated[list[float] | None, Option(help="A rating that means 'not rated'.")] = None
    sep: Annotated[str | None, Option(help="The separator, or ' ' for any whitespace.")] = None
    header: Annotated[bool | None, Option(help="Whether the columns have a row of names.")] = None
    skip: Annotated[int, Option(min=0, help="Lines to ignore at the top.")] = 0
    comments: Annotated[bool | None, Option(help="Whether # and % begin comments.")] = None
    quotes: Annotated[bool | None, Option(help="Whether double quotes wrap cells.")] = None
    encoding: Annotated[str, Option(help="The encoding of a text file.")] = "utf-8"
    decimal: Annotated[str | None, Option(help="The decimal mark, '.' or ','.")] = None
    dayfirst: Annotated[bool | None, Option(help="Whether 01/02/2024 is in February.")] = None
    time_format: Annotated[str | None, Option(help="A strptime format for --time.")] = None


@dataclass(frozen=True)
class Fitting:
    """How to fit. Settings that are left out are chosen for the graph."""

    method: Annotated[str, Option(help=MEANINGS["method"])] = "auto"
    embedding_dim: Annotated[
        int | None, Option("--embedding-dim", "--dim", help=MEANINGS["embedding_dim"])
    ] = None
    edge_type: Annotated[str | None, Option(metavar="NAME", help=MEANINGS["edge_type"])] = None
    num_layers: Annotated[int | None, Option(help=MEANINGS["num_layers"])] = None
    loss: Annotated[str | None, Option(help=MEANINGS["loss"])] = None
    lr: Annotated[float | None, Option(help=MEANINGS["lr"])] = None
    weight_decay: Annotated[float | None, Option(help=MEANINGS["weight_decay"])] = None
    steps: Steps = None
    others: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any other setting, such as bias=true."),
    ] = None
    seed: Annotated[int, Option(min=0, max=2**63 - 1, help=MEANINGS["seed"])] = 0
    device: Device = "cpu"

    def keywords(self) -> dict[str, Any]:
        """The arguments of ``LinkPredictor``."""
        keywords = {name: value for name, value in vars(self).items() if name != "others"}
        for setting in self.others or ():
            name, _, text = setting.partition("=")
            if not text:
                raise BadParameter(f"{setting!r} is not NAME=VALUE", param_hint="--set")
            try:
                value = json.loads(text.lower())
            except ValueError:
                value = text
            keywords[name.replace("-", "_")] = value
        return keywords


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of each dataclass parameter, since it has no groups of options."""
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flat += inspect.signature(groups[name]).parameters.values()
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def call(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in group.__annotations__})
        command(**given)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    call.__signature__ = signature  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return call
