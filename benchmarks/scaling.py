"""The default step's time and the peak memory on generated power-law graphs of two sizes."""

import argparse

import pandas as pd
import psutil
import torch
from common import in_new_process, show
from torch_geometric.data import HeteroData

from pyg_jp import LinkPredictor
from pyg_jp.training import memory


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


def measure(links: int, steps: int) -> dict[str, float]:
    data = generate(links)
    before = psutil.Process().memory_info().rss / 1e9
    predictor = LinkPredictor(steps=steps).fit(data)
    history, fitted = predictor.history.to_frame(), predictor.fitted
    return {
        "links": fitted.links.num_links,
        "nodes": data.num_nodes,
        "step, s": history.seconds.diff().median(),
        "preparation and first step, s": history.seconds[0],
        "GB before the fit": before,
        "estimated GB for the fit": memory.estimate(fitted.links, fitted.settings) / 1e9,
    }


def compare(sizes: list[int], steps: int) -> pd.DataFrame:
    runs = [in_new_process(measure, links, steps) for links in sizes]
    rows = [row | {"peak GB": peak} for row, peak in runs]
    table = pd.DataFrame(rows, index=["small", "large"]).T
    return table.assign(ratio=table.large / table.small)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--links", type=int, nargs=2, default=[3_000_000, 30_000_000])
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    # The sizes take turns, because the speed of a shared machine drifts.
    rounds = [compare(options.links, options.steps) for _ in range(options.rounds)]
    show("Generated graphs, medians of the rounds", pd.concat(rounds).groupby(level=0).median())
    show("The step in each round", pd.concat(rounds).loc[["step, s"]].reset_index(drop=True))
