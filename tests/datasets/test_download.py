import hashlib
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pyg_jp.datasets import download
from pyg_jp.datasets.download import MIRROR_VARIABLE, DownloadError, fetch

CONTENT = b"0 1 2 3\n" * 100
CHECKSUMS = {"a.txt": hashlib.sha256(CONTENT).hexdigest()}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        bodies = {"good": CONTENT, "cut": CONTENT[:99], "altered": CONTENT[::-1]}
        body = bodies.get(self.path.split("/")[1])
        if body is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def url(monkeypatch):
    monkeypatch.delenv(MIRROR_VARIABLE, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_damaged_file_is_replaced_and_a_good_one_kept(url, tmp_path):
    (tmp_path / "a.txt").write_bytes(CONTENT[:5])
    fetch("toy", f"{url}/good", CHECKSUMS, tmp_path)
    fetch("toy", f"{url}/absent", CHECKSUMS, tmp_path)
    assert (tmp_path / "a.txt").read_bytes() == CONTENT


@pytest.mark.skipif(os.name != "posix", reason="needs a umask")
@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o007, 0o660)])
def test_a_download_follows_the_umask(url, tmp_path, umask, mode):
    before = os.umask(umask)
    try:
        fetch("toy", f"{url}/good", CHECKSUMS, tmp_path)
    finally:
        os.umask(before)
    assert (tmp_path / "a.txt").stat().st_mode & 0o777 == mode


@pytest.mark.parametrize("fault", ["cut", "altered", "absent"])
def test_a_bad_download_leaves_nothing_and_says_what_to_do(url, tmp_path, fault):
    with pytest.raises(DownloadError) as caught:
        fetch("toy", f"{url}/{fault}", CHECKSUMS, tmp_path)
    for detail in (f"{url}/{fault}/a.txt", str(tmp_path), MIRROR_VARIABLE):
        assert detail in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_a_silent_server_times_out(url, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(OSError, match="timed"):
        fetch("toy", f"http://127.0.0.1:{silent.getsockname()[1]}", CHECKSUMS, tmp_path)


@pytest.mark.parametrize("kind", ["folder", "file URL", "URL", "broken"])
def test_the_mirror_comes_before_the_source(url, tmp_path, monkeypatch, kind):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy" / "a.txt").write_bytes(CONTENT)
    mirrors = {"folder": str(tmp_path), "file URL": tmp_path.as_uri(), "URL": f"{url}/good/"}
    monkeypatch.setenv(MIRROR_VARIABLE, mirrors.get(kind, f"{url}/altered"))
    fetch("toy", f"{url}/{'good' if kind == 'broken' else 'absent'}", CHECKSUMS, tmp_path / "raw")
    assert (tmp_path / "raw" / "a.txt").read_bytes() == CONTENT
