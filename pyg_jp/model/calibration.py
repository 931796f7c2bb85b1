"""From scores to probabilities."""

import numpy as np

#: Rising scores, and the chance of a link at each, where links and non-links are as many.
Curve = list[list[float]]

#: With fewer held-out links, a probability would be a guess.
LEAST = 20
#: This share of the non-links, those with the highest scores, is read from the hard negatives.
TAIL = 0.02


def calibrate(
    links: np.ndarray, non_links: np.ndarray, negatives: np.ndarray, counts: np.ndarray
) -> Curve | None:
    """An isotonic regression on the scores of links and of uniformly drawn non-links.

    Such a sample hardly reaches the top of a list. So its tail takes the shape of the `negatives`
    of some sources, each of which stands for `counts` non-links.
    """
    from scipy.optimize import isotonic_regression

    if min(len(links), len(non_links)) < LEAST:
        return None
    mass = np.full(len(non_links), 1 / len(non_links))
    cut = np.quantile(non_links, 1 - TAIL)
    above = (negatives > cut) & (counts > 0)
    if above.any():
        bulk = non_links <= cut
        tail = counts[above] * (mass[~bulk].sum() / counts[above].sum())
        non_links = np.concatenate([non_links[bulk], negatives[above]])
        mass = np.concatenate([mass[bulk], tail])

    # One more non-link at the very top keeps a few lucky links from reading as certain.
    scores, slot = np.unique(np.concatenate([links, non_links]), return_inverse=True)
    of_links = np.bincount(slot[: len(links)], minlength=len(scores)) / len(links)
    of_non_links = np.bincount(slot[len(links) :], mass, len(scores))
    of_non_links[-1] += mass[mass > 0].min()
    total = (of_links + of_non_links).clip(min=1e-300)
    fit = isotonic_regression(of_links / total, weights=total)
    # A line through the middles of the steps is nearer to the truth than the steps are.
    middles = np.add.reduceat(scores * total, fit.blocks[:-1]) / fit.weights
    chances = fit.x[fit.blocks[:-1]].clip(min=1 / (len(links) + 2))
    return [middles.tolist(), chances.tolist()]


def probabilities(
    scores: np.ndarray, curve: Curve | None, base_rate: float, of_all: bool
) -> np.ndarray:
    """With `of_all`, the pairs are drawn from all that the graph lacks, as the non-links were.

    Those hold the next links already, so a score's ratio of densities needs only the base rate.
    """
    if curve is None:
        raise ValueError(
            f"probabilities need at least {LEAST} held-out links, and this fit had fewer; "
            "pass val to fit, or use the default signals on a larger graph"
        )
    chance = np.interp(scores, curve[0], curve[1])
    if of_all:
        return np.tanh(base_rate * chance / (1 - chance).clip(min=1e-12))  # Stays below 1.
    return chance * base_rate / (chance * base_rate + (1 - chance) * (1 - base_rate))
