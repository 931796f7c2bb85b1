"""The product of a matrix with embeddings that do not fit in a processor's cache.

A plain product fetches a row of x from memory for nearly every entry. But hubs hold much of a
graph, and their entries can be grouped so that each group reads few rows of x::

                   hub columns    other columns
    hub rows     |             | band | band | band |
                 |    first    |--------------------|
    other rows   |             |        last        |

Only the last tile still waits for memory.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.index import index2ptr

from pyg_jp.nn.sparse import Into, Matrix, Pattern

#: Numbers of x that one tile reads. 12 MB stay in cache beside what streams past them.
CACHED = 3 * 2**20
#: Tiles cost one more pass over the rows and the columns. Below this many entries taken from the
#: last tile for each, or this many bands, they gained nothing.
WORTH = 3


class Tiles(NamedTuple):
    """Some rows of a pattern, as one CSR that lists the first tile, the last, then the bands."""

    ptr: Tensor
    col: Tensor
    #: The hub rows, counted within these rows, and the hub columns. None if left as one tile.
    hubs: tuple[Tensor, Tensor] | None = None

    def product(self, value: Tensor, x: Tensor, into: Into) -> None:
        out, ptr, col = into.out, self.ptr, self.col
        if self.hubs is None:
            into.product(ptr, col, value, x)
            return
        (hub_rows, hub_cols), height, one = self.hubs, len(out), x.new_ones(())
        into.product(ptr, col, value, x.index_select(0, hub_cols))
        Into(out, out, one, into.gain).product(ptr[height:], col, value, x)
        sums = out.index_select(0, hub_rows)
        for start in range(2 * height, len(ptr) - 1, len(sums)):
            Into(sums, sums, one, into.gain).product(ptr[start:], col, value, x)
        out.index_copy_(0, hub_rows, sums)


@dataclass(frozen=True, eq=False)
class Tiled(Matrix):
    """A matrix with a second copy of its entries, in tiles."""

    parts: dict[range, tuple[Tiles, Tensor]]

    def rows_times(self, rows: range, x: Tensor, into: Into | None) -> Tensor:
        if into is None:
            return super().rows_times(rows, x, None)
        tiles, value = self.parts[rows]
        tiles.product(value, x, into)
        return into.out

    def product(self, x: Tensor, into: Into) -> Tensor:
        for rows in self.parts:
            span = slice(rows.start, rows.stop)
            base = None if into.base is None else into.base[span]
            self.rows_times(rows, x, into._replace(out=into.out[span], base=base))
        return into.out


def tile(
    matrices: Iterable[Matrix], sides: list[tuple[range, range]], width: int
) -> dict[Matrix, Tiled]:
    """Tiles matrices of one pattern for an x of this width, or none if that would not pay.

    Args:
        sides: The rows and the columns of each block that has entries.
    """
    tiled = {matrix: Tiled(matrix.pattern, matrix.value, {}) for matrix in matrices}
    pattern, worthwhile = next(iter(tiled)).pattern, False
    for rows, cols in sides:
        tiles, order = _cut(pattern, rows, cols, CACHED // width)
        worthwhile |= tiles.hubs is not None
        for matrix in tiled.values():
            matrix.parts[rows] = tiles, matrix.value[order]
    return tiled if worthwhile else {}


def _cut(pattern: Pattern, rows: range, cols: range, band: int) -> tuple[Tiles, Tensor | slice]:
    """The tiles of one block, and where their entries lie in the pattern."""
    ptr, entries = pattern.span(rows)
    whole = Tiles(ptr, pattern.col[entries]), entries
    if len(cols) < WORTH * band:
        return whole
    row, col = pattern.row[entries] - rows.start, pattern.col[entries]
    hub_rows, row_place = _hubs(ptr.diff(), band)
    # Each edge has its reverse, so a column has as many entries as that row.
    hub_cols, col_place = _hubs(pattern.span(cols)[0].diff(), band)
    row_place, col_place = row_place[row], col_place[col - cols.start]
    first, banded = col_place >= 0, row_place >= 0
    if (first | banded).count_nonzero() < WORTH * (len(rows) + len(cols)):
        return whole

    row_place += (col - cols.start) // band * len(hub_rows) + 2 * len(rows)
    row = row.where(first, row_place.where(banded, row + len(rows)))
    col = col_place.where(first, col)
    del row_place, col_place, first, banded
    row, order = row.sort(stable=True)
    height = 2 * len(rows) + -(-len(cols) // band) * len(hub_rows)
    tiles = Tiles(index2ptr(row, height), col[order], (hub_rows, hub_cols + cols.start))
    return tiles, order.add_(entries.start)


def _hubs(counts: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """The nodes with the most entries, and each node's place among them, or -1."""
    hubs = counts.topk(min(most, len(counts))).indices.sort().values
    places = torch.arange(len(hubs), dtype=counts.dtype)
    return hubs, torch.full_like(counts, -1).index_copy_(0, hubs, places)
