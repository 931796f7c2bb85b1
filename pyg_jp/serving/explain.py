"""A score as a table of its parts."""

from collections import defaultdict
from typing import Any

import pandas as pd

from pyg_jp.model.fitted import Fitted
from pyg_jp.ops.precision import no_autocast


@no_autocast()
def explain(fitted: Fitted, src: Any, dst: Any) -> pd.DataFrame:
    links = fitted.links
    sources, targets = links.src.rows(src), links.dst.rows(dst)
    if len(sources) != 1 or len(targets) != 1:
        raise ValueError("explain takes one src and one dst; call it once for each pair")
    sums: dict[tuple[str, Any, str], float] = defaultdict(float)
    for share in fitted.scorer.shares(int(sources), int(targets)):
        via = [None] if share.via is None else links.dst.labels(share.via).tolist()
        for one, value in zip(via, share.value.view(-1).tolist(), strict=True):
            sums[share.part, one, share.signal] += value
    rows = [(part, via, value, signal) for (part, via, signal), value in sums.items()]
    # As objects first, or integer ids beside a gap would become floats.
    table = pd.DataFrame(rows, columns=["part", "via", "contribution", "signal"], dtype=object)
    table = table.astype({"part": str, "contribution": float, "signal": str})
    return table.sort_values("contribution", ascending=False, kind="stable", ignore_index=True)
