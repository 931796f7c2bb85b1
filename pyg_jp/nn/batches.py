"""A batch of PyG's `LinkNeighborLoader`, in the model's own numbering of the nodes."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import to_undirected


class LinkBatch(NamedTuple):
    #: The sampled edges, in both directions.
    edge_index: Tensor
    positives: Tensor
    negatives: Tensor | None

    @staticmethod
    def of(batch: Data | HeteroData, num_src: int | None) -> "LinkBatch":
        """In a HeteroData, only the labelled relation and its reverse count."""
        store = src = dst = batch
        edges = []
        if isinstance(batch, HeteroData):
            keys = [
                key
                for key, one in batch.edge_items()
                if {"edge_label_index", "input_id"} & set(one)
            ]
            if len(keys) != 1:
                raise ValueError(
                    "the batch must have one labelled relation, as LinkNeighborLoader's do"
                )
            first, name, last = keys[0]
            store, src, dst = batch[keys[0]], batch[first], batch[last]
            if first != last and num_src is None:
                raise ValueError("a batch with two node types needs JustPropagate(num_src=...)")
            reverse = last, f"rev_{name}", first
            edges += [batch[reverse].edge_index.flip(0)] if reverse in batch.edge_types else []
        if "n_id" not in src or not ("edge_label_index" in store or "src_index" in src):
            raise ValueError("pass a batch of LinkNeighborLoader, or else data.edge_index")
        offset = 0 if src is dst else num_src

        def translated(rows: Tensor, columns: Tensor) -> Tensor:
            return torch.stack([src.n_id[rows], dst.n_id[columns] + offset])

        edge_index = to_undirected(translated(*torch.cat([store.edge_index, *edges], dim=1)))
        if "src_index" in src:  # Triplets, which may have several negatives for each link.
            others = dst.dst_neg_index.view(len(src.src_index), -1)
            rows = src.src_index.repeat_interleave(others.size(1))
            positives = translated(rows, dst.dst_pos_index.repeat_interleave(others.size(1)))
            return LinkBatch(edge_index, positives, translated(rows, others.flatten()))
        pairs = translated(*store.edge_label_index)
        if "edge_label" not in store or store.edge_label.all():
            return LinkBatch(edge_index, pairs, None)
        return LinkBatch(
            edge_index, pairs[:, store.edge_label != 0], pairs[:, store.edge_label == 0]
        )
