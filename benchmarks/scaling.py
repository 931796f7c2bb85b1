"""A default fit's time and peak memory on generated power-law graphs of two sizes."""

import argparse

import pandas as pd
import psutil
import torch
from common import in_new_process, show, timed
from torch_geometric.data import HeteroData

from pyg_jp import LinkPredictor
from pyg_jp.model import memory


def generate(links: int) -> HeteroData:
    """This many links, on a node for every 15. Degrees follow a power law of exponent 2.5."""
    side, generator = links // 30, torch.Generator().manual_seed(0)

    def draw(count: int) -> torch.Tensor:
        # Shuffled, so that hubs do not lie conveniently together in memory.
        rank = torch.rand(count, generator=generator, dtype=torch.float64).pow_(3).mul_(side).long()
        return torch.randperm(side, generator=generator)[rank]

    keys = (draw(links * 11 // 10) * side + draw(links * 11 // 10)).unique()
    keys = keys[torch.randperm(len(keys), generator=generator)[:links]]
    data = HeteroData(user={"num_nodes": side}, item={"num_nodes": side})
    data["user", "to", "item"].edge_index = torch.stack([keys // side, keys % side])
    return data


def measure(links: int) -> dict[str, float]:
    data = generate(links)
    before = psutil.Process().memory_info().rss / 1e9
    seconds, predictor = timed(lambda: LinkPredictor().fit(data))
    history, fitted = predictor.history.to_frame(), predictor.fitted
    return {
        "links": fitted.links.num_links,
        "nodes": data.num_nodes,
        "step, s": history.seconds.diff().median(),
        "fit, s": seconds,
        "GB before the fit": before,
        "estimated GB for the fit": memory.estimate(fitted.links, fitted.settings) / 1e9,
    }


def compare(sizes: list[int]) -> pd.DataFrame:
    runs = [in_new_process(measure, links) for links in sizes]
    rows = [row | {"peak GB": peak} for row, peak in runs]
    table = pd.DataFrame(rows, index=["small", "large"]).T
    return table.assign(ratio=table.large / table.small)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--links", type=int, nargs=2, default=[3_000_000, 30_000_000])
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    # The sizes take turns, because the speed of a shared machine drifts.
    rounds = [compare(options.links) for _ in range(options.rounds)]
    show("Generated graphs, medians of the rounds", pd.concat(rounds).groupby(level=0).median())
