"""The constants that tell the paper's methods apart."""

from dataclasses import dataclass
from typing import Literal

from pyg_jp.ops.checks import check_choice, check_count, check_number

Norm = Literal["symmetric", "row", "none"]
PRESETS = ("mf", "line", "deepwalk", "lightgcn")


@dataclass(frozen=True)
class Method:
    """One row of the paper's Table 2. With ``P(a, b)`` the mean of ``Ãⁱ`` for ``i = a..b``::

        Z  = P(a1, b1) X
        W+ = c3 P(a2, b2) + (1 - c3) A
        W- = c3 B̃ + (1 - c3) B

    ``norm`` makes Ã from A, and ``neg_norm`` makes B̃ from B.
    """

    c3: float = 0.0
    a1: int = 0
    b1: int = 0
    a2: int = 0
    b2: int = 0
    norm: Norm = "symmetric"
    neg_norm: Norm = "row"

    def __post_init__(self) -> None:
        check_number("c3", self.c3, most=1)
        check_count("a1", self.a1)
        check_count("b1", self.b1, least=self.a1)
        check_count("a2", self.a2)
        check_count("b2", self.b2, least=self.a2)
        check_choice("norm", self.norm, ("symmetric", "row", "none"))
        check_choice("neg_norm", self.neg_norm, ("symmetric", "row", "none"))

    @staticmethod
    def resolve(method: "str | Method", num_layers: int = 3, window: int = 5) -> "Method":
        """The preset of that name. A ``Method`` is returned as it is."""
        check_count("num_layers", num_layers)
        check_count("window", window, least=1)
        if isinstance(method, Method):
            return method
        check_choice("method", method, PRESETS)
        return {
            "mf": Method(),
            "line": Method(c3=1, a2=1, b2=1, norm="row"),
            "deepwalk": Method(c3=1, a2=1, b2=window, norm="row"),
            "lightgcn": Method(b1=num_layers),
        }[method]

    @property
    def alpha(self) -> list[float]:
        """The weight of each power of Ã in ``P(a1, b1)``."""
        count = self.b1 - self.a1 + 1
        return [0.0] * self.a1 + [1 / count] * count
