"""OGB's link prediction benchmarks, scored by OGB's own evaluator."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_jp.data.events import Events, Kind
from pyg_jp.data.links import Links
from pyg_jp.data.nodes import Nodes
from pyg_jp.data.pyg.relation import Relation
from pyg_jp.datasets import ogb_facts
from pyg_jp.datasets.ogb_loader import NAMES as NAMES
from pyg_jp.datasets.ogb_loader import Folder, checked_name, import_ogb
from pyg_jp.model import memory
from pyg_jp.model.defaults import choose
from pyg_jp.ops.sharding import Shards
from pyg_jp.predictor import LinkPredictor

PairScores = Callable[..., Tensor]


class OGBLinks:
    """One of OGB's link prediction data sets, already unpacked under `root`.

    Nothing is downloaded, written or deleted. `download_ogb` gets a data set that is missing.

    Args:
        name: One of `NAMES`. The prefix `ogbl-` may be left out.
        root: The folder that holds `ogbl_ddi` and its like.
        settings: The keywords of the `LinkPredictor` that you will fit. If they are given, a fit
            that would not find its memory is refused before the links are read.

    Attributes:
        directed: Whether links have a direction, as citation2's and facts do.
        has_facts: Whether it is a knowledge graph. Its relations are named by their numbers.
        metric: What `evaluate` returns: `"hits@K"`, `"mrr"` or `"rocauc"`.
    """

    def __init__(
        self, name: str, root: str | os.PathLike[str], settings: dict[str, Any] | None = None
    ) -> None:
        self.name = checked_name(name)
        self.has_facts = self.name in ("ogbl-biokg", "ogbl-wikikg2")
        self.directed = self.has_facts or self.name == "ogbl-citation2"
        self._kind: Kind = "directed" if self.directed else "undirected"
        self._folder = folder = Folder(self.name, Path(root).expanduser())
        self.num_nodes = folder.num_nodes
        if settings is not None and not self.has_facts:
            self._check_fit(folder.num_links, LinkPredictor(**settings))
        self._splits = folder.splits()
        self._evaluator = import_ogb().Evaluator(self.name)
        self.metric: str = self._evaluator.eval_metric

    def _check_fit(self, num_links: int, predictor: LinkPredictor) -> None:
        nodes = Nodes("node", self.num_nodes)
        outline = Links(self._kind, nodes, nodes, torch.empty(2, num_links, device="meta"))
        # These are the defaults for one kind of node that bear on memory.
        plain = (
            {"loss": "logistic", "negatives": "groups"} if "method" not in predictor.given else {}
        )
        shards = Shards.join(predictor.device, predictor.distributed)
        memory.check(outline, choose(None, plain | predictor.given), shards)

    def train(self, with_validation: bool = False, features: bool = False) -> Data | HeteroData:
        """The training links, symmetric unless directed. collab's weights are summed over years.

        Only on collab do OGB's rules allow `with_validation`, once the settings are fixed. With
        `features`, the graph has the nodes' `x`, and collab lists each year's links with `time`.
        """
        if with_validation and self.name != "ogbl-collab":
            raise ValueError(
                f"OGB's rules allow training on validation links only on ogbl-collab, not on "
                f"{self.name}. Leave `with_validation` off."
            )
        if self.has_facts:
            return ogb_facts.graph_of(self._splits["train"], self._folder.sizes)
        parts = [self._splits[key] for key in ("train", "valid")[: 1 + with_validation]]
        edges = {"edge_index": torch.cat([_positives(part) for part in parts], dim=1)}
        if "weight" in parts[0]:
            edges["edge_weight"] = torch.cat([part["weight"] for part in parts])
        if features and "year" in parts[0]:
            edges["edge_time"] = torch.cat([part["year"] for part in parts])
        nodes = Nodes("node", self.num_nodes)
        events = Events(self._kind, nodes, nodes, *Relation(edges, nodes, nodes).edges())
        data = (Links.of(events) if events.time is None else events).to_data()
        data.x = self._folder.features() if features else None
        return data

    def val(self) -> Data | HeteroData:
        """The validation links that are new, with OGB's negatives, as `val` for a fit."""
        part = self._splits["valid"]
        if self.has_facts:
            return ogb_facts.graph_of(part, self._folder.sizes)
        nodes = Nodes("node", self.num_nodes)
        known = Links.merged(self._kind, nodes, nodes, _positives(self._splits["train"]))
        links = _positives(part)
        links = links[:, ~known.contains(links)]
        pairs = torch.cat([links, part["edge_neg"].T], dim=1) if "edge_neg" in part else links
        label = (torch.arange(pairs.size(1)) < links.size(1)).float()
        edges = {"edge_index": links[:, :0], "edge_label_index": pairs, "edge_label": label}
        return Data(**edges, num_nodes=self.num_nodes, split_role="val")

    @torch.no_grad()
    def evaluate(
        self, score: PairScores, split: Literal["valid", "test"], *, chunk_size: int = 2**16
    ) -> float:
        """The data set's metric for `score(src, dst)`, which gives one number per pair.

        `score` gets two 1-D tensors of node indices, at most `chunk_size` long. For facts it also
        gets `relation` and `inverse`, as `LinkPredictor.score` takes them.
        """
        if split not in ("valid", "test"):
            raise ValueError(f'`split` must be "valid" or "test", got {split!r}.')
        if chunk_size < 1:
            raise ValueError(f"`chunk_size` must be at least 1, got {chunk_size}.")
        part = self._splits[split]
        if self.has_facts:
            rankings = ogb_facts.rankings(part, partial(_checked, score), chunk_size)
            return float(torch.cat([self._eval(*one)["mrr_list"] for one in rankings]).mean())

        def scores(src: Tensor, dst: Tensor) -> Tensor:
            chunks = zip(src.split(chunk_size), dst.split(chunk_size), strict=True)
            return torch.cat([_checked(score, *chunk) for chunk in chunks])

        src, dst = _positives(part)
        positive = scores(src, dst)
        if self.metric != "mrr":
            # OGB's Hits@K would read 1.0.
            if len(part["edge_neg"]) < (needed := getattr(self._evaluator, "K", 1)):
                raise ValueError(
                    f"{self.metric} needs at least {needed} negatives, but the {split} split has "
                    f"{len(part['edge_neg'])}. Use the complete data set."
                )
            return float(self._eval(positive, scores(*part["edge_neg"].T))[self.metric])

        # Ranking a few links at a time avoids holding citation2's 87 million scores.
        targets = part["target_node_neg"]
        width = targets.size(1)
        ranks = []
        for rows in torch.arange(len(src)).split(max(1, chunk_size // width)):
            negative = scores(src[rows].repeat_interleave(width), targets[rows].flatten())
            ranks.append(self._eval(positive[rows], negative.view(-1, width))["mrr_list"])
        return float(torch.cat(ranks).mean())

    def _eval(self, positive: Tensor, negative: Tensor) -> dict:
        return self._evaluator.eval({"y_pred_pos": positive, "y_pred_neg": negative})

    def __repr__(self) -> str:
        return f"OGBLinks({self.name!r})"


def _positives(part: dict[str, Tensor]) -> Tensor:
    if "edge" in part:
        return part["edge"].T
    return torch.stack([part["source_node"], part["target_node"]])


def _checked(score: PairScores, src: Tensor, dst: Tensor, **fact: Any) -> Tensor:
    values = torch.as_tensor(score(src.contiguous(), dst.contiguous(), **fact)).cpu().double()
    if values.shape not in ((len(src),), (len(src), 1)):
        raise ValueError(
            f"`score` must return one number for each of {len(src)} pairs, "
            f"got shape {list(values.shape)}."
        )
    # OGB's MRR would read 1.0.
    if not values.isfinite().all():
        raise ValueError(
            "Some scores are NaN or infinite. If training diverged, lower the learning rate."
        )
    return values.flatten()
