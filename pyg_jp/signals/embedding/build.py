"""The model and the graph that a predictor's settings describe."""

import inspect

import torch
from torch import Tensor

from pyg_jp.data.links import Links
from pyg_jp.nn.graph import Graph
from pyg_jp.nn.method import Method
from pyg_jp.nn.model import JustPropagate
from pyg_jp.nn.score import AllReduce, Score, alone
from pyg_jp.scorers.factors import Factors
from pyg_jp.settings import Settings


def method_of(settings: Settings) -> Method:
    if settings.method == "auto":
        return Method(b1=settings.num_layers, norm=settings.norm)
    return Method.resolve(settings.method, settings.num_layers, settings.window)


def model_with(settings: Settings, parameters: dict[str, Tensor]) -> JustPropagate:
    """A model that holds these parameters. A bias that is not among them is 0."""
    model, size = model_of(settings, 0), len(parameters["embedding.weight"])
    model.num_nodes = model.embedding.num_embeddings = size
    for name, parameter in model.named_parameters():
        parameter.data = parameters.get(name, torch.zeros(size, dtype=parameter.dtype))
    return model


def model_of(
    settings: Settings, num_nodes: int, columns: range | None = None, all_reduce: AllReduce = alone
) -> JustPropagate:
    """A new model, or the part of it that holds some columns. It checks its own settings."""
    columns = columns or range(settings.embedding_dim)
    names = inspect.signature(JustPropagate).parameters
    keywords = {name: value for name, value in vars(settings).items() if name in names}
    keywords |= {
        "method": method_of(settings),
        "embedding_dim": len(columns),
        "negative_dims": len(range(columns.start, min(columns.stop, settings.negative_dims))),
        "bias": settings.bias and columns.start == 0,
    }
    return JustPropagate(num_nodes, all_reduce=all_reduce, **keywords).float().requires_grad_(False)


def graph_of(links: Links, settings: Settings, device: torch.device) -> Graph:
    weight = None
    if links.weight is not None:
        links = links.select(links.weight != 0)
        weight = links.confidences().to(device)
        weight = weight.where(weight > 0, weight * settings.dislike_weight)
    size = (links.src.size, links.dst.size)
    return Graph.from_links(links.index.to(device), size, links.kind, weight)


@torch.no_grad()
def factors_of(model: JustPropagate, graph: Graph) -> Factors:
    """The scores of the model as it stands."""

    def score_of(rows: slice) -> Score:
        return Score(model.signs, None if model.bias is None else model.bias[rows])

    z = model.get_embedding(graph)
    src, dst = slice(len(graph.sources)), slice(graph.destinations.start, None)
    return Factors(score_of(src).first(z[src]), score_of(dst).right(z[dst]), model.all_reduce)


def state_of(model: JustPropagate, graph: Graph) -> dict[str, Tensor]:
    """The parameters of a whole model, and the rows `src` and `dst` that they give."""
    factors = factors_of(model, graph)
    parameters = {name: value.detach() for name, value in model.named_parameters()}
    return parameters | {"src": factors.src, "dst": factors.dst}
