"""Brings one of OGB's data sets into a folder, whole or not at all."""

import os
import shutil
import zipfile
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from tqdm import tqdm

from pyg_jp.datasets.download import MIRROR_VARIABLE, DownloadError, local_path, transfer
from pyg_jp.datasets.ogb_loader import Folder, checked_name, folder_of, metadata_of

#: zipfile's ways to report damage, encryption and unknown compression.
_BAD_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


def download_ogb(name: str, root: str | os.PathLike[str]) -> Path:
    """Gets the data set that ``OGBLinks(name, root)`` opens, if it is missing. Returns its folder.

    With ``PYG_JP_DATA_MIRROR``, it looks under ``<mirror>/ogb/`` first: for the unpacked folder,
    such as ``ogbl_ddi``, and then for the archive, such as ``ddi.zip``. OGB publishes no checksums,
    so the archive is checked by its length and its CRCs.

    The folder appears only once it is complete. One that holds anything already is left alone.
    """
    name, root = checked_name(name), Path(root).expanduser()
    folder = folder_of(name, root)
    if _has_content(folder):
        return folder
    root.mkdir(parents=True, exist_ok=True)
    metadata, failures = metadata_of(name), []
    for source in _sources(name, metadata["url"]):
        try:
            with TemporaryDirectory(prefix=f".{folder.name}.", suffix=".part", dir=root) as scratch:
                staged = folder_of(name, Path(scratch))
                _obtain(source, metadata["download_name"], staged)
                _check_complete(name, staged)
                if not _has_content(folder):  # Another process may have been quicker.
                    staged.replace(folder)
            return folder
        except (OSError, ValueError, *_BAD_ARCHIVE) as error:
            failures.append(f"  {source}: {error}")
    advice = (
        f"Could not get {name}. Download {metadata['url']}, unpack it, and move its folder "
        f"{metadata['download_name']!r} to {folder.resolve()}, or set {MIRROR_VARIABLE} to a "
        "folder or URL that holds the archive under ogb/. Tried:"
    )
    raise DownloadError("\n".join([advice, *failures]))


def _has_content(folder: Path) -> bool:
    return folder.exists() and any(folder.iterdir())


def _sources(name: str, url: str) -> list[str]:
    mirror = os.environ.get(MIRROR_VARIABLE)
    if not mirror:
        return [url]
    place = f"{mirror.rstrip('/')}/ogb"
    sources = [f"{place}/{url.rpartition('/')[2]}", url]
    local = local_path(place)
    if local and folder_of(name, local).is_dir():
        sources.insert(0, str(folder_of(name, local)))
    return sources


def _obtain(source: str, top: str, target: Path) -> None:
    """Makes ``target`` a copy of the folder ``source``, or of the folder ``top`` in an archive."""
    local = local_path(source)
    if local and local.is_dir():
        # Not `copytree`, which would keep the modes of a read-only mirror.
        for file in filter(Path.is_file, local.rglob("*")):
            copy = target / file.relative_to(local)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        return
    # The archive has no name, so not even a killed process leaves it behind.
    with TemporaryFile(dir=target.parent) as archive:
        transfer(source, archive, progress=True)
        _unpack(archive, top, target.parent)
    (target.parent / top).rename(target)


def _unpack(file: IO[bytes], top: str, destination: Path) -> None:
    """zipfile checks each member's CRC, stops at its stated size, and makes no links."""
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            if Path(name).anchor or ".." in Path(name).parts:
                raise ValueError(f"the archive's file {name!r} points outside its folder")
        members = [one for one in archive.infolist() if one.filename.startswith(f"{top}/")]
        if not members:
            raise ValueError(f"the archive has no folder {top!r}")
        needed, free = sum(one.file_size for one in members), shutil.disk_usage(destination).free
        if needed > free:
            raise OSError(f"unpacking needs {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} are free")
        for member in tqdm(members, "Unpacking", unit=" files", leave=False):
            archive.extract(member, destination)


def _check_complete(name: str, staged: Path) -> None:
    try:
        Folder(name, staged.parent)
    except OSError as error:  # Its own message speaks of the scratch folder.
        raise ValueError(f"it does not hold the whole of {name}") from error
