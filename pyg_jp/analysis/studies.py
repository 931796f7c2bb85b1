"""Comparisons in which every variant gets its own learning rate, chosen on validation."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from pyg_jp.data.pyg.layouts import AnyData
from pyg_jp.model import paper
from pyg_jp.nn.method import Method, Norm
from pyg_jp.ops.checks import DivergenceError, check_count
from pyg_jp.predictor import LinkPredictor
from pyg_jp.settings import Settings

#: Keywords of ``LinkPredictor``.
Keywords = dict[str, Any]
#: For each label, the candidates among which validation chooses.
Variants = Mapping[str, Sequence[Keywords]]

#: Validation costs as much as several steps, and a study makes dozens of fits.
_STOPPING = {"max_steps": paper.TRIAL_STEPS, "eval_every": 4, "patience": 8}


def compare(
    variants: Variants,
    train: AnyData,
    val: AnyData,
    test: AnyData,
    seeds: int = 1,
    metric: str = "recall@20",
    **shared: Any,
) -> pd.DataFrame:
    """Chooses each variant's best candidate on ``val`` with seed 0, then tests it with each seed.

    Args:
        shared: Keywords of ``LinkPredictor`` for every fit, such as ``directed`` or ``steps``.

    Returns:
        A row for each variant: its chosen ``lr``, the mean ``metric`` on ``val`` and on ``test``,
        and the test's ``std`` over the seeds. The row is NaN if every candidate diverged.
    """
    check_count("seeds", seeds, least=1)
    k = int(metric.partition("@")[2] or 20)

    def fit(settings: Keywords, seed: int) -> LinkPredictor:
        settings = settings | shared | {"seed": seed}
        return LinkPredictor(**settings).fit(train, val, metric=metric)

    def validated(predictor: LinkPredictor) -> float:
        return float(predictor.history.to_frame()[metric].max())

    def tested(predictor: LinkPredictor) -> float:
        results = predictor.evaluate(test, k)
        if metric not in results:
            raise ValueError(f"test gives no {metric!r}; split with negatives, or rank by recall@K")
        return results[metric]

    def trials(candidates: Sequence[Keywords]) -> Iterator[LinkPredictor]:
        for settings in candidates:
            with suppress(DivergenceError):
                yield fit(settings, 0)

    table = pd.DataFrame(index=list(variants), columns=["lr", "val", "test", "std"], dtype=float)
    for label, candidates in variants.items():
        for best in sorted(trials(candidates), key=validated, reverse=True):
            with suppress(DivergenceError):  # The best rate may be too high for another seed.
                chosen = best.given  # Not `settings`: each seed finds its own best step.
                fits = [best, *(fit(chosen, seed) for seed in range(1, seeds))]
                on_val, on_test = (pd.Series(map(read, fits)) for read in (validated, tested))
                table.loc[label] = best.settings["lr"], on_val.mean(), on_test.mean(), on_test.std()
                break
    return table.rename_axis(columns=metric)


def initial_scales(
    method: str | Method = "mf", scales: Sequence[float] = (0.1, 0.01, 0.001)
) -> Variants:
    """One of the paper's methods, started from each standard deviation."""
    return {f"init_std={scale:g}": _rates(_paper(method) | {"init_std": scale}) for scale in scales}


def normalizations(train: AnyData, num_layers: int = 3, **shared: Any) -> Variants:
    """The paper's LightGCN under each normalisation of the adjacency.

    Without normalisation Z starts so large that every sigmoid is saturated. To compare shapes
    and not sizes, ``none, rescaled`` shrinks the start until Z is as large as the symmetric one.
    """

    def settings(norm: Norm) -> Keywords:
        return _paper(Method(b1=num_layers, norm=norm))

    def size_of_z(norm: Norm) -> float:
        untrained: Keywords = settings(norm) | shared | {"steps": 0}
        probe = LinkPredictor(**untrained).fit(train).fitted.embedding
        return float(probe.model.get_embedding(probe.graph).norm())

    gain = size_of_z("none") / size_of_z("symmetric")
    # P acts twice in a step, so the rate shrinks by the square, and by more with hubs.
    none = settings("none") | {"lr": settings("none")["lr"] / gain**2}
    wide = (1, 1 / 3, 1 / 10, 1 / 30, 1 / 100, 1 / 300, 1 / 1000)
    return {
        "symmetric": _rates(settings("symmetric")),
        "row": _rates(settings("row")),
        "none": _rates(none, wide),
        "none, rescaled": _rates(none | {"init_std": Settings.init_std / gain}, wide),
    }


def ablation() -> Variants:
    """From the paper's LightGCN to the default for user-item graphs, one change at a time."""
    default = Settings()
    original = _paper("lightgcn")
    fresh = original | {"negatives": default.negatives}
    # Without decay Adam peaks within a few steps, so every step is validated.
    adam = fresh | {"optimizer": "adam", "lr": default.lr / 3, "max_steps": default.max_steps}
    adam |= {"eval_every": 1, "patience": 10}
    softmax = adam | {"loss": default.loss}
    return {
        "paper's LightGCN": _rates(original),
        "+ fresh negatives": _rates(fresh),
        "+ Adam": _rates(adam),
        "+ softmax": _rates(softmax),
        "+ smooth start": _rates(softmax | {"method": "auto", "init_std": 0.5, "num_layers": 3}),
        "+ decay by degree": [{"num_layers": default.num_layers, "signals": ["embedding"]}],
        "+ depth by density": [{"signals": ["embedding"]}],
        "+ paths and popularity": [{}],
    }


def _paper(method: str | Method) -> Keywords:
    return paper.protocol(method) | _STOPPING | {"method": method}


def _rates(settings: Keywords, factors: Sequence[float] = (1, 1 / 3, 3)) -> list[Keywords]:
    def at(factor: float) -> Keywords:
        # A lower rate stays at chance for longer, and must not use up its patience there.
        every = settings["eval_every"] * (2 if factor < 1 else 1)
        return settings | {"lr": float(f"{settings['lr'] * factor:.1g}"), "eval_every": every}

    return [at(factor) for factor in factors]
