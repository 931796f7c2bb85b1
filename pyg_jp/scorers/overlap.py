"""Scores that count what two sparse rows have in common."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.ops.csr import padded_rows, products_at, row_products, strongest_products
from pyg_jp.ops.topk import CHUNK
from pyg_jp.scorers.base import Newcomer, Scorer, Share
from pyg_jp.scorers.mask import Mask
from pyg_jp.scorers.ranking import completed

Start = Callable[[Newcomer], sp.csr_array]

#: The sources whose rows tell how large an overlap usually is.
SAMPLE = 300


class Overlap(Scorer):
    """``log(1 + (left @ right)[u, v] / unit)``, or 0 where the product is negative.

    Args:
        start: Gives a newcomer's row of ``left``. Without it, a newcomer scores 0.
        by_link: Whether ``left`` begins with a column for each destination.
    """

    def __init__(
        self, left: sp.sparray, right: sp.sparray, start: Start | None = None, by_link: bool = True
    ) -> None:
        self.left = left.tocsr().astype(np.float32, copy=False)
        self.right = right.tocsr().astype(np.float32, copy=False)
        self.start, self.by_link = start, by_link
        self.unit = np.float32(1)
        #: Where the products of many rows are computed. Scores are in main memory all the same.
        self.products_on = self.device

    @staticmethod
    def symmetric(left: sp.csr_array, right: sp.csr_array, start: Start) -> "Overlap":
        """Of the product and its transpose, which counts from both ends of an undirected pair."""
        return Overlap(
            sp.hstack([left, right.T.tocsr()]), sp.vstack([right, left.T.tocsr()]), start
        )

    def mean_entry(self) -> float:
        """The usual size of the product's entries. In this unit, no weight depends on the scale."""
        some = np.random.default_rng(0).permutation(self.left.shape[0])[:SAMPLE]
        total = count = 0.0
        for rows in np.array_split(some, min(SAMPLE * self.right.shape[1] // CHUNK + 1, 10)):
            entries = self._products(self.left[rows]).data
            total += abs(entries).sum(dtype=float)
            count += len(entries)
        return float(total / count) if total else 1.0

    def in_units_of(self, unit: float) -> Self:
        self.unit = np.float32(unit)
        return self

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        return self._squashed(row_products(*self._sorted, src.numpy(), dst.numpy()) / self.unit)

    def rows(self, src: Tensor) -> Tensor:
        return torch.from_numpy(self._counts(self.left[src.numpy()]).toarray())

    def at(self, src: Tensor, columns: Tensor) -> Tensor:
        counts = products_at(self.left[src.numpy()], self.right, columns.numpy(), self._device(src))
        return self._squashed(counts / self.unit)

    def top(self, src: Tensor, k: int, mask: Mask) -> tuple[Tensor, Tensor]:
        if mask.allowed is not None or k == 0:
            return self.exact_top(src, k, mask)
        counts, columns = self._strongest(src, k, mask)
        scores, order = self._squashed(counts / self.unit).sort(descending=True, stable=True)
        columns = columns.gather(1, order).masked_fill_(scores == 0, -1)
        return completed(self, src, k, mask, (scores, columns))

    def candidates(self, src: Tensor, count: int, mask: Mask) -> Tensor:
        return self._strongest(src, count, mask)[1]

    def _strongest(self, src: Tensor, count: int, mask: Mask) -> tuple[np.ndarray, Tensor]:
        """Each source's largest products, in no order, and their columns or -1."""
        left = self.left[src.numpy()]
        best = strongest_products(left, self.right, count, mask.hidden, self._device(src))
        products, columns = padded_rows(best, count)
        return products, torch.from_numpy(columns)

    def row_for(self, newcomer: Newcomer) -> Tensor:
        if self.start is None:
            return torch.zeros(self.right.shape[1])
        left = self.start(newcomer)
        left.resize((1, self.right.shape[0]))
        return torch.from_numpy(self._counts(left).toarray()[0])

    def shares(self, src: int, dst: int) -> list[Share]:
        """The logarithm is shared among the links in proportion to what they add under it."""
        left, right = self._sorted
        common = left[[src]].multiply(right[[dst]]).tocsr()
        if not self.by_link or common.sum() <= 0:
            return super().shares(src, dst)
        score = self.pairs(torch.tensor([src]), torch.tensor([dst]))
        value, via = torch.tensor(common.data / common.sum()) * score, torch.tensor(common.indices)
        own = via < self.right.shape[1]
        others = [] if own.all() else [Share("links of dst", value[~own].sum())]
        return [Share("link", value[own], via[own].long()), *others]

    def add_rows(self, out: Tensor, src: Tensor, weight: float) -> None:
        # Few cells are filled, so scattering them beats adding a dense matrix.
        counts = self._counts(self.left[src.numpy()])
        starts = np.arange(len(src), dtype=np.int64) * out.stride(0)
        cells = torch.from_numpy(starts.repeat(np.diff(counts.indptr)))
        cells.add_(torch.from_numpy(counts.indices), alpha=out.stride(1))
        values = torch.from_numpy(counts.data).mul_(weight)
        out.as_strided((out.numel(),), (1,)).scatter_add_(0, cells.to(out.device), values.to(out))

    def _device(self, src: Tensor) -> torch.device:
        """A few rows are not worth copying the matrices."""
        return self.products_on if len(src) >= 1000 else self.device

    def _products(self, left: sp.csr_array) -> sp.csr_array:
        """``left @ right``, several times as fast as SciPy's."""
        return strongest_products(left, self.right, self.right.shape[1])

    def _counts(self, left: sp.csr_array) -> sp.csr_array:
        counts = self._products(left)
        counts.data /= self.unit
        self._squashed(counts.data)
        return counts

    @staticmethod
    def _squashed(counts: np.ndarray) -> Tensor:
        return torch.from_numpy(counts).clamp_(min=0).log1p_()

    @cached_property
    def _sorted(self) -> tuple[sp.csr_array, sp.csr_array]:
        left, right = self.left.copy(), self.right.T.tocsr()
        left.sum_duplicates()
        right.sum_duplicates()
        return left, right
