import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import graphs
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

from pyg_jp import LinkPredictor, Method, read_edges
from pyg_jp.checkpoints import file as checkpoint
from pyg_jp.transforms import LinkSplit

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")


def python(program, *arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", program, *map(str, arguments)]
    run = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.fixture
def saved(tmp_path):
    LinkPredictor(steps=3, embedding_dim=8).fit(graphs.tastes()).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("kind", graphs.KINDS)
@pytest.mark.parametrize("method", ["auto", Method(c3=0.5, b1=1, b2=1)])
def test_round_trip(kind, method, tmp_path):
    make, options = graphs.KINDS[kind]
    predictor = LinkPredictor(method, steps=3, **options).fit(make())
    predictor.save(tmp_path / "model")
    loaded = LinkPredictor.load(tmp_path / "model")
    assert loaded.recommend().equals(predictor.recommend())
    assert (loaded.settings, loaded.history) == (predictor.settings, predictor.history)


def test_ids_keep_their_spelling_and_type(tmp_path):
    users, items = ["007", "7", "NA", "null", "=1+1", "é\n"], [2**62 + 1, 7, 7, -1, 0, 0]
    predictor = LinkPredictor(steps=1).fit(read_edges(pd.DataFrame({"u": users, "i": items})))
    predictor.save(tmp_path / "model")
    assert LinkPredictor.load(tmp_path / "model").ids == predictor.ids
    assert set(predictor.ids[1]) == set(items)


def test_a_new_process_serves_and_updates_alike(tmp_path):
    serve = """
answers = [p.recommend(), p.explain("u1", "i1"), p.recommend(history=["i1", "i4"])]
answers.append(p.update(graphs.tastes(users=66, seed=1)).recommend())
text = "".join(table.to_csv() for table in answers)
"""
    scope = {"p": LinkPredictor(steps=5).fit(graphs.tastes()), "graphs": graphs}
    scope["p"].save(tmp_path / "model")
    exec(serve, scope)
    start = "import sys, graphs, pyg_jp; p = pyg_jp.LinkPredictor.load(sys.argv[1])"
    assert python(f"{start}{serve}print(text, end='')", tmp_path / "model") == scope["text"]


def test_version_1_opens():
    predictor = LinkPredictor.load(Path(__file__).with_name("version1.checkpoint"))
    assert predictor.ids == (["ann", "bo", "007"], ["tea", "jam", "=1+1", "rye"])
    expected = pd.read_csv(Path(__file__).with_name("version1.csv"), dtype={"src": str})
    pd.testing.assert_frame_equal(predictor.recommend(), expected, check_dtype=False, atol=1e-5)
    predictor.update(read_edges(pd.DataFrame({"user": ["cy"], "item": ["tea"]})))
    assert len(predictor.recommend("cy")) == 3


def test_damage_anywhere_is_refused(saved):
    whole = saved.read_bytes()
    flipped = [
        whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in range(0, len(whole), 211)
    ]
    for broken in (b"", whole[:-1], whole[:50], pickle.dumps({}), *flipped):
        saved.write_bytes(broken)
        with pytest.raises(checkpoint.CheckpointError, match=r"damaged|version"):
            LinkPredictor.load(saved)


def test_a_newer_format_is_refused(saved, monkeypatch):
    monkeypatch.setattr(checkpoint, "VERSION", 0)
    with pytest.raises(ValueError, match="upgrade pyg_jp"):
        LinkPredictor.load(saved)


def test_save_replaces_nothing_but_a_checkpoint(saved, tmp_path):
    predictor = LinkPredictor.load(saved)
    predictor.save(saved)
    (tmp_path / "plays.csv").write_text("precious")
    save_file({"weight": torch.ones(1)}, tmp_path / "other")
    for name in ("plays.csv", "other", "."):
        with pytest.raises(FileExistsError, match="not a pyg_jp checkpoint"):
            predictor.save(tmp_path / name)
    assert (tmp_path / "plays.csv").read_text() == "precious"


@posix
def test_a_full_disk_or_a_kill_at_any_line_leaves_a_whole_checkpoint(saved):
    program = """
import itertools, os, resource, signal, sys, torch, graphs
from pyg_jp import LinkPredictor
torch.set_num_threads(1)
path, new = sys.argv[1], LinkPredictor(steps=4).fit(graphs.tastes())

def save_in_child(prepare):
    if (pid := os.fork()) == 0:
        prepare()
        try:
            new.save(path)
        except OSError:
            os._exit(28)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    print(code, len(LinkPredictor.load(path).history), flush=True)
    return code

def limit(handler):
    signal.signal(signal.SIGXFSZ, handler)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))

save_in_child(lambda: limit(signal.SIG_IGN))  # The write fails half way.
print(len(set(os.listdir(os.path.dirname(path))) - {".model.lock"}))
save_in_child(lambda: limit(signal.SIG_DFL))  # The process dies half way.
for fatal in itertools.count():
    lines = itertools.count()
    def trace(frame, event, _):
        if frame.f_code.co_name in ("write", "replacing"):
            if next(lines) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace
    if save_in_child(lambda: sys.settrace(trace)) == 0:
        break
"""
    full, files, died, *killed, done = python(program, saved).splitlines()
    assert (full, files, died, done) == ("28 3", "1", f"{-signal.SIGXFSZ} 3", "0 4")
    assert set(killed) == {"-9 3", "-9 4"}
    # The last save has removed the scratch files of all those that died.
    assert set(saved.parent.iterdir()) - {saved.with_name(".model.lock")} == {saved}


class Interrupt(Exception):
    pass


def stop_at_12(row):
    if row["step"] == 12:
        raise Interrupt


@pytest.mark.parametrize("method", ["auto", "lightgcn"])
@pytest.mark.parametrize("kind", ["bipartite", "unlike"])
def test_resuming_gives_the_uninterrupted_result(method, kind, tmp_path):
    train, val, _ = LinkSplit()(graphs.KINDS[kind][0]())
    path, steps = tmp_path / "model", []

    def fit(**options):
        return LinkPredictor(method, steps=25, eval_every=4).fit(train, val, **options)

    with pytest.raises(Interrupt):
        fit(checkpoint=path, checkpoint_every=5, resume=True, callback=stop_at_12)
    assert len(LinkPredictor.load(path).history) == 10
    other = LinkSplit()(graphs.KINDS[kind][0]())[2]
    with pytest.raises(ValueError, match="other validation"):
        LinkPredictor(method, steps=25, eval_every=4).fit(
            train, other, checkpoint=path, resume=True
        )
    for _ in range(2):  # The second time there is nothing left to do.
        resumed = fit(checkpoint=path, resume=True, callback=lambda row: steps.append(row["step"]))
        assert resumed.recommend().equals(fit().recommend())
    assert steps == list(range(11, 26))


def test_another_fit_is_not_resumed(saved):
    with pytest.raises(ValueError, match="other settings"):
        LinkPredictor(steps=3).fit(graphs.tastes(), checkpoint=saved, resume=True)
    with pytest.raises(ValueError, match="other links"):
        LinkPredictor().fit(graphs.tastes(seed=1), checkpoint=saved, resume=True)
