"""Generated archives, from a server on loopback that stands in for OGB's."""

import io
import os
import runpy
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from ogb_folders import write_ogb_folder

from pyg_jp.datasets import OGBLinks, download_ogb, ogb_download
from pyg_jp.datasets.download import MIRROR_VARIABLE, DownloadError
from pyg_jp.datasets.ogb_loader import metadata_of


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path not in self.server.files:
            return self.send_error(404)
        body = self.server.files[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) + self.server.withheld))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    def on_loopback(name):
        metadata = metadata_of(name).copy()
        metadata["url"] = f"{server.url}/{metadata['url'].rpartition('/')[2]}"
        return metadata

    monkeypatch.delenv(MIRROR_VARIABLE, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(ogb_download, "metadata_of", on_loopback)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.files, server.asked, server.withheld = {}, [], 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def files_of(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def generated(folder, name="ogbl-ddi"):
    write_ogb_folder(folder, name)
    return files_of(folder / name.replace("-", "_"))


def zipped(files, top="ddi"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(f"{top}/{name}", content)
    return buffer.getvalue()


def test_a_missing_data_set_is_downloaded_once(server, tmp_path, capsys):
    files, root = generated(tmp_path, "ogbl-ppa"), tmp_path / "new" / "root"
    server.files["/ppassoc.zip"] = zipped(files, "ppassoc")
    assert download_ogb("ppa", root) == download_ogb("ogbl-ppa", root) == root / "ogbl_ppa"
    assert server.asked == ["/ppassoc.zip"] and "100%" in capsys.readouterr().err
    assert os.listdir(root) == ["ogbl_ppa"] and files_of(root / "ogbl_ppa") == files
    assert (root / "ogbl_ppa").stat().st_mode == root.stat().st_mode
    assert OGBLinks("ppa", root).num_nodes == 120


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("absent", "404"),
        ("short", "IncompleteRead"),
        ("cut", "not a zip"),
        ("altered", "CRC"),
        ("outside", "outside its folder"),
        ("other", "no folder 'ddi'"),
        ("partial", "whole of ogbl-ddi"),
        ("large", "are free"),
    ],
)
def test_a_bad_download_leaves_nothing(server, tmp_path, monkeypatch, fault, cause):
    files, root = generated(tmp_path), tmp_path / "root"
    sound = zipped(files)
    archives = {
        "cut": sound[:100],
        "altered": sound.replace(b"Generated data", b"Generated date"),
        "outside": zipped(files | {"../../escaped": b""}),
        "other": zipped(files, "collab"),
        "partial": zipped({"RELEASE_v1.txt": b""}),
    }
    if fault != "absent":
        server.files["/ddi.zip"] = archives.get(fault, sound)
    if fault == "short":
        server.withheld = 10
    if fault == "large":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(DownloadError, match=cause) as caught:
        download_ogb("ddi", root)
    assert f"{server.url}/ddi.zip" in str(caught.value) and os.listdir(root) == []


def test_an_interrupted_unpacking_leaves_nothing(server, tmp_path, monkeypatch):
    server.files["/ddi.zip"] = zipped(generated(tmp_path))
    extract = zipfile.ZipFile.extract

    def extract_and_stop(*arguments):
        extract(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(zipfile.ZipFile, "extract", extract_and_stop)
    with pytest.raises(KeyboardInterrupt):
        download_ogb("ddi", tmp_path / "root")
    assert os.listdir(tmp_path / "root") == []


def test_a_folder_with_files_is_left_alone(server, tmp_path):
    (tmp_path / "ogbl_ddi").mkdir()
    (tmp_path / "ogbl_ddi/notes.txt").write_bytes(b"precious")
    assert files_of(download_ogb("ddi", tmp_path)) == {"notes.txt": b"precious"}
    assert server.asked == []


@pytest.mark.parametrize("kind", ["unpacked", "archive", "URL", "broken"])
def test_the_mirror_comes_before_the_source(server, tmp_path, monkeypatch, kind):
    files = generated(tmp_path / "unpacked/ogb")
    (tmp_path / "archive/ogb").mkdir(parents=True)
    (tmp_path / "archive/ogb/ddi.zip").write_bytes(zipped(files))
    server.files = dict.fromkeys(["/ddi.zip", "/mirror/ogb/ddi.zip"], zipped(files))
    mirror = f"{server.url}/mirror/" if kind == "URL" else str(tmp_path / kind)
    monkeypatch.setenv(MIRROR_VARIABLE, mirror)
    assert files_of(download_ogb("ddi", tmp_path / "root")) == files
    assert ("/ddi.zip" in server.asked) == (kind == "broken")


@pytest.mark.parametrize(
    ("name", "top", "rows"), [("ddi", "ddi", 120), ("citation2", "citation-v2", 240)]
)
def test_the_example_downloads_and_fills_in_the_form(server, tmp_path, capsys, name, top, rows):
    server.files[f"/{top}.zip"] = zipped(generated(tmp_path, f"ogbl-{name}"), top)
    settings = (
        '{"signals": ["embedding"], "steps": 1, "embedding_dim": 8, "negative_dims": 0, '
        '"bias": true}'
    )
    main = runpy.run_path(str(Path(__file__).parents[2] / "examples/ogb_link.py"))["main"]
    main(["--dataset", name, "--root", f"{tmp_path}/root", "--runs", "1", "--settings", settings])
    form = dict(line.split(": ", 1) for line in capsys.readouterr().out.splitlines())
    assert (form["Dataset"], form["Parameters"]) == (f"ogbl-{name}", str(rows * (8 + 1)))
    assert f"{os.cpu_count()} cores" in form["Hardware"]
