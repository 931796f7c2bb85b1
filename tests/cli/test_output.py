import csv
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyg_jp.cli.output import Sink


def written(name, columns):
    Sink(Path(name), None).write(pd.DataFrame(columns))
    return Path(name).read_text().splitlines()


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (np.nan, None),
        (np.inf, None),
        (pd.NA, None),
        (pd.NaT, None),
        (np.array([0.5, np.nan]), [0.5, None]),
        (Decimal("1.5"), "1.5"),
    ],
)
def test_json_lines_hold_only_json(cell, expected):
    [line] = written("out.jsonl", {"temp": [cell]})
    assert line == json.dumps({"temp": expected})


def test_csv_writes_plain_numbers_as_they_are():
    lines = written("out.csv", {"temp": ["-12.5", "-1e-3", "-1+1", "-A1", "+49123"]})
    assert lines[1:] == ["-12.5", "-1e-3", "'-1+1", "'-A1", "'+49123"]


def test_headers_are_escaped_as_cells_are(capsys):
    lines = written("out.csv", {"=1+1": [1], "a;=2": [2]})
    assert next(csv.reader(lines)) == ["'=1+1", "a;=2"] and '"a;=2"' in lines[0]
    Sink(None, "table").write(pd.DataFrame({"\x1b[2J": [1]}))
    assert "\x1b" not in capsys.readouterr().out
