"""Which destinations the lists of some sources may hold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.ops.csr import products_at
from pyg_jp.ops.rows import row_numbers
from pyg_jp.ops.topk import top_k


@dataclass(frozen=True, eq=False)
class Mask:
    #: Has a row for each source, with an entry for each destination that is hidden from it.
    hidden: sp.csr_array
    #: A mask of the destinations that any source may get, or None for all.
    allowed: Tensor | None = None
    #: Like `hidden`, with the only destinations that each source may get. `search` alone reads it.
    own: sp.csr_array | None = None

    @staticmethod
    def of(hidden: Tensor, shape: tuple[int, int], allowed: Tensor | None = None) -> "Mask":
        """From `[2, M]` positions among the sources, in order, and destinations."""
        position, dst = hidden.numpy()
        starts = np.searchsorted(position, np.arange(shape[0] + 1))
        return Mask(sp.csr_array((np.ones(len(dst), np.float32), dst, starts), shape), allowed)

    @staticmethod
    def of_rows(columns: Tensor, width: int) -> "Mask":
        """From each source's own row of hidden destinations, in which -1 is none."""
        position, place = (columns >= 0).nonzero().T
        return Mask.of(torch.stack([position, columns[position, place]]), (len(columns), width))

    @property
    def width(self) -> int:
        return self.hidden.shape[1]

    @property
    def num_allowed(self) -> int:
        return self.width if self.allowed is None else int(self.allowed.sum())

    def __getitem__(self, positions: Tensor | slice) -> "Mask":
        """For some of the sources."""
        rows = positions.numpy() if isinstance(positions, Tensor) else positions
        return Mask(self.hidden[rows], self.allowed)

    def rules_out(self, columns: Tensor) -> Tensor:
        """A mask of the cells of each source's row of destinations that are ruled out, or -1."""
        identity = sp.eye_array(self.width, dtype=np.float32, format="csr")
        out = torch.from_numpy(products_at(self.hidden, identity, columns.numpy()) != 0)
        if self.allowed is not None:
            out |= ~self.allowed[columns]
        return out | (columns < 0)

    def permits(self, position: Tensor, dst: Tensor) -> Tensor:
        """A mask of the pairs that a list may hold."""
        keys = position.numpy() * self.width + dst.numpy()

        def is_in(cells: sp.csr_array) -> np.ndarray:
            return np.isin(keys, row_numbers(cells).astype(np.int64) * self.width + cells.indices)

        permitted = (
            ~is_in(self.hidden) if self.own is None else is_in(self.own) > is_in(self.hidden)
        )
        return torch.from_numpy(permitted) & (self.allowed is None or self.allowed[dst])

    def top_k(self, rows: Callable[[Tensor], Tensor], src: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The best of each source's scores for all destinations, which `rows` gives."""
        hidden = torch.from_numpy(np.stack([row_numbers(self.hidden), self.hidden.indices])).long()
        allowed = self.allowed
        if allowed is None:
            return top_k(rows, src, self.width, k, hidden)

        def filtered(chunk: Tensor) -> Tensor:
            scores = rows(chunk)
            return scores.masked_fill_(~allowed.to(scores.device), -torch.inf)

        return top_k(filtered, src, self.width, min(k, self.num_allowed), hidden)
