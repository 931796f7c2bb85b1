"""Each kind of evidence for a link, as terms of the blend. Importing a file registers it."""

from pyg_jp.signals import embedding, features, heuristics, paths, popularity, recency

__all__ = ["embedding", "features", "heuristics", "paths", "popularity", "recency"]
