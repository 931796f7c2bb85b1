"""The products of ``csr`` in torch's own operations, for a GPU.

A chunk of rows lists all of its multiplications, and sorts them by cell. So time follows the
multiplications and not the width, and no sum depends on the order in which threads arrive.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from pyg_jp.ops.keys import locate

#: Multiplications in one chunk, besides those of its first row. Each takes about 70 bytes.
CHUNK = 2**24


class _Matrix:
    def __init__(self, x: sp.csr_array, device: torch.device) -> None:
        self.ptr = torch.tensor(x.indptr, device=device).long()
        self.col = torch.tensor(x.indices, device=device)
        self.value = torch.tensor(x.data, device=device).float()
        self.height, self.width = x.shape

    def entries(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """For each entry of these rows, its row's place in ``rows`` and its own in the matrix."""
        first = self.ptr[rows]
        lengths = self.ptr[rows + 1] - first
        owner = torch.repeat_interleave(lengths)
        skipped = first - (lengths.cumsum(0) - lengths)
        return owner, torch.arange(len(owner), device=rows.device) + skipped[owner]

    def cells(self, rows: Tensor) -> Tensor:
        """The positions of the entries in the flattened matrix of these rows."""
        owner, entry = self.entries(rows)
        return owner * self.width + self.col[entry]


def strongest_products(
    a: sp.csr_array,
    b: sp.csr_array,
    count: int,
    hidden: sp.csr_array | None,
    work: np.ndarray,
    device: torch.device,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows' lengths, columns and values. ``work`` has each row's multiplications."""
    left, right = _Matrix(a, device), _Matrix(b, device)
    mask = None if hidden is None else _Matrix(hidden, device)
    found = []
    for rows in _chunks(work, device):
        cells, values = _product(left, right, rows)
        shown = values != 0
        if mask is not None:
            shown &= locate(mask.cells(rows).sort().values, cells) < 0
        cells, values = cells[shown], values[shown]
        row = cells // right.width
        order = values.argsort(descending=True, stable=True)
        order = order[row[order].int().argsort(stable=True)]
        ptr = torch.searchsorted(row, torch.arange(len(rows) + 1, device=device))
        rank = torch.arange(len(row), device=device) - ptr[row]
        best = order[rank < count]
        columns = (cells[best] % right.width).int()
        found.append((ptr.diff().clamp(max=count).cpu(), columns.cpu(), values[best].cpu()))
    lengths, columns, values = map(torch.cat, zip(*found, strict=True))
    return lengths.numpy(), columns.numpy(), values.numpy()


def products_at(
    a: sp.csr_array, b: sp.csr_array, columns: np.ndarray, work: np.ndarray, device: torch.device
) -> np.ndarray:
    left, right = _Matrix(a, device), _Matrix(b, device)
    out = np.empty(columns.shape, np.float32)
    for rows in _chunks(work + columns.shape[1], device):
        places = rows.cpu().numpy()
        asked = torch.from_numpy(columns[places]).to(device)
        cells = asked + right.width * torch.arange(len(rows), device=device)[:, None]
        cells.masked_fill_(asked < 0, -1)
        out[places] = _look_up(*_product(left, right, rows), cells).cpu().numpy()
    return out


def row_products(
    a: sp.csr_array, b: sp.csr_array, i: np.ndarray, j: np.ndarray, device: torch.device
) -> np.ndarray:
    left, right = _Matrix(a, device), _Matrix(b, device)
    shorter = np.diff(a.indptr)[i] <= np.diff(b.indptr)[j]
    out = np.empty(len(i), np.float32)
    out[shorter] = _dots(left, i[shorter], right, j[shorter])
    out[~shorter] = _dots(right, j[~shorter], left, i[~shorter])
    return out


def _dots(short: _Matrix, i: np.ndarray, long: _Matrix, j: np.ndarray) -> np.ndarray:
    device = short.ptr.device
    short_rows, long_rows = torch.from_numpy(i).to(device), torch.from_numpy(j).to(device)
    lengths = short.ptr.diff()[short_rows]
    cells = long.cells(torch.arange(long.height, device=device))
    sums = []
    for pairs in _chunks(lengths.cpu().numpy(), device):
        owner, entry = short.entries(short_rows[pairs])
        sought = long_rows[pairs][owner] * long.width + short.col[entry]
        terms = short.value[entry] * _look_up(cells, long.value, sought)
        sums.append(_sums(terms.double(), lengths[pairs]))
    return torch.cat(sums).cpu().numpy()


def _product(a: _Matrix, b: _Matrix, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The sorted cells of ``a[rows] @ b``, flattened, and their values."""
    row, entry = a.entries(rows)
    owner, other = b.entries(a.col[entry].long())
    terms = a.value[entry][owner] * b.value[other]
    cells, order = (row[owner] * b.width + b.col[other]).sort(stable=True)
    cells, lengths = cells.unique_consecutive(return_counts=True)
    return cells, _sums(terms[order], lengths)


def _sums(terms: Tensor, lengths: Tensor) -> Tensor:
    if len(terms) == 0:
        return terms.new_zeros(len(lengths))
    # As a column, each run gets one GPU thread. As a vector, it would get a block of them.
    return torch.segment_reduce(terms[:, None], "sum", lengths=lengths, unsafe=True)[:, 0]


def _look_up(cells: Tensor, values: Tensor, sought: Tensor) -> Tensor:
    """The value of each sought cell, or 0."""
    return torch.cat([values, values.new_zeros(1)])[locate(cells, sought)]


def _chunks(work: np.ndarray, device: torch.device) -> Iterator[Tensor]:
    cuts = np.flatnonzero(np.diff(work.cumsum() // CHUNK)) + 1
    for start, stop in pairwise([0, *cuts.tolist(), len(work)]):
        yield torch.arange(start, stop, device=device)
