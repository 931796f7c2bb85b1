"""What can be read from inside a step."""

import torch
from torch import Tensor

from pyg_jp.nn.kernel import Observer, Sign
from pyg_jp.ops.sparse import Matrix


class Recorder(Observer):
    """Reads one step: the means of K+ and K- over their stored entries, and five norms.

    ``norm`` is the Frobenius norm of X before the step, and ``norm_1`` to ``norm_4`` are those
    of Z, M, G and X'. The kernels are symmetrised, and K- is read before λ scales it. Dense
    blocks are not merged: a pair that a softmax scores from both its ends is two entries.
    """

    def __init__(self, x: Tensor) -> None:
        self.size = len(x)
        self.squares = {"norm": _square(x)}
        self.sparse: dict[Sign, list[tuple[Tensor, Tensor, Tensor]]] = {"+": [], "-": []}
        self.dense = {"+": x.new_zeros(2).double(), "-": x.new_zeros(2).double()}

    def substep(self, number: int, value: Tensor) -> None:
        self.squares[f"norm_{number}"] = _square(value)

    def entries(self, sign: Sign, row: Tensor, col: Tensor, value: Tensor) -> None:
        self.sparse["+" if sign == "+" else "-"].append((row.long(), col.long(), value))

    def block(self, sign: Sign, rows: Tensor, cols: Tensor, value: Tensor) -> None:
        self.dense[sign] += 2 * torch.stack([value.double().sum(), value.count_nonzero()])

    def means(self) -> dict[str, float]:
        return {"k_pos": self._mean("+"), "k_neg": self._mean("-")}

    def _mean(self, sign: Sign) -> float:
        total, count = self.dense[sign].tolist()
        if self.sparse[sign]:
            row, col, value = map(torch.cat, zip(*self.sparse[sign], strict=True))
            ends = torch.cat([row, col]), torch.cat([col, row])
            stored = Matrix.coalescing(*ends, value.double().repeat(2), self.size).value
            total, count = total + float(stored.sum()), count + len(stored)
        return total / count if count else float("nan")


def _square(value: Tensor) -> Tensor:
    return torch.linalg.vector_norm(value, dim=1).double().square().sum()
