"""A fitted model: its links, its recipe and its parameters. All else follows from those."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from pyg_jp.data.links import Links
from pyg_jp.evaluation.scorers import Factors, Neighbours
from pyg_jp.nn.graph import Graph
from pyg_jp.nn.model import JustPropagate
from pyg_jp.training.recipe import Recipe

#: ``embedding.weight``, and ``bias`` if there is one.
Parameters = dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class Fitted:
    links: Links
    recipe: Recipe
    graph: Graph
    model: JustPropagate

    @staticmethod
    def of(links: Links, recipe: Recipe, graph: Graph, parameters: Parameters) -> "Fitted":
        model = recipe.model(graph)
        model.load_state_dict(model.state_dict() | parameters)
        return Fitted(links, recipe, graph, model)

    @property
    def parameters(self) -> Parameters:
        return {name: value.detach() for name, value in self.model.named_parameters()}

    @cached_property
    def factors(self) -> Factors:
        return factors_of(self.model, self.graph)

    @cached_property
    def known(self) -> Neighbours:
        return Neighbours(self.links)

    @cached_property
    def hops(self) -> Tensor:
        """H, in ``Z = alpha_0 X + Ã H``: what each node hands to its neighbours."""
        x, alpha = self.model.embedding.weight, self.model.layer_weights()
        if len(alpha) == 1:
            return torch.zeros_like(x)
        return self.model.conv.smooth(x, self.graph, alpha[1:])


def factors_of(model: JustPropagate, graph: Graph) -> Factors:
    left, right = model.factors(model.get_embedding(graph))
    return Factors(left[: len(graph.sources)], right[graph.destinations.start :], model.total)


def graph_of(links: Links, recipe: Recipe, device: torch.device) -> Graph:
    weight = None if links.weight is None else confidence(links.weight, recipe).to(device)
    size = (links.src.size, links.dst.size)
    return Graph.from_links(links.index.to(device), size, links.kind, weight)


def confidence(weight: Tensor, recipe: Recipe) -> Tensor:
    """Weights in any unit as confidences near 1, so that one decay suits all graphs.

    Any link counts, and the logarithm keeps a few huge play counts from drowning the rest.
    """
    size = weight.double().abs()
    size = 1 + (size / size.median()).log1p()
    size = (size / size.mean()).float()
    return size.where(weight > 0, -size * recipe.dislike_weight)
