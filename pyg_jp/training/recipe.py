"""Every setting of a fit, as one frozen value."""

from dataclasses import dataclass, fields
from typing import Any

from pyg_jp.checks import check_choice, check_count, check_number
from pyg_jp.nn.graph import Graph
from pyg_jp.nn.method import Method, Norm
from pyg_jp.nn.model import JustPropagate


@dataclass(frozen=True)
class Recipe:
    """The fields are ``LinkPredictor``'s keywords. ``defaults.choose`` fits them to a graph."""

    method: str | Method = "auto"
    embedding_dim: int = 64
    num_layers: int = 3
    window: int = 5
    norm: Norm = "symmetric"
    negative_dims: int = 0
    bias: bool = False
    init_std: float = 0.1

    loss: str = "softmax"
    negatives: str = "uniform"
    missing: float = 0.0
    group_size: int = 1024
    neg_weight: float = 1.0
    dislike_weight: float = 1.0
    weight_decay: float = 0.06
    decay: str = "degree"
    bias_decay: float = 1.0

    optimizer: str = "adam"
    lr: float = 0.2
    max_steps: int = 60
    eval_every: int = 10
    patience: int = 5

    def __post_init__(self) -> None:
        check_choice("optimizer", self.optimizer, ("adam", "sgd"))
        check_choice("bias", self.bias, (False, True))
        check_count("embedding_dim", self.embedding_dim, least=1, most=2**16)
        check_count("num_layers", self.num_layers, most=1000)
        check_count("max_steps", self.max_steps)
        check_count("eval_every", self.eval_every, least=1)
        check_count("patience", self.patience, least=1)
        if self.method != "auto" and self.norm != "symmetric":
            raise ValueError("norm belongs to method='auto'; for another, pass Method(norm=...)")
        check_number("dislike_weight", self.dislike_weight)
        # At zero every gradient is zero, and nothing would ever be learned.
        check_number("init_std", self.init_std, least=1e-30)
        self.model(0)  # The model checks the rest.

    @property
    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def model(
        self, graph: Graph | int, seed: int = 0, columns: range | None = None
    ) -> JustPropagate:
        """A new model for a graph or a number of nodes, or the part that holds some columns."""
        columns = columns or range(self.embedding_dim)
        check_count("negative_dims", self.negative_dims, most=self.embedding_dim)
        auto = Method(b1=self.num_layers, norm=self.norm)
        model = JustPropagate(
            graph if isinstance(graph, int) else graph.num_nodes,
            len(columns),
            self.num_layers,
            method=auto if self.method == "auto" else self.method,
            window=self.window,
            negative_dims=len(range(columns.start, min(columns.stop, self.negative_dims))),
            bias=self.bias and columns.start == 0,
            init_std=self.init_std,
            loss=self.loss,
            negatives=self.negatives,
            missing=self.missing,
            group_size=self.group_size,
            neg_weight=self.neg_weight,
            weight_decay=self.weight_decay,
            decay=self.decay,
            bias_decay=self.bias_decay,
            lr=self.lr,
            seed=seed,
        )
        model.float().requires_grad_(False)
        return model if isinstance(graph, int) else model.to(graph.device)
