"""What each route takes, within which limits, and how a model answers it.

A field of a query is a keyword of the ``Recommender``'s method, and is passed on only if given.
"""

from typing import Annotated, Any, Self

import pandas as pd
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    model_validator,
)
from pydantic_core import from_json

from pyg_jp.server.loading import Loaded

MAX_K = 1000
MAX_LISTS = 1000
MAX_ROWS = 100_000
MAX_IDS = 50_000
MAX_COLUMNS = 100

Rows = list[dict[str, Any]]


class NotFoundError(KeyError, ValueError):
    """A history names an id that the model lacks."""


def _ids(value: Any, info: ValidationInfo) -> list[str | int]:
    """One id or several. For a URL, the context holds the ids that have commas of their own."""
    values = value if isinstance(value, list) else [value]
    if not all(type(one) in (str, int) for one in values):
        raise ValueError("give an id or a flat list of ids, each a string or an integer")
    if info.context is None:
        return values
    ids: list[str | int] = []
    for text in values:
        if "," not in text or text in info.context:
            ids.append(text)
        else:
            ids += map(str.strip, text.split(","))
    return ids


def _filter(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, dict):
        return {source: _ids(own, info) for source, own in value.items()}
    return _ids(value, info)


def _history(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, dict):
        return _ids(value, info)
    if value and all(isinstance(own, list) for own in value.values()):
        return _filter(value, info)
    if not all(type(number) in (int, float) for number in value.values()):
        raise ValueError("give each id a number: its weight or its rating")
    return value


def _history_ids(history: Any) -> list[Any]:
    if isinstance(history, dict) and isinstance(next(iter(history.values())), list):
        return [one for own in history.values() for one in own]
    return list(history)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _parsed(value: Any) -> Any:
    return from_json(value) if isinstance(value, str) else value


Ids = Annotated[list[str | int], PlainValidator(_ids)]
#: Ids, or a mapping from each source to its own.
Filter = Annotated[Any, PlainValidator(_filter)]
#: Ids, or a mapping from each id to its weight or rating, or from each relation to its ids.
History = Annotated[Any, PlainValidator(_history)]
Columns = Annotated[list[str], Field(max_length=MAX_COLUMNS), BeforeValidator(_listed)]
#: A mapping from columns to cells. A URL has it as JSON.
Features = Annotated[dict[str, Any], Field(min_length=1), BeforeValidator(_parsed)]


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="after")
    def _check_ids(self) -> Self:
        count = sum(_count(one) for one in vars(self).values() if isinstance(one, list | dict))
        if count > MAX_IDS:
            raise ValueError(f"a request may have {MAX_IDS:,} ids, not {count:,}; split it")
        return self

    def keywords(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def answer(self, loaded: Loaded) -> Rows:
        raise NotImplementedError


class TopK(Query):
    k: Annotated[int, Field(ge=1, le=MAX_K)] = 10
    candidates: Filter | None = None
    exclude: Filter | None = None
    columns: Columns | None = None

    def check_lists(self, ids: list[str | int]) -> None:
        most = min(MAX_LISTS, MAX_ROWS // self.k)
        if not 1 <= len(ids) <= most:
            raise ValueError(f"with k={self.k}, ask about 1 to {most:,} ids, not {len(ids):,}")


class Recommend(TopK):
    src: Ids | None = None
    dst: Ids | None = None
    history: History | None = None
    features: Features | None = None
    relation: str | int | None = None
    known: bool | None = None
    novelty: float | None = None

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        # In Python, giving none of them asks for everyone's lists.
        if all(one is None for one in (self.src, self.dst, self.history, self.features)):
            raise ValueError("give src or dst, or a newcomer's history or features")
        for ids in (self.src, self.dst):
            if ids is not None:
                self.check_lists(ids)
        return self

    def answer(self, loaded: Loaded) -> Rows:
        (src, dst), keywords = loaded.recommender.ends(self.relation), self.keywords()
        if self.src is not None:
            keywords["src"] = src.parse(self.src)
        if self.dst is not None:
            keywords["dst"] = dst.parse(self.dst)
        if self.history:
            # Python skips these with a warning, which would never reach a client.
            for one in dst.parse(_history_ids(self.history)).tolist():
                if one not in loaded.destinations:
                    raise NotFoundError(f"Unknown id {one!r} in the history; leave it out.")
        return rows_of(loaded.recommender.recommend(**keywords))


class Similar(TopK):
    ids: Ids
    node_type: str | None = None

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        self.check_lists(self.ids)
        return self

    def answer(self, loaded: Loaded) -> Rows:
        links = loaded.recommender.links
        of_sources = self.node_type and links.src.name in (self.node_type, self.node_type.lower())
        nodes = links.src if of_sources else links.dst
        keywords = self.keywords() | {"ids": nodes.parse(self.ids)}
        return rows_of(loaded.recommender.similar(**keywords))


class Score(Query):
    src: Ids
    dst: Ids
    time: Annotated[int | float | str, Field(union_mode="left_to_right")] | None = None
    relation: str | int | None = None

    def answer(self, loaded: Loaded) -> Rows:
        src, dst = loaded.recommender.ends(self.relation)
        pairs = {"src": src.parse(self.src), "dst": dst.parse(self.dst)}
        scores = loaded.recommender.score(**self.keywords() | pairs).tolist()
        # A single id pairs with all on the other side.
        columns = {end: ids[0] if len(ids) == 1 else ids for end, ids in pairs.items()}
        return rows_of(pd.DataFrame(columns | {"score": scores}))


def rows_of(table: pd.DataFrame) -> Rows:
    """As ``table.to_dict("records")``, which takes longer than a plain request may."""
    names = table.columns.tolist()
    columns = [column.tolist() for _, column in table.items()]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _count(value: Any) -> int:
    """The entries of a list, or those of all values of a mapping."""
    if isinstance(value, dict):
        return sum(map(_count, value.values()))
    return len(value) if isinstance(value, list) else 1
