"""The commands that read a table of links."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

import pyg_jp
from pyg_jp.cli.messages import note, rank
from pyg_jp.cli.options import (
    Baselines,
    Count,
    Device,
    Fitting,
    Formatted,
    Model,
    Output,
    Reading,
    Steps,
    Table,
    grouped,
)
from pyg_jp.ops.checks import NoLinksError, counted

if TYPE_CHECKING:
    from pyg_jp.predictor import LinkPredictor

#: Ranking costs a row of scores for each source, so `fit` measures on a sample of them.
SOURCES = 4096

Intervals = Annotated[bool, Option("--intervals", help="Add each figure's 95% interval.")]
Plot = Annotated[
    Path | None, Option(metavar="FILE", help="Draw the report into a .png, .svg or .pdf file.")
]
Unweighted = Annotated[
    bool, Option("--unweighted", help="Give each link the median weight, in a model with weights.")
]


@grouped
def fit(
    table: Table,
    output: Annotated[Path, Option("-o", "--output", help="The file to save the model in.")],
    *,
    reading: Reading,
    bipartite: Annotated[
        bool | None,
        Option(help="Whether the columns hold two kinds of node, as users and items are."),
    ] = None,
    directed: Annotated[
        bool, Option("--directed", help="Links run one way, within one kind of node.")
    ] = False,
    settings: Fitting,
    tune: Annotated[
        bool, Option("--tune", help="Search the settings not given, in up to 15 more fits.")
    ] = False,
    holdout: Annotated[
        float, Option(min=0, max=0.9, help="The share of links to measure on, or 0 for none.")
    ] = 0.1,
    split: Annotated[
        Literal["random", "source", "latest", "time"] | None,
        Option(
            help="Hold out any links, some of each source's, each one's latest, or the latest. By "
            "default random. With --time it is each source's latest, or the latest if pairs recur."
        ),
    ] = None,
    baseline: Baselines = None,
    intervals: Intervals = False,
    plot: Plot = None,
    k: Count = 20,
    format: Annotated[Literal["table", "csv", "jsonl"], Option(help="For the report.")] = "table",
    checkpoint_every: Annotated[
        int | None, Option(min=1, metavar="STEPS", help="Save to -o as the fit goes.")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue the fit in -o, if any, and save as it goes.")
    ] = False,
) -> None:
    """Report held-out quality, and save a model of every link.

    The links are in the first two columns, unless --src and --dst say otherwise.
    """
    if split in ("time", "latest") and not reading.time:
        raise BadParameter(f"--split {split} needs --time COLUMN")
    if plot and not holdout:
        raise BadParameter("--plot needs held-out links; leave --holdout 0 out")
    keywords = settings.keywords() | {"directed": directed}
    from pyg_jp.cli import quality
    from pyg_jp.cli.output import Sink
    from pyg_jp.cli.reading import read

    output, predictor, measured = _writable(output), _predictor(keywords), None
    quality.check_plot(plot, output, table)
    data = read(pyg_jp.read_edges, table, reading, bipartite=bipartite, directed=directed)
    plan = quality.Plan.of(data, keywords, split)
    note(f"Read {plan.description}.")
    if plot and plan.facts:
        raise BadParameter("--plot draws one relation; choose it with --edge-type")

    # A resumed fit has reported already. A tuned one must find its settings again.
    if resume and output.exists() and not tune:
        note(f"Resuming {output}, without measuring again.")
    elif holdout:
        try:
            parts = plan.split(data, holdout, settings.seed)
            note(f"Measuring quality, with {holdout:.0%} of the links held out.")
            # Tuning takes its own links out of those kept, so it never sees the ones measured on.
            measured = _predictor(keywords).fit(parts[0], tune=tune)
            if rank() == 0:
                options = {"max_sources": SOURCES, "known": plan.repeats}
                result = quality.measured(measured, parts[2], baseline, k, intervals, **options)
                shown = "^(scorer|ndcg|ap(_|$))|recall|auc" + "|mrr|hits" * plan.facts
                Sink(None, format).write(result.filter(regex=shown))
                quality.draw(plot, measured, parts[2], baseline, k, **options)
            _note_tuning(measured)
        except NoLinksError:
            note(f"Too few links to hold any out, so quality is not measured{' or tuned' * tune}.")
        measured, tune = measured if tune else None, False

    saving: dict[str, Any] = {}
    if resume or checkpoint_every:
        saving = {"checkpoint": output, "checkpoint_every": checkpoint_every or 10}
    predictor.fit(data, tune=tune, like=measured, resume=resume, **saving)
    _note_tuning(predictor)
    for line in predictor.summary().splitlines():
        note(line)
    _save(predictor, output)


@grouped
def evaluate(
    model: Model,
    table: Table,
    *,
    k: Count = 20,
    baseline: Baselines = None,
    intervals: Intervals = False,
    plot: Plot = None,
    exclude: Annotated[
        Path | None, Option(metavar="TABLE", help="Hide these further known links from the lists.")
    ] = None,
    known: Annotated[bool, Option("--known", help="Count repeats of known links as hits.")] = False,
    stream: Annotated[
        int | None, Option(min=1, metavar="N", help="Replay the events in batches of N.")
    ] = None,
    reading: Reading,
    unweighted: Unweighted = False,
    output: Output = None,
    format: Formatted = None,
    device: Device = "cpu",
) -> None:
    """Measure a model and a baseline on unseen links.

    The columns are found by the names that they had in training, or else are the first two.
    """
    from pyg_jp.cli import quality
    from pyg_jp.cli.output import Sink
    from pyg_jp.cli.reading import read

    sink = Sink(output, format, model, table, exclude)
    quality.check_plot(plot, model, table, exclude, output)
    predictor = pyg_jp.LinkPredictor.load(model, device)
    signed = not quality.has_all(predictor) and predictor.links.signed
    _check_weights(predictor, signed, reading, unweighted)  # Only signs count.
    if plot and stream:
        raise BadParameter("--plot draws lists, which --stream does not make; leave one out")
    data = read(predictor.read_edges, table, reading)
    if unweighted and signed:
        for store in data.edge_stores:
            store.edge_weight = store.edge_index.new_ones(store.num_edges).float()
    hidden = exclude and read(predictor.read_edges, exclude, reading)
    options = {"exclude": hidden, "known": known}
    sink.write(quality.measured(predictor, data, baseline, k, intervals, stream=stream, **options))
    quality.draw(plot, predictor, data, baseline, k, **options)


@grouped
def update(
    model: Model,
    table: Annotated[
        Path | None, Argument(help="New links. Leave it out for features alone.")
    ] = None,
    *,
    output: Annotated[
        Path | None, Option("-o", "--output", help="Save here, and leave the model as it is.")
    ] = None,
    reading: Reading,
    unweighted: Unweighted = False,
    steps: Steps = None,
    replace: Annotated[
        bool, Option("--replace", help="New weights replace old ones, and do not add to them.")
    ] = False,
    device: Device = "cpu",
) -> None:
    """Add new links and nodes to a model, without a full fit.

    The columns are found by the names that they had in training, or else are the first two.
    """
    from pyg_jp.cli import quality
    from pyg_jp.cli.reading import read

    predictor = pyg_jp.LinkPredictor.load(model, device)
    output = _writable(output or model)
    weighted = not quality.has_all(predictor) and predictor.links.weight is not None
    if not (table or reading.src_features or reading.dst_features):
        raise BadParameter("give a table of links, or one of features")
    _check_weights(predictor, weighted and table is not None, reading, unweighted)
    if reading.weight and not weighted:
        raise ValueError("the model has no weights; leave --weight out, or fit again with it")
    data = read(predictor.read_edges, table, reading)
    _save(predictor.update(data, steps, replace=replace), output)


@grouped
def remove(model: Model, table: Table, *, reading: Reading, device: Device = "cpu") -> None:
    """Take a table's links out of a model."""
    from pyg_jp.cli.reading import read

    predictor = pyg_jp.LinkPredictor.load(model, device)
    _save(predictor.remove(read(predictor.read_edges, table, reading)), _writable(model))


