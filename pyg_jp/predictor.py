"""The front door: PyG data in, scores and recommendations out, in the user's own ids."""

import os
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, overload

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.typing import EdgeType

from pyg_jp.checks import check_count
from pyg_jp.data.links import Links
from pyg_jp.data.splits import held_out, training_links
from pyg_jp.evaluation.baselines import BASELINES, Baseline
from pyg_jp.evaluation.metrics import likes, report
from pyg_jp.evaluation.validation import CustomMetric, Validation
from pyg_jp.nn.method import Method
from pyg_jp.serving import recommend
from pyg_jp.serving.checkpoint import check_writable
from pyg_jp.serving.explain import explain
from pyg_jp.serving.store import Autosave, Stored
from pyg_jp.training import memory, tuning
from pyg_jp.training.defaults import choose
from pyg_jp.training.fitted import Fitted
from pyg_jp.training.history import History
from pyg_jp.training.loop import Callback, Progress, Run
from pyg_jp.training.options import Options, checked_device
from pyg_jp.training.sharding import Shards
from pyg_jp.training.update import continued, joined

AnyData: TypeAlias = Data | HeteroData
PathLike = str | os.PathLike[str]


class LinkPredictor:
    """Fits embeddings to a graph's links by propagation alone, and predicts new links.

    Args:
        method: ``"auto"`` is our best recipe for the kind of graph. A preset's name, or a
            ``Method``, is the paper's method and protocol.
        embedding_dim: The width of the embeddings.
        steps: Runs exactly this many steps.
        seed: Fixes every random choice. Global random state is left alone.
        device: ``"cpu"``, the default, or ``"cuda"``.
        directed: Declares that (u, v) and (v, u) are different links.
        edge_type: The relation to predict, in a ``HeteroData`` that has several.
        distributed: Whether processes started by ``torchrun`` share one fit.
        **settings: Any field of ``pyg_jp.training.recipe.Recipe``, such as ``num_layers``,
            ``loss``, ``weight_decay`` or ``lr``. Those left out are chosen for the graph.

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
        edge_type: EdgeType | None = None,
        distributed: bool = True,
        **settings: Any,
    ) -> None:
        given = {name: value for name, value in settings.items() if value is not None}
        given |= {"method": method, "embedding_dim": embedding_dim}
        self.options = Options(given, steps, seed, directed, edge_type)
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
    ) -> Self:
        """Trains on every link of ``train``.

        Args:
            val: Stops early on these held-out links, and keeps the best state.
            tune: Searches the settings that were not given, in at most 15 fits or the number
                given. Without ``val`` it holds links out, then refits on all of them.
            metric: What validation reads: ``"recall@20"``, ``"ndcg@10"``, ``"auc"`` and so on, or
                a function of ``score(src, dst)``.
            record: Adds the kernels' means and the substeps' norms to ``history``.
            callback: Gets each row of the history, and may return True to stop.
            checkpoint: Saves here every ``checkpoint_every`` steps, and at the end.
            resume: Continues the fit that ``checkpoint`` holds, if that file exists.
        """
        options, path = self.options, None if checkpoint is None else Path(checkpoint).expanduser()
        check_count("checkpoint_every", checkpoint_every, least=1)
        if path:
            check_writable(path)
        elif resume:
            raise ValueError("resume=True needs the checkpoint to resume from")
        links, shards = self._links(train), Shards.join(self.device, self.distributed)
        if likes(links).num_links == 0:
            raise ValueError("the graph has no positive links to learn from; check edge_index")
        shards.check_same(links.index, links.weight, repr(options))
        memory.check(links, choose(None, options.given), shards)  # Before anything is built.

        held = None if val is None else held_out(val, links, edge_type=options.edge_type)
        validation = trials = None
        if held or callable(metric) or (metric and not tune):
            validation = Validation.of(metric, held, options.seed)
        recipe = choose(links, options.given, validated=validation is not None)
        memory.check(links, recipe, shards)
        if tune:
            budget = tuning.BUDGET if tune is True else tune
            recipe, trials = tuning.tune(links, recipe, options, shards, validation, metric, budget)

        run, autosave = Run(links, recipe, options.seed, shards, options.steps), None
        if path:
            autosave = Autosave(path, checkpoint_every, run, options, validation, held)
            if resume:
                autosave.resume()
        self._fitted = run.train(validation, record, autosave, callback).finish()
        self.history, self.trials = run.progress.history, trials
        if path and shards.rank == 0:
            self.save(path)
        return self

    def update(self, data: AnyData, steps: int | None = None) -> Self:
        """Adds new links, with any new nodes, and continues from the current state."""
        check_count("steps", steps or 0)
        fitted, shards = self.fitted, Shards.join(self.device, self.distributed)
        links = joined(fitted.links, self._links(data))
        shards.check_same(links.index, links.weight, repr(self.options))
        memory.check(links, fitted.recipe, shards)
        self._fitted, self.history = continued(fitted, links, self.options, shards, steps)
        return self

    def score(self, src: Any, dst: Any) -> Tensor:
        """One logit for each pair of ids. A single id on one side pairs with all on the other."""
        links = self.fitted.links
        sources, targets = links.src.rows(src), links.dst.rows(dst)
        if len(sources) != len(targets) and 1 not in (len(sources), len(targets)):
            raise ValueError(f"got {len(sources)} src and {len(targets)} dst ids; give one a pair")
        return self.fitted.factors.pairs(*torch.broadcast_tensors(sources, targets))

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
        return recommend.recommend_to_stranger(self.fitted, history, k, candidates, exclude)

    def similar(self, ids: Any, k: int = 10, node_type: str | None = None) -> pd.DataFrame:
        """The ``k`` nodes of the same type with the highest cosine. By default, destinations."""
        check_count("k", k, least=1)
        return recommend.similar(self.fitted, ids, k, node_type)

    def explain(self, src: Any, dst: Any) -> pd.DataFrame:
        """The score as a sum of ``contribution``s, largest first: one ``via`` each known link."""
        return explain(self.fitted, src, dst)

    @overload
    def evaluate(
        self, split: AnyData, k: int = 20, baselines: Literal[False] = False
    ) -> dict[str, float]: ...
    @overload
    def evaluate(
        self, split: AnyData, k: int = 20, *, baselines: Literal[True]
    ) -> pd.DataFrame: ...
    def evaluate(self, split: AnyData, k: int = 20, baselines: bool = False) -> Any:
        """Metrics on the split's held-out links, with the links of its ``edge_index`` hidden.

        With ``baselines``, a DataFrame with a row for the model and one for each heuristic.
        """
        check_count("k", k, least=1)
        links = self.fitted.links
        held = held_out(split, links, edge_type=self.options.edge_type)
        result = report(self.fitted.factors, held, links, k)
        if not baselines:
            return result
        others = {name: report(Baseline(name, links), held, links, k) for name in BASELINES}
        return pd.DataFrame.from_dict({"model": result} | others, orient="index")

    def get_embedding(self) -> tuple[Tensor, Tensor]:
        """Matrices with ``src[u] @ dst[v] == score(u, v)``. Their rows follow ``ids``."""
        return self.fitted.factors.src.clone(), self.fitted.factors.dst.clone()

    @property
    def ids(self) -> tuple[list[Any], list[Any]]:
        """The ids of the sources and of the destinations."""
        links = self.fitted.links
        src, dst = (n.labels(torch.arange(n.size)).tolist() for n in (links.src, links.dst))
        return src, dst

    @property
    def settings(self) -> dict[str, Any]:
        """Everything that the fit chose. ``LinkPredictor(**settings)`` repeats it."""
        options = {name: value for name, value in vars(self.options).items() if name != "given"}
        return self.fitted.recipe.settings | options

    @property
    def fitted(self) -> Fitted:
        if self._fitted is None:
            raise RuntimeError("this LinkPredictor is not fitted; call fit or load first")
        return self._fitted

    def save(self, path: PathLike) -> None:
        """Writes one file without pickle, whole or not at all. It replaces only a checkpoint."""
        fitted, progress = self.fitted, Progress(self.history)
        stored = Stored(self.options, fitted.links, fitted.recipe, progress, fitted.parameters)
        stored.write(Path(path).expanduser())

    @classmethod
    def load(cls, path: PathLike, device: str | torch.device | None = None) -> Self:
        stored, predictor = Stored.read(Path(path).expanduser()), cls(device=device)
        predictor.options, predictor.history = stored.options, stored.progress.history
        predictor._fitted = stored.fitted(predictor.device)
        return predictor

    def _links(self, data: AnyData) -> Links:
        options = self.options
        return training_links(data, directed=options.directed, edge_type=options.edge_type)

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in self.options.given.items())
        return f"LinkPredictor({given})"
