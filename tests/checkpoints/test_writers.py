"""A save loses no one's work, unless it is meant to replace the model."""

from concurrent.futures import ThreadPoolExecutor

import graphs
import pandas as pd
import pytest
from filelock import FileLock, Timeout

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.checkpoints import storage

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
load = LinkPredictor.load


def fit():
    return LinkPredictor(steps=2, embedding_dim=8).fit(read_edges(graphs.plays()))


def joined(predictor, user):
    return predictor.update(read_edges(pd.DataFrame({"user": [user], "item": ["i1"]})))


def newcomers(path):
    return {user for user in load(path).ids[0] if len(user) == 1}


@pytest.fixture
def path(tmp_path):
    fit().save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("saved_before", [False, True])
def test_a_stale_save_keeps_the_newer_file(path, saved_before):
    stale = load(path)
    if saved_before:
        joined(stale, "z").save(path)
    joined(load(path).forget("u1"), "b").save(path)
    newer = path.read_bytes()
    with pytest.warns(UserWarning, match="overwrite=True"):
        stale.save(path)
    assert path.read_bytes() == newer and "u1" in stale.ids[0]
    joined(stale, "a").save(path)
    assert newcomers(path) - {"z"} == {"a", "b"} and "u1" not in load(path).ids[0]


def test_a_backup_in_between_loses_nothing(path):
    first = joined(load(path), "a")
    first.save(backup := path.with_name("backup"))
    joined(load(path), "b").save(path)
    first.save(path)
    first.save(backup)
    assert newcomers(path) == newcomers(backup) == {"a", "b"}


def test_two_files_each_keep_the_work_of_their_other_writer(path):
    first = load(path)
    first.save(other := path.with_name("other"))
    joined(load(path), "b").save(path)
    joined(load(other), "c").save(other)
    for user in "xy":
        joined(first, user).save(path)
        first.save(other)
    assert (newcomers(path), newcomers(other)) == (set("bxy"), set("cxy"))


def test_a_copy_that_was_moved_into_place_is_the_predictors_own(path):
    predictor = joined(load(path), "a")
    predictor.save(staged := path.with_name("staged"))
    staged.replace(path)
    assert predictor._journal.to_repeat(path) is None
    joined(predictor, "b").save(path)
    assert newcomers(path) == {"a", "b"} and len(predictor._journal.changes) == 1


def test_a_model_can_be_restored_or_replaced(path):
    old, refitted = load(path), load(path)
    old.save(backup := path.with_name("backup"))
    for restore in (
        lambda: old.save(path, overwrite=True),
        lambda: load(backup).save(path),
        lambda: fit().save(path),
        lambda: refitted.fit(read_edges(graphs.plays())).save(path),
    ):
        (writer := joined(load(path), "b")).save(path)
        restore()
        with pytest.warns(UserWarning, match="Keeping"):
            writer.save(path)
        assert newcomers(path) == set()


def test_a_new_fit_takes_its_turn(path, monkeypatch):
    def take_lock():
        with FileLock(path.with_name(".model.lock"), timeout=0):
            pass

    def write(*_):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(take_lock).result()

    monkeypatch.setattr(storage, "write", write)
    with pytest.raises(Timeout):
        fit().save(path)
