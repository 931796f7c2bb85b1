"""The front door: PyG data in, scores and recommendations out, in the user's own ids."""

import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch

from pyg_jp.checkpoints import storage
from pyg_jp.checkpoints.autosave import Autosave
from pyg_jp.checkpoints.checkpoint import Checkpoint, FactCheckpoint
from pyg_jp.checkpoints.journal import Journal, turn
from pyg_jp.data.hold_out import HeldOut
from pyg_jp.data.log import EventLog
from pyg_jp.data.pyg.decoding import decode_first, decode_pairs, decode_update
from pyg_jp.data.pyg.facts import decode_edges, decode_facts, has_facts, has_masks
from pyg_jp.data.pyg.held_out import decode_held_out
from pyg_jp.data.pyg.later_events import decode_later_events
from pyg_jp.data.pyg.layouts import AnyData
from pyg_jp.data.schema import Schema
from pyg_jp.evaluation.baselines import BASELINES
from pyg_jp.evaluation.validation import CustomMetric, validation_of
from pyg_jp.facts import fitting as fact_fitting
from pyg_jp.model import tuning
from pyg_jp.model.defaults import choose
from pyg_jp.model.fitting import Fit, settings_for, settings_like
from pyg_jp.model.next_events import REPEATS, repeat_share
from pyg_jp.model.updating import Update
from pyg_jp.nn.method import Method
from pyg_jp.ops.checks import NoLinksError, check_choice, check_count
from pyg_jp.ops.sharding import Shards, checked_device
from pyg_jp.serving.evaluate import as_before, baseline_of, report_of, result_of, shares_held
from pyg_jp.serving.evaluate_facts import evaluate_facts
from pyg_jp.serving.recommender import PathLike, Recommender, read_checkpoint
from pyg_jp.serving.streams import replayed
from pyg_jp.settings import READING, checked_names, takes_settings
from pyg_jp.signals.embedding.history import History
from pyg_jp.signals.embedding.loop import Callback
from pyg_jp.signals.events.scorer import RULES
from pyg_jp.tables.later import read_like, read_typed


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
        method: str | Method | None = None,
        embedding_dim: int | None = None,
        steps: int | None = None,
        seed: int | None = None,
        device: str | torch.device | None = None,
        *,
        directed: bool | None = None,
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
        if "edge_type" not in self.given and has_facts(train):
            others = {"tune": tune, "metric": metric, "record": record, "like": like}
            return self._fit_facts(train, val, callback, others | {"checkpoint": checkpoint})
        reading = {name: self.given[name] for name in READING if name in self.given}
        schema, log = decode_first(train, val, **reading)
        held = None if val is None else _validation_links(val, schema, log)

        validated = bool(held or callable(metric) or (metric and not tune))
        shards = self._shards()
        settings = settings_for(log, self.given, shards, validated)
        if like:
            settings = settings_like(like.fitted, log, self.given)
        validation = validation_of(metric, held, settings.seed) if validated else None
        fit = Fit(
            schema, log, settings, shards, held, validation, bool(like or tune), record, callback
        )
        autosave = trials = None
        if checkpoint is not None:
            autosave = Autosave(Path(checkpoint).expanduser(), checkpoint_every, self.given, fit)
        if tune:
            budget = tuning.BUDGET if tune is True else tune
            fit.settings, trials = tuning.tune(fit, self.given, metric, budget)

        fitted, history = autosave.run(resume, searched=bool(tune)) if autosave else fit.run()
        with self._turn:
            self._fitted, self.history = fitted, history
            self.trials, self._journal = trials, None
        if autosave and shards.rank == 0:
            self.save(autosave.path)
        shards.wait()
        return self

    def _fit_facts(
        self, train: AnyData, val: AnyData | None, callback: Callback | None, others: dict[str, Any]
    ) -> Self:
        for name in filter(others.get, others):
            raise ValueError(
                f"a model of all relations takes no `{name}`; leave it out, or choose one relation "
                "to predict with `edge_type`"
            )
        if val is None and has_masks(train) and "val_mask" in train and train.val_mask.any():
            val = train
        held = None if val is None else decode_facts(val, "val")
        fitted = fact_fitting.fit(
            decode_facts(train, "train"), held, self.given, self.device, callback
        )
        with self._turn:
            (self._fitted, self.history), self.trials, self._journal = fitted, None, None
        return self

    def update(self, data: AnyData, steps: int | None = None, *, replace: bool = False) -> Self:
        """Adds links, nodes and features. A small batch is only propagated, until more gather.

        A link without a weight counts as a typical like, and one without a time as the latest. Of a
        row that equals a known event, only the copies beyond the model's are added. Without times
        no row is recognised, so a repeated update adds its weights again. A node's new features
        replace its old ones, and an empty row clears them. Ratings that widen the scale move its
        middle, unless `neutral_rating` was given.

        Args:
            steps: Trains for exactly this many steps, and never fits anew.
            replace: A pair's new weight replaces its old one, in place of adding to it.
        """
        check_count("steps", steps or 0)
        if self._facts():
            return self._change("add", decode_facts(data, "train"), replace, steps)
        batch = decode_update(data, self.fitted.schema, self.fitted.log)
        return self._change("add", batch, replace, steps)

    def remove(self, data: AnyData) -> Self:
        """Takes every event of the graph's pairs out of the model. Their nodes stay.

        The embedding keeps a trace of them until the next whole fit, and until then `evaluate`
        refuses them. A warning counts the pairs that the model did not have.
        """
        if self._facts():
            return self._change("remove", decode_edges(data))
        return self._change("remove", decode_pairs(data, self.fitted.schema, self.fitted.log))

    def forget(self, ids: Any, node_type: str | None = None) -> Self:
        """Erases nodes, by default sources, with their links and features, and fits anew.

        In a graph without ids, a node's index stays in use, so that the others do not shift.
        """
        if model := self._facts():
            name = node_type or model.log.target[0]
            check_choice("node_type", name, list(model.log.nodes))
            nodes = model.log.nodes[name]
        else:
            nodes = getattr(self.links, self._side(node_type, "src"))
        return self._change("forget", nodes.labels(nodes.rows(ids)).tolist(), nodes.name)

    def read_edges(self, source: Any = None, **options: Any) -> AnyData:
        """A later table as a graph for ``evaluate`` or ``update``. See ``pyg_jp.read_edges``.

        The columns are found by the names that they had in training, or else are the first two.
        Without a ``source``, the graph has only the nodes of a features table.
        """
        if model := self._facts():
            if options.get("relation") is None:
                raise ValueError("the model has several relations; name their column as `relation`")
            return read_typed(model.log.events, source, **options)
        return read_like(self.links, self.fitted.schema, source, **options)

    def evaluate(
        self,
        split: AnyData,
        k: int | Sequence[int] | None = None,
        baselines: bool | Sequence[str] = False,
        *,
        non_links: int = 0,
        max_sources: int | None = None,
        novelty: float = 0.0,
        candidates: Any = None,
        exclude: Any = None,
        intervals: bool = False,
        known: bool = False,
        stream: int | None = None,
        by_relation: bool = False,
    ) -> Any:
        """A dict of metrics on a split's held-out links, or on a plain graph of later links.

        ``recall@k``, ``ndcg@k``, ``precision@k``, ``map@k``, ``hit_ratio@k`` and ``mrr@k`` are
        PyG's, as means over the sources with a held-out like. An undirected link counts at both
        ends. ``coverage@k`` is the share of the destinations that are listed, and ``popularity@k``
        their mean number of likes. If some sources have no training link, ``known_`` and ``new_``
        keys tell the two groups apart. A source with an unknown id gets the popular list, and
        counts only there.

        With negatives there are ``auc`` and ``ap``, and OGB's ``mrr`` and ``hits@k``. Those two
        rank a link among its own negatives if it has some, as in ``neg_dst``, and else among all.
        ``sign_auc`` compares likes with dislikes. The other keys are counts.

        A link that was trained on is refused. A later repeat of one is left out with a warning.

        A model of all relations gives ``mrr`` and ``hits@k`` over both directions, in which a tie
        takes its mean rank. The training, validation and given facts filter the rankings, as do
        those in `exclude`. New nodes count, and `max_sources` samples the facts.

        Args:
            k: The length of the lists, or several. By default 20, and for facts 1, 3 and 10.
            baselines: Gives a DataFrame with a row for the model, and one for each heuristic or
                for those named. They ignore weights. For users and items they count three links.
            non_links: Draws this many for AUC and its like, if the split has none.
            max_sources: Ranks for a random sample of this many sources, to save time.
            novelty: As in ``recommend``.
            candidates: As in ``recommend``. Links that no list may hold are left out.
            exclude: Likewise, or a graph of further known links, such as the validation week.
            intervals: Adds each metric's 95% interval, as keys that end in ``_low`` and
                ``_high``. With baselines, a row ``difference`` has the lead over the best one.
            known: Ranks known links too, and counts a repeat as a hit.
            stream: Replays later events in batches of this many, each scored from all that came
                before it. The result has ``mrr`` and ``hits@k``, among all destinations or each
                event's own ``neg_dst``. New nodes count, and `max_sources` samples the events.
            by_relation: For facts, gives a DataFrame with a row for all and for each relation.
        """
        if k is None:
            k = (1, 3, 10) if self._facts() else 20
        ks = list(k) if isinstance(k, Sequence) else [k]
        for one in ks or [0]:
            check_count("k", one, least=1)
        check_count("non_links", non_links)
        check_count("max_sources", 1 if max_sources is None else max_sources, least=1)
        refused: dict[str, Any] = {
            "baselines": baselines,
            "non_links": non_links,
            "novelty": novelty,
        }
        refused |= {"known": known, "stream": stream, "candidates": candidates is not None}
        if model := self._facts(**{name: value or None for name, value in refused.items()}):
            others = [decode_edges(one) for one in (split, exclude) if one is not None]
            held = decode_facts(split, "test")
            return evaluate_facts(model, held, others, ks, max_sources, intervals, by_relation)
        fitted, every = self.fitted, RULES if known or stream else BASELINES
        names = every if baselines is True else baselines or ()
        if stream is not None:
            check_count("stream", stream, least=1)
            if non_links or novelty or candidates is not None or exclude is not None:
                raise ValueError("a stream takes no non_links, novelty or filters; set `neg_dst`")
            later = decode_later_events(split, fitted.schema, fitted.log)
            update = Update(fitted, self.given, Shards(device=self.device))
            return result_of(*replayed(update, later, stream, ks, names, max_sources), intervals)

        lists = {"candidates": candidates, "exclude": exclude, "max_sources": max_sources}
        report = report_of(fitted, split, ks, non_links=non_links, known=known, **lists)
        fitted = as_before(fitted, report.held.links)
        measures = {"model": report.measure(fitted.novel(novelty))}
        measures |= {name: report.measure(baseline_of(fitted, name)) for name in names}
        return result_of(
            measures, report.counts() | shares_held(fitted, report.held.links), intervals
        )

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
            checksum = model._write(path)
            self.given, self._fitted, self.history = model.given, model._fitted, model.history
            self._journal = journal.visited(path, checksum, merged=bool(changes))

    @classmethod
    def load(cls, path: PathLike, device: str | torch.device | None = None) -> Self:
        """Reads what ``save`` wrote, on any device, without running code from the file."""
        path, predictor = Path(path).expanduser(), cls(device=device)
        stored, checksum = read_checkpoint(path)
        predictor._journal = Journal().visited(path, checksum)
        predictor.given, predictor.history = stored.given, stored.history
        predictor._fitted = stored.fitted(predictor.device)
        return predictor

    def _write(self, path: Path) -> str:
        if model := self._facts():
            return storage.write_facts(FactCheckpoint(self.given, model, self.history), path)
        return storage.write(Checkpoint.of(self.fitted, self.given, self.history), path)

    def _change(self, name: str, *arguments: Any) -> Self:
        """Changes take turns. Until one is done, the old model goes on serving."""
        with self._turn:
            if model := self._facts():
                update: Any = fact_fitting.FactUpdate(model, self.given)
            else:
                update = Update(self.fitted, self.given, self._shards())
            self._fitted, self.history = getattr(update, name)(*arguments)
            if journal := self._journal:
                self._journal = replace(journal, changes=(*journal.changes, (name, arguments)))
        return self

    def _shards(self) -> Shards:
        return Shards.join(self.device, self.distributed)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_turn": None}  # A lock cannot be copied.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _turn=threading.RLock())

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in self.given.items())
        return f"LinkPredictor({given})" + (f"\n{self.summary()}" if self._fitted else "")


def _validation_links(val: AnyData, schema: Schema, log: EventLog) -> HeldOut | None:
    """The new links of `val`. In a log of repeats it is no news that few are, or none."""
    if repeat_share(log) < REPEATS:
        return decode_held_out(val, schema, log.links)
    with suppress(NoLinksError):
        return decode_held_out(val, schema, log.links, quiet=True)
    return None
