"""Fits the weights of a blend's terms on held-out links."""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit, logsumexp
from torch import Tensor

from pyg_jp.data.labels import HeldOut
from pyg_jp.data.neighbours import Neighbours
from pyg_jp.data.sampling import count_non_links, sample_non_links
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
#: bring near the top then has little say, which gains up to 2% of recall.
FOCUS, ROUNDS = 0.3, 3
#: A doubtful term must gain this many nats, if there are over so many links to judge it.
PROOF, JUDGES = 4.0, 30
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
        self.share = (
            1 / slot.bincount().numpy()[self.slot]
        )  # Each source counts once, as in recall.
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

        def solved(w: np.ndarray, share: np.ndarray, dropped: list[bool]) -> np.ndarray:
            limits = zip(self.terms, dropped, strict=True)
            bounds = [(0, 0) if out else (term.least, None) for term, out in limits]
            options = {"maxiter": 50, "ftol": 1e-6}
            return minimize(loss, w, share, jac=True, bounds=bounds, options=options).x

        share, places = self.share / self.share.sum(), np.arange(len(prior))
        w = solved(prior, share, [False] * len(prior))
        # What the loss would lose without a term, in nats over as many independent links.
        count, lowest = 1 / np.square(share).sum(), loss(w, share)[0]
        dropped = [
            term.doubtful
            and count > JUDGES
            and count * (loss(w * (places != n), share)[0] - lowest) < PROOF
            for n, term in enumerate(self.terms)
        ]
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
        known, width, values, counts = Neighbours(self.every), self.every.dst.size, [], []
        for src in self.sources.split(CHUNK // width + 1):
            hidden = tuple(known.of(src, own=True))
            free = (~self.new).repeat(len(src), 1).index_put_(hidden, torch.tensor(False))
            rows = [scorer.rows(src).cpu().float() for scorer in self.scorers]
            out, columns, count = ~free, [], []
            for term, row in zip(self.terms, rows, strict=True):
                if term.ranks:
                    columns.append(best(row.masked_fill_(out, row.min()), min(TOP, width))[1])
                    count.append(free.gather(1, columns[-1]).float())
                    free.scatter_(1, columns[-1], False)
            columns.append(torch.randint(width, (len(src), RANDOM), generator=self.generator))
            count.append(free.gather(1, columns[-1]).float() * (width / RANDOM))
            values.append(torch.stack([row.gather(1, torch.cat(columns, 1)) for row in rows], 2))
            counts.append(torch.cat(count, 1))
        return torch.cat(values).numpy(), torch.cat(counts).log().clamp(min=-1e4).numpy()
