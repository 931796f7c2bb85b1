"""Time and peak memory of the default on generated graphs: how they grow, and at OGB's largest."""

import argparse

import pandas as pd
import psutil
import torch
from common import in_new_process, show, timed
from torch_geometric.data import Data, HeteroData

from pyg_jp import LinkPredictor
from pyg_jp.model import memory

#: The nodes and training links of ogbl-citation2.
CITATION2 = 2_927_963, 30_387_995


def drawn_links(links: int, side: int, powers: tuple[int, int]) -> torch.Tensor:
    """Distinct pairs. At an end with the power 3, degrees follow a power law of exponent 2.5."""
    generator = torch.Generator().manual_seed(0)

    def draw(power: int) -> torch.Tensor:
        chance = torch.rand(links * 11 // 10, generator=generator, dtype=torch.float64)
        # Shuffled, so that hubs do not lie conveniently together in memory.
        return torch.randperm(side, generator=generator)[chance.pow_(power).mul_(side).long()]

    keys = draw(powers[0]).mul_(side).add_(draw(powers[1])).unique()
    keys = keys[keys // side != keys % side]
    keys = keys[torch.randperm(len(keys), generator=generator)[:links]]
    return torch.stack([keys // side, keys % side])


def generate(links: int) -> HeteroData:
    """Users and items, with a node for every 15 links."""
    side = links // 30
    data = HeteroData(user={"num_nodes": side}, item={"num_nodes": side})
    data["user", "to", "item"].edge_index = drawn_links(links, side, (3, 3))
    return data


def lists(links: int) -> dict[str, float]:
    LinkPredictor().fit(generate(200_000)).recommend()  # Loads the kernels and the libraries.
    data = generate(links)
    fit, predictor = timed(lambda: LinkPredictor().fit(data))
    top, _ = timed(lambda: predictor.recommend(k=20))
    return {"links": links, "fit, s": fit, "top 20, s": top, "both, s": fit + top}


def citations(share: float) -> dict[str, float]:
    """A directed graph, in which papers cite about equally often, and some are cited far more."""
    nodes, links = (round(share * size) for size in CITATION2)
    data = Data(edge_index=drawn_links(links, nodes, (1, 3)), num_nodes=nodes)
    before = psutil.Process().memory_info().rss / 1e9
    seconds, predictor = timed(lambda: LinkPredictor(directed=True).fit(data))
    predictor.score(*data.edge_index[:, :100_000])
    estimate = memory.estimate(predictor.links, predictor.fitted.settings) / 1e9
    return {"links": links, "fit, s": seconds, "GB before": before, "estimated GB more": estimate}


def growth(sizes: list[int]) -> pd.DataFrame:
    runs = [in_new_process(lists, links) for links in sizes]
    table = pd.DataFrame([row | {"peak GB": peak} for row, peak in runs], ["small", "large"]).T
    return table.assign(ratio=table.large / table.small)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["growth", "citation2"])
    parser.add_argument("--share", type=float, default=1.0, help="of the full sizes")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.only != "citation2":
        # The sizes take turns, because the speed of a shared machine drifts.
        sizes = [round(options.share * size) for size in (10**6, 10**7)]
        rounds = pd.concat([growth(sizes) for _ in range(options.rounds)])
        show("Generated graphs, medians of the rounds", rounds.groupby(level=0).median())
    if options.only != "growth":
        row, peak = in_new_process(citations, options.share)
        show("A generated graph of ogbl-citation2's size", row | {"peak GB": peak})
