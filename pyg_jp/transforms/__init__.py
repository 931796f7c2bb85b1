"""PyG transforms that prepare a graph for link prediction."""

from pyg_jp.transforms.link_split import LinkSplit
from pyg_jp.transforms.pair_features import AddPairFeatures

__all__ = ["AddPairFeatures", "LinkSplit"]
