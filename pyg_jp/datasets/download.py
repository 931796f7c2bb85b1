"""Verified, atomic downloads, from a mirror or from the source."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pooch

MIRROR_VARIABLE = "PYG_JP_DATA_MIRROR"
# Seconds of silence to wait for. It is short so that a machine without internet fails soon.
TIMEOUT = 5.0


class DownloadError(OSError):
    """Neither the mirror nor the source gave a file with the right checksum."""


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
                digest = f"sha256:{checksums[file]}"
                pooch.retrieve(f"{place}/{file}", digest, file, folder, downloader=_transfer)
            return
        except (OSError, ValueError) as error:  # pooch reports a wrong checksum as ValueError.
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


def _transfer(source: str, target: str, owner: pooch.Pooch | None) -> None:
    address = urlparse(source)
    if address.scheme in ("http", "https"):
        pooch.HTTPDownloader(timeout=TIMEOUT, chunk_size=2**16)(source, target, owner)
    else:
        path = url2pathname(address.path) if address.scheme == "file" else source
        shutil.copyfile(os.path.expanduser(path), target)
