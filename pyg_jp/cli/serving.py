"""The commands that ask a saved model something."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from pyg_jp.cli.messages import note
from pyg_jp.cli.options import Count, Device, Formatted, Model, Output

if TYPE_CHECKING:
    from pyg_jp.serving.recommender import Recommender


def _load(model: Path, device: str) -> "Recommender":
    from pyg_jp.serving.recommender import Recommender

    return Recommender.load(model, device)


def _ids(text: str) -> Any:
    return Option(metavar="IDS", help=text)


IdFile = Annotated[Path | None, Option(metavar="FILE", help="The same from a file, one a line.")]
Columns = Annotated[
    list[str] | None, Option("--column", help="Add this column of the features table. Repeatable.")
]
Relation = Annotated[str | None, Option(metavar="NAME", help="In a model of all relations.")]
IdsFile = Annotated[Path | None, Option(metavar="FILE", help="Read the ids here, one a line.")]


def recommend(
    model: Model,
    ids: Annotated[list[str] | None, Argument(help="Sources. Without any, all of them.")] = None,
    ids_file: IdsFile = None,
    k: Count = 10,
    dst: Annotated[list[str] | None, _ids("Rank the sources for these destinations.")] = None,
    feature: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=CELL", help="Serve someone new with this feature. Repeatable."),
    ] = None,
    history: Annotated[
        list[str] | None, _ids("Serve someone new, who links to these destinations.")
    ] = None,
    history_file: IdFile = None,
    candidates: Annotated[list[str] | None, _ids("Choose among these destinations only.")] = None,
    candidates_file: IdFile = None,
    exclude: Annotated[list[str] | None, _ids("Leave these destinations out.")] = None,
    exclude_file: IdFile = None,
    relation: Relation = None,
    known: Annotated[bool, Option("--known", help="Let known links come back.")] = False,
    novelty: Annotated[float, Option(help="Above 0, popular destinations lose ground.")] = 0.0,
    columns: Columns = None,
    output: Output = None,
    format: Formatted = None,
    device: Device = "cpu",
) -> None:
    """List the best new links of one, several or all sources.

    For several IDS, repeat the option or part them with commas: --history a121,a445. A history
    may have weights or ratings: --history a121=5,a445=1. Put -- before a source that begins with
    a dash.
    """
    if (ids or ids_file) and (history or history_file):
        raise BadParameter("give sources or a history, not both; write a history as a121,a445")
    from pyg_jp.cli.output import Sink
    from pyg_jp.cli.reading import gathered, weighted_history

    sink = Sink(output, format, model, ids_file, history_file, candidates_file, exclude_file)
    predictor = _load(model, device)
    sources, targets = predictor.ends(relation)
    listed = sources if dst else targets
    cells = dict(one.partition("=")[::2] for one in feature or ())
    result = predictor.recommend(
        gathered(sources, ids, ids_file),
        k,
        history=weighted_history(targets, gathered(targets, history, history_file)),
        candidates=gathered(listed, candidates, candidates_file),
        exclude=gathered(listed, exclude, exclude_file),
        dst=gathered(targets, dst, None),
        relation=relation,
        features=cells or None,
        known=known,
        novelty=novelty,
        columns=columns,
    )
    if result.empty:
        note("Nothing to recommend: no source was named, or no candidate is new to it.")
    sink.write(result)


def explain(
    model: Model,
    src: Annotated[str, Argument(help="The id of the source, such as a user.")],
    dst: Annotated[str, Argument(help="The id of the destination, such as an item.")],
    reasons: Annotated[int, Option(min=0, help="How many of the source's links to name.")] = 5,
    relation: Relation = None,
    output: Output = None,
    format: Formatted = None,
    device: Device = "cpu",
) -> None:
    """Split a pair's score over the signals and the source's known links."""
    from pyg_jp.cli.output import Sink

    sink, predictor = Sink(output, format, model), _load(model, device)
    sources, targets = predictor.ends(relation)
    result = predictor.explain(sources.parse(src), targets.parse(dst), reasons, relation=relation)
    note(f"The contributions add up to the score, {result.contribution.sum():.4f}.")
    sink.write(result)


def similar(
    model: Model,
    ids: Annotated[list[str] | None, Argument(help="The nodes to find the like of.")] = None,
    ids_file: IdsFile = None,
    k: Count = 10,
    node_type: Annotated[
        str | None, Option(help="The ids' column in training. By default, the destinations'.")
    ] = None,
    columns: Columns = None,
    output: Output = None,
    format: Formatted = None,
    device: Device = "cpu",
) -> None:
    """List the nodes most like the given ones, by cosine."""
    if not (ids or ids_file):
        raise BadParameter("give at least one id, or --ids-file")
    from pyg_jp.cli.output import Sink
    from pyg_jp.cli.reading import gathered

    sink = Sink(output, format, model, ids_file)
    predictor = _load(model, device)
    links = predictor.links
    if node_type and node_type not in (links.src.name, links.dst.name):
        node_type = node_type.lower()  # As a column's name was, when it became a node type.
    nodes = links.src if node_type == links.src.name else links.dst
    sink.write(predictor.similar(gathered(nodes, ids, ids_file), k, node_type, columns=columns))


def export(
    model: Model,
    side: Annotated[Literal["src", "dst"] | None, Option(help="Only this side.")] = None,
    output: Output = None,
    format: Formatted = None,
    device: Device = "cpu",
) -> None:
    """Write the embeddings, with their side and id.

    The dot product of a src row and a dst row is the embedding's score of the pair. With one
    kind of node, each node has a row on both sides.
    """
    import pandas as pd

    from pyg_jp.cli.output import Sink

    sink, predictor = Sink(output, format, model), _load(model, device)
    parts = []
    for name, ids, z in zip(("src", "dst"), predictor.ids, predictor.get_embedding(), strict=True):
        if side in (None, name):
            labels = pd.DataFrame({"side": name, "id": pd.Series(ids, dtype=object)})
            parts.append(labels.join(pd.DataFrame(z.cpu().numpy()).add_prefix("e")))
    sink.write(pd.concat(parts, ignore_index=True))
