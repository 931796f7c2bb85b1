import pytest

from pyg_jp.cli.messages import printable


@pytest.mark.parametrize(
    "text", ["Miles\u00a0Davis", "\U0001f469\u200d\U0001f3a4", "a\u200cb\u3000"]
)
def test_spaces_and_joiners_can_be_pasted_back(text):
    assert printable(text) == text


def test_control_characters_are_spelled_out():
    assert printable("\x1b[2J\n\x9b\u202e\ud800") == r"\x1b[2J\n\x9b\u202e\ud800"
