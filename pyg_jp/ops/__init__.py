"""The fast primitives: a sparse product, the scores of pairs, and top-k."""

from pyg_jp.ops import forks

forks.make_safe()
