import re
import shlex
from pathlib import Path

from pyg_jp import LinkPredictor

DOCS = Path(__file__).parents[2] / "docs"


def follow(page, run):
    """Runs a page's blocks, and gives the first row that each command printed."""
    firsts, text = {}, (DOCS / page).read_text("utf-8")
    for language, name, block in re.findall(r"```(\w+) ?(\S*)\n(.*?)```", text, re.S):
        if language == "csv":
            Path(name).write_text(block)
        elif language == "sh":
            for line in (line.removeprefix("pyg-jp ") for line in block.splitlines()):
                firsts[" ".join(shlex.split(line)[:3])] = "".join(run(line).out.splitlines()[1:2])
        else:
            exec(block, {})
    return firsts


def test_the_guide_runs_and_says_what_happens(run, capsys):
    firsts = follow("guide.md", run)
    assert "Nina Simone" in firsts["recommend model ann"]
    assert re.search("Metallica|Megadeth|Anthrax", firsts["recommend model gus"])
    assert firsts["evaluate model new.csv"].split()[-2:] == ["2", "2"]
    assert "Nina Simone" in capsys.readouterr().out.splitlines()[1]


def test_the_guide_for_ratings_runs_and_says_what_happens(run, capsys):
    firsts = follow("ratings.md", run)
    assert "Moon Picnic" in firsts["recommend films 1"]
    assert "Paper Whale" in firsts["recommend films 2"]
    assert re.search("Kettle|Otters|Picnic", firsts["similar films 7"])
    assert re.search("Ferry|Attic", capsys.readouterr().out.splitlines()[1])
    assert LinkPredictor.load("films").ids[0] == list("123457")
    run("remove films tonight.csv")
    run("forget films 7 --node-type movieid")
    links = LinkPredictor.load("films").links
    assert (links.num_links, links.dst.size) == (15, 6)
