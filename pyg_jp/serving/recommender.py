"""What a fitted model can be asked, in the user's own ids.

PyG and scikit-learn take longer to import than a list takes to make. So this file, and all that
it imports, leaves them to the functions that need them.
"""

import os
import warnings
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch
from torch import Tensor

from pyg_jp.checkpoints import storage
from pyg_jp.checkpoints.checkpoint import Checkpoint, FactCheckpoint
from pyg_jp.data.links import Links
from pyg_jp.data.nodes import Nodes
from pyg_jp.data.sampling import count_non_links
from pyg_jp.facts.model import FactModel
from pyg_jp.model.calibration import probabilities
from pyg_jp.model.fitted import Fitted
from pyg_jp.ops.checks import check_count, check_number
from pyg_jp.ops.precision import no_autocast
from pyg_jp.ops.sharding import checked_device
from pyg_jp.serving import facts, pairs, recommend
from pyg_jp.serving.explain import explanation
from pyg_jp.serving.filters import Filters
from pyg_jp.serving.summary import summary, weights_by_signal

PathLike = str | os.PathLike[str]


def read_checkpoint(path: Path) -> tuple[Checkpoint | FactCheckpoint, str]:
    """A checkpoint to serve, and its checksum."""
    stored, checksum = storage.read(path)
    if stored.running is not None:
        warnings.warn(
            f"The fit in {path} is unfinished, so its scores are poor. To finish it, repeat the "
            "fit with the same `checkpoint` and `resume=True`, or with `--resume`.",
            stacklevel=3,
        )
    return stored, checksum


