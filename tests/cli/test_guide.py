import re

from manual import follow, text_of

from pyg_jp import LinkPredictor


def first_rows(page):
    """Runs a guide. Gives the first row that each command printed, by its first three words."""
    printed = follow(text_of(page), page)
    return {
        " ".join(line.removeprefix("pyg-jp ").split()[:3]): "".join(output.splitlines()[1:2])
        for line, output in printed.items()
    }


def test_the_guide_runs_and_says_what_happens():
    firsts = first_rows("docs/guide.md")
    assert "Nina Simone" in firsts["recommend model ann"]
    assert re.search("Metallica|Megadeth|Anthrax", firsts["recommend model gus"])
    assert firsts["evaluate model new.csv"].split()[-2:] == ["2", "2"]
    assert "milk" in firsts["recommend shop ann"]
    assert "Nina Simone" in firsts["python"]


def test_the_guide_for_ratings_runs_and_says_what_happens(run):
    firsts = first_rows("docs/ratings.md")
    assert "Moon Picnic" in firsts["recommend films 1"]
    assert "Paper Whale" in firsts["recommend films 2"]
    assert re.search("Kettle|Otters|Picnic", firsts["similar films 7"])
    assert re.search("Ferry|Attic", firsts["python"])
    assert LinkPredictor.load("films").ids[0] == list("123457")
    run("remove films tonight.csv")
    run("forget films 7 --node-type movieid")
    links = LinkPredictor.load("films").links
    assert (links.num_links, links.dst.size) == (15, 6)
