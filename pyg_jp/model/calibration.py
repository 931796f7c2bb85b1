"""From scores to probabilities."""

import numpy as np

#: With fewer held-out links, a probability would be a guess.
LEAST = 20


def calibrate(links: np.ndarray, non_links: np.ndarray) -> list[list[float]] | None:
    """Rising scores, and the chance of a link at each, where links and non-links are as many."""
    from sklearn.isotonic import IsotonicRegression

    if min(len(links), len(non_links)) < LEAST:
        return None
    counts, edge = [len(links), len(non_links)], 1 / (len(links) + 2)
    labels, weights = (
        np.repeat([1, 0], counts),
        np.repeat(np.reciprocal(counts, dtype=float), counts),
    )
    curve = IsotonicRegression(y_min=edge, y_max=1 - edge)
    curve.fit(np.concatenate([links, non_links]), labels, weights)
    return [curve.X_thresholds_.tolist(), curve.y_thresholds_.tolist()]


def probabilities(
    scores: np.ndarray, curve: list[list[float]] | None, base_rate: float
) -> np.ndarray:
    if curve is None:
        raise ValueError(
            f"probabilities need at least {LEAST} held-out links, and this fit had fewer; "
            "pass val to fit, or use the default signals on a larger graph"
        )
    chance = np.interp(scores, curve[0], curve[1])
    return chance * base_rate / (chance * base_rate + (1 - chance) * (1 - base_rate))
