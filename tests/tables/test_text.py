import bz2
import csv
import gzip
import io
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyg_jp.tables import cells, sources
from pyg_jp.tables.text import MAX_LINE

CLEAN = "user,artist,plays\nu1,Daft Punk,1.5\nu2,Björk,2\n"
LINKS = [("u1", "Daft Punk", 1.5), ("u2", "Björk", 2)]
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "header case": CLEAN.replace("user,artist", "USER,Artist"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": CLEAN.replace("Daft Punk", '"Daft Punk"'),
    "padded quotes": CLEAN.replace("Daft Punk", ' "Daft Punk" '),
    "whitespace": 'user artist plays\nu1  "Daft Punk"\t1.5\n u2 Björk 2 \n',
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on links": CLEAN.replace("5\n", "5,\n"),
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "utf-16": CLEAN.encode("utf-16"),
    "big-endian utf-16": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "double colons": CLEAN.replace(",", "::"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("columns", [("user", "artist", "plays"), (0, 1, -1)], ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_give_the_same_graph(read, links, form, columns):
    src, dst, weight = columns
    assert links(FORMS[form], src, dst, weight=weight) == LINKS
    assert read(FORMS[form], src, dst).node_types == ["user", "artist"]


@pytest.mark.parametrize("columns", [("user", "artist", "plays"), (0, 1, -1)], ids=str)
@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Plays of March\n\n" + CLEAN, "Line 1, 'Plays of March', was skipped"),
        ("Plays,,\n,,\n" + CLEAN, "Line 1, 'Plays,,', was skipped"),
        ("\nPlays, March\n" + CLEAN, "Line 2, 'Plays, March', was skipped"),
        (CLEAN + "# the end\n", "Line 4, '# the end', was skipped"),
        ('# a, "b, c\n%d\n' + CLEAN + "# the end\n", r"Line 1, '# a, .* 3 lines were: \[1, 2, 6\]"),
        (FORMS["whitespace"] + '# a "b c\n', "Line 4, '# a \"b c', was skipped"),
    ],
)
def test_titles_and_comments_give_the_same_graph_and_are_named(read, links, text, said, columns):
    src, dst, weight = columns
    with pytest.warns(UserWarning, match=said) as caught:
        assert links(text, src, dst, weight=weight) == LINKS
        assert read(text, src, dst).node_types == ["user", "artist"]
    assert len(caught) == 2


@pytest.mark.filterwarnings("error")
def test_lines_that_are_skipped_on_request_are_not_named(links):
    text = "Plays of March\n# a note\n" + CLEAN + "# the end\n"
    assert links(text, weight="plays", skip=1, comments=True) == LINKS


@pytest.mark.parametrize(
    "text",
    [
        "1 2\n3 4\n",
        "# Nodes: 4, Edges: 2\n# FromNodeId\tToNodeId\n1\t2\n3\t4\n",
        "% sym\n% 2 4\n  1   2\n# 5 6\n3\t4 \n",
        "1\t2\n3 4\n",
        "%a\n%b\n%c\n1 2\n3 4\n",
        "1 2 1,5\n3 4 2\n",
        "1;2;1,5\n3;4;2,5\n",
        "1,2,2024-01-01 10:00\n3,4,2024-01-02 10:00\n",
        "from to n\n1 2 1,5\n3 4 2,5\n",
        "from to\n1 2\n3 4\n",
        "a,b\n1,2\n3,4\n",
        "node1,node2\n1,2\n3,4\n",
    ],
)
def test_edge_lists(links, text):
    assert links(text) == [("1", "2"), ("3", "4")]


def test_ids_stay_as_typed(read):
    ids = ["007", "7", "7.0", "NA", "null", "#tag", "%20", "=1+1", '12" mix']
    assert read("user,item\n" + "".join(f"{one},a\n" for one in ids))["user"].ids == ids


@pytest.mark.parametrize("text", ["u1,a1\nu2,a2\n", "ann,bo\nbo,cy\n", "ann,x,1\nbo,y,2\n"])
def test_a_first_link_is_no_header(links, text):
    assert len(links(text, directed=True)) == 2


@pytest.mark.parametrize(
    ("text", "cure", "expected"),
    [
        ("ann,bo\ncy,di\n", {"header": False}, [("ann", "bo"), ("cy", "di")]),
        ("who,whom\ncy,di\n", {"header": True}, [("cy", "di")]),
        ("0,1\nu1,a1\n", {"header": True}, [("u1", "a1")]),
        ("ann,x,NA\nbo,y,1\n", {"header": False}, [("ann", "x"), ("bo", "y")]),
        ("Plays,March\nuser,item\nu1,a\n", {"skip": 1}, [("u1", "a")]),
        ("Plays\n1,2\n3,4\n", {"skip": 1}, [("1", "2"), ("3", "4")]),
        ("1 2\n#3 4\n", {"comments": True}, [("1", "2")]),
        ("#3 2\n1 2\n", {"comments": False}, [("#3", "2"), ("1", "2")]),
        ("user,item\nu1,a\n# 1 fan,b\n", {"comments": False}, [("# 1 fan", "b"), ("u1", "a")]),
        ("user,item\nu1,a\n#tag\n", {"comments": True}, [("u1", "a")]),
        ("1,2,a;b\n3,4,c;d\n", {"sep": ","}, [("1", "2"), ("3", "4")]),
        ("1 2 1,5\n3 4 2,5\n", {"sep": " "}, [("1", "2"), ("3", "4")]),
        ('user\titem\nu1\t"Al" Y\n', {"quotes": False}, [("u1", '"Al" Y')]),
        ("user,item\nu1,é\n".encode("cp1252"), {"encoding": "cp1252"}, [("u1", "é")]),
    ],
)
def test_ambiguity_names_the_option_that_settles_it(links, refusal, text, cure, expected):
    ((name, value),) = cure.items()
    assert f"{name}={value!r}" in refusal(text)
    assert links(text, **cure) == expected


def test_a_marked_header_does_not_cost_the_first_link(links, refusal):
    assert "comments=False" in refusal("#who,whom\nann,bo\n", header=True)
    assert links("#who,whom\nann,bo\n", header=True, comments=False) == [("ann", "bo")]
    assert links("#,user,item\n1,ann,bo\n", "user", "item") == [("ann", "bo")]


def test_a_title_that_could_be_a_link_is_reported(links):
    with pytest.warns(UserWarning, match="Line 1, .* title"):
        assert links("u0,a\nuser,item\nu1,a\n", "user", "item") == [("u1", "a")]


@pytest.mark.parametrize("filler", [0, 150])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("u1,,x", "missing id"),
        (",a,x", "missing id"),
        ("u1,a", "expected 3 cells, found 2"),
        ("u1,Earth, Wind,x", "expected 3 cells, found 4"),
        ("user,item,note", "repeats the header"),
        ('u1,a,"open\nu2,b,x', "stray quote"),
        ('u1,a,"open\nu2,b,"x"', "stray quote"),
    ],
)
def test_bad_rows_are_reported_with_their_line(refusal, row, message, filler):
    text = '# note\nuser,item,note\n\nu0,a,"two\nlines"\n' + "u0,a,x\n" * filler + row + "\n"
    found = refusal(text, "user", "item")
    assert found.startswith(f"Line {6 + filler}") and message in found


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no links"),
        ("user,item\n", "no links"),
        ("# a note\n# another\n", "only comments"),
        ("1\n2\n", "one column"),
        ('{"user": 1, "item": 2}\n{"user": 3, "it', "line 2"),
        ("user\titem\nu1\ta\n\t#tag\n", "Line 3: the src value '' is a missing id"),
        (",user,item,w\n0,u1,a,1\n", "src=1, dst=2"),
        ("id,ID\n1,2\n", "bipartite=False"),
        ("0 1 2 3\n1 4 5\n2 6 7\n", "expected 3 cells"),
        ("%%MatrixMarket matrix coordinate real\n2 2 1\n1 2 1\n", "skip="),
        ("1,2\n".encode("utf-16-le"), "encoding="),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged"),
        pytest.param("1," * MAX_LINE, "characters", id="long line"),
        pytest.param('user,item\nu,"' + ("a" * 999 + "\n") * 18_000 + '"', "characters", id="huge"),
        pytest.param("1," * cells.MAX_COLUMNS + "1", "cells", id="wide line"),
    ],
)
def test_what_is_no_table_of_links(refusal, content, message):
    assert message in refusal(content)


