"""Terms that compare the features of a pair's two ends, before any smoothing."""

import numpy as np
import torch
from torch import Tensor

from pyg_jp.ops.csr import row_products
from pyg_jp.ops.pairs import gathered
from pyg_jp.scorers.base import Newcomer, PairTerms
from pyg_jp.signals.vectors import Vectors, normalize


class Distances(PairTerms):
    """The cosine of each kind of vector, and the distance in each of a few `coordinates`."""

    def __init__(self, vectors: dict[str, Vectors], coordinates: np.ndarray) -> None:
        self.vectors, self.coordinates = vectors, torch.tensor(coordinates, dtype=torch.float32)
        names = [f"cosine of {name}" for name in vectors]
        names += [f"distance in column {column}" for column in range(coordinates.shape[1])]
        self.names = (*names, "distance") if coordinates.size else tuple(names)

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        cosines = []
        for rows in self.vectors.values():
            if isinstance(rows, np.ndarray):
                dense = torch.from_numpy(rows)
                cosines.append(gathered(dense, dense, src, dst))
            else:
                cosines.append(torch.from_numpy(row_products(rows, rows, src.numpy(), dst.numpy())))
        return self._joined(cosines, self.coordinates[src] - self.coordinates[dst])

    def row_for(self, newcomer: Newcomer) -> Tensor:
        """It stands in the middle of its links."""
        known = newcomer.dst.numpy()
        cosines = []
        for rows in self.vectors.values():
            cosines.append(torch.from_numpy(rows @ normalize(rows[known].sum(0)[None])[0]))
        middle = self.coordinates[known].mean(0).nan_to_num()
        return self._joined(cosines, middle - self.coordinates)

    def _joined(self, cosines: list[Tensor], differences: Tensor) -> Tensor:
        columns = [torch.stack(cosines, dim=1).float()]
        if differences.size(1):
            distances = torch.cat([differences.abs(), differences.norm(dim=1, keepdim=True)], dim=1)
            columns.append(distances.add_(1e-4).log_())
        return torch.cat(columns, dim=1)