class Recommender:
    """The part of ``LinkPredictor`` that serves a model and never changes it."""

    _fitted: Fitted | FactModel | None = None

    @classmethod
    def load(cls, path: PathLike, device: str | torch.device | None = None) -> Self:
        """Reads what ``save`` wrote, on any device, without running code from the file."""
        recommender, device = cls(), checked_device(device)
        recommender._fitted = read_checkpoint(Path(path).expanduser())[0].fitted(device)
        return recommender

    def score(
        self, src: Any, dst: Any, time: Any = None, *, relation: Any = None, inverse: bool = False
    ) -> Tensor:
        """One logit for each pair of ids. A single id on one side pairs with all on the other.

        Args:
            time: A number or a date, or one for each pair. The time signals then read only the
                events before it. By default it is just after the last event.
            relation: In a model of all relations, a name or a number, or one for each pair.
            inverse: Scores such facts as `recommend(dst=...)` does, from the tail's side.
        """
        if model := self._facts(relation, time=time):
            return facts.score(model, src, dst, relation, inverse)
        return pairs.scores(self.fitted, src, dst, time)

    def pair_features(self, src: Any, dst: Any, time: Any = None) -> pd.DataFrame:
        """A row for each pair and a column for each term, as inputs for a model of your own.

        A training link is refused, since its terms have seen it: ``AddPairFeatures`` serves those.
        In a log of events, a known pair is described as a repeat. With a `time` within the log,
        the columns of the signals that have seen later events are left out.
        """
        return pairs.features(self.fitted, src, dst, time)

    def predict_proba(
        self, src: Any, dst: Any, base_rate: float | None = None, *, next_links: int | None = None
    ) -> Tensor:
        """The chance that each new pair is among the graph's next links.

        It is calibrated on held-out links, of which the fit needs at least 20.

        Args:
            base_rate: In place of `next_links`, the share of true links in the population that the
                pairs come from. The rest of it are non-links drawn uniformly.
            next_links: The number of those next likes. By default a quarter of the model's.
        """
        likes, unlinked = self.links.likes().num_links, max(count_non_links(self.links), 1)
        # A base rate as low as the graph's own density can only be that of all its pairs.
        of_all = base_rate is None or base_rate < min(likes / unlinked, 0.1)
        if base_rate is None:
            check_number("next_links", next_links or 0)
            base_rate = min((likes / 4 if next_links is None else next_links) / unlinked, 1)
        elif next_links is not None:
            raise ValueError("give base_rate or next_links, not both")
        check_number("base_rate", base_rate, most=1)
        fitted, pair = self.fitted, pairs.rows_of(self.fitted, src, dst)
        # This is a question about new links, which the score of the next event does not answer.
        scores = fitted.link_scores(*pair)
        curve = fitted.combiner.calibration
        return scores.new_tensor(probabilities(scores.cpu().numpy(), curve, base_rate, of_all))

    def recommend(
        self,
        src: Any = None,
        k: int = 10,
        history: Any = None,
        candidates: Any = None,
        exclude: Any = None,
        *,
        dst: Any = None,
        features: Any = None,
        relation: Any = None,
        known: bool = False,
        novelty: float = 0.0,
        columns: Any = None,
    ) -> pd.DataFrame:
        """The ``k`` best new links of one, several or all sources: src, dst, rank and score.

        A list leaves out the node itself and its known links, so it may be shorter than k. One
        call returns at most 200 million rows.

        Args:
            history: Serves someone who was not in training, from the ids that they link to, the
                oldest first. A mapping gives each a weight, or a rating if the model has those.
                With several kinds of event, a mapping from their names holds a history of each.
                Unknown ids are skipped with a warning, and an empty history gets the popular list.
            candidates: The ids to choose among, or a mapping from each source's id to its own.
                Unknown ids are ignored.
            exclude: Ids to leave out, in the same forms.
            dst: Ranks the sources for these destinations. The filters then apply to sources.
            features: Serves a newcomer from a dict of the features table's cells, or from a row of
                ``x``, with or without a history. It gets the scores of the most similar sources.
            relation: The one to list, in a model of all relations.
            known: Lets known links come back, as for repeat purchases.
            novelty: Takes this many times the logarithm of its links off a destination's score.
            columns: Names of columns of the features table, such as titles, to add.
        """
        check_count("k", k, least=1)
        is_newcomer = history is not None or features is not None
        if (src is not None) + (dst is not None) + is_newcomer > 1:
            raise ValueError(
                "give src, dst, or a newcomer's history and features, not both or all; `update` "
                "adds links to a known src"
            )
        filters = Filters(candidates, exclude, known)
        others = {"history": history, "features": features, "columns": columns}
        if model := self._facts(relation, novelty=novelty or None, **others):
            return facts.recommend(model, src, dst, relation, k, filters)
        fitted = self.fitted
        scorer = fitted.novel(novelty)
        if dst is not None:
            result = recommend.for_destinations(fitted, scorer, dst, k, filters)
            return recommend.with_columns(result, fitted, fitted.links.src, columns, "src")
        if is_newcomer:
            result = recommend.for_newcomer(fitted, scorer, history, features, k, filters)
        else:
            result = recommend.for_sources(fitted, scorer, src, k, filters)
        return recommend.with_columns(result, fitted, fitted.links.dst, columns)

    def similar(
        self,
        ids: Any,
        k: int = 10,
        node_type: str | None = None,
        *,
        candidates: Any = None,
        exclude: Any = None,
        columns: Any = None,
    ) -> pd.DataFrame:
        """The ``k`` nodes of the same type, by default destinations, with the nearest embeddings.

        The other arguments are as in ``recommend``.
        """
        check_count("k", k, least=1)
        fitted, side = self.fitted, self._side(node_type, "dst")
        result = recommend.similar(fitted, ids, k, side, Filters(candidates, exclude))
        return recommend.with_columns(result, fitted, getattr(fitted.links, side), columns)

    @no_autocast()
    def explain(
        self, src: Any, dst: Any, reasons: int | None = 5, *, relation: Any = None
    ) -> pd.DataFrame:
        """The score as a sum of ``contribution``s, by ``signal`` and ``via`` the source's links.

        A contribution is a share of the present score, not what a fit without that link would
        lose. The signal ``activity`` is the same for all of a source's destinations.

        Args:
            reasons: How many links are named, or None for all. "other links" has the rest.
            relation: In a model of all relations. `via` then names types of path.
        """
        check_count("reasons", reasons or 0)
        if model := self._facts(relation):
            return facts.explain(model, src, dst, relation, reasons)
        links = self.links
        sources, targets = links.src.rows(src), links.dst.rows(dst)
        if len(sources) != 1 or len(targets) != 1:
            raise ValueError("explain takes one src and one dst; call it once for each pair")
        shares = self.fitted.scorer.shares(int(sources), int(targets))
        return explanation(shares, links.dst, reasons)

    def get_embedding(self) -> tuple[Tensor, Tensor]:
        """The sources' and the destinations' embeddings. Their rows follow ``ids``.

        ``blend["embedding"] * src[u] @ dst[v]`` is the embedding's part of ``score(u, v)``.
        """
        return self.fitted.rows("src").clone(), self.fitted.rows("dst").clone()

    @property
    def blend(self) -> dict[str, float]:
        """The weight of each signal in the score."""
        if model := self._facts():
            return facts.weights_by_signal(model)
        return weights_by_signal(self.fitted)

    @property
    def links(self) -> Links:
        """The known links, with their nodes in ``src`` and ``dst``. ``to_frame()`` lists them."""
        return self.fitted.links

    @property
    def ids(self) -> tuple[list[Any], list[Any]]:
        """The ids of the sources and of the destinations."""
        src, dst = self.ends(self.relations[0])
        return src.vocabulary.tolist(), dst.vocabulary.tolist()

    @property
    def relations(self) -> list[tuple[str, str, str]]:
        """The edge types that are predicted."""
        model = self._facts()
        return list(model.log.relations) if model else [self.fitted.schema.edge_type]

    def ends(self, relation: Any = None) -> tuple[Nodes, Nodes]:
        """The nodes at the two ends of the predicted relation, or of this one."""
        if model := self._facts(relation):
            return facts.ends_of(model, relation)
        return self.fitted.log.events.src, self.fitted.log.events.dst

    @property
    def num_parameters(self) -> int:
        """The signals' trained numbers and the combiner's. Counts of paths are no parameters."""
        if model := self._facts():
            rows = [*model.nodes.values(), model.maps]
            return sum(map(torch.numel, rows)) + len(model.rules.keys) + model.combiner.size
        fitted = self.fitted
        count = sum(signal.size for signal in fitted.pipeline.signals.values())
        of_events = fitted.next_events.combiner.size if fitted.next_events else 0
        return count + fitted.combiner.size + of_events

    @property
    def settings(self) -> dict[str, Any]:
        """Everything that the fit chose. ``LinkPredictor(**settings)`` repeats it."""
        return dict(vars((self._facts() or self.fitted).settings))

    @property
    def fitted(self) -> Fitted:
        if self._fitted is None:
            raise RuntimeError("this LinkPredictor is not fitted; call fit or load first")
        if isinstance(self._fitted, FactModel):
            raise ValueError(
                "a model of all relations cannot answer this; fit with `edge_type` for one relation"
            )
        return self._fitted

    def size_in_words(self) -> str:
        """How many links or facts the model knows, among how many nodes."""
        model = self._facts()
        return facts.described(model) if model else str(self.links)

    def summary(self) -> str:
        """The signals with their weights, what the fit used, and what it left unused."""
        model = self._facts()
        return facts.summary(model) if model else summary(self.fitted)

    def _facts(self, relation: Any = None, **others: Any) -> FactModel | None:
        """The model, if it is one of all relations. Such a model takes none of the `others`."""
        if not isinstance(self._fitted, FactModel):
            key = self.fitted.schema.edge_type
            if relation is not None and relation != key and str(relation) != key[1]:
                raise ValueError(f"this model predicts only {key[1]!r}; leave `relation` out")
            return None
        for name in (name for name, value in others.items() if value is not None):
            raise ValueError(f"a model of all relations takes no `{name}`; leave it out")
        return self._fitted

    def _side(self, node_type: str | None, default: str) -> str:
        sides = {self.links.src.name: "src", self.links.dst.name: "dst"}
        if node_type is None:
            return default
        # A column's name lost its capitals when it became a node type.
        name = node_type if node_type in sides else str(node_type).lower()
        if name not in sides:
            raise ValueError(f"node_type must be {' or '.join(map(repr, sides))}, not {name!r}")
        return sides[name]
