"""Gives each labelled pair of a split the terms that describe it."""

import copy
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_jp.data.links import Links
from pyg_jp.data.log import EventLog
from pyg_jp.data.pyg.decoding import decode_first
from pyg_jp.data.pyg.held_out import decode_held_out
from pyg_jp.data.pyg.labels import labels_of
from pyg_jp.data.pyg.relation import relation_of
from pyg_jp.model.fitting import settings_for
from pyg_jp.ops.checks import check_count
from pyg_jp.ops.sharding import Shards
from pyg_jp.serving.pairs import link_features
from pyg_jp.settings import READING, Settings, checked_names
from pyg_jp.signals.evidence import Evidence
from pyg_jp.signals.pipeline import Pipeline


class AddPairFeatures:
    """Sets `edge_label_attr`, with a row for each labelled pair and a column for each term.

    Call it with the parts of one split, the training part first. A training pair's row comes from
    signals that were fitted without its fold, so that it looks as a test pair's does. The other
    parts are described from the training links alone. The columns are standardised on the training
    pairs.

    Args:
        folds: Into how many parts the training pairs are dealt. Each costs one fit of the signals.
        settings: Those of `LinkPredictor`, such as `directed` or `seed`.

    Attributes:
        names: The columns' names, after a call.
    """

    def __init__(self, folds: int = 10, **settings: Any) -> None:
        check_count("folds", folds, least=2)
        self.folds, self.given = folds, checked_names(settings)
        self.names: list[str] = []

    def __call__(self, train: Any, *others: Data | HeteroData) -> tuple[Data | HeteroData, ...]:
        if isinstance(train, tuple | list):
            return self(*train)
        reading = {name: self.given[name] for name in READING if name in self.given}
        schema, log = decode_first(train, others[0] if others else None, **reading)
        key = schema.edge_type if isinstance(train, HeteroData) else None
        settings = settings_for(log, self.given, Shards(), validated=False)
        pairs = [_pairs(part, key) for part in (train, *others)]
        for part, own in zip(others, pairs[1:], strict=True):
            if own.numel():
                decode_held_out(part, schema, log.links)  # Refuses a leak.

        tables = [self._from_folds(log, settings, pairs[0])]
        if others:
            whole = Pipeline.fit(Evidence(log, settings))
            tables += [link_features(whole, *own) for own in pairs[1:]]
        self.names = list(tables[-1])
        values = [
            table.reindex(columns=self.names).fillna(0).to_numpy("float32") for table in tables
        ]
        mean, spread = values[0].mean(0), values[0].std(0)
        spread[spread < 1e-4] = 1
        parts = tuple(copy.copy(part) for part in (train, *others))
        for part, rows in zip(parts, values, strict=True):
            store = relation_of(part, key).store
            attr = torch.from_numpy((rows - mean) / spread)
            store["edge_label_attr"] = attr.to(store["edge_index"].device)
        return parts

    def _from_folds(self, log: EventLog, settings: Settings, pairs: Tensor) -> pd.DataFrame:
        links, generator = log.links, torch.Generator().manual_seed(settings.seed)
        # Both directions of a link must fall into one fold.
        distinct = Links.merged(links.kind, links.src, links.dst, pairs)
        fold = torch.randperm(distinct.num_links, generator=generator) % self.folds
        of_pair, tables = fold[distinct.find(pairs)], []
        for number in fold.unique():
            own = (of_pair == number).nonzero().squeeze(1)
            known = log.without_links(distinct.select(fold == number))
            pipeline = Pipeline.fit(Evidence(known, settings, whole=log))
            tables.append(link_features(pipeline, *pairs[:, own]).set_axis(own.numpy()))
        return pd.concat(tables).sort_index()

    def __repr__(self) -> str:
        return f"AddPairFeatures(folds={self.folds})"


def _pairs(part: Data | HeteroData, key: Any) -> Tensor:
    relation = relation_of(part, key)
    if not relation.labelled:
        raise ValueError("The graph has no `edge_label_index`. Split it with `LinkSplit` first.")
    if "edge_label_index" in relation.store:
        return relation.index("edge_label_index")
    return labels_of(relation).pairs