def forget(
    model: Model,
    ids: Annotated[list[str], Argument(help="The nodes to erase.")],
    node_type: Annotated[str | None, Option(help="Their column. By default the sources'.")] = None,
    device: Device = "cpu",
) -> None:
    """Erase nodes with their links and features, and fit anew."""
    from pyg_jp.cli.reading import gathered

    predictor = pyg_jp.LinkPredictor.load(model, device)
    src, dst = predictor.ends(predictor.relations[0])
    nodes = dst if (node_type or "").lower() == dst.name.lower() else src
    _save(predictor.forget(gathered(nodes, ids, None), node_type), _writable(model))


def _predictor(keywords: dict[str, Any]) -> "LinkPredictor":
    try:
        return pyg_jp.LinkPredictor(**keywords)
    except TypeError as error:  # A name or a value given to --set.
        raise ValueError(error) from None


def _check_weights(
    predictor: "LinkPredictor", needed: bool, reading: Reading, unweighted: bool
) -> None:
    if reading.weight and unweighted:
        raise BadParameter("give --weight or --unweighted, not both")
    # The predictor itself asks for ratings.
    if needed and not (predictor.links.rated or reading.weight or unweighted):
        raise ValueError(
            "the model was fitted with weights; name their column with --weight, or pass "
            "--unweighted to give each link the median weight"
        )


def _writable(path: Path) -> Path:
    from pyg_jp.checkpoints.file import check_writable
    from pyg_jp.cli.output import check_destination

    path = path.expanduser()
    if rank() == 0:
        check_writable(path)
        check_destination(path)
    return path


def _note_tuning(predictor: "LinkPredictor") -> None:
    if (trials := predictor.trials) is not None:
        chosen = [f"{name} {value}" for name, value in predictor.settings.items() if name in trials]
        note(f"After {counted(len(trials), 'trial')}, chose {', '.join(chosen) or 'the defaults'}.")


def _save(predictor: "LinkPredictor", path: Path) -> None:
    if rank() == 0:
        predictor.save(path)
        note(f"Saved {path}, trained on {predictor.size_in_words()}.")
