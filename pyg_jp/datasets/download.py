"""Verified, atomic downloads, from a mirror or from the source."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import IO
from urllib.parse import urlparse
from urllib.request import url2pathname

import pooch

from pyg_jp.files import replacing

MIRROR_VARIABLE = "PYG_JP_DATA_MIRROR"
# Seconds of silence to wait for. It is short so that a machine without internet fails soon.
TIMEOUT = 5.0


class DownloadError(OSError):
    """Neither the mirror nor the source gave sound files."""


def fetch(name: str, url: str, checksums: Mapping[str, str], folder: Path) -> None:
    """Make `folder` hold every file in `checksums`, which maps file names to their SHA-256.

    A missing or altered file comes from `<mirror>/<name>/`, or failing that from `url`.
    """
    places = [url]
    if mirror := os.environ.get(MIRROR_VARIABLE):
        places.insert(0, f"{mirror.rstrip('/')}/{name}")

    def missing() -> list[str]:
        return [file for file, digest in checksums.items() if not _intact(folder / file, digest)]

    failures = []
    for place in places:
        try:
            for file in missing():
                with replacing(folder / file) as scratch:
                    with scratch.open("wb") as target:
                        transfer(f"{place}/{file}", target)
                    if not _intact(scratch, checksums[file]):
                        raise OSError(f"{file} has the wrong checksum")
            return
        except (OSError, ValueError) as error:  # ValueError is for a malformed address.
            failures.append(f"  {place}: {error}")
    raise DownloadError(
        "\n".join(
            [
                f"Could not get the {name} data. Download",
                *(f"  {url}/{file}" for file in missing()),
                f"into {folder.resolve()}, or set {MIRROR_VARIABLE} to a folder or URL that "
                f"holds them under {name}/. Tried:",
                *failures,
            ]
        )
    )


def _intact(path: Path, digest: str) -> bool:
    return path.is_file() and pooch.file_hash(str(path)) == digest


def transfer(source: str, target: IO[bytes], progress: bool = False) -> None:
    """Copies a URL or a file. An answer that ends before its stated length is an error."""
    if path := local_path(source):
        with path.open("rb") as file:
            shutil.copyfileobj(file, target)
    else:
        download = pooch.HTTPDownloader(progress, timeout=TIMEOUT, chunk_size=2**16)
        download(source, target, None)


def local_path(source: str) -> Path | None:
    """The file or folder that an address names, or None for one on the web."""
    address = urlparse(source)
    if address.scheme in ("http", "https"):
        return None
    return Path(url2pathname(address.path) if address.scheme == "file" else source).expanduser()
