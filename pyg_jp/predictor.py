"""The front door: PyG data in, scores and recommendations out, in the user's own ids."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_jp.checkpoints.autosave import Autosave
from pyg_jp.checkpoints.checkpoint import Checkpoint
from pyg_jp.checks import check_count
from pyg_jp.data.labels import held_out, training_links
from pyg_jp.data.layouts import AnyData, standard
from pyg_jp.data.links import Links
from pyg_jp.data.sampling import with_non_links
from pyg_jp.evaluation.baselines import BASELINES
from pyg_jp.evaluation.report import beside_baselines, report
from pyg_jp.evaluation.validation import CustomMetric, validation_of
from pyg_jp.fitted import Fitted
from pyg_jp.fitting import Fit
from pyg_jp.nn.method import Method
from pyg_jp.serving import recommend
from pyg_jp.serving.explain import explain
from pyg_jp.settings import checked_names, takes_settings
from pyg_jp.tables.later import read_like
from pyg_jp.training.defaults import choose
from pyg_jp.training.history import History
from pyg_jp.training.loop import Callback, Progress
from pyg_jp.training.sharding import Shards, checked_device
from pyg_jp.training.tuning import BUDGET
from pyg_jp.training.update import continued

PathLike = str | os.PathLike[str]


@takes_settings
class LinkPredictor:
    """Fits embeddings to a graph's links by propagation alone, and predicts new links.

    A setting that is left at None is chosen for the graph.

    Args:
        device: "cpu", the default, or "cuda".
        distributed: Whether processes started by torchrun share one fit.

    Attributes:
        history: A row for each step of the last ``fit`` or ``update``.
        trials: A DataFrame with a row for each trial, after ``fit(tune=True)``.
    """

    def __init__(
        self,
        method: str | Method = "auto",
        embedding_dim: int = 64,
        steps: int | None = None,
        seed: int = 0,
        device: str | torch.device | None = None,
        *,
        directed: bool = False,
        distributed: bool = True,
        **settings: Any,
    ) -> None:
        named = {"method": method, "embedding_dim": embedding_dim, "steps": steps, "seed": seed}
        self.given = checked_names(named | {"directed": directed} | settings)
        choose(None, self.given)  # Refuses bad values now, not after the data has been read.
        self.device, self.distributed = checked_device(device), distributed
        self.history = History()
        self.trials: pd.DataFrame | None = None
        self._fitted: Fitted | None = None

    def fit(
        self,
        train: AnyData,
        val: AnyData | None = None,
        tune: bool | int = False,
        *,
        metric: str | CustomMetric | None = None,
        record: bool = False,
        callback: Callback | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: int = 10,
        resume: bool = False,
        like: "LinkPredictor | None" = None,
    ) -> Self:
        """Trains on every link of ``train``.

        Args:
            val: A split, or a graph of later links. Stops early on it, and keeps the best state.
            tune: Searches the settings that were not given, in at most 15 fits or the number
                given. Without ``val`` it holds links out, then refits on all of them.
            metric: What validation reads: ``"recall@20"``, ``"ndcg@10"``, ``"auc"`` and so on, or
                a function of ``score(src, dst)``.
            record: Adds the kernels' means and the substeps' norms to ``history``.
            callback: Gets each row of the history, and may return True to stop.
            checkpoint: Saves here every ``checkpoint_every`` steps, and at the end.
            resume: Continues the fit that ``checkpoint`` holds, if that file exists.
            like: A predictor that was fitted or tuned on other links of this graph. Its settings
                are used, with a decay that was not given following the new degrees.
        """
        if resume and checkpoint is None:
            raise ValueError("resume=True needs the checkpoint to resume from")
        val = None if val is None else self._standard(val)
        links, shards = self._links(train, val), Shards.join(self.device, self.distributed)
        held = None if val is None else held_out(val, links, edge_type=self._edge_type)
        validation = autosave = None
        if held or callable(metric) or (metric and not tune):
            validation = validation_of(metric, held, self.given["seed"])
        if checkpoint is not None:
            path, name = Path(checkpoint).expanduser(), validation.name if validation else ""
            autosave = Autosave(path, checkpoint_every, self.given, name, held)

        fit = Fit(links, self.given, shards, validation)
        if like:
            fit.inherit(like.fitted.settings, like.links)
        if tune:
            fit.tune(metric, BUDGET if tune is True else tune)
        self._fitted, self.history = fit.run(record, callback, autosave, resume)
        self.trials = fit.trials
        if autosave and shards.rank == 0:
            self.save(autosave.path)
        shards.wait()
        return self

    def update(self, data: AnyData, steps: int | None = None) -> Self:
        """Adds new links, with any new nodes, and continues from the current state."""
        check_count("steps", steps or 0)
        fitted, shards = self.fitted, Shards.join(self.device, self.distributed)
        self._fitted, self.history = continued(fitted, self._links(data), self.given, shards, steps)
        return self

    def read_edges(self, source: Any, **options: Any) -> AnyData:
        """A later table as a graph for ``evaluate`` or ``update``. See ``pyg_jp.read_edges``.

        The columns are found by the names that they had in training, or else are the first two.
        """
        named, links = self._edge_type, self.links  # A relation may be named in part.
        name = named if isinstance(named, str) else named[1] if len(named or ()) == 3 else "to"
        edge_type = named and (links.src.name, name, links.dst.name)
        return read_like(links, source, **options).to_data(edge_type)

    def score(self, src: Any, dst: Any) -> Tensor:
        """One logit for each pair of ids. A single id on one side pairs with all on the other."""
        links = self.links
        sources, targets = links.src.rows(src), links.dst.rows(dst)
        if len(sources) != len(targets) and 1 not in (len(sources), len(targets)):
            raise ValueError(f"got {len(sources)} src and {len(targets)} dst ids; give one a pair")
        return self.fitted.scorer.pairs(*torch.broadcast_tensors(sources, targets))

    def recommend(
        self,
        src: Any = None,
        k: int = 10,
        history: Any = None,
        candidates: Any = None,
        exclude: Any = None,
    ) -> pd.DataFrame:
        """The ``k`` best new links of one, several or all sources: src, dst, rank and score.

        ``history`` serves someone who was not in training, from the ids that they link to.
        ``candidates`` and ``exclude`` are ids of destinations to keep, and to leave out.
        """
        check_count("k", k, least=1)
        if history is None:
            return recommend.recommend(self.fitted, src, k, candidates, exclude)
        if src is not None:
            raise ValueError("give src or history, not both; `update` adds links to a known src")
        return recommend.recommend_to_newcomer(self.fitted, history, k, candidates, exclude)

    def similar(self, ids: Any, k: int = 10, node_type: str | None = None) -> pd.DataFrame:
        """The ``k`` nodes of the same type with the highest cosine. By default, destinations."""
        check_count("k", k, least=1)
        return recommend.similar(self.fitted, ids, k, node_type)

    def explain(self, src: Any, dst: Any) -> pd.DataFrame:
        """The score as a sum of ``contribution``s, largest first: one ``via`` each known link."""
        return explain(self.fitted, src, dst)

    def evaluate(
        self,
        split: AnyData,
        k: int = 20,
        baselines: bool | Sequence[str] = False,
        *,
        non_links: int = 0,
        max_sources: int | None = None,
    ) -> Any:
        """Metrics on a split's held-out links, or on a plain graph of later links.

        Args:
            baselines: Gives a DataFrame with a row for the model, and one for each heuristic or
                for those named.
            non_links: Draws this many for AUC and its like, if the split has none.
            max_sources: Ranks for a random sample of this many sources, to save time.
        """
        check_count("k", k, least=1)
        check_count("non_links", non_links)
        check_count("max_sources", 1 if max_sources is None else max_sources, least=1)
        links, scorer = self.links, self.fitted.scorer
        held = held_out(self._standard(split), links, edge_type=self._edge_type)
        held = with_non_links(held, non_links, torch.Generator().manual_seed(self.given["seed"]))
        if not baselines:
            return report(scorer, held, links, k, max_sources)
        names = BASELINES if baselines is True else baselines
        return beside_baselines(scorer, names, held, links, k, max_sources)

    def get_embedding(self) -> tuple[Tensor, Tensor]:
        """Matrices with ``src[u] @ dst[v] == score(u, v)``. Their rows follow ``ids``."""
        return self.fitted.embedding.src.clone(), self.fitted.embedding.dst.clone()

    @property
    def links(self) -> Links:
        """The known links, with their nodes in ``src`` and ``dst``. ``to_frame()`` lists them."""
        return self.fitted.links

    @property
    def ids(self) -> tuple[list[Any], list[Any]]:
        """The ids of the sources and of the destinations."""
        return self.links.src.vocabulary.tolist(), self.links.dst.vocabulary.tolist()

    @property
    def settings(self) -> dict[str, Any]:
        """Everything that the fit chose. ``LinkPredictor(**settings)`` repeats it."""
        return dict(vars(self.fitted.settings))

    @property
    def fitted(self) -> Fitted:
        if self._fitted is None:
            raise RuntimeError("this LinkPredictor is not fitted; call fit or load first")
        return self._fitted

    def save(self, path: PathLike) -> None:
        """Writes one file without pickle, whole or not at all. It replaces only a checkpoint."""
        fitted = self.fitted
        parts = fitted.links, fitted.settings, Progress(self.history), fitted.scorer.state()
        Checkpoint(self.given, *parts, untrained=fitted.untrained).write(Path(path).expanduser())

    @classmethod
    def load(cls, path: PathLike, device: str | torch.device | None = None) -> Self:
        """Reads what ``save`` wrote, on any device, without running code from the file."""
        stored, predictor = Checkpoint.read(Path(path).expanduser()), cls(device=device)
        predictor.given, predictor.history = stored.given, stored.progress.history
        predictor._fitted = stored.fitted(predictor.device)
        return predictor

    @property
    def _edge_type(self) -> Any:
        return self.given.get("edge_type")

    def _standard(self, data: AnyData) -> Data | HeteroData:
        names = ("directed", "edge_type", "weight_attr", "rating_attr")
        return standard(data, **{name: self.given[name] for name in names if name in self.given})

    def _links(self, data: AnyData, val: Data | HeteroData | None = None) -> Links:
        data, directed = self._standard(data), self.given["directed"]
        return training_links(data, directed=directed, edge_type=self._edge_type, val=val)

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in self.given.items())
        return f"LinkPredictor({given})"
