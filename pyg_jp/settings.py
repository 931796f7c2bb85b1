"""Every setting of a fit, stated once with its meaning. This file imports no torch."""

import difflib
import inspect
import textwrap
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from pyg_jp.nn.method import Method, Norm
from pyg_jp.ops.checks import check_choice, check_count, check_number

T = TypeVar("T")


def _setting(default: T, meaning: str) -> T:
    return field(default=default, metadata={"meaning": meaning})


@dataclass(frozen=True)
class Settings:
    """The keywords of ``LinkPredictor``. ``model.defaults`` fits those left out to a graph."""

    method: str | Method = _setting(
        "auto",
        '"auto" is our best recipe for the graph. "mf", "line", "deepwalk", "lightgcn" or a Method '
        "is the paper's method and protocol.",
    )
    embedding_dim: int = _setting(64, "The width of the embeddings.")
    steps: int | None = _setting(None, "Runs exactly this many steps.")
    seed: int = _setting(0, "Fixes every random choice. Global random state is left alone.")
    directed: bool = _setting(False, "Declares that (u, v) and (v, u) are different links.")
    edge_type: tuple[str, str, str] | str | None = _setting(
        None, "The relation to predict, in a graph with several. Without it, all are predicted."
    )
    weight_attr: str | None = _setting(
        None, 'The edge attribute with weights, such as "edge_attr". Negative ones are dislikes.'
    )
    rating_attr: str | None = _setting(
        None, 'The edge attribute with ratings, such as "rating". Low ones are dislikes.'
    )
    signals: tuple[str, ...] = _setting(
        ("embedding", "paths", "popularity", "features", "relations", "recency", "kinds"),
        'The kinds of evidence to blend. "auto" takes those that the graph has, of "embedding", '
        '"paths", "popularity", "features", "relations", "recency" and "kinds". "bicliques" is '
        "slow, and must be named.",
    )
    neighbours: int = _setting(64, "The most similar destinations that paths keep for each.")
    network: bool = _setting(
        True, "Adds a small network to the sum of the signals, if it gains on held-out links."
    )
    next_events: bool | None = _setting(
        None,
        "Learns what comes next from the events' times. By default where pairs recur, or where "
        "new destinations soon take over.",
    )
    neutral_rating: float | None = _setting(
        None, "The rating that is neither a like nor a dislike. By default the middle of the scale."
    )

    num_layers: int = _setting(3, "How many hops an embedding draws on.")
    window: int = _setting(5, "DeepWalk's window.")
    norm: Norm = _setting("symmetric", 'How a hop is normalised: "symmetric", "row" or "none".')
    negative_dims: int = _setting(0, "Dimensions in which unlike nodes score high.")
    bias: bool = _setting(False, "Adds a term for each of its two nodes to a score.")
    init_std: float = _setting(0.1, "The size of the embeddings' entries before training.")

    loss: str = _setting("softmax", '"softmax", "logistic" or "bpr".')
    negatives: str = _setting(
        "uniform",
        'How non-links are drawn: "groups", "uniform", "popularity", "fixed" or "all".',
    )
    missing: float = _setting(0.0, 'With negatives="all", the share of true links that are absent.')
    group_size: int = _setting(1024, "The destinations that a source is compared with in a step.")
    half_precision: bool = _setting(
        True, "Trains a softmax in groups with bfloat16, on a CPU where that is faster."
    )
    neg_weight: float = _setting(1.0, "The weight of non-links in the logistic loss.")
    dislike_weight: float = _setting(1.0, "The weight of a dislike, against a like's 1.")
    weight_decay: float = _setting(0.06, "The strength of regularisation.")
    decay: str = _setting("degree", 'Scales the decay by each node\'s "degree", or is "uniform".')
    bias_decay: float = _setting(1.0, "The weight decay of the bias.")

    optimizer: str = _setting("adam", '"adam", or "sgd" for the paper\'s plain step.')
    lr: float = _setting(0.2, "The learning rate.")
    max_steps: int = _setting(60, "The length of a fit that validation does not stop.")
    eval_every: int = _setting(5, "The steps between two readings of the validation metric.")
    patience: int = _setting(5, "Stops after this many readings without a gain.")

    def __post_init__(self) -> None:
        check_choice("optimizer", self.optimizer, ("adam", "sgd"))
        check_choice("bias", self.bias, (False, True))
        check_choice("half_precision", self.half_precision, (False, True))
        check_choice("network", self.network, (False, True))
        check_choice("next_events", self.next_events, (None, False, True))
        check_choice("directed", self.directed, (False, True))
        check_count("embedding_dim", self.embedding_dim, least=1, most=2**16)
        check_count("negative_dims", self.negative_dims, most=self.embedding_dim)
        check_count("num_layers", self.num_layers, most=1000)
        check_count("steps", self.steps or 0)
        check_count("seed", self.seed, most=2**63 - 1)
        check_count("neighbours", self.neighbours, least=1)
        check_number("neutral_rating", self.neutral_rating or 0, least=-1e30)
        check_count("max_steps", self.max_steps)
        check_count("eval_every", self.eval_every, least=1)
        check_count("patience", self.patience, least=1)
        if self.method != "auto" and self.norm != "symmetric":
            raise ValueError("norm belongs to method='auto'; for another, pass Method(norm=...)")
        check_number("dislike_weight", self.dislike_weight)
        # At zero every gradient is zero, and nothing would ever be learned.
        check_number("init_std", self.init_std, least=1e-30)


#: The settings whose defaults no graph changes.
ALWAYS_SET = {n: getattr(Settings, n) for n in ("method", "embedding_dim", "seed", "directed")}
#: The settings that say how a first graph is read.
READING = ("directed", "edge_type", "weight_attr", "rating_attr", "neutral_rating")
MEANINGS: dict[str, str] = {one.name: one.metadata["meaning"] for one in fields(Settings)}


def checked_names(given: dict[str, Any]) -> dict[str, Any]:
    """The settings that were given, with the types that they have after a save and a load."""
    for name in given.keys() - MEANINGS.keys():
        guess = "".join(f" Did you mean {n}?" for n in difflib.get_close_matches(name, MEANINGS, 1))
        raise TypeError(f"Unknown setting {name!r}.{guess} The settings: {', '.join(MEANINGS)}")
    if isinstance(signals := given.get("signals"), str):
        given = given | {"signals": None if signals == "auto" else [signals]}
    return {name: _plain(value) for name, value in given.items() if value is not None}


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(value)
    return value.item() if hasattr(value, "item") else value  # torch refuses NumPy's integers.


def takes_settings(cls: type[T]) -> type[T]:
    """Shows each setting in a class's signature and help, in place of its ``**settings``."""
    signature = inspect.signature(cls.__init__)
    *own, rest = signature.parameters.values()
    others = [
        rest.replace(name=one.name, kind=rest.KEYWORD_ONLY, default=None, annotation=one.type)
        for one in fields(Settings)
        if one.name not in signature.parameters
    ]
    cls.__init__.__signature__ = signature.replace(parameters=own + others)  # type: ignore[attr-defined]
    indents: dict[str, Any] = {"initial_indent": " " * 4, "subsequent_indent": " " * 8}
    lines = [textwrap.fill(f"{name}: {text}", 92, **indents) for name, text in MEANINGS.items()]
    cls.__doc__ = (inspect.getdoc(cls) or "").replace("Args:", "\n".join(["Args:", *lines]))
    return cls
