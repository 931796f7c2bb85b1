"""A score as a table of its parts."""

from collections import defaultdict
from typing import Any

import pandas as pd

from pyg_jp.data.nodes import Nodes
from pyg_jp.scorers.base import Share


def explanation(shares: list[Share], nodes: Nodes, reasons: int | None) -> pd.DataFrame:
    """The source's weightiest links come first, each with its rows together."""
    sums: dict[tuple[str, Any, str], float] = defaultdict(float)
    of_link: dict[Any, float] = defaultdict(float)
    for share in shares:
        via = [None] if share.via is None else nodes.labels(share.via).tolist()
        for one, value in zip(via, share.value.view(-1).tolist(), strict=True):
            sums[share.part, one, share.signal] += value
            of_link[one] += value
    of_link.pop(None, None)
    weightiest = sorted(of_link, key=lambda link: -abs(of_link[link]))[:reasons]
    place = {link: n for n, link in enumerate(sorted(weightiest, key=lambda one: -of_link[one]))}

    shown: dict[tuple[str, Any, str], float] = defaultdict(float)
    for (part, link, signal), value in sums.items():
        is_named = link is None or link in place
        shown[(part, link, signal) if is_named else ("other links", None, signal)] += value
    rows = [(part, link, value, signal) for (part, link, signal), value in shown.items()]
    rows.sort(key=lambda row: (place.get(row[1], len(place)), row[3] == "activity", -row[2]))
    # As objects first, or integer ids beside a gap would become floats.
    table = pd.DataFrame(rows, columns=["part", "via", "contribution", "signal"], dtype=object)
    return table.astype({"part": str, "contribution": float, "signal": str})
