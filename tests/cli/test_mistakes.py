from pathlib import Path

import pytest

from pyg_jp.cli.messages import respelled


@pytest.mark.parametrize(
    "line, code, words",
    [
        ("fit plays.csv", 2, "Missing option '-o'"),
        ("fly", 2, "No such command"),
        ("recommend model -k 0", 2, "See 'pyg-jp recommend --help'"),
        ("recommend model --history a1 a2", 2, "a121,a445"),
        ("similar model", 2, "at least one id"),
        ("fit plays.csv -o m --split time", 2, "needs --time"),
        ("fit plays.csv -o m --set bias", 2, "NAME=VALUE"),
        ("fit absent.csv -o m", 1, "absent.csv: No such file"),
        ("fit plays.csv -o m --src who", 1, "--src 'who' matches none"),
        ("fit plays.csv -o m --weight 2024", 1, "write name:2024"),
        ("fit plays.csv -o m --dim 0", 1, "--embedding-dim must be"),
        ("fit plays.csv -o m --set bais=true", 1, "Did you mean bias?"),
        ("fit plays.csv -o m --device cuda:99", 1, "use --device 'cpu'"),
        ("fit plays.csv -o m --baseline luck", 1, "--baseline must be one of"),
        ("recommend absent", 1, "no checkpoint at absent"),
        ("recommend plays.csv", 1, "not a pyg_jp checkpoint"),
        ("recommend model 'sep=\x1b[2J'", 1, r"Unknown id 'sep=\x1b[2J'"),
        ("recommend model --ids-file model", 1, "not UTF-8"),
        ("similar model u1", 1, "pass --node-type 'user'"),
        ("export model --format parquet", 1, "needs a file"),
        ("export model -o e.xlsx", 1, "pass --format"),
        ("export model -o e.csv --format jsonl", 1, "does not suit"),
        ("export model -o . --format csv", 1, "is a folder"),
    ],
)
def test_a_mistake_gives_one_line(run, plays, model, line, code, words):
    result = run(line, code)
    assert result.out == "" and result.err.count("\n") == 1
    assert result.err.startswith("error: ") and words in result.err


def test_a_warning_is_one_line(run):
    Path("t.csv").write_text("user,item\nu1,a1\nu2,u2\n")
    first = run("fit t.csv --directed -o m --steps 1 --holdout 0").err.splitlines()[1]
    assert first == "warning: Ignoring 1 self-loop: a node is never predicted for itself."


@pytest.mark.parametrize(
    "text, expected",
    [
        ("Pass header=True or header=False.", "Pass --header or --no-header."),
        ("For a title, pass skip=2.", "For a title, pass --skip 2."),
        ("Pass decimal='.' or decimal=','.", "Pass --decimal '.' or --decimal ','."),
        ("time_format='%d/%m/%Y %H:%M'.", "--time-format '%d/%m/%Y %H:%M'."),
        ("at lr=1e+06; lower lr", "at --lr 1e+06; lower --lr"),
        ("the pair's id 'skip=1' in runs/seed=1", "the pair's id 'skip=1' in runs/seed=1"),
    ],
)
def test_options_are_spelled_for_the_command_line(text, expected):
    assert respelled(text) == expected
