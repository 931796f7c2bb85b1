"""``pyg-jp serve`` on Gowalla's model under steady load, beside a bare FastAPI route.

Each client keeps one connection and asks for the top 10 of a random source as soon as it has its
last answer. The clients write HTTP by hand: a client library would be slower than either server,
and make them look alike. The model is served twice: by default, which computes lists ahead, and
with ``--precompute 0``, which computes each when it is asked for, as for a far larger model.
"""

import asyncio
import contextlib
import json
import multiprocessing
import random
import re
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from common import parser, show
from fastapi import FastAPI
from graphs import GRAPHS

from pyg_jp import LinkPredictor
from pyg_jp.checkpoints.file import checksum_of
from pyg_jp.server import listen, run

HOST, CLIENTS = "127.0.0.1", 8

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def serve_bare(listener: socket.socket, rows: list[dict]) -> None:
    app = FastAPI()

    @app.get("/recommend")
    async def recommend():  # Not a plain function, which FastAPI would slow down with a thread.
        return rows

    run(app, listener)


@contextlib.contextmanager
def bare_server(rows: list[dict]) -> Iterator[int]:
    with listen(HOST, 0) as listener:
        process = multiprocessing.get_context("fork").Process(
            target=serve_bare, args=(listener, rows)
        )
        process.start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.kill()
            process.join()


@contextlib.contextmanager
def model_server(path: Path, *options: str) -> Iterator[int]:
    command = [sys.executable, "-m", "pyg_jp", "serve", path, "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            announcement = next(line for line in process.stderr if line.startswith("Serving"))
            yield int(announcement.rpartition(":")[2])
        finally:
            process.kill()


async def get(connection: Connection, target: str) -> tuple[int, bytes]:
    reader, writer = connection
    writer.write(f"GET {target} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
    head = await reader.readuntil(b"\r\n\r\n")
    length = int(re.search(rb"content-length: (\d+)", head)[1])
    return int(head.split()[1]), await reader.readexactly(length)


@contextlib.asynccontextmanager
async def load(port: int, sources: list) -> AsyncIterator[Counter]:
    """Counts the answers by their status. A lost connection ends the benchmark with an error."""
    statuses, done = Counter(), asyncio.Event()

    async def client() -> None:
        connection = await asyncio.open_connection(HOST, port)
        while not done.is_set():
            status, _ = await get(connection, f"/recommend?src={random.choice(sources)}&k=10")
            statuses[status] += 1
        connection[1].close()

    async with asyncio.TaskGroup() as clients:
        for _ in range(CLIENTS):
            clients.create_task(client())
        yield statuses
        done.set()


async def rate(port: int, sources: list, seconds: float) -> float:
    start = time.perf_counter()
    async with load(port, sources) as statuses:
        await asyncio.sleep(seconds)
    assert set(statuses) == {200}, statuses
    return statuses[200] / (time.perf_counter() - start)


async def rates(ports: dict[str, int], sources: list, seconds: float) -> pd.DataFrame:
    """The servers take turns, after one unmeasured round, so that drift hits all alike."""
    rounds = []
    for _ in range(6):
        rounds.append({name: await rate(port, sources, seconds) for name, port in ports.items()})
    measured = pd.DataFrame(rounds[1:])
    ratios = measured.div(measured["bare route"], axis=0)
    columns = {"requests a second": measured.median(), "ratio": ratios.median()}
    return pd.DataFrame(columns | {"least ratio of five": ratios.min()})


async def replacements(port: int, sources: list, path: Path, models: list[Path]) -> dict:
    """Moves each model into place in turn, and waits until the health check names it."""
    delays = []
    async with load(port, sources) as statuses:
        connection = await asyncio.open_connection(HOST, port)
        for model in models:
            staged = await asyncio.to_thread(shutil.copy, model, path.with_name("staged"))
            checksum, start = checksum_of(model), time.perf_counter()
            Path(staged).replace(path)
            async with asyncio.timeout(60):
                while json.loads((await get(connection, "/health"))[1])["checksum"] != checksum:
                    await asyncio.sleep(0.02)
            delays.append(time.perf_counter() - start)
        connection[1].close()
    return {
        "replacements": len(delays),
        "requests meanwhile": statuses.total(),
        "failed": statuses.total() - statuses[200],
        "seconds until in use, median": statistics.median(delays),
        "seconds until in use, most": max(delays),
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seconds", type=float, default=3.0, help="of each round")
    arguments.add_argument("--replacements", type=int, default=20)
    arguments.add_argument("--model", help="a saved model to serve, in place of a new fit")
    options = arguments.parse_args()
    if options.model:
        predictor = LinkPredictor.load(options.model)
    else:
        predictor = LinkPredictor().fit(GRAPHS["Gowalla"](options.root, 0)[0])
    sources = predictor.ids[0]
    rows = predictor.recommend(sources[0]).to_dict("records")
    with TemporaryDirectory() as folder:
        path, first, second = (Path(folder, name) for name in ("model", "first", "second"))
        predictor.save(first)
        predictor.forget(sources.pop()).save(second)
        shutil.copy(first, path)
        with (
            bare_server(rows) as bare,
            model_server(path) as port,
            model_server(first, "--precompute", "0") as on_demand,
        ):
            ports = {"bare route": bare, "default": port, "--precompute 0": on_demand}
            show(f"{CLIENTS} clients", asyncio.run(rates(ports, sources, options.seconds)))
            models = [(second, first)[turn % 2] for turn in range(options.replacements)]
            show("Under that load", asyncio.run(replacements(port, sources, path, models)))


if __name__ == "__main__":
    main()
