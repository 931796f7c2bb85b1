"""Answers concurrent requests for one source's list with one call of ``recommend``.

Most of a call's time does not depend on the number of sources.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

from pyg_jp.server.loading import Loaded, Watcher
from pyg_jp.server.queries import Query, Recommend, Rows, rows_of

MAX_BATCH = 64
#: The seconds that a batch waits at most for the clients that it expects, about one call's time.
MAX_WAIT = 0.002


class Plain(NamedTuple):
    """A request for the top k of one source, and for nothing else."""

    source: Any
    k: int


def as_plain(query: Query) -> Plain | None:
    if not isinstance(query, Recommend) or query.keywords().keys() != {"src", "k"}:
        return None
    if query.src is None or len(query.src) != 1:
        return None
    return Plain(query.src[0], query.k)


class Batcher:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._waiting: list[tuple[Plain, asyncio.Future[Rows]]] = []
        self._wanted = 1
        self._enough = asyncio.Event()

    async def answer(self, query: Plain) -> Rows:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((query, future))
        if len(self._waiting) >= self._wanted:
            self._enough.set()
        return await future

    async def run(self) -> None:
        """Works off the requests until it is cancelled."""
        loop, clients = asyncio.get_running_loop(), 1
        with ThreadPoolExecutor(1) as thread:
            while True:
                await self._wait_for(1)
                # Busy clients ask again at once. A lone client never waits here.
                with suppress(TimeoutError):
                    async with asyncio.timeout(MAX_WAIT):
                        await self._wait_for(min(clients, MAX_BATCH))
                queries, futures = zip(*self._waiting[:MAX_BATCH], strict=True)
                del self._waiting[:MAX_BATCH]
                loaded = self._watcher.loaded
                answers = await loop.run_in_executor(thread, answer_all, loaded, queries)
                for future, answer in zip(futures, answers, strict=True):
                    _settle(future, answer)
                clients = len(queries) + len(self._waiting)

    async def _wait_for(self, count: int) -> None:
        if len(self._waiting) < count:
            self._wanted = count
            self._enough.clear()
            await self._enough.wait()


def answer_all(loaded: Loaded, queries: tuple[Plain, ...]) -> list[Rows | Exception]:
    """Each plain query's rows, or its own error."""
    try:
        return [*_answer_together(loaded, queries)]
    except Exception as error:
        if len(queries) == 1:
            return [error]
    # One unknown id must not fail the others.
    half = len(queries) // 2
    return answer_all(loaded, queries[:half]) + answer_all(loaded, queries[half:])


def _answer_together(loaded: Loaded, queries: tuple[Plain, ...]) -> list[Rows]:
    recommender = loaded.recommender
    sources = recommender.ends()[0].parse([query.source for query in queries]).tolist()
    asked = [Plain(source, query.k) for source, query in zip(sources, queries, strict=True)]
    lists: dict[Plain, Rows] = {query: [] for query in asked}
    # One call for each k, since the model's order of ties depends on it.
    for k in {query.k for query in asked}:
        table = recommender.recommend([query.source for query in lists if query.k == k], k)
        for row in rows_of(table):
            lists[Plain(row["src"], k)].append(row)
    return [lists[query] for query in asked]


def _settle(future: asyncio.Future[Rows], answer: Rows | Exception) -> None:
    if future.cancelled():
        return
    if isinstance(answer, Exception):
        future.set_exception(answer)
    else:
        future.set_result(answer)
