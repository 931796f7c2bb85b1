"""A checkpoint among other processes and other users."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
import torch

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.checkpoints import file
from pyg_jp.checkpoints.journal import turn
from pyg_jp.files import replacing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals, modes and groups")
as_root = pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="acts as several users")
ANN, BO, TEAM = 60001, 60002, 60010


def start(program, *arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen([sys.executable, "-c", program, *map(str, arguments)], env=environment)


def save(path, size=1):
    with turn(path):
        return file.write(path, {"size": size}, {"values": torch.ones(size)})


@contextmanager
def acting_as(user, groups=(), umask=0o022):
    old_groups, old_group, old_umask = os.getgroups(), os.getegid(), os.umask(umask)
    os.setgroups(groups)
    os.setegid(user)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(old_group)
        os.setgroups(old_groups)
        os.umask(old_umask)


@pytest.fixture
def shared():
    """A checkpoint of a team, in its folder. Only one user may enter pytest's own folders."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        save(path)
        for place, mode in ((path.parent, 0o775), (path, 0o660)):
            os.chown(place, -1, TEAM)
            place.chmod(mode)
        yield path


def test_a_file_gives_back_what_was_written(tmp_path):
    tensors = {"none": torch.zeros(0, 3), "one": torch.tensor(7), "mask": torch.tensor([True])}
    checksum = file.write(tmp_path / "model", {"a": [1, "é"]}, tensors)
    version, description, stored, stated = file.read(tmp_path / "model")
    assert (version, description, stated) == (file.VERSION, {"a": [1, "é"]}, checksum)
    assert file.checksum_of(tmp_path / "model") == checksum
    torch.testing.assert_close(stored, tensors)


def test_a_forgotten_id_is_not_left_by_a_killed_writer(tmp_path):
    path = tmp_path / "model[1]"
    table = pd.DataFrame({"user": ["user414", "a", "b"], "item": ["x", "x", "y"]})
    LinkPredictor(steps=1, embedding_dim=4).fit(read_edges(table)).save(path)
    program = """
import os, pathlib, sys
from pyg_jp.files import replacing
path = pathlib.Path(sys.argv[1])
with replacing(path) as scratch:
    scratch.write_bytes(path.read_bytes())
    os.kill(os.getpid(), 9)
"""
    assert start(program, path).wait() == -9

    def holders():
        return [one for one in tmp_path.iterdir() if b"user414" in one.read_bytes()]

    assert len(holders()) == 2
    LinkPredictor.load(path).forget("user414").save(path)
    assert holders() == []


def test_a_living_writers_scratch_file_and_other_files_stay(tmp_path):
    (notes := tmp_path / ".out.notes.part").write_text("precious")
    with replacing(tmp_path / "out") as slow:
        slow.write_text("slow")
        with replacing(tmp_path / "out") as quick:
            quick.write_text("quick")
    assert (tmp_path / "out").read_text() == "slow" and notes.exists()


def test_every_load_gives_the_old_model_or_the_new_one(tmp_path):
    sizes = {save(tmp_path / name, size): size for name, size in (("a", 10), ("b", 20_000))}
    save(path := tmp_path / "model", 10)
    program = """
import itertools, os, sys
os.chdir(sys.argv[1])
for name in itertools.cycle("ba"):
    os.link(name, "next")
    os.replace("next", "model")
"""
    with start(program, tmp_path) as writer:
        try:
            changes, last = 0, 10
            while changes < 20 and writer.poll() is None:
                _, description, tensors, checksum = file.read(path)
                assert description["size"] == len(tensors["values"]) == sizes[checksum]
                changes += sizes[checksum] != last
                last = sizes[checksum]
        finally:
            writer.kill()
    assert changes == 20


@as_root
def test_a_file_that_may_not_be_read_says_so(shared):
    with acting_as(ANN), pytest.raises(PermissionError, match="may not be read"):
        LinkPredictor.load(shared)


@as_root
@pytest.mark.parametrize("folder_mode", [0o775, 0o2775])
@pytest.mark.parametrize("umask", [0o022, 0o077])
def test_a_team_takes_turns_and_the_checkpoint_stays_the_teams(shared, folder_mode, umask):
    shared.parent.chmod(folder_mode)
    for size, user in enumerate([ANN, BO, ANN]):
        with acting_as(user, [TEAM], umask):
            save(shared, size)
        assert (shared.stat().st_gid, shared.stat().st_mode & 0o777) == (TEAM, 0o660)
        assert file.read(shared)[1] == {"size": size}


@as_root
def test_root_leaves_a_checkpoint_with_its_owner(shared):
    os.chown(shared, ANN, ANN)
    save(shared)
    assert (shared.stat().st_uid, shared.stat().st_gid) == (ANN, ANN)


def test_a_private_checkpoint_is_private_while_it_is_written(tmp_path):
    save(path := tmp_path / "model")
    path.chmod(0o400)
    with replacing(path) as scratch:
        assert scratch.stat().st_mode & 0o077 == 0
    assert path.stat().st_mode & 0o777 == 0o400
