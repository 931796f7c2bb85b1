"""The commands that read a table of links."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import BadParameter, Option

import pyg_jp
from pyg_jp.cli.messages import counted, note, rank
from pyg_jp.cli.options import (
    Baselines,
    Count,
    Device,
    Formatted,
    Layout,
    Model,
    Output,
    Settings,
    Steps,
    Table,
    grouped,
)

if TYPE_CHECKING:
    from pyg_jp.data.links import Links
    from pyg_jp.predictor import LinkPredictor

Unweighted = Annotated[
    bool, Option("--unweighted", help="Give each link the median weight, in a model with weights.")
]


@grouped
def fit(
    table: Table,
    output: Annotated[Path, Option("-o", "--output", help="The file to save the model in.")],
    *,
    layout: Layout,
    bipartite: Annotated[
        bool, Option(help="Whether the columns hold two kinds of node, as users and items are.")
    ] = True,
    directed: Annotated[
        bool, Option("--directed", help="Links run one way, within one kind of node.")
    ] = False,
    settings: Settings,
    tune: Annotated[
        bool, Option("--tune", help="Search the settings not given, in up to 15 more fits.")
    ] = False,
    holdout: Annotated[
        float, Option(min=0, max=0.9, help="The share of links to measure on, or 0 for none.")
    ] = 0.1,
    split: Annotated[
        Literal["random", "source", "time"],
        Option(help="Hold out any links, some of each source's, or the latest by --time."),
    ] = "random",
    baseline: Baselines = None,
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
    if split == "time" and not layout.time:
        raise BadParameter("--split time needs --time COLUMN")
    keywords = settings.keywords() | {"directed": directed}
    from pyg_jp.cli import quality, reading
    from pyg_jp.cli.output import Sink
    from pyg_jp.data.splits import training_links
    from pyg_jp.training import decay

    output, predictor = _writable(output), _predictor(keywords)
    quality.check_baselines(baseline)
    data = reading.read(table, layout, bipartite=bipartite, directed=directed)
    links = training_links(data, directed=directed)
    note(f"Read {_size(links)}.")

    # A resumed fit has reported already. A tuned one must find its settings again.
    if resume and output.exists() and not tune:
        note(f"Resuming {output}, without measuring again.")
    elif held := quality.split(data, links, holdout, split, settings.seed):
        note(f"Measuring quality, with {counted(held.links.num_links, 'link')} held out.")
        # Tuning takes its own links out of those kept, so it never sees the ones measured on.
        predictor.fit(held.known.to_data(), tune=tune)
        if rank() == 0:
            sample = quality.sampled(held.links, settings.seed)
            result = quality.compare(predictor.fitted, sample, links, baseline, k, settings.seed)
            Sink(None, format).write(result.filter(regex="^(scorer|recall|ndcg|ap$)|auc$"))
        _note_tuning(predictor)
        if tune:
            fitted, given = predictor.fitted, predictor.options.given
            keywords |= decay.carried(fitted.recipe, given, fitted.links, links).settings
        predictor, tune = _predictor(keywords), False
    elif holdout:
        note(f"Too few links to hold any out, so quality is not measured{' or tuned' * tune}.")
        tune = False

    saving: dict[str, Any] = {}
    if resume or checkpoint_every:
        saving = {"checkpoint": output, "checkpoint_every": checkpoint_every or 10}
    predictor.fit(links.to_data(), tune=tune, resume=resume, **saving)
    _note_tuning(predictor)
    _save(predictor, output)


@grouped
def evaluate(
    model: Model,
    table: Table,
    *,
    k: Count = 20,
    baseline: Baselines = None,
    layout: Layout,
    unweighted: Unweighted = False,
    output: Output = None,
    format: Formatted = None,
    device: Device = "cpu",
) -> None:
    """Measure a model and a baseline on unseen links.

    The columns are found by the names that they had in training, or else are the first two.
    """
    from pyg_jp.cli import quality, reading
    from pyg_jp.cli.output import Sink

    quality.check_baselines(baseline)
    sink, predictor = Sink(output, format, model, table), pyg_jp.LinkPredictor.load(model, device)
    known = predictor.fitted.links
    _check_weights(known.signed, layout, unweighted)  # Metrics read only a weight's sign.
    held, unknown = quality.measurable(known, reading.read_like(known, table, layout))
    every, seed = known.union(held), predictor.options.seed
    result = quality.compare(predictor.fitted, held, every, baseline, k, seed)
    sink.write(result.assign(links=held.num_links, unknown_links=unknown))


@grouped
def update(
    model: Model,
    table: Table,
    *,
    output: Annotated[
        Path | None, Option("-o", "--output", help="Save here, and leave the model as it is.")
    ] = None,
    layout: Layout,
    unweighted: Unweighted = False,
    steps: Steps = None,
    device: Device = "cpu",
) -> None:
    """Add new links and nodes to a model, without a full fit.

    The columns are found by the names that they had in training, or else are the first two.
    """
    from pyg_jp.cli import reading

    predictor = pyg_jp.LinkPredictor.load(model, device)
    output, old = _writable(output or model), predictor.fitted.links
    _check_weights(old.weight is not None, layout, unweighted)
    if layout.weight and old.weight is None:
        raise ValueError("the model has no weights; leave --weight out, or fit again with it")
    new = reading.read_like(old, table, layout)
    reading.check_new_ids(old, new)
    repeats = int((old.contains(new.index) & (new.index[0] < old.src.size)).sum())
    adding = ", and their weights add up" if repeats and old.weight is not None else ""
    note(f"Read {counted(new.num_links, 'link')}; the model had {repeats:,} of them{adding}.")
    _save(predictor.update(reading.as_data(new, predictor.options.edge_type), steps), output)


def _predictor(keywords: dict[str, Any]) -> "LinkPredictor":
    try:
        return pyg_jp.LinkPredictor(**keywords)
    except TypeError as error:  # A name or a value given to --set.
        raise ValueError(error) from None


def _check_weights(needed: bool, layout: Layout, unweighted: bool) -> None:
    if layout.weight and unweighted:
        raise BadParameter("give --weight or --unweighted, not both")
    if needed and not (layout.weight or unweighted):
        raise ValueError(
            "the model was fitted with weights; name their column with --weight, or pass "
            "--unweighted to give each link the median weight"
        )


def _writable(path: Path) -> Path:
    from pyg_jp.cli.output import check_destination
    from pyg_jp.serving.checkpoint import check_writable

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
        note(f"Saved {path}, trained on {_size(predictor.fitted.links)}.")


def _size(links: "Links") -> str:
    if links.kind != "bipartite":
        return f"{counted(links.num_links, links.kind + ' link')} among {links.src.size:,} nodes"
    src, dst = (f"{nodes.size:,} {nodes.name!r}" for nodes in (links.src, links.dst))
    return f"{counted(links.num_links, 'link')} between {src} and {dst} ids"
