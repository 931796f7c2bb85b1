"""A weighted sum, plus a function of its terms and of others that only pairs have."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_jp.ops.best import best
from pyg_jp.ops.threads import in_threads
from pyg_jp.scorers.base import Newcomer, PairTerms, Scorer, Share
from pyg_jp.scorers.blend import Blend, Weighted
from pyg_jp.scorers.candidates import top_from_candidates
from pyg_jp.scorers.mask import Mask

#: Pairs whose terms a thread holds at once.
CHUNK = 2**15


class Bounds(NamedTuple):
    """The least and the most that the network may add, at each of some nodes or pairs."""

    least: Tensor
    most: Tensor


@dataclass(eq=False)
class Corrected(Scorer):
    """``blend + network(terms)``. The network reads the first `inputs` terms of the blend."""

    blend: Blend
    inputs: int
    pair_terms: list[PairTerms]
    network: Callable[[Tensor], Tensor]
    #: Of the sources and of the destinations. Both hold for a pair.
    bounds: tuple[Bounds, Bounds] | None = None

    def __post_init__(self) -> None:
        self.device = self.blend.device

    def plus(self, term: Weighted) -> "Corrected":
        return replace(self, blend=self.blend.plus(term))

    def pairs(self, src: Tensor, dst: Tensor) -> Tensor:
        def score(part: tuple[Tensor, Tensor]) -> Tensor:
            return self._of_pairs([term.scorer.pairs(*part) for term in self.blend.terms], *part)

        parts = list(zip(src.cpu().split(CHUNK), dst.cpu().split(CHUNK), strict=True))
        return torch.cat(list(in_threads(score, parts)))

    def rows(self, src: Tensor) -> Tensor:
        return self.at(src, torch.arange(self.blend.width).expand(len(src), -1))

    def at(self, src: Tensor, columns: Tensor) -> Tensor:
        width = columns.size(1)
        count = min(columns.numel() // CHUNK + 1, max(len(src), 1))

        def score(part: tuple[Tensor, Tensor]) -> Tensor:
            u, v = part
            summed = [term.scorer.at(u, v).flatten() for term in self.blend.terms]
            return self._of_pairs(summed, u.repeat_interleave(width), v.flatten())

        parts = list(zip(src.tensor_split(count), columns.tensor_split(count), strict=True))
        return torch.cat(list(in_threads(score, parts))).view(columns.shape)

    def top(self, src: Tensor, k: int, mask: Mask) -> tuple[Tensor, Tensor]:
        return top_from_candidates(self, src, k, mask)

    def exact_top(self, src: Tensor, k: int, mask: Mask) -> tuple[Tensor, Tensor]:
        return self._top(src, k, mask, 2 * k + 20)

    def candidates(self, src: Tensor, count: int, mask: Mask) -> Tensor:
        return self.blend.candidates(src, count, mask)

    def at_best(self, src: Tensor, columns: Tensor, wasted: Tensor, count: int) -> Tensor:
        """Only the columns with the highest sums pay for their pair terms and the network."""
        summed = torch.stack([term.scorer.at(src, columns).cpu() for term in self.blend.terms])
        sums = torch.tensordot(self._weights, summed, 1).masked_fill_(wasted, -torch.inf)
        place = best(sums, min(count, columns.size(1)))[1]
        summed = summed.gather(2, place.expand(len(summed), -1, -1)).flatten(1)
        pairs = src.repeat_interleave(place.size(1)), columns.gather(1, place).flatten()
        scores = self._of_pairs(list(summed), *pairs)
        return sums.fill_(-torch.inf).scatter_(1, place, scores.cpu().view_as(place))

    def row_for(self, newcomer: Newcomer) -> Tensor:
        summed = [term.scorer.row_for(newcomer) for term in self.blend.terms]
        described = [terms.row_for(newcomer) for terms in self.pair_terms]
        scores = self._score(summed, described, self.bounds[1] if self.bounds else None)
        correction = scores.cpu() - self._weights @ _stacked(summed)
        trust = min(terms.newcomer_trust for terms in self.pair_terms)
        return scores.sub_((correction - correction.mean()).to(self.device), alpha=1 - trust)

    def shares(self, src: int, dst: int) -> list[Share]:
        pair = torch.tensor([src]), torch.tensor([dst])
        correction = self.pairs(*pair) - self.blend.pairs(*pair)
        return [*self.blend.shares(src, dst), Share("correction", correction, signal="network")]

    def _top(self, src: Tensor, k: int, mask: Mask, depth: int) -> tuple[Tensor, Tensor]:
        """Scores the sum's best, and looks deeper for a list that those beyond may enter."""
        sums, columns = self.blend.exact_top(src, min(depth, mask.num_allowed), mask)
        scores = self.at(src, columns.clamp(min=0)).cpu().masked_fill_(columns < 0, -torch.inf)
        last = 3 * depth // 4
        # What the next destination would score with the corrections of the last quarter.
        reach = scores[:, last:] - sums[:, last:] + sums[:, -1:]
        reach += max(terms.slack for terms in self.pair_terms)
        scores, place = best(scores, min(k, columns.size(1)))
        columns = columns.gather(1, place).masked_fill_(scores == -torch.inf, -1)
        is_open = (place >= last).sum(1) > k // 40
        if k:
            is_open |= (reach > scores[:, -1:]).any(1)
        deeper = is_open.nonzero().squeeze(1)
        if len(deeper) and depth < mask.num_allowed:
            scores[deeper], columns[deeper] = self._top(src[deeper], k, mask[deeper], 4 * depth)
        return scores, columns

    def _of_pairs(self, summed: list[Tensor], src: Tensor, dst: Tensor) -> Tensor:
        described = [terms.pairs(src, dst) for terms in self.pair_terms]
        if self.bounds is None:
            return self._score(summed, described, None)
        of_src, of_dst = self.bounds
        least = of_src.least[src].maximum(of_dst.least[dst])
        most = of_src.most[src].minimum(of_dst.most[dst])
        return self._score(summed, described, Bounds(least, most))

    def _score(
        self, summed: list[Tensor], described: list[Tensor], bounds: Bounds | None
    ) -> Tensor:
        values = _stacked(summed)
        inputs = torch.cat([values[: self.inputs], *(terms.T for terms in described)])
        correction = self.network(inputs)
        if bounds is not None:
            correction = correction.clamp(*bounds)
        return (self._weights @ values + correction).to(self.device)

    @property
    def _weights(self) -> Tensor:
        return torch.tensor([term.weight for term in self.blend.terms], dtype=torch.float32)


def _stacked(terms: list[Tensor]) -> Tensor:
    return torch.stack([values.cpu().float() for values in terms])
