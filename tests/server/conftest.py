import os
import re
import signal
import subprocess
import sys

import graphs
import httpx
import pandas as pd
import pytest

from pyg_jp import LinkPredictor, read_edges


def fit(seed):
    """Users are integers. Items are text, and one has a comma."""
    plays = graphs.plays(seed=seed)
    plays["user"] = plays.user.str[1:].astype(int)
    plays["item"] = plays.item.replace("i2", "Earth, Wind")
    items = pd.DataFrame({"item": plays.item.unique()})
    items["year"] = pd.Series(range(len(items))).where(items.item != "i1")
    return LinkPredictor(steps=3, embedding_dim=8).fit(read_edges(plays, dst_features=items))


@pytest.fixture(scope="session")
def model():
    return fit(0)


@pytest.fixture(scope="session")
def other_model():
    return fit(1)


@pytest.fixture(scope="session")
def path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "model"
    model.save(path)
    return path


@pytest.fixture(scope="session")
def client(path):
    """Talks to one real server process, which must end quietly on Ctrl-C."""
    command = [sys.executable, "-m", "pyg_jp", "serve", str(path), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            announcement = server.stderr.readline()
            address = re.search(r"http://127\.0\.0\.1:\d+", announcement)
            assert address, announcement
            with httpx.Client(base_url=address[0], trust_env=False, timeout=60) as client:
                yield client
            if os.name == "posix":
                server.send_signal(signal.SIGINT)
                assert "Traceback" not in server.communicate(timeout=60)[1]
        finally:
            server.kill()
