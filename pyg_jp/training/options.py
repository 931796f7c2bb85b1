"""What the user gave to ``LinkPredictor``'s constructor."""

import difflib
from dataclasses import dataclass, fields
from typing import Any

import torch

from pyg_jp.checks import check_choice, check_count
from pyg_jp.training.defaults import choose
from pyg_jp.training.recipe import Recipe


@dataclass(frozen=True)
class Options:
    #: The fields of the recipe that the user set. Tuning leaves them alone.
    given: dict[str, Any]
    steps: int | None
    seed: int
    directed: bool
    edge_type: tuple[str, str, str] | None

    def __post_init__(self) -> None:
        known = [field.name for field in fields(Recipe)]
        for name in self.given.keys() - set(known):
            guess = "".join(
                f" Did you mean {n}?" for n in difflib.get_close_matches(name, known, 1)
            )
            raise TypeError(f"Unknown setting {name!r}.{guess} The settings: {', '.join(known)}")
        check_count("steps", self.steps or 0)
        check_count("seed", self.seed, most=2**63 - 1)
        object.__setattr__(self, "seed", int(self.seed))  # torch refuses NumPy's integers.
        check_choice("directed", self.directed, (False, True))
        choose(None, self.given)  # Refuses bad values now, not after the data has been read.


def checked_device(device: str | torch.device | None) -> torch.device:
    try:
        device = torch.device(device or "cpu")
    except RuntimeError:
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}") from None
    check_choice("device", device.type, ("cpu", "cuda"))
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"torch finds no GPU {str(device)!r}; use device='cpu'")
    return device
