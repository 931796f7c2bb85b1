"""Keeps the newest sound checkpoint of one path in memory. It only ever reads."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pyg_jp.checkpoints.file import checksum_of
from pyg_jp.server.precomputed import Precomputed
from pyg_jp.serving.recommender import Recommender

#: Seconds between two looks at the file, and until a file that failed is tried again unchanged.
POLL_INTERVAL, RETRY_INTERVAL = 0.1, 10.0
#: The most seconds that the start waits for lists, which come slower among requests.
HEAD_START = 5.0


class Loaded:
    """One checkpoint, ready to answer."""

    def __init__(self, path: Path, device: str, precompute: float) -> None:
        self.stamp = _stamp(path)
        checksum = checksum_of(path)
        self.recommender = Recommender.load(path, device)
        #: None if the file was replaced during the load. It is then loaded again.
        self.checksum = checksum if _stamp(path) == self.stamp else None
        sources, destinations = self.recommender.ids
        self.destinations = frozenset(destinations)
        texts = (one for one in sources + destinations if isinstance(one, str))
        self.ids_with_commas = frozenset(text for text in texts if "," in text)
        self.precomputed = Precomputed(self.recommender, sources, precompute)
        # The first answer builds the scorer, which no request should wait for.
        with suppress(ValueError):
            self.recommender.recommend(sources[:1])


class Watcher:
    """``loaded`` is replaced in one step, so a request that reads it once sees one model."""

    def __init__(
        self, path: Path, load: Callable[[Path], Loaded], report: Callable[[str], None]
    ) -> None:
        self.path, self._load, self._report = path, load, report
        self.loaded = load(path)
        #: Why the file that is now at the path is not the one in use.
        self.error: str | None = None
        self._tried = self.loaded.stamp
        self._retry_at = 0.0
        deadline = time.monotonic() + HEAD_START
        while not self.loaded.precomputed.done and time.monotonic() < deadline:
            self.loaded.precomputed.extend()

    @contextmanager
    def watching(self) -> Iterator[None]:
        stop = threading.Event()

        def watch() -> None:
            while not stop.is_set():
                with suppress(OSError):  # A log that cannot be written must not end the watch.
                    self.refresh()
                if self.loaded.precomputed.done:
                    stop.wait(POLL_INTERVAL)
                else:
                    self.loaded.precomputed.extend()

        thread = threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()  # torch aborts a process that exits in the middle of a call.

    def refresh(self) -> None:
        stamp = _stamp(self.path)
        # A failure may pass by itself, as a lack of memory does.
        retry = self.error is not None and time.monotonic() > self._retry_at
        if stamp == self._tried and not retry:
            return
        self._tried = stamp
        try:
            self.loaded = self._load(self.path)
        except Exception as error:  # Whatever the cause, the old model is still good.
            reason = str(error) or type(error).__name__
            is_news = reason != self.error
            self.error = reason
            self._retry_at = time.monotonic() + RETRY_INTERVAL
            if is_news:
                self._report(f"Still serving the earlier model: {reason}")
        else:
            self.error = None
            self._report(f"Loaded {self.path} again; its checksum is {self.loaded.checksum}.")


def _stamp(path: Path) -> tuple[int, ...] | None:
    """Changes whenever the file is replaced, written to or given another mode."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
