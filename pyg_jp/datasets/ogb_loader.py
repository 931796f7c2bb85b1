"""Reads an unpacked OGB data set: its sizes, its splits, and on request its node features.

ogb's own loader would write a cache beside them, and may prompt, download
or delete.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module, resources
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyg_jp.ops.machine import check_memory

NAMES: tuple[str, ...] = ("ogbl-ddi", "ogbl-collab", "ogbl-ppa", "ogbl-citation2", "ogbl-vessel")
NAMES += ("ogbl-biokg", "ogbl-wikikg2")
_PARTS = ("train", "valid", "test")


def import_ogb() -> ModuleType:
    """`ogb.linkproppred`, imported without the online version check."""
    if "ogb" not in sys.modules:
        # ogb starts the check only if it can import `outdated`, and None makes that fail.
        outdated = sys.modules.get("outdated")
        sys.modules["outdated"] = None  # type: ignore[assignment]
        try:
            import_module("ogb")
        finally:
            del sys.modules["outdated"]
            if outdated is not None:
                sys.modules["outdated"] = outdated
    return import_module("ogb.linkproppred")


def checked_name(name: str) -> str:
    """The full name of a data set, whose prefix may have been left out."""
    full = f"ogbl-{name.removeprefix('ogbl-')}"
    if full not in NAMES:
        raise ValueError(f"Unknown OGB data set {name!r}. Choose from {', '.join(NAMES)}.")
    return full


def metadata_of(name: str) -> pd.Series:
    """The data set's address, version and layout, from the installed ogb."""
    with (resources.files(import_ogb()) / "master.csv").open() as table:
        return pd.read_csv(table, index_col=0, keep_default_na=False)[name]


def folder_of(name: str, root: Path) -> Path:
    path = root / name.replace("-", "_")
    preferred = path.with_name(f"{path.name}_pyg")  # As in ogb.
    return preferred if preferred.exists() else path


class Folder:
    """The files of the data set `name` under `root`. Opening it reads only the two sizes."""

    def __init__(self, name: str, root: Path) -> None:
        meta, path = metadata_of(name), folder_of(name, root)
        self.name, self.path = name, path
        self.cure = (
            f"Download {meta['url']}, unpack it, and move its folder {meta['download_name']!r} "
            f"to {path.resolve()}."
        )
        whole = path / "split" / meta["split"] / "split_dict.pt"
        self.files = [whole] if whole.is_file() else [whole.with_stem(part) for part in _PARTS]
        binary = meta["binary"] == "True"
        names = ["data.npz"] if binary else ["num-node-list.csv.gz", "num-edge-list.csv.gz"]
        if meta["is hetero"] == "True":
            names = ["num-node-dict.csv.gz"]
        raw = [path / "raw" / file for file in names]
        needed = [path / f"RELEASE_v{meta['version']}.txt", *raw, *self.files]
        if missing := [file.relative_to(path).as_posix() for file in needed if not file.is_file()]:
            state = f"lacks {', '.join(missing)}" if path.exists() else "does not exist"
            raise FileNotFoundError(f"Cannot open {name}: {path} {state}. {self.cure}")
        with self._reading():
            if binary:
                with np.load(raw[0]) as arrays:
                    sizes = [arrays["num_nodes_list"], arrays["num_edges_list"]]
            elif len(raw) == 1:
                #: The number of nodes of each type.
                self.sizes = {str(k): int(v) for k, v in pd.read_csv(raw[0]).iloc[0].items()}
                self.num_nodes, self.num_links = sum(self.sizes.values()), 0
                return
            else:
                sizes = [np.loadtxt(file, dtype=np.int64) for file in raw]
            self.num_nodes, self.num_links = (int(size.item()) for size in sizes)
        self.sizes = {"node": self.num_nodes}

    def features(self) -> Tensor | None:
        with self._reading():
            if (table := self.path / "raw/node-feat.csv.gz").is_file():
                return torch.tensor(pd.read_csv(table, header=None, dtype="float32").to_numpy())
            if (arrays := self.path / "raw/data.npz").is_file():
                with np.load(arrays) as stored:
                    return torch.tensor(stored["node_feat"], dtype=torch.float32)
        return None

    def splits(self) -> dict[str, dict[str, Any]]:
        """What ogb's `get_edge_split` returns."""
        # An array is unpickled by way of the file's bytes, a string, and that string's bytes.
        needed = 4 * sum(file.stat().st_size for file in self.files)
        check_memory(needed, f"opening {self.name}", "use a machine with more memory")
        with self._reading(), _allow_arrays():
            loaded = [torch.load(file, weights_only=True) for file in self.files]
            parts = loaded[0] if len(loaded) == 1 else dict(zip(_PARTS, loaded, strict=True))
            return {
                part: {
                    key: values if key.endswith("_type") else torch.as_tensor(values)
                    for key, values in parts[part].items()
                }
                for part in _PARTS
            }

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (PermissionError, MemoryError):
            raise
        except Exception as error:  # Damaged files fail in gzip, zip or pickle, each its way.
            raise OSError(
                f"Cannot read {self.name}: a file in {self.path} is cut off or holds more than "
                f"plain arrays ({type(error).__name__}). Replace the folder. {self.cure}"
            ) from error


@contextmanager
def _allow_arrays() -> Iterator[None]:
    """Let `torch.load` read NumPy arrays, and nothing else beyond its defaults."""
    allowed: list[Any] = [np.ndarray, np.dtype]
    allowed += [type(np.dtype(code)) for code in ("i4", "i8", "f4", "f8")]
    for function in (np.int64(0).__reduce__()[0], np.empty(0).__reduce__()[0]):
        # OGB's files were written when NumPy had the old module name.
        allowed += [function, (function, f"numpy.core.multiarray.{function.__name__}")]  # type: ignore[union-attr]
    # Leaving the context removes its entries, even those that were allowed before.
    before = torch.serialization.get_safe_globals()
    with torch.serialization.safe_globals([entry for entry in allowed if entry not in before]):
        yield
