import statistics
from itertools import pairwise

import pytest

from pyg_jp import LinkPredictor
from pyg_jp.analysis import ablation, compare, initial_scales, normalizations
from pyg_jp.ops.checks import DivergenceError


def test_compare_chooses_on_validation_and_averages_the_test_over_seeds(splits):
    train, val, test = splits
    candidates = [{"method": "lightgcn", "lr": lr} for lr in (1e-6, 0.3, 1e30)]
    variants = {"some": candidates, "none": candidates[2:]}
    table = compare(variants, *splits, seeds=2, metric="ndcg@5", steps=10)

    fits = [
        LinkPredictor("lightgcn", steps=10, lr=0.3, seed=seed).fit(train, val, metric="ndcg@5")
        for seed in (0, 1)
    ]
    on_val, on_test = ([fit.evaluate(part, 5)["ndcg@5"] for fit in fits] for part in (val, test))
    wanted = [0.3, statistics.mean(on_val), statistics.mean(on_test), statistics.stdev(on_test)]
    assert table.loc["some"].tolist() == pytest.approx(wanted, abs=1e-6)
    assert table.loc["none"].isna().all()


def test_a_rate_that_diverges_with_a_later_seed_gives_way(splits, monkeypatch):
    fit = LinkPredictor.fit

    def fragile(self, *args, **kwargs):
        if (self.given["seed"], self.given["lr"]) == (1, 0.3):
            raise DivergenceError(0.3)
        return fit(self, *args, **kwargs)

    monkeypatch.setattr(LinkPredictor, "fit", fragile)
    variants = {"only": [{"method": "lightgcn", "lr": lr} for lr in (1e-6, 0.3)]}
    chosen = [compare(variants, *splits, seeds=n, steps=10).loc["only", "lr"] for n in (1, 2)]
    assert chosen == [0.3, 1e-6]


def test_a_metric_that_the_test_cannot_give_is_named(splits):
    with pytest.raises(ValueError, match="test gives no 'auc'"):
        compare(initial_scales(), *splits, metric="auc", steps=1)


def test_the_rescaled_start_is_as_large_as_the_symmetric_one(splits):
    sizes = {
        label: LinkPredictor(steps=0, **candidates[0]).fit(splits[0]).get_embedding()
        for label, candidates in normalizations(splits[0]).items()
    }
    sizes = {label: sum(float(part.square().sum()) for part in z) for label, z in sizes.items()}
    assert sizes["none, rescaled"] == pytest.approx(sizes["symmetric"], rel=1e-3)
    assert sizes["none"] > 100 * sizes["symmetric"]


def test_the_ablation_changes_one_thing_at_a_time_and_ends_at_the_default(splits):
    rungs = [LinkPredictor(steps=0, **c[0]).fit(splits[0]).settings for c in ablation().values()]
    watched = ("negatives", "optimizer", "loss", "weight_decay", "num_layers", "init_std")
    changes = [[name for name in watched if a[name] != b[name]] for a, b in pairwise(rungs)]
    assert changes[:4] == [["negatives"], ["optimizer"], ["loss"], ["init_std"]]
    assert changes[4] == ["weight_decay"]
    assert changes[5] == ["weight_decay", "num_layers"]  # The decay follows the depth.
    assert rungs[-1] == LinkPredictor(steps=0).fit(splits[0]).settings
