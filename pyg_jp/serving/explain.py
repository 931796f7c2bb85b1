"""A score as a table of its parts."""

from typing import Any

import pandas as pd

from pyg_jp.fitted import Fitted


def explain(fitted: Fitted, src: Any, dst: Any) -> pd.DataFrame:
    links = fitted.links
    sources, targets = links.src.rows(src), links.dst.rows(dst)
    if len(sources) != 1 or len(targets) != 1:
        raise ValueError("explain takes one src and one dst; call it once for each pair")
    rows = []
    for share in fitted.scorer.shares(int(sources), int(targets)):
        via = [None] if share.via is None else links.dst.labels(share.via).tolist()
        values = share.value.view(-1).tolist()
        rows += [(share.part, one, value) for one, value in zip(via, values, strict=True)]
    # As objects first, or integer ids beside a gap would become floats.
    table = pd.DataFrame(rows, columns=["part", "via", "contribution"], dtype=object)
    table = table.astype({"part": str, "contribution": float})
    return table.sort_values("contribution", ascending=False, kind="stable", ignore_index=True)
