"""Each kind of evidence for a link, as terms of the blend. Importing a file registers it."""

from pyg_jp.signals import features, heuristics, paths, popularity, recency
from pyg_jp.signals.embedding import estimator as embedding

__all__ = ["embedding", "features", "heuristics", "paths", "popularity", "recency"]
