"""How two rows of Z make a score."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from pyg_jp.ops import dense, memory

#: Sums a tensor over the processes that each hold some columns of the embeddings.
AllReduce = Callable[[Tensor], Tensor]


def alone(part: Tensor) -> Tensor:
    """The ``AllReduce`` of a single process."""
    return part


@dataclass(frozen=True, eq=False)
class Score:
    """``z_u J z_v + b_u + b_v``, where J has ``signs`` on its diagonal. The paper has neither."""

    signs: Tensor | None = None
    bias: Tensor | None = None
    all_reduce: AllReduce = alone

    def factors(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Two matrices whose product ``left[u] @ right[v]`` is the score."""
        return self.first(z), self.right(z)

    def first(self, z: Tensor) -> Tensor:
        """The first factor: z, and then ``(b, 1)`` if there is a bias."""
        if self.bias is None:
            return z
        bias = self.bias[:, None]
        return torch.cat([z, bias, torch.ones_like(bias)], 1)

    def right(self, z: Tensor) -> Tensor:
        """The second factor: ``z J``, and then ``(1, b)`` if there is a bias."""
        if self.bias is None:
            return z if self.signs is None else z * self.signs
        width = z.size(1)
        if dense.is_compiled(z):
            right = memory.empty(len(z), width + 2, z.dtype)
        else:
            right = z.new_empty(len(z), width + 2)
        right[:, :width] = z
        right[:, width].fill_(1)
        right[:, width + 1] = self.bias
        if self.signs is not None:
            right[:, :width].mul_(self.signs)
        return right

    def left(self, right: Tensor) -> Tensor:
        """The first factor, from the second."""
        if self.bias is None:
            return self.right(right)  # J is its own inverse.
        z = right[:, :-2]
        if self.signs is not None:
            z = z * self.signs
        return torch.cat([z, right[:, -2:].flip(1)], 1)
