"""What the benchmarks share: options, clocks, and a fresh process for each memory reading."""

import argparse
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import pandas as pd
import psutil


def parser(description: str | None, parts: dict[str, Any] | None = None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--root", default="data", help="where data sets are kept")
    if parts:
        options.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    return options


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def median_seconds(works: dict[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """Times the works in turn, after one unmeasured round, so that drift hits all alike."""
    times = [{name: timed(work)[0] for name, work in works.items()} for _ in range(rounds + 1)]
    return {name: statistics.median(row[name] for row in times[1:]) for name in works}


def in_new_process(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result, and the peak resident memory of the whole process in GB."""
    # A forked server's children start small. A spawned child inherits this process's peak.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_with_peak, work, *arguments).result()


def _with_peak(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    import resource

    result = work(*arguments)
    unit = 1 if psutil.MACOS else 1024
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def list_recall(lists: pd.DataFrame, truth: pd.DataFrame) -> float:
    """The mean share of each source's true links that its list holds."""
    hits = truth.merge(lists[["src", "dst"]]).src.value_counts()
    return float((hits / truth.src.value_counts()).fillna(0).mean())


def show(title: str, table: pd.DataFrame | pd.Series | dict[str, Any]) -> str:
    table = pd.Series(table) if isinstance(table, dict) else table
    text = (
        f"\n## {title} ({os.cpu_count()} cores)\n\n{table.to_string(float_format='{:.4g}'.format)}"
    )
    print(text, flush=True)
    return text
