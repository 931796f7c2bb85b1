import pytest

from pyg_jp.cli.messages import printable, respelled


@pytest.mark.parametrize(
    "text", ["Miles\u00a0Davis", "\U0001f469\u200d\U0001f3a4", "a\u200cb\u3000"]
)
def test_spaces_and_joiners_can_be_pasted_back(text):
    assert printable(text) == text


def test_control_characters_are_spelled_out():
    assert printable("\x1b[2J\n\x9b\u202e\ud800") == r"\x1b[2J\n\x9b\u202e\ud800"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("as in src='user', dst='item'.", "as in --src user --dst item."),
        ("Pass src=0, dst=2, or dst=1", "Pass --src 0 --dst 2, or --dst 1"),
        ("src='user id', dst='$(item)'", "--src 'user id' --dst '$(item)'"),
    ],
)
def test_offered_columns_can_be_typed(text, expected):
    assert respelled(text) == expected


def test_the_offered_options_read_the_table(run, refused, tmp_path):
    (tmp_path / "t.csv").write_text("user,stars,item\na,1,x\na,5,y\nb,4,x\nb,99,y\n")
    assert refused("fit t.csv -o m").endswith("--src user --dst item.")
    line = "fit t.csv -o m --src user --dst item --rating stars --steps 1 --holdout 0"
    assert "--unrated 99" in refused(line)
    run(f"{line} --unrated 99")
