"""The front door: PyG data in, scores and recommendations out, in the user's own ids."""

import threading
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch
from torch_geometric.data import Data, HeteroData

from pyg_jp.checkpoints.autosave import Autosave
from pyg_jp.checkpoints.checkpoint import Checkpoint
from pyg_jp.checkpoints.file import checksum_of
from pyg_jp.checkpoints.journal import Journal, turn
from pyg_jp.data.context import context_of
from pyg_jp.data.events import Events
from pyg_jp.data.grades import rated_like
from pyg_jp.data.labels import held_out, training_events
from pyg_jp.data.layouts import AnyData, check_same_nodes, standard
from pyg_jp.data.links import Links
from pyg_jp.data.sampling import with_non_links
from pyg_jp.evaluation.baselines import BASELINES, Baseline
from pyg_jp.evaluation.report import Report
from pyg_jp.evaluation.validation import CustomMetric, validation_of
from pyg_jp.model.defaults import choose
from pyg_jp.model.fitting import Fit
from pyg_jp.model.tuning import BUDGET
from pyg_jp.model.updating import Update
from pyg_jp.nn.method import Method
from pyg_jp.ops.checks import check_count
from pyg_jp.ops.sharding import Shards, checked_device
from pyg_jp.serving.recommender import PathLike, Recommender
from pyg_jp.settings import checked_names, takes_settings
from pyg_jp.signals.embedding.history import History
from pyg_jp.signals.embedding.loop import Callback
from pyg_jp.tables.later import read_like


