"""Checks for ratings that were passed as weights, and for codes that mean "not rated"."""

import numpy as np
import pandas as pd

from pyg_jp.tables.table import Table, warn

# A code is this many times as large as any rating.
_FAR = 4


def check_not_stars(weights: np.ndarray) -> None:
    low, high = weights.min(), weights.max()
    if low < 0 or not 4 <= high <= 10 or (weights * 2 % 1).any():
        return
    few_levels = 3 <= len(pd.unique(weights)) <= min(11, len(weights) / 2)
    # Counts crowd at the low end of their range, and stars do not.
    if few_levels and weights.mean() > low + 0.4 * (high - low):
        warn(
            f"The weights look like stars from {low:g} to {high:g}, and as weights even the "
            "lowest count as likes. If they are stars, pass the column as rating= instead."
        )


def check_no_codes(table: Table, ratings: np.ndarray) -> None:
    """A code such as 99 moves the scale's middle, and one such as 0 is the strongest dislike."""
    counts = pd.Series(ratings).value_counts().sort_index()
    _refuse_far_code(table, ratings, counts.index.to_numpy())
    _warn_of_low_code(counts)


def _refuse_far_code(table: Table, ratings: np.ndarray, levels: np.ndarray) -> None:
    by_size = levels[np.argsort(abs(levels))]
    # There may be up to three codes, beside a scale of at least two levels.
    for at in range(max(2, len(levels) - 3), len(levels)):
        code, scale = by_size[at], by_size[:at]
        may_be_percent = abs(code) < 98 or abs(code) == 100
        if abs(code) > _FAR * abs(scale).max() and not may_be_percent:
            table.refuse(
                "rating",
                ratings == code,
                f"is far off the scale from {scale.min():g} to {scale.max():g}. If it means 'not "
                f"rated', pass unrated={code:g} to leave such rows out. Otherwise correct it.",
            )


def _warn_of_low_code(counts: pd.Series) -> None:
    levels = counts.index
    if len(levels) < 4 or levels[0] > 0 or levels[1] <= 0 or levels[-1] < 4:
        return
    share = counts.iloc[0] / counts.sum()
    if share >= 0.1 and counts.iloc[0] > 2 * counts.iloc[1]:
        warn(
            f"{'Most' if share > 0.5 else 'Many'} rows ({share:.0%}) have the rating "
            f"{levels[0]:g}, apart from the others from {levels[1]:g} to {levels[-1]:g}, and count "
            f"as the strongest dislikes. It may mean 'not rated': then pass unrated={levels[0]:g}."
        )
