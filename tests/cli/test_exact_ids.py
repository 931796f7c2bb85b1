"""Ids of any type and size, from each kind of file through an update to each kind of output."""

import csv
import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pyg_jp import LinkPredictor, read_edges

LIMITS = [sign * 2**bits + 1 for sign in (1, -1) for bits in (53, 63, 64, 100)]
INTEGERS = st.integers(-9, 9) | st.sampled_from(LIMITS) | st.integers(-(2**70), 2**70)
LOOKALIKES = ["007", "7", "7.0", "1e3", "NA", "null", "True", "=1", "#a", 'a,"b"', "a\xa0b", "a\nb"]
# None has a space at an end, since a text file trims its cells.
TEXTS = st.sampled_from(LOOKALIKES) | st.text("07aé;\u200d😀", min_size=1, max_size=30)


def some(ids):
    return st.lists(ids, min_size=4, max_size=6, unique_by=str)


def write(ids, format):
    """Each id is a user who has the item of the same id."""
    frame = pd.DataFrame({"user": ids, "item": ids}, dtype=object)
    if format == "jsonl":
        Path("links").write_text("\n".join(map(json.dumps, frame.to_dict("records"))))
    elif format == "parquet":
        frame.infer_objects().to_parquet("links")
    else:
        frame.to_csv("links", index=False)


def recommended(run, format):
    """The pairs in an output file, with each id in the type that the file gives it."""
    run(f"recommend model -k 9 -o out.{format}")
    if format == "parquet":
        rows = pd.read_parquet("out.parquet").to_dict("records")
    else:
        with open(f"out.{format}", newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file) if format == "csv" else map(json.loads, file))
    return [(row["src"], row["dst"]) for row in rows]


def texts(pairs):
    return sorted((str(src), str(dst)) for src, dst in pairs)


def as_cell(one):
    """CSV marks text that a spreadsheet would compute."""
    return f"'{one}" if isinstance(one, str) and one.startswith("=") else one


IDS = {
    "csv": some(TEXTS | INTEGERS.map(str)),
    "jsonl": some(INTEGERS) | some(TEXTS | INTEGERS),
    "parquet": some(TEXTS) | some(st.integers(0, 2**64 - 1)) | some(st.integers(-(2**63), 0)),
}


def check(run, ids, format):
    write(ids[:2], format)
    LinkPredictor(steps=1, embedding_dim=2).fit(read_edges("links")).save("model")
    write(ids[2:], format)
    run("update model links")
    assert json.dumps(LinkPredictor.load("model").ids) == json.dumps([ids, ids])

    pairs = [(src, dst) for src in ids for dst in ids if src != dst]
    assert sorted(map(repr, recommended(run, "jsonl"))) == sorted(map(repr, pairs))
    assert texts(recommended(run, "parquet")) == texts(pairs)
    assert texts(recommended(run, "csv")) == texts(map(as_cell, pair) for pair in pairs)
    shown = {word for line in run("recommend model").out.split("\n") for word in line.split(" ")}
    assert {str(one).replace("\n", r"\n") for one in ids} <= shown


@pytest.mark.parametrize("format", IDS)
@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_ids_stay_exact(run, format, data):
    ids = data.draw(IDS[format])
    # A model whose ids have one type converts later ids to it, so mixed ones start mixed.
    first = list({type(one): one for one in ids}.values())
    check(run, first + [one for one in ids if one not in first], format)


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_an_unsigned_id_survives_smaller_ones(run, format):
    check(run, [2**63 + 12345, 2**64 - 1, 1, 2], format)
