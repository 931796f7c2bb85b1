"""Runs ogb's own loader without its version check, prompts, downloads or open pickles."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module, resources
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import GlobalStorage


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


def load(name: str, root: Path) -> tuple[int, dict[str, dict[str, Tensor]]]:
    """The number of nodes and the edge split of a data set that is unpacked under `root`."""
    linkproppred = import_ogb()
    with (resources.files(linkproppred) / "master.csv").open() as table:
        meta = pd.read_csv(table, index_col=0, keep_default_na=False)[name]
    folder = root / name.replace("-", "_")
    if (preferred := folder.with_name(f"{folder.name}_pyg")).exists():  # As ogb does.
        folder = preferred
    cure = (
        f"Download {meta['url']}, unpack it, and move its folder {meta['download_name']!r} "
        f"to {folder.resolve()}."
    )
    # Without these, ogb would prompt, download or delete the folder.
    if missing := [file for file in _required(meta, folder) if not (folder / file).is_file()]:
        state = f"lacks {', '.join(missing)}" if folder.exists() else "does not exist"
        raise FileNotFoundError(f"Cannot open {name}: {folder} {state}. {cure}")

    class Dataset(linkproppred.PygLinkPropPredDataset):  # type: ignore[name-defined]
        def _download(self) -> None:
            pass

        def _process(self) -> None:
            # PyG's version would unpickle `pre_transform.pt` without restriction.
            if not Path(self.processed_paths[0]).exists():
                Path(self.processed_dir).mkdir(exist_ok=True)
                self.process()

    try:
        with _allow_arrays(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            dataset = Dataset(name, str(root))
            return int(dataset[0].num_nodes), dataset.get_edge_split()
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # Damaged files fail in gzip, zip, pandas or pickle, each its way.
        raise OSError(
            f"Cannot read {name}: a file in {folder} is cut off or holds more than plain arrays "
            f"({type(error).__name__}). Remove its `processed` folder, if any. If that does not "
            f"help, replace the whole folder. {cure}"
        ) from error


def _required(meta: pd.Series, folder: Path) -> list[str]:
    raw = ["data.npz"]
    if meta["binary"] != "True":
        tables = ["edge", "num-node-list", "num-edge-list"]
        tables += [
            f"{kind}-feat" for kind in ("node", "edge") if meta[f"has_{kind}_attr"] == "True"
        ]
        for kind in ("node", "edge"):
            tables += meta[f"additional {kind} files"].split(",")
        raw = [f"{table}.csv.gz" for table in tables if table != "None"]
    split = f"split/{meta['split']}"
    whole = (folder / split / "split_dict.pt").is_file()
    parts = [] if whole else [f"{split}/{part}.pt" for part in ("train", "valid", "test")]
    return [f"RELEASE_v{meta['version']}.txt", *(f"raw/{file}" for file in raw), *parts]


@contextmanager
def _allow_arrays() -> Iterator[None]:
    """Let `torch.load` read NumPy arrays and PyG graphs, and nothing else beyond its defaults."""
    multiarray = import_module("numpy._core.multiarray")
    allowed: list[Any] = [Data, DataEdgeAttr, DataTensorAttr, GlobalStorage, np.ndarray, np.dtype]
    allowed += [type(np.dtype(code)) for code in ("i4", "i8", "f4", "f8")]
    for function in (multiarray.scalar, multiarray._reconstruct):
        # OGB's files were written when NumPy had the old module name.
        allowed += [function, (function, f"numpy.core.multiarray.{function.__name__}")]
    # Leaving the context removes its entries, even those that were allowed before.
    before = torch.serialization.get_safe_globals()
    with torch.serialization.safe_globals([entry for entry in allowed if entry not in before]):
        yield
