"""Fits the weights of a blend's terms on held-out links."""

import math

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit, logsumexp
from torch import Tensor

from pyg_jp.data.labels import HeldOut
from pyg_jp.data.neighbours import Neighbours
from pyg_jp.data.sampling import count_non_links, sample_non_links
from pyg_jp.ops.threads import in_threads
from pyg_jp.ops.topk import best
from pyg_jp.scorers.base import Scorer
from pyg_jp.signals.base import Term

#: A source's rivals are each term's best, and a sample that stands for the rest.
TOP, RANDOM = 30, 60
#: The most links, and the most non-links, that the loss reads.
PAIRS = 10_000
#: The priors pull with a strength of (TRUST / held-out links)².
TRUST = 10
#: After a first round, a link counts by this power of its chance. One that no weights could
#: bring near the top then has little say, which gains up to 8% of recall.
FOCUS, ROUNDS = 0.5, 4
#: A doubtful term must gain this many nats, if there are over so many links to judge it.
PROOF, JUDGES = 4.0, 30
#: A source's links share its rivals, so they prove no more than this many independent ones.
INDEPENDENT = 5
#: Scores of one term that are held at once.
CHUNK = 2**21


class Weighing:
    """The values of the terms at held-out links, at their rivals, and at random non-links.

    The ``new`` destinations are no rivals. None of their links can be held out, so the weights
    would learn to bury them.
    """

    def __init__(
        self, terms: list[Term], held: HeldOut, sources: Tensor, new: Tensor, seed: int
    ) -> None:
        self.terms, self.generator = terms, torch.Generator().manual_seed(seed)
        self.scorers: list[Scorer] = [term.build() for term in terms]
        self.every = held.known.unweighted().union(held.links.unweighted())
        self.sources, self.new, self.dislikes = sources, new, held.links.dislikes()
        slot, dst = Neighbours(held.links.likes()).of(sources)
        some = torch.randperm(len(slot), generator=self.generator)[:PAIRS]
        self.slot = slot[some].numpy()
        # Each source counts once, as in recall.
        self.share = 1 / slot.bincount().numpy()[self.slot]
        self.links = self._at(torch.stack([sources[slot[some]], dst[some]]))
        count = min(PAIRS, count_non_links(self.every))
        self.non_links = self._at(sample_non_links(self.every, count, self.generator))

    def weights(self) -> np.ndarray:
        """The minimum of a loss in three parts, which is convex in each round.

        A softmax puts each link above its source's rivals. A logistic loss puts it above any
        non-link or dislike, so that scores compare across sources. The priors hold what the
        links leave open.
        """
        prior = np.array([term.prior for term in self.terms])
        if len(self.links) == 0 or len(self.non_links) == 0:
            return prior
        rivals, log_counts = self._rivals()
        pull = (TRUST / len(self.links)) ** 2
        others = self.non_links, self._at(self.dislikes.index[:, :PAIRS])
        margins = [self._draw(self.links) - self._draw(values) for values in others if len(values)]

        def gaps(w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """How far each link is below its rivals' total, and the slope of that."""
            scores = rivals @ w.astype(np.float32) + log_counts
            total = logsumexp(scores, axis=1)
            mean = (np.exp(scores - total[:, None])[:, None] @ rivals)[:, 0]
            return total[self.slot] - self.links @ w, mean[self.slot] - self.links

        def loss(w: np.ndarray, share: np.ndarray) -> tuple[float, np.ndarray]:
            gap, rise = gaps(w)
            value = share @ np.logaddexp(0, gap) + pull * np.square(w - prior).sum()
            slope = (share * expit(gap)) @ rise + 2 * pull * (w - prior)
            for margin in margins:
                value += np.logaddexp(0, -margin @ w).mean()
                slope -= expit(-margin @ w) @ margin / len(margin)
            return value, slope

        def solved(w: np.ndarray, share: np.ndarray, dropped: set[int]) -> np.ndarray:
            bounds = [(0, 0) if n in dropped else (t.least, None) for n, t in enumerate(self.terms)]
            options = {"maxiter": 50, "ftol": 1e-6}
            return minimize(loss, w, share, jac=True, bounds=bounds, options=options).x

        share, dropped = self.share / self.share.sum(), set[int]()
        w, count = solved(prior, share, dropped), 1 / np.square(share).sum()
        for n in [n for n, term in enumerate(self.terms) if term.doubtful and count > JUDGES]:
            without = solved(w, share, dropped | {n})
            gain = loss(without, share)[0] - loss(w, share)[0]
            # The term's worth in nats, over as many links as are independent.
            if gain * min(count, INDEPENDENT * len(self.sources)) < PROOF:
                w, dropped = without, dropped | {n}
        for _ in range(ROUNDS - 1):
            share = self.share * np.exp(-FOCUS * np.logaddexp(0, gaps(w)[0]))
            w = solved(w, share / share.sum(), dropped)
        return w

    def _at(self, pairs: Tensor) -> np.ndarray:
        values = [scorer.pairs(*pairs).cpu().double() for scorer in self.scorers]
        return torch.stack(values, dim=1).numpy()

    def _draw(self, values: np.ndarray) -> np.ndarray:
        return values[torch.randint(len(values), (2 * PAIRS,), generator=self.generator).numpy()]

    def _rivals(self) -> tuple[np.ndarray, np.ndarray]:
        """Values by source, rival and term, and the log of the non-links that each stands for."""
        known, width = Neighbours(self.every), self.every.dst.size
        drawn = torch.randint(width, (len(self.sources), RANDOM), generator=self.generator)

        def of(part: Tensor) -> tuple[Tensor, Tensor]:
            src = self.sources[part]
            rows = [scorer.rows(src).cpu().float().contiguous() for scorer in self.scorers]
            # Adding minus infinity rules a destination out, and is faster than a mask.
            out = torch.where(self.new, -torch.inf, 0.0).float().repeat(len(src), 1)
            out[tuple(known.of(src, own=True))] = -torch.inf
            columns, counts = [], []
            for term, row in zip(self.terms, rows, strict=True):
                if term.ranks:
                    columns.append(best(row + out, min(TOP, width))[1])
                    counts.append(out.gather(1, columns[-1]))
                    out.scatter_(1, columns[-1], -torch.inf)
            counts.append(out.gather(1, drawn[part]) + math.log(width / RANDOM))
            rivals = torch.cat([*columns, drawn[part]], 1)
            return torch.stack([row.gather(1, rivals) for row in rows], 2), torch.cat(counts, 1)

        parts = torch.arange(len(self.sources)).split(CHUNK // width + 1)
        values, counts = map(torch.cat, zip(*in_threads(of, parts), strict=True))
        return values.numpy(), counts.clamp(min=-1e4).numpy()
