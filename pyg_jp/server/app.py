"""The routes: from bytes to a query, and from its rows or its error to JSON."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import pandas as pd
import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from pydantic import ValidationError
from pydantic_core import to_json

from pyg_jp.server.batching import Batcher, as_plain
from pyg_jp.server.loading import Loaded, Watcher
from pyg_jp.server.queries import Query, Recommend, Rows, Score, Similar

MAX_BYTES = 2**20
ROUTES: dict[str, type[Query]] = {"/recommend": Recommend, "/similar": Similar, "/score": Score}


def create_app(
    path: str | os.PathLike[str],
    device: str = "cpu",
    *,
    precompute: float = 30.0,
    report: Callable[[str], None] = print,
) -> FastAPI:
    """Loads the checkpoint. While the app runs, it takes up each file that replaces this one.

    Args:
        precompute: The most seconds to spend, after each load, on computing
            sources' top 20 ahead of their requests.
        report: Gets a line of text for each new file, whether it loads or not.
    """
    load = partial(Loaded, device=device, precompute=precompute)
    watcher = Watcher(Path(path).expanduser().absolute(), load, report)
    batcher = Batcher(watcher)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        batches = asyncio.create_task(batcher.run())
        with watcher.watching():
            yield
        batches.cancel()

    async def answer(query: Query) -> Rows:
        plain = as_plain(query)
        if plain is None:
            return await asyncio.to_thread(query.answer, watcher.loaded)
        return watcher.loaded.precomputed.get(*plain) or await batcher.answer(plain)

    async def respond(kind: type[Query], request: Request) -> Response:
        try:
            rows = await answer(await _read(kind, request, watcher.loaded))
        except ValidationError as error:
            raise HTTPException(422, _describe(error, kind)) from None
        except ValueError as error:
            if isinstance(error, KeyError):
                raise HTTPException(404, error.args[0]) from None
            raise HTTPException(422, str(error)) from None
        return _json(rows)

    async def health(_: Request) -> Response:
        loaded, error = watcher.loaded, watcher.error
        state = {
            "status": "stale" if error else "ok",
            "path": str(watcher.path),
            "checksum": loaded.checksum,
            "precomputed": len(loaded.precomputed),
            "error": error,
        }
        return _json(state)

    # Plain routes, since a query's fields are read from a URL and from a body alike.
    app = FastAPI(lifespan=lifespan, openapi_url=None)
    for route, kind in ROUTES.items():
        app.add_route(route, partial(respond, kind), ["GET", "POST"], name=kind.__name__)
    app.add_route("/health", health)
    return app


def listen(host: str, port: int) -> socket.socket:
    """A socket for ``run``. Port 0 takes any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family)
    # Or an answer's body would wait for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(app: FastAPI, listener: socket.socket) -> None:
    """Serves until the process is told to stop. Requests are not logged: they hold users' ids."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        # Room above our own limit, whose refusal names the cause.
        h11_max_incomplete_event_size=2 * MAX_BYTES,
    )
    uvicorn.Server(config).run([listener])


async def _read(kind: type[Query], request: Request, loaded: Loaded) -> Query:
    query_string = request.scope["query_string"]
    if len(query_string) > MAX_BYTES:
        raise HTTPException(414, f"a query may have {MAX_BYTES:,} bytes; split the request")
    if request.method == "POST":
        if query_string:
            raise ValueError("a POST takes all its parameters in the JSON body, none in the URL")
        return kind.model_validate_json(await _body(request), strict=True)
    given = parse_qs(query_string.decode(), keep_blank_values=True, errors="strict")
    parameters = {name: texts[0] if len(texts) == 1 else texts for name, texts in given.items()}
    return kind.model_validate(parameters, context=loaded.ids_with_commas)


async def _body(request: Request) -> bytearray:
    """Counted as it comes, since a chunked body states no length."""
    body = bytearray()
    stated = int(request.headers.get("content-length", 0))
    more = True
    while more and max(stated, len(body)) <= MAX_BYTES:
        message = await request.receive()
        body += message.get("body", b"")
        more = message.get("more_body", False)
    if max(stated, len(body)) > MAX_BYTES:
        raise HTTPException(413, f"a body may have {MAX_BYTES:,} bytes; split the request")
    return body


def _describe(error: ValidationError, kind: type[Query]) -> str:
    problems = error.errors()
    for problem in problems:  # First, since a misspelt name also leaves the right one missing.
        if problem["type"] == "extra_forbidden":
            names = ", ".join(sorted(kind.model_fields))
            return f"unknown parameter {problem['loc'][0]!r}; choose from {names}"
    message = problems[0]["msg"].removeprefix("Value error, ")
    return ": ".join([*map(str, problems[0]["loc"][:1]), message])


def _json(content: Any) -> Response:
    text = to_json(content, inf_nan_mode="null", fallback=_cell)
    return Response(text, media_type="application/json")


def _cell(value: Any) -> str | None:
    return None if value is pd.NA else str(value)
