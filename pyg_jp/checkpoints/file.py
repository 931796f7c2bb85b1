"""A checkpoint is one safetensors file: tensors, a JSON description, and a checksum of both."""

import hashlib
import json
from pathlib import Path
from typing import Any, BinaryIO

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from pyg_jp.files import replacing

FORMAT, VERSION = "pyg_jp", 3
#: The types that safetensors does not name by their kind and width.
_DTYPES = {torch.bool: "BOOL", torch.bfloat16: "BF16"}
#: In bytes, as safetensors has it.
_LONGEST_HEADER = 100_000_000


class CheckpointError(ValueError):
    """A file that cannot be opened as a checkpoint."""


def write(path: Path, description: dict[str, Any], tensors: dict[str, Tensor]) -> str:
    """Returns the file's checksum."""
    check_writable(path)
    text = json.dumps(description).encode()
    # As a tensor, because ids can make it longer than a header may be.
    tensors = tensors | {"description": torch.frombuffer(bytearray(text), dtype=torch.uint8)}
    tensors = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    metadata = {"format": FORMAT, "version": str(VERSION), "sha256": _checksum(tensors)}
    try:
        with replacing(path) as scratch, scratch.open("wb") as file:
            _stream(file, tensors, metadata)
    except OSError as error:
        raise type(error)(f"could not write {path}, which is left as it was: {error}") from error
    return metadata["sha256"]


def read(path: Path) -> tuple[int, dict[str, Any], dict[str, Tensor], str]:
    """The format's version, the description, the tensors and the checksum.

    The file is opened once, so all four are of one model, even while another process saves.
    """
    if not path.exists():
        raise FileNotFoundError(f"there is no checkpoint at {path}; check the path, or fit one")
    unreadable = CheckpointError(f"{path} is not a pyg_jp checkpoint, or is damaged or cut short")
    if not path.is_file():
        raise unreadable
    with _open(path) as file:
        metadata = _parse_metadata(file)
        if metadata.get("format") != FORMAT:
            raise unreadable
        if metadata.get("version") not in [str(known) for known in range(1, VERSION + 1)]:
            raise CheckpointError(
                f"{path} has format version {metadata.get('version')}, which is newer than this "
                f"pyg_jp's {VERSION}; upgrade pyg_jp"
            )
        file.seek(0)
        try:
            # The library's `safe_open` opens its path twice, and may get two different files.
            stored = safetensors.torch.load(file.read())
        except (SafetensorError, KeyError) as error:  # KeyError is for a type that torch lacks.
            raise unreadable from error
    # Copied into torch's own memory, whose alignment makes sums round as they did before saving.
    tensors = {name: stored.pop(name).clone() for name in sorted(stored)}
    if _checksum(tensors) != metadata.get("sha256"):
        raise CheckpointError(f"{path} is damaged: its checksum is wrong; restore it or fit again")
    description = json.loads(tensors.pop("description").numpy().tobytes())
    return int(metadata["version"]), description, tensors, metadata["sha256"]


def checksum_of(path: Path) -> str | None:
    """What the file's header states, or None where there is no checkpoint."""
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


def _open(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except PermissionError as error:
        raise PermissionError(
            f"{path} may not be read by this user; ask its owner to change its mode or group"
        ) from error


def _metadata(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    with _open(path) as file:
        return _parse_metadata(file)


def _parse_metadata(file: BinaryIO) -> dict[str, str]:
    """What a safetensors file says of itself. Any other file says nothing."""
    length = int.from_bytes(file.read(8), "little")
    if length > _LONGEST_HEADER:
        return {}
    try:
        return dict(json.loads(file.read(length))["__metadata__"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return {}


def _checksum(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, value in sorted(tensors.items()):
        digest.update(f"{name} {value.dtype} {list(value.shape)}".encode())
        digest.update(_bytes(value))
    return digest.hexdigest()
