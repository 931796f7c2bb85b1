"""The settings for a graph: the paper's for a preset, else chosen by the graph's properties."""

import math
from dataclasses import replace
from typing import Any

from pyg_jp.data.links import Links
from pyg_jp.model import paper
from pyg_jp.settings import ALWAYS_SET, READING, Settings
from pyg_jp.signals.embedding import decay
from pyg_jp.signals.embedding.build import model_of
from pyg_jp.signals.pipeline import signal_named

#: Later steps learn what is local, which paths already know.
BLEND_STEPS = 16
#: Users and items start from a smooth embedding, and need fewer: at least and at most these.
SMOOTH_STEPS = 8, 12
#: Where pairs recur, the rows also tell what is like the latest item, which takes longer to learn.
EVENT_STEPS = 40
#: The defaults for a dense graph belong together, and hold only if the user gave no others.
BESIDE_DENSE = {"embedding_dim", "seed", "steps", "signals", "network", "neighbours", *READING}


def choose(
    links: Links | None, given: dict[str, Any], validated: bool = False, recurs: bool = False
) -> Settings:
    """The defaults for these links, under the settings that the user gave."""
    is_free = given.keys() - {"method"} <= BESIDE_DENSE and given.get("method", "auto") == "auto"
    if links is not None and is_free and _is_dense(links):
        given = _dense(links, given.get("embedding_dim", 256)) | given
    given = ALWAYS_SET | given
    defaults: dict[str, Any] = {}
    if given["method"] != "auto":
        defaults = paper.protocol(given["method"])
        if given.get("optimizer") == "adam":
            defaults["lr"] = 0.1  # Adam's rate does not follow the size of the gradient.
        elif validated:
            defaults["max_steps"] = paper.TRIAL_STEPS
    elif links is not None and links.kind != "bipartite":
        defaults = _plain(links, given["embedding_dim"])
    elif links is not None:
        # The fewer links a node has, the further it must look.
        defaults = {"num_layers": max(round(7 * decay.noise_edge(links)), 2), "init_std": 0.5}
    signals = given.get("signals", Settings.signals)
    if given["method"] == "auto" and "embedding" in signals and "paths" in signals:
        defaults |= _beside_paths(links, given, recurs)
        if links is not None and links.kind == "bipartite":  # Further layers add nothing to paths.
            defaults["num_layers"] = min(defaults["num_layers"], 4)
    settings = checked(Settings(**_consistent(defaults, given) | given))
    if links is not None and decay.is_automatic(links, given):
        settings = replace(settings, weight_decay=decay.rounded(decay.suited(links, settings)))
    if settings.optimizer == "sgd" or "patience" in given:
        return settings
    # Validation often dips while Adam's rate is high, and peaks only once that has fallen.
    readings = settings.max_steps / settings.eval_every
    return replace(settings, patience=max(math.ceil(0.6 * readings), 1))


def checked(settings: Settings) -> Settings:
    """Refuses what the model or the scorers would, before any work is done."""
    model_of(settings, 0)
    for name in settings.signals or [""]:
        signal_named(name)
    return settings


def _beside_paths(links: Links | None, given: dict[str, Any], recurs: bool) -> dict[str, Any]:
    """Only as many steps as add to the blend."""
    least, most = SMOOTH_STEPS
    steps, lr = most, Settings.lr
    if recurs:
        steps = EVENT_STEPS
    elif links is not None and links.kind != "bipartite":
        steps = BLEND_STEPS
    elif links is not None and not given.keys() & {"steps", "max_steps"}:
        # The noisier the links, the less they can add to the start.
        steps = min(max(round(5.3 / decay.noise_edge(links)), least), most)
        lr = round(lr * steps / most, 2)  # Fewer steps average out less of their noise.
    return {"max_steps": steps, "eval_every": max(steps // 6, 2), "lr": lr}


def _consistent(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The defaults, changed where they would contradict what was given."""
    if given.get("missing"):
        defaults["negatives"] = "all"
    asked = (defaults | given).get("negatives", "uniform"), given.get("neg_weight", 1)
    if asked != ("uniform", 1):  # The softmax loss has no use for these.
        defaults["loss"] = "logistic"
    if given.get("loss", "logistic") != "logistic":
        defaults["neg_weight"] = 1.0
        if given["loss"] == "softmax" or defaults.get("negatives") in ("all", "groups"):
            defaults["negatives"] = "uniform"
    return defaults


def _is_dense(links: Links) -> bool:
    """Whether scoring every pair costs only a few times the links, and nodes need no neighbours."""
    if links.kind != "undirected" or links.weight is not None:
        return False
    degree = 2 * links.num_links / max(links.src.size, 1)
    return degree >= max(200, 0.05 * links.src.size)


def _dense(links: Links, width: int) -> dict[str, Any]:
    """A wide factorisation without layers, against every non-link, of which some may be true."""
    return {
        "embedding_dim": width,
        "negative_dims": width // 2,
        "num_layers": 0,
        "bias": False,
        "negatives": "all",
        "neg_weight": 3.0,
        "missing": 0.4,
        "decay": "uniform",
        "weight_decay": decay.rounded(0.024 * links.num_links / links.src.size),
        "lr": 0.04,
        "max_steps": 60,
        "eval_every": 30,
    }


def _plain(links: Links, width: int) -> dict[str, Any]:
    """The logistic loss with a node bias, which keeps scores comparable across sources."""
    likes = links.likes()
    outgoing = likes.in_degree() if links.kind == "undirected" else likes.degrees()[0]
    degree = float(outgoing[outgoing > 0].double().mean())
    # About how many links a node's layers should span in all. These gave the best validation AUC.
    reach = 38 if links.kind == "undirected" else 24
    # Dislikes are rare, and tell more about signs than non-links do.
    rarity = likes.num_links / max(links.dislikes().num_links, 1)
    return {
        "loss": "logistic",
        "negatives": "groups",
        "group_size": 128,
        "bias": True,
        "norm": "row",
        "weight_decay": decay.rounded(0.075 / math.sqrt(degree)),
        "max_steps": 40,
        # The fewer links a node has, the further it must look.
        "num_layers": min(max(round(reach / degree), 1), 8),
        # Enough for unlike nodes to link. Where none do, the decay empties them.
        "negative_dims": width // 8,
        "dislike_weight": min(max(rarity, 1.0), 5.0),
    }
