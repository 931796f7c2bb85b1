"""The stages of a fit of all relations, and its updates."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from pyg_jp.data.links import Links
from pyg_jp.data.log import EventLog
from pyg_jp.facts import complex
from pyg_jp.facts.model import FactModel
from pyg_jp.facts.rules import Rules
from pyg_jp.facts.triples import Numbering, Queries, Triples
from pyg_jp.model.combiner import Combiner
from pyg_jp.model.combining import fit_from_parts, with_random
from pyg_jp.model.examples import Examples
from pyg_jp.model.updating import WORTH_A_FIT
from pyg_jp.ops.checks import NoLinksError, counted, near
from pyg_jp.ops.machine import check_memory
from pyg_jp.scorers.mask import Mask
from pyg_jp.settings import Settings
from pyg_jp.signals.embedding.history import History
from pyg_jp.signals.embedding.loop import Callback
from pyg_jp.signals.events.terms import matrix_of

#: The settings that apply, with their defaults. Two dimensions make one complex number.
DEFAULTS: dict[str, Any] = {"embedding_dim": 256, "lr": 0.03, "weight_decay": 0.03, "init_std": 0.1}
OTHER_SETTINGS = {
    "steps",
    "max_steps",
    "seed",
    "directed",
    "network",
    "group_size",
    "half_precision",
}
#: Passes over the facts, unless that would be too few steps.
EPOCHS, LEAST_STEPS = 30, 150
#: Without `val`, this share of the facts is held out for the combiner, which reads so many queries.
SHARE, QUERIES = 0.05, 24_000
#: The weights where there are too few facts to learn them.
PRIORS = {"embedding/product": 0.5, "popularity/ever in the relation": 1.0}
PRIORS |= {f"paths/best of {length}": 1 / length for length in range(1, 5)}


def settings_for(given: dict[str, Any]) -> Settings:
    for name in given.keys() - DEFAULTS.keys() - OTHER_SETTINGS:
        if given[name] != getattr(Settings, name):
            raise ValueError(
                f"A model of all relations has no setting {name!r}. Leave it out, or choose one "
                "relation to predict with `edge_type`."
            )
    settings = Settings(**DEFAULTS | given)
    if settings.embedding_dim % 2:
        raise ValueError("embedding_dim must be even, as two dimensions make a complex number")
    return settings


def fit(
    log: EventLog,
    val: EventLog | None,
    given: dict[str, Any],
    device: torch.device,
    callback: Callback | None = None,
) -> tuple[FactModel, History]:
    settings = settings_for(given)
    generator = torch.Generator().manual_seed(settings.seed)
    if val is not None:
        log, val = aligned(log, val)
    numbering = Numbering.of(log)
    facts = sum(events.count for events in log.relations.values())
    if facts == 0:
        raise NoLinksError("The graph has no facts to learn from.")
    needed = 56 * numbering.size * settings.embedding_dim + 400 * facts
    check_memory(needed, "this fit", f"lower embedding_dim (now {settings.embedding_dim})")

    # 1. Hold some facts out, unless the user has.
    known, held = (log, val) if val else _held_out(log, facts, generator)
    triples, unseen = numbering.triples(known), numbering.triples(held)
    refuse_trained(triples, unseen)

    # 2. Learn the rules and train the embedding, without those facts.
    rules = Rules().fit(triples, settings.seed)
    if "max_steps" not in given:
        settings = replace(
            settings, max_steps=max(EPOCHS * complex.batch_count(triples), LEAST_STEPS)
        )
    nodes, maps = (
        _drawn(count, settings, generator).to(device)
        for count in (numbering.size, triples.num_relations)
    )
    steps = settings.max_steps if settings.steps is None else settings.steps
    history = complex.train(triples, nodes, maps, settings, steps, callback)
    model = FactModel(known, settings, rules, _by_type(nodes, triples), maps, Combiner({}), val)

    # 3. Fit the combiner on the facts that they have not seen.
    model = replace(model, combiner=_fit_combiner(model, unseen, generator))

    # 4. Give the held-out facts back.
    if val is None and len(unseen.head):
        model = _trained_on(model.over(log), steps // 8)[0]
    return model, history


def aligned(log: EventLog, other: EventLog) -> tuple[EventLog, EventLog]:
    """Both over the same nodes. The other must have no relation that is new."""
    names = [key[1] for key in log.relations]
    for key in other.relations.keys() - log.relations.keys():
        raise ValueError(f"{near(key[1], names)} To add it, pass its facts to `update`.")
    return log.aligned(other)


def refuse_trained(trained: Triples, held: Triples) -> None:
    seen = int(trained.contains(held).sum()) // 2
    if seen:
        raise ValueError(
            f"The model was trained on {seen:,} of these {counted(len(held.head) // 2, 'fact')}. "
            "Use facts that `fit` and `update` never saw, such as those of `LinkSplit`."
        )


@dataclass(frozen=True)
class FactUpdate:
    """The changes of `Update`, for facts."""

    model: FactModel
    given: dict[str, Any]

    def add(self, batch: EventLog, _: bool, steps: int | None) -> tuple[FactModel, History]:
        old, batch = self.model.log.aligned(batch)
        log = old.followed_by(batch)
        if log.relations.keys() != old.relations.keys():  # A new relation needs rules and a map.
            return self._refit(log)
        removed = self.model.removed and _without(*self.model.removed.aligned(batch))
        return self._apply(log, removed, steps)

    def remove(self, batch: EventLog) -> tuple[FactModel, History]:
        old, batch = aligned(self.model.log, batch)
        log = _without(self.model.log, batch)
        if (lacking := _count(batch) - _count(old) + _count(log)) > 0:
            warnings.warn(f"The model lacks {counted(lacking, 'fact')} of these.", stacklevel=4)
        gone = _without(self.model.log, log)
        if self.model.removed:
            gone = EventLog.followed_by(*gone.aligned(self.model.removed))
        return self._apply(log, gone, None)

    def forget(self, ids: Any, node_type: str) -> tuple[FactModel, History]:
        rows = self.model.log.nodes[node_type].find(ids)
        return self._refit(self.model.log.without_nodes(node_type, rows[rows >= 0]))

    def _apply(
        self, log: EventLog, removed: EventLog | None, steps: int | None
    ) -> tuple[FactModel, History]:
        """The paths follow at once. The embedding takes one gentle pass over the facts."""
        old = self.model
        changed = old.changed + abs(_count(log) - _count(old.log))
        if steps is None and changed >= WORTH_A_FIT * _count(old.log):
            return self._refit(log)
        model = replace(old.over(log), changed=changed, removed=removed)
        if steps is None:
            share = (changed - old.changed) / _count(log)
            steps = round(share * old.settings.max_steps)
        return _trained_on(model, steps)

    def _refit(self, log: EventLog) -> tuple[FactModel, History]:
        return fit(log, None, self.given, self.model.maps.device)


def _trained_on(model: FactModel, steps: int) -> tuple[FactModel, History]:
    if steps == 0:
        return model, History()
    nodes, maps = model.terms.nodes.clone(), model.maps.clone()
    gentle = replace(model.settings, lr=model.settings.lr / 3)
    history = complex.train(model.triples, nodes, maps, gentle, steps)
    return replace(model, nodes=_by_type(nodes, model.triples), maps=maps), history


def _held_out(log: EventLog, facts: int, generator: Generator) -> tuple[EventLog, EventLog]:
    share = min(SHARE, QUERIES / 2 / facts) * (facts >= 200)
    drawn = {
        key: events.select(torch.rand(events.count, generator=generator) < share)
        for key, events in log.relations.items()
    }
    held = replace(log, relations=drawn)
    return _without(log, held), held


def _without(log: EventLog, gone: EventLog) -> EventLog:
    """`gone` is over the same nodes, and maybe more."""
    relations = dict(log.relations)
    for key in gone.relations.keys() & relations.keys():
        is_gone = Links.of(gone.relations[key]).contains(relations[key].index)
        relations[key] = relations[key].select(~is_gone)
    return replace(log, relations=relations)


def _count(log: EventLog) -> int:
    return sum(events.count for events in log.relations.values())


def _drawn(count: int, settings: Settings, generator: Generator) -> Tensor:
    rows = torch.randn(count, settings.embedding_dim, generator=generator, dtype=torch.float32)
    return rows.mul_(settings.init_std)


def _by_type(nodes: Tensor, triples: Triples) -> dict[str, Tensor]:
    """A node without facts gets zeros, as one that comes later does."""
    has_facts = np.bincount(triples.head, minlength=len(nodes)) > 0
    nodes, sizes = nodes * nodes.new_tensor(has_facts)[:, None], triples.numbering.sizes
    return dict(zip(sizes, nodes.split(list(sizes.values())), strict=True))


def _fit_combiner(model: FactModel, unseen: Triples, generator: Generator) -> Combiner:
    """Each fact is a query of its own, as in the metrics."""
    terms, size = model.terms, model.numbering.size
    order = torch.randperm(len(unseen.head), generator=generator).numpy()[:QUERIES]
    queries, tails = Queries(unseen.head[order], unseen.relation[order]), unseen.tail[order]
    first = np.array([model.numbering.tails(r)[[0, -1]] for r in range(unseen.num_relations)])

    def examples(part: slice) -> Examples:
        some, own = queries.select(part), tails[part, None]
        mask = Mask(model.triples.answers_of(some) + unseen.answers_of(some))
        proposed = terms.candidates(some, min(40, size))
        columns, log_counts = with_random([proposed], mask, generator)
        both = np.hstack([own, columns.numpy()])
        values = matrix_of(terms.at(some, both), both.shape)
        is_hard = (proposed.numpy() == own).any(1)
        found = Examples.of_queries(
            values[..., 0], np.arange(len(own)), values[..., 1:], log_counts, is_hard, size
        )
        low, high = first[some.relation].T
        return found.with_negatives((low[:, None] <= both[:, 1:]) & (both[:, 1:] <= high[:, None]))

    names = terms.at(Queries(*np.zeros((2, 1), np.int64)), np.zeros((1, 1), np.int64))
    priors = {name: PRIORS.get(name, 0.0) for name in names}
    return fit_from_parts(priors, examples, len(order), model.settings, generator)
