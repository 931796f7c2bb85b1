import os
from pathlib import Path
from urllib.parse import urlparse

import pooch
import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def offline():
    """A test that would download from anywhere but loopback fails before it connects."""
    download = pooch.HTTPDownloader.__call__

    def guarded(self, url, *arguments):
        if urlparse(url).hostname != "127.0.0.1":
            pytest.fail(f"a test asked for {url}")
        return download(self, url, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pooch.HTTPDownloader, "__call__", guarded)
        yield


@pytest.fixture(scope="module")
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def mirror():
    """The folder of real data sets. Tests that ask for it skip when there is none."""
    location = os.environ.get("PYG_JP_DATA_MIRROR")
    if not location or not Path(location).is_dir():
        pytest.skip("needs real data: set PYG_JP_DATA_MIRROR to a folder that holds it")
    return Path(location).resolve()