@takes_settings
class LinkPredictor(Recommender):
    """Predicts new links from a blend of signals, trained by propagation alone.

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
        self._journal: Journal | None = None
        self._turn = threading.RLock()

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
        """Trains on every link of ``train``, with its features, side relations and times.

        Args:
            val: A split, or a graph of later links. The embedding stops early on it, and the
                signals are weighed on it. Without it, the fit holds links out for a while.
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
        train = self._standard(train)
        val = None if val is None else self._standard(val, getattr(train, "node_types", ()))
        events = self._events(train, val).centred(self.given.get("neutral_rating"))
        links, shards = Links.of(events), self._shards()
        held = None if val is None else held_out(val, links, edge_type=self._edge_type)
        validation = autosave = None
        if held or callable(metric) or (metric and not tune):
            validation = validation_of(metric, held, self.given["seed"])
        if checkpoint is not None:
            path, name = Path(checkpoint).expanduser(), validation.name if validation else ""
            autosave = Autosave(path, checkpoint_every, self.given, name, held)

        context = context_of(train, links, self._edge_type)
        events = links if links.time is None else events
        fit = Fit(events, context, self.given, shards, validation, held)
        if like:
            fit.inherit(like.fitted)
        if tune:
            fit.tune(metric, BUDGET if tune is True else tune)
        result = fit.run(record, callback, autosave, resume)
        with self._turn:
            (self._fitted, self.history), self.trials, self._journal = result, fit.trials, None
        if autosave and shards.rank == 0:
            self.save(autosave.path)
        shards.wait()
        return self

    def update(self, data: AnyData, steps: int | None = None, *, replace: bool = False) -> Self:
        """Adds links, nodes and features. A small batch is only propagated, until more gather.

        Args:
            steps: Trains for exactly this many steps, and never fits anew.
            replace: A pair's new weight replaces its old one, in place of adding to it.
        """
        check_count("steps", steps or 0)
        check_same_nodes(data, self.links)
        data = self._standard(data, self._node_types)
        data = rated_like(data, self._edge_type, self.links.neutral is not None)
        events = self._events(data)
        context = context_of(data, Links.of(events), self._edge_type)
        return self._change("add", events, context, replace, steps)

    def remove(self, data: AnyData) -> Self:
        """Takes the graph's links out of the model. Their nodes stay."""
        check_same_nodes(data, self.links)
        directed, types = self.given["directed"], self._node_types
        data = standard(data, directed=directed, edge_type=self._edge_type, node_types=types)
        return self._change("remove", self._events(data))

    def forget(self, ids: Any, node_type: str | None = None) -> Self:
        """Erases nodes, by default sources, with their links and features, and fits anew."""
        side = self._side(node_type, "src")
        nodes = getattr(self.links, side)
        return self._change("forget", nodes.labels(nodes.rows(ids)).tolist(), side)

    def read_edges(self, source: Any = None, **options: Any) -> AnyData:
        """A later table as a graph for ``evaluate`` or ``update``. See ``pyg_jp.read_edges``.

        The columns are found by the names that they had in training, or else are the first two.
        Without a ``source``, the graph has only the nodes of a features table.
        """
        fitted = self.fitted
        return read_like(fitted.links, fitted.context.tables, self._edge_type, source, **options)

    def evaluate(
        self,
        split: AnyData,
        k: int | Sequence[int] = 20,
        baselines: bool | Sequence[str] = False,
        *,
        non_links: int = 0,
        max_sources: int | None = None,
        novelty: float = 0.0,
    ) -> Any:
        """A dict of metrics on a split's held-out links, or on a plain graph of later links.

        Args:
            k: The length of the lists, or several lengths.
            baselines: Gives a DataFrame with a row for the model, and one for each heuristic or
                for those named.
            non_links: Draws this many for AUC and its like, if the split has none.
            max_sources: Ranks for a random sample of this many sources, to save time.
            novelty: As in ``recommend``.
        """
        ks = list(k) if isinstance(k, Sequence) else [k]
        for one in ks or [0]:
            check_count("k", one, least=1)
        check_count("non_links", non_links)
        check_count("max_sources", 1 if max_sources is None else max_sources, least=1)
        fitted, generator = self.fitted, torch.Generator().manual_seed(self.given["seed"])
        split = self._standard(split, self._node_types)
        held = held_out(split, fitted.links, edge_type=self._edge_type)
        report = Report(with_non_links(held, non_links, generator), fitted.links, ks, max_sources)
        result = report(fitted.novel(novelty))
        if not baselines:
            return result
        names = BASELINES if baselines is True else baselines
        others = {name: report(Baseline(name, fitted.links)) for name in names}
        return pd.DataFrame.from_dict({"model": result} | others, orient="index")

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Writes one file without pickle, whole or not at all. It replaces only a checkpoint.

        If someone else has changed the file since this predictor read or wrote it, this one's
        updates are made again on top of theirs, so that neither is lost. Without such updates,
        the newer file stays.

        Args:
            overwrite: Discards what others have saved, as when going back to an earlier model.
        """
        path = Path(path).expanduser()
        with self._turn, turn(path):
            journal = self._journal or Journal()
            changes = None if overwrite else journal.to_repeat(path)
            if changes == ():
                warnings.warn(
                    f"Keeping {path}, which is newer than this predictor and lacks none of its "
                    "updates. Load it to catch up, or pass `overwrite=True` to replace it.",
                    stacklevel=2,
                )
                return
            model = self
            if changes:
                model = type(self).load(path, self.device)
                model.distributed = False  # Only one process saves.
                for name, arguments in changes:
                    model._change(name, *arguments)
            checksum = Checkpoint.of(model.fitted, model.given, model.history).write(path)
            self.given, self._fitted, self.history = model.given, model.fitted, model.history
            self._journal = journal.visited(path, checksum, merged=bool(changes))

    @classmethod
    def load(cls, path: PathLike, device: str | torch.device | None = None) -> Self:
        """Reads what ``save`` wrote, on any device, without running code from the file."""
        path, predictor = Path(path).expanduser(), cls(device=device)
        # The checksum comes first, so that a write in between counts as someone else's.
        predictor._journal = Journal().visited(path, checksum_of(path))
        stored = Checkpoint.read(path)
        predictor.given, predictor.history = stored.given, stored.progress.history
        predictor._fitted = stored.fitted(predictor.device)
        return predictor

    def _change(self, name: str, *arguments: Any) -> Self:
        """Changes take turns. Until one is done, the old model goes on serving."""
        with self._turn:
            update = Update(self.fitted, self.given, self._shards())
            self._fitted, self.history = getattr(update, name)(*arguments)
            if journal := self._journal:
                self._journal = replace(journal, changes=(*journal.changes, (name, arguments)))
        return self

    @property
    def _edge_type(self) -> Any:
        return self.given.get("edge_type")

    @property
    def _node_types(self) -> Sequence[str]:
        links = self.links
        return (links.src.name, links.dst.name) if links.kind == "bipartite" else ()

    def _standard(self, data: AnyData, types: Sequence[str] | None = None) -> Data | HeteroData:
        names = ("directed", "edge_type", "weight_attr", "rating_attr")
        options = {name: self.given[name] for name in names if name in self.given}
        return standard(data, node_types=types, **options)

    def _events(self, data: Data | HeteroData, val: Data | HeteroData | None = None) -> Events:
        directed = self.given["directed"]
        return training_events(data, directed=directed, edge_type=self._edge_type, val=val)

    def _shards(self) -> Shards:
        return Shards.join(self.device, self.distributed)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_turn": None}  # A lock cannot be copied.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _turn=threading.RLock())

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in self.given.items())
        return f"LinkPredictor({given})" + (f"\n{self.summary()}" if self._fitted else "")
