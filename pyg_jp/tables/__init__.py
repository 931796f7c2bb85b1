"""From a user's table of links to a PyG graph."""

from pyg_jp.tables.edges import read_edges

__all__ = ["read_edges"]
