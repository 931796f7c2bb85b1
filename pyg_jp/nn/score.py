"""How two rows of Z make a score."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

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
        right = z if self.signs is None else z * self.signs
        if self.bias is None:
            return z, right
        bias = self.bias[:, None]
        ones = torch.ones_like(bias)
        return torch.cat([z, bias, ones], 1), torch.cat([right, ones, bias], 1)