def test_size_limits(refusal, monkeypatch):
    text = b"1,2\n" * 300_000
    monkeypatch.setattr(sources, "SMALL", 1 << 20)
    assert "Unpack it" in refusal(gzip.compress(text))
    monkeypatch.setattr(sources, "MAX_BYTES", 1 << 20)
    assert "more than 1 MiB" in refusal(text)


IDS = st.text('ab07é ,;\t"\n|', min_size=1, max_size=5).filter(lambda one: one == one.strip())


@given(st.lists(st.tuples(IDS, IDS), min_size=1), st.sampled_from(",;\t|"), st.booleans())
def test_written_ids_come_back(links, pairs, sep, quote_all):
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=sep, quoting=quoting).writerows([("user", "item"), *pairs])
    assert links(text.getvalue(), sep=sep, quotes=True) == sorted(set(pairs))


def test_double_colons(links):
    assert links("1::10::5::978300760\n", weight=2, time=3) == [("1", "10", 5, 978300760)]
    assert links("1::10::5::1970-01-01 00:01\n", weight=2, time=3) == [("1", "10", 5, 60)]
    assert links('1::"a::b"\n2::c:d\n', sep="::") == [("1", "a::b"), ("2", "c:d")]
    assert links("1::Toy Story::Comedy|Drama\n") == [("1", "Toy Story")]
    assert links("user::item\nu1::Daft Punk\n") == [("u1", "Daft Punk")]
    assert links("user,item\nstd::map,std::set\n") == [("std::map", "std::set")]


