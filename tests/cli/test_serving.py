import csv
import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyg_jp import LinkPredictor, read_edges
from pyg_jp.cli.output import Sink

ODD = ["=1+1", "+1", "-x", "@x", "\tx", "\rx", "a\r=1", "\x1b[2J", "\x9b0m", "[b]x[/b]", "a, b"]


@pytest.mark.parametrize(
    "line, keywords",
    [
        ("u1 -k 3", {"src": "u1", "k": 3}),
        ("u2 u1", {"src": ["u2", "u1"]}),
        ("", {}),
        ("--ids-file users.txt", {"src": ["u3", "u4"]}),
        ("--history a1,a5 --history a9", {"history": ["a1", "a5", "a9"]}),
        ("u0 --candidates a1,a2,a3 --exclude-file a.txt", {"src": "u0", "candidates": "a3"}),
        ("u0 --candidates-file a.txt --exclude a1", {"src": "u0", "candidates": "a2"}),
        ("--history a1=5,a2=-0.5", {"history": {"a1": 5, "a2": -0.5}}),
        ("u0 --exclude gone --exclude 'a4 III'", {"src": "u0"}),
        ("--history-file a.txt", {"history": ["a1", "a2"]}),
    ],
)
def test_recommend(run, model, line, keywords):
    Path("users.txt").write_bytes(b"\xef\xbb\xbfu3\r\n\r\n u4 \r\n")
    Path("a.txt").write_text("a1\na2\n")
    rows = run(f"recommend model {line} --format jsonl").rows
    assert rows and rows == model.recommend(**keywords).to_dict("records")


@pytest.mark.parametrize("text", ["artist,why\na4,banned\n", 'a8\n"a4"\n', "a4 a8\n"])
def test_a_ban_that_would_match_nothing_is_refused(refused, model, text):
    Path("ban.csv").write_text(text)
    assert "one id on each line" in refused("recommend model u0 --exclude-file ban.csv")


@pytest.mark.parametrize("option", ["--ids-file", "--candidates-file"])
def test_an_empty_file_does_not_mean_all(run, model, option):
    Path("none.txt").touch()
    assert run(f"recommend model {option} none.txt").out == "src dst rank score\n"


def test_explain_and_similar(run, model):
    rows = run("explain model u0 a1 --format jsonl").rows
    assert rows == model.explain("u0", "a1").to_dict("records")
    rows = run("similar model a1 -k 3 --format jsonl").rows
    assert rows == model.similar("a1", 3).to_dict("records")
    rows = run("similar model u1 --node-type User --format jsonl").rows
    assert rows == model.similar("u1", node_type="user").to_dict("records")


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_exported_rows_multiply_to_the_embeddings_score(run, model, suffix):
    assert run(f"export model -o e.{suffix}").out == ""
    readers = {"csv": pd.read_csv, "parquet": pd.read_parquet}
    table = readers.get(suffix, lambda path: pd.read_json(path, lines=True))(f"e.{suffix}")
    z = table.set_index(["side", "id"])
    assert z.shape == (120, 8)
    score = z.loc["src", "u3"] @ z.loc["dst", "a7"]
    share = model.explain("u3", "a7").query("signal == 'embedding'").contribution.sum()
    assert score * model.blend["embedding"] == pytest.approx(share, abs=1e-5) and share


def test_typed_ids_find_integers_and_ids_with_commas(run):
    big = 2**60 + 1
    table = pd.DataFrame({"user": ["a, b", "a, b", "c"], "item": [big, -2, 3]})
    LinkPredictor(steps=1).fit(read_edges(table)).save("model")
    assert run("recommend model 'a, b' --format jsonl").rows[0]["dst"] == 3
    assert run(f"similar model {big} --format jsonl").rows[0]["src"] == big
    lines = run("explain model --format csv -- 'a, b' -2").out.splitlines()
    assert {line.split(",")[1] for line in lines[1:]} == {str(big), "-2", ""}
    assert "as text" in run("export model -o e.parquet").err
    run("export model --side dst -o e.parquet")
    assert pd.read_parquet("e.parquet")["id"].tolist() == [big, -2, 3]


@pytest.fixture
def odd():
    return pd.DataFrame({"id": ODD, "score": np.float32(-1.5)})


def test_csv_keeps_formulas_as_text_and_scores_as_numbers(odd):
    Sink(Path("out.csv"), None).write(odd)
    with open("out.csv", newline="", encoding="utf-8") as file:
        _, *rows = csv.reader(file)
    assert rows == [[one, "-1.5"] for one in [f"'{one}" for one in ODD[:6]] + ODD[6:]]


def test_json_lines_and_parquet_keep_ids_exactly(odd):
    Sink(Path("out.jsonl"), None).write(odd)
    Sink(Path("out.parquet"), None).write(odd)
    assert pd.read_json("out.jsonl", lines=True)["id"].tolist() == ODD
    assert pd.read_parquet("out.parquet")["id"].tolist() == ODD


@pytest.mark.parametrize("format", ["table", "csv", "jsonl"])
def test_no_id_steers_a_terminal(odd, monkeypatch, format):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr(sys, "stdout", terminal)
    Sink(None, format).write(odd)
    assert terminal.getvalue().replace("\n", "").isprintable()
    assert "[b]x[/b]" in terminal.getvalue()


def test_inputs_are_never_overwritten(refused, model, plays, saved):
    Path("alias.csv").symlink_to("model")
    assert "is an input" in refused("export model -o alias.csv")
    assert "is an input" in refused("evaluate model plays.csv -o ./plays.csv")
    assert Path("model").read_bytes() == saved.read_bytes()


def test_a_failed_write_leaves_the_old_file(refused, model, monkeypatch):
    def full(self, file, **_):
        file.write("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_csv", full)
    Path("out.csv").write_text("old")
    assert "No space left" in refused("recommend model -o out.csv")
    assert Path("out.csv").read_text() == "old"
    assert {path.name for path in Path().iterdir()} == {"model", "out.csv"}
