"""Refuses a fit that would run out of memory, before it starts."""

from dataclasses import replace

import torch

from pyg_jp.data.events import Events
from pyg_jp.ops.machine import free_memory
from pyg_jp.ops.sharding import Shards
from pyg_jp.settings import Settings
from pyg_jp.signals.embedding.build import method_of

CPU = torch.device("cpu")


def estimate(links: Events, settings: Settings, processes: int = 1) -> int:
    """The bytes that one process needs at its peak, beyond the data that it was given."""
    nodes = links.src.size + (0 if links.kind == "undirected" else links.dst.size)
    width, count = settings.embedding_dim, links.index.size(1)
    # X and three matrices of a step, and Adam's moments. Validation may add a best state.
    matrices = 4.25 + 2 * (settings.optimizer == "adam")
    # At the end each process holds the whole of X and Z, and a hop between them.
    floats = max(matrices * -(-width // processes), 4 * width)
    per_link = 110
    if settings.loss != "softmax" and settings.negatives != "groups":
        per_link = 330 + 200 * max(method_of(settings).b2 - 1, 0)
    training = nodes * (4 * floats + 40) + count * per_link
    if "paths" not in settings.signals:
        return int(training)
    # The neighbours are held as they are, scaled, and by columns, and maybe from both ends.
    similar = min(settings.neighbours * links.dst.size, 20 * count)
    paths = (56 if links.kind == "undirected" else 24) * similar + 150 * count
    return int(max(training, nodes * 8 * width + paths))


def available(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return free_memory()


def check(links: Events, settings: Settings, shards: Shards) -> None:
    if shards.device.type == "cuda":
        # The links and the paths stay in main memory, and the whole rows pass through it.
        _check(estimate(links, settings, settings.embedding_dim), CPU, settings, shards)
        settings = replace(settings, signals=("embedding",))
    _check(estimate(links, settings, shards.count), shards.device, settings, shards)


def _check(needed: int, device: torch.device, settings: Settings, shards: Shards) -> None:
    free, sharing = available(device), shards.local if device.type == "cpu" else 1
    if shards.any(needed * sharing > free):
        each = f" in each of this machine's {sharing} processes" if sharing > 1 else ""
        raise MemoryError(
            f"this fit needs about {needed / 1e9:,.1f} GB on {device}{each}, and "
            f"{free / 1e9:,.1f} GB are free; lower embedding_dim (now {settings.embedding_dim}), "
            "drop nodes without links, or share it between machines with torchrun"
        )
