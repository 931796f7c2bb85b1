"""A checkpoint is one safetensors file: tensors, a JSON description, and a checksum of both."""

import hashlib
import json
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from pyg_jp.data.events import Events
from pyg_jp.data.nodes import Nodes
from pyg_jp.files import replacing
from pyg_jp.nn.method import Method

FORMAT, VERSION = "pyg_jp", 2
#: The types that safetensors does not name by their kind and width.
_DTYPES = {torch.bool: "BOOL", torch.bfloat16: "BF16"}


class CheckpointError(ValueError):
    """A file that cannot be opened as a checkpoint."""


def write(
    path: Path, links: Events, description: dict[str, Any], tensors: dict[str, Tensor]
) -> str:
    """Returns the file's checksum."""
    check_writable(path)
    sides = [links.src, links.dst] if links.kind == "bipartite" else [links.src]
    description = description | {"kind": links.kind, "ends": links.ends, "neutral": links.neutral}
    description |= {"nodes": [_describe(side) for side in sides]}
    text = json.dumps(description, default=_plain).encode()
    columns = {"links/index": links.index, "links/weight": links.weight, "links/time": links.time}
    tensors = tensors | {name: value for name, value in columns.items() if value is not None}
    # As a tensor, because safetensors limits its header to 100 MB, which ids can pass.
    tensors["description"] = torch.frombuffer(bytearray(text), dtype=torch.uint8)
    tensors = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    metadata = {"format": FORMAT, "version": str(VERSION), "sha256": _checksum(tensors)}
    try:
        with replacing(path) as scratch, scratch.open("wb") as file:
            _stream(file, tensors, metadata)
    except OSError as error:
        raise OSError(f"could not write {path}, which is left as it was: {error}") from error
    return metadata["sha256"]


def read(path: Path) -> tuple[int, Events, dict[str, Any], dict[str, Tensor]]:
    if not path.exists():
        raise FileNotFoundError(f"there is no checkpoint at {path}; check the path, or fit one")
    metadata = _metadata(path)
    if metadata.get("format") != FORMAT:
        raise CheckpointError(f"{path} is not a pyg_jp checkpoint, or is damaged or cut short")
    if metadata.get("version") not in [str(known) for known in range(1, VERSION + 1)]:
        raise CheckpointError(
            f"{path} has format version {metadata.get('version')}, which is newer than this "
            f"pyg_jp's {VERSION}; upgrade pyg_jp"
        )
    with safe_open(path, "pt") as file:
        metadata = file.metadata()  # Again, since an update may just have replaced the file.
        # Copied, or they would change with the file that they are mapped from.
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    if _checksum(tensors) != metadata.get("sha256"):
        raise CheckpointError(f"{path} is damaged: its checksum is wrong; restore it or fit again")
    description = json.loads(tensors.pop("description").numpy().tobytes(), object_hook=_revive)
    sides = [
        Nodes(side["name"], side["size"], None if side["ids"] is None else pd.Index(side["ids"]))
        for side in description.pop("nodes")
    ]
    index, weight, time = (tensors.pop(f"links/{n}", None) for n in ("index", "weight", "time"))
    kind, ends = description.pop("kind"), tuple(description.pop("ends"))
    links = Events(
        kind, sides[0], sides[-1], index, weight, time, ends, description.pop("neutral", None)
    )
    return int(metadata["version"]), links, description, tensors


def checksum_of(path: Path) -> str | None:
    return _metadata(path).get("sha256")


def check_writable(path: Path) -> None:
    """Refuses to replace anything but a checkpoint."""
    if path.exists() and _metadata(path).get("format") != FORMAT:
        raise FileExistsError(
            f"{path} exists and is not a pyg_jp checkpoint; choose another path, or remove it"
        )


def _stream(file: BinaryIO, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    """Writes the safetensors format.

    The library's `save_file` goes through a temporary file of its own, which a kill leaves behind,
    and its `save` holds a second copy of every tensor in memory.
    """
    # The widest types come first, which aligns every tensor.
    tensors = dict(sorted(tensors.items(), key=lambda item: -item[1].itemsize))
    header: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for name, value in tensors.items():
        kind = "F" if value.is_floating_point() else "I" if value.is_signed() else "U"
        dtype = _DTYPES.get(value.dtype, f"{kind}{8 * value.itemsize}")
        start, end = end, end + value.nbytes
        header[name] = {"dtype": dtype, "shape": value.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    file.writelines(map(_bytes, tensors.values()))


def _bytes(value: Tensor) -> memoryview:
    return value.flatten().view(torch.uint8).numpy().data if value.numel() else memoryview(b"")


def _metadata(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    try:
        with safe_open(path, "pt") as file:
            return file.metadata() or {}
    except SafetensorError:
        return {}


def _checksum(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, value in sorted(tensors.items()):
        digest.update(f"{name} {value.dtype} {list(value.shape)}".encode())
        digest.update(_bytes(value))
    return digest.hexdigest()


def _describe(nodes: Nodes) -> dict[str, Any]:
    ids = None if nodes.ids is None else nodes.ids.tolist()
    for one in ids or ():
        if not isinstance(one, str | int | float | np.number):  # A tuple would come back a list.
            raise ValueError(f"the id {one!r} cannot be saved; make ids strings or numbers")
    return {"name": nodes.name, "size": nodes.size, "ids": ids}


def _plain(value: Any) -> Any:
    return {"Method": vars(value)} if isinstance(value, Method) else value.item()


def _revive(value: dict[str, Any]) -> Any:
    return Method(**value["Method"]) if "Method" in value else value