@pytest.mark.parametrize("rest", ["", "\t5"])
def test_a_late_bad_row_is_named_without_advice_to_skip(refusal, rest):
    rows = [f"u{i}\ta{i % 7}{rest}" for i in range(1000)]
    rows[989] = rows[989].replace("\t", " ", 1)
    message = refusal("\n".join(rows))
    assert message.startswith("Line 990") and "skip" not in message


@pytest.mark.parametrize("top", ["1,2", "7", "1,2,3,4"])
def test_a_bad_first_link_gets_no_advice_to_skip(refusal, top):
    message = refusal(f"{top}\n3,4,1\n5,6,1\n")
    assert message.startswith("Line 1") and "skip" not in message


def test_matrix_market_advice_works(links, refusal):
    text = "%%MatrixMarket matrix coordinate real general\n% note\n2 2 1\n1 2 1\n"
    assert "skip=3" in refusal(text)
    assert links(text, skip=3) == [("1", "2")]


def test_a_line_that_is_only_guessed_to_be_a_comment_is_reported(links):
    with pytest.warns(UserWarning, match="Line 2, .* comment"):
        assert links("1 2\n#3 4 5\n6 7\n") == [("1", "2"), ("6", "7")]


@pytest.mark.parametrize("sep", "\t,")
def test_two_quotes_do_not_swallow_the_rows_between_them(links, refusal, sep):
    text = 'user,item\na,"Heroes\nb,Low\nc,Mix 12"\nd,Low\n'.replace(",", sep)
    message = refusal(text)
    assert message.startswith("Line 2") and "quotes=False" in message
    expected = [("a", '"Heroes'), ("b", "Low"), ("c", 'Mix 12"'), ("d", "Low")]
    assert links(text, quotes=False) == expected
    assert len(links(text, quotes=True)) == 2


def test_a_late_space_among_tabs_names_the_separator_that_reads_it(links, refusal):
    rows = [f"u{i}\ta{i % 7}" for i in range(200)]
    rows[150] = "u150 a3"
    text = "# one\n# two\n" + "\n".join(rows)
    message = refusal(text)
    assert "sep=' '" in message and "DataFrame" not in message
    assert len(links(text, sep=" ", comments=True)) == 200


def test_a_padded_title_above_no_header_names_skip(refusal):
    assert "skip=1" in refusal("Plays,,\n1,2,5\n3,4,5\n")
