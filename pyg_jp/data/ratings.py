"""The scale of ratings, whose middle parts likes from dislikes."""

import numpy as np
from torch import Tensor


def scale_of(stars: Tensor) -> tuple[float, float]:
    """The lowest and the highest rating. A scale starts at 1 or below, even if no one went so low.

    One code for "no rating", such as 99 or -1, would turn every other rating's sign, and is
    refused.
    """
    quantiles = np.quantile(stars.numpy(), [0, 0.01, 0.99, 1], method="nearest")
    lowest, low, high, highest = quantiles.tolist()
    start = 1 if highest > 1 else 0
    bottom = min(low, start)
    far_off = max(highest - high, bottom - lowest) >= (high - bottom) / 2
    rare_minus_one = lowest == -1 and low > 0
    if high > 1 and (far_off or rare_minus_one):
        raise ValueError(
            f"Nearly all ratings lie between {low:g} and {high:g}, but they reach from {lowest:g} "
            f"to {highest:g}. Correct those rows, or give the scale's middle as `neutral_rating`."
        )
    return min(lowest, start), highest
