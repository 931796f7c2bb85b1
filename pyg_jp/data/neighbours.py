"""The links of a few sources, found without reading all links."""

import torch
from torch import Tensor

from pyg_jp.data.links import Links


class Neighbours:
    """Each source's destinations. An undirected link is listed at both ends."""

    def __init__(self, links: Links) -> None:
        self.kind, self.width, index = links.kind, links.dst.size, links.index
        if self.kind == "undirected":
            index = torch.cat([index, index.flip(0)], 1)
            index = index[:, index[0].argsort()]
        self.dst = index[1]
        self.ptr = torch.searchsorted(index[0].contiguous(), torch.arange(links.src.size + 1))

    def sources(self, most: int | None, generator: torch.Generator) -> Tensor:
        """The sources that have links, in random order, or the first ``most`` of them."""
        linked = self.ptr.diff().nonzero().squeeze(1)
        return linked[torch.randperm(len(linked), generator=generator)[:most]]

    def of(self, sources: Tensor, own: bool = False, links: bool = True) -> Tensor:
        """``[2, M]``: positions in ``sources``, in order, and destinations.

        With ``own``, each source also lists itself, unless the graph is bipartite. Without
        ``links``, it lists nothing else.
        """
        start = self.ptr[sources]
        count = (self.ptr[sources + 1] - start) * links
        position = torch.repeat_interleave(count)
        entry = torch.arange(len(position)) + (start - count.cumsum(0) + count)[position]
        found = torch.stack([position, self.dst[entry]])
        if own and self.kind != "bipartite":
            found = torch.cat([found, torch.stack([torch.arange(len(sources)), sources])], 1)
            found = found[:, found[0].argsort()]
        return found
