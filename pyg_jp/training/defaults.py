"""The settings for a graph: the paper's for a preset, else chosen by the graph's properties."""

import math
from dataclasses import replace
from typing import Any

import torch

from pyg_jp.checks import check_choice
from pyg_jp.data.links import Links
from pyg_jp.data.neighbours import Neighbours
from pyg_jp.scorers.base import SIGNALS
from pyg_jp.scorers.embedding import model_of
from pyg_jp.settings import Settings
from pyg_jp.training import decay, paper


def choose(links: Links | None, given: dict[str, Any], validated: bool = False) -> Settings:
    """The defaults for these links, under the settings that the user gave."""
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
    for name in settings.signals or [None]:
        check_choice("each of signals", name, list(SIGNALS))
    return settings


def _consistent(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The defaults, changed where they would contradict what was given."""
    if given.get("missing"):
        defaults["negatives"] = "all"
    asked = (defaults | given).get("negatives", "uniform"), given.get("neg_weight", 1)
    if asked != ("uniform", 1):  # The softmax loss has no use for these.
        defaults["loss"] = "logistic"
    if given.get("loss", "logistic") != "logistic":
        defaults["neg_weight"] = 1.0
        if given["loss"] == "softmax" or defaults.get("negatives") == "all":
            defaults["negatives"] = "uniform"
    return defaults


def _plain(links: Links, width: int) -> dict[str, Any]:
    """The logistic loss with a node bias, which keeps scores comparable across sources."""
    size, liked = links.src.size, links.likes().num_links
    ends = 2 if links.kind == "undirected" else 1
    outgoing, incoming = links.degrees()
    sources = outgoing + incoming if links.kind == "undirected" else outgoing
    degree = ends * liked / int(sources.count_nonzero())
    # Every non-link is the better set of negatives, wherever that is affordable.
    affordable = size**2 / ends <= max(2**24, 50 * liked)
    settings = {
        "loss": "logistic",
        "negatives": "all" if affordable else "uniform",
        "bias": True,
        "bias_decay": 2.0,
        "norm": "row",
        "lr": 0.1,
        "weight_decay": 0.01,
        "neg_weight": 0.3,
        # The fewer links a node has, the further it must look.
        "num_layers": min(max(round(28 / degree), 1), 8),
    }
    if links.signed:  # Dislikes are rare, and tell more about signs than non-links do.
        rarity = liked / links.dislikes().num_links
        settings |= {"dislike_weight": min(max(rarity, 1.0), 5.0), "neg_weight": 0.15}
        settings |= {"weight_decay": 0.04, "num_layers": max(settings["num_layers"], 2)}
    elif links.kind == "undirected" and (degree >= 100 or closure(links) < 1.5):
        # With many links a node, the data itself can decide what to do with negative dimensions.
        settings |= {"negative_dims": width // 2, "neg_weight": 1.0}
    return settings


def closure(links: Links, samples: int = 200_000) -> float:
    """How much likelier two neighbours of a node are to be linked than any two of such degrees.

    Above 1, like links to like. Below, links join unlike nodes.
    """
    generator = torch.Generator().manual_seed(0)
    links = Links.merged("undirected", links.src, links.dst, links.likes().index)
    neighbours = Neighbours(links)
    start, stray = torch.randint(len(neighbours.dst), (2, samples), generator=generator)
    middle = torch.searchsorted(neighbours.ptr, start, right=True) - 1
    first, degree = neighbours.ptr[middle], neighbours.ptr.diff()[middle]
    end = first + torch.randint(2**62, (samples,), generator=generator) % degree
    ends = [neighbours.dst[torch.stack([start, other])[:, start != end]] for other in (end, stray)]
    closed, by_chance = (int(links.contains(pairs).sum()) for pairs in ends)
    return (closed + 1) / (by_chance + 1)
