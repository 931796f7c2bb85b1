"""Refuses a fit that would run out of memory, before it starts."""

from pathlib import Path

import psutil
import torch

from pyg_jp.data.links import Links
from pyg_jp.nn.method import Method
from pyg_jp.training.recipe import Recipe
from pyg_jp.training.sharding import Shards


def estimate(links: Links, recipe: Recipe, processes: int = 1) -> int:
    """The bytes that one process needs at its peak, beyond the data that it was given."""
    nodes = links.src.size + (0 if links.kind == "undirected" else links.dst.size)
    # X, M and two hops; Adam's moments; the best state; the two factors with signs or a bias.
    matrices = 5 + 2 * (recipe.optimizer == "adam") + 2 * bool(recipe.bias or recipe.negative_dims)
    # At the end each process holds the whole of X and Z, and a hop between them.
    floats = max(matrices * -(-recipe.embedding_dim // processes), 4 * recipe.embedding_dim)
    method = Method.resolve("mf" if recipe.method == "auto" else recipe.method, 0, recipe.window)
    per_link = 130 if recipe.loss == "softmax" else 330 + 200 * max(method.b2 - 1, 0)
    return nodes * (4 * floats + 40) + links.num_links * per_link


def available(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    free, limit = psutil.virtual_memory().available, Path("/sys/fs/cgroup/memory.max")
    # Inside a container, psutil reports the host's memory.
    if limit.exists() and (text := limit.read_text().strip()).isdecimal():
        return min(free, int(text) - psutil.Process().memory_info().rss)
    return free


def check(links: Links, recipe: Recipe, shards: Shards) -> None:
    needed, free = estimate(links, recipe, shards.count), available(shards.device)
    if shards.any(needed > free):
        raise MemoryError(
            f"this fit needs about {needed / 1e9:,.1f} GB on {shards.device}, and "
            f"{free / 1e9:,.1f} GB are free; lower embedding_dim (now {recipe.embedding_dim}), "
            "drop nodes without links, or share it between machines with torchrun"
        )
