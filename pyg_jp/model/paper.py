"""The paper's protocol: plain gradient descent on the logistic loss, against fixed negatives."""

from collections.abc import Iterator
from typing import Any

from pyg_jp.nn.method import Method
from pyg_jp.settings import Settings

#: With validation, early stopping ends a run. This only bounds the slowest rates.
TRIAL_STEPS = 300


def protocol(method: str | Method) -> dict[str, Any]:
    """The settings of an untuned fit."""
    lr, max_steps = _pace(Method.resolve(method))
    return {
        "signals": ("embedding",),
        "loss": "logistic",
        "negatives": "fixed",
        "weight_decay": 0.0,
        "decay": "uniform",
        "optimizer": "sgd",
        "lr": lr,
        "max_steps": max_steps,
        # Validation costs more than a step, and is noisy from one step to the next.
        "eval_every": 2,
        "patience": 10,
    }


def grid(settings: Settings) -> Iterator[dict[str, Any]]:
    """What the paper tunes: the learning rate, and LightGCN's layers."""
    # Adam's trials are annealed, and always run to their end.
    steps = TRIAL_STEPS if settings.optimizer == "sgd" else settings.max_steps
    for factor in (1, 1 / 3, 3, 1 / 10, 10):
        change = {"lr": float(f"{settings.lr * factor:.2g}"), "max_steps": steps}
        # A lower rate stays at chance for longer, so its patience must stretch too.
        change["eval_every"] = max(round(settings.eval_every / factor), 1)
        for layers in (3, 1, 5) if settings.method == "lightgcn" else (settings.num_layers,):
            yield change | {"num_layers": layers}


def _pace(method: Method) -> tuple[float, int]:
    """A rate, and the steps after which validation has peaked at that rate.

    Nothing else restrains a fit without validation: the protocol has no weight decay.
    """
    if method.c3 == 1:  # A node's weights sum to 1, not to its degree, so its gradient is small.
        return 1.0, 30 if method.b2 > 1 else 100
    if method.b1:  # Smoothing shrinks the gradient, on the way in and on the way out.
        return 0.1, 50
    return 0.01, 80
