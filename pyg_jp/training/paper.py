"""The paper's protocol: plain gradient descent on the logistic loss, against fixed negatives."""

from collections.abc import Iterator
from typing import Any

from pyg_jp.nn.method import Method
from pyg_jp.training.recipe import Recipe


def protocol(method: str | Method) -> dict[str, Any]:
    constants = Method.resolve(method)
    return {
        "loss": "logistic",
        "negatives": "fixed",
        "weight_decay": 0.0,
        "decay": "uniform",
        "optimizer": "sgd",
        # Normalised weights, and layers, each shrink the gradient.
        "lr": 3.0 if constants.c3 else 0.1 if constants.b1 else 0.03,
        "max_steps": 300,
        "eval_every": 1,
        "patience": 10,
    }


def grid(recipe: Recipe) -> Iterator[dict[str, Any]]:
    """What the paper tunes: the learning rate, and LightGCN's layers."""
    for factor in (1, 1 / 3, 3, 1 / 10, 10):
        for layers in (3, 1, 5) if recipe.method == "lightgcn" else (recipe.num_layers,):
            yield {"lr": float(f"{recipe.lr * factor:.2g}"), "num_layers": layers}
