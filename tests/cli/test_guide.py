import re
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs" / "guide.md"


def test_the_guide_runs_and_says_what_happens(run, capsys):
    results = {}
    for language, name, text in re.findall(r"```(\w+) ?(\S*)\n(.*?)```", GUIDE.read_text(), re.S):
        if language == "csv":
            Path(name).write_text(text)
        elif language == "sh":
            for line in (line.removeprefix("pyg-jp ") for line in text.splitlines()):
                results[line] = run(line)
        else:
            exec(text, {})

    def first(line):
        return results[line].out.splitlines()[1]

    assert "Nina Simone" in first("recommend model ann -k 3")
    assert re.search("Metallica|Megadeth|Anthrax", first("recommend model gus -k 3"))
    assert first("evaluate model new.csv -k 3").split()[-2:] == ["2", "2"]
    assert "Nina Simone" in capsys.readouterr().out.splitlines()[1]
