import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pyg_jp import read_edges
from pyg_jp.tables import sources

CSV = "user,item\nu1,007\nu2,7\n"


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def workbook(rows, sheets=1):
    """The least that makes an xlsx file."""

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f"<c><v>{value}</v></c>"

    body = "".join(f'<row r="{n}">{"".join(map(cell, row))}</row>' for n, row in enumerate(rows, 1))
    names = "".join(f'<sheet name="s{i}" sheetId="{i + 1}" r:id="a"/>' for i in range(sheets))
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationships><Relationship Id="a" Type="{}" Target="{}"/></Relationships>'.format
    return zipped(
        {
            "_rels/.rels": link(f"{kind}/officeDocument", "xl/workbook.xml"),
            "xl/workbook.xml": f'<workbook xmlns:r="{kind}"><sheets>{names}</sheets></workbook>',
            "xl/_rels/workbook.xml.rels": link(f"{kind}/worksheet", "worksheets/one.xml"),
            "xl/worksheets/one.xml": f"<worksheet><sheetData>{body}</sheetData></worksheet>",
        }
    )


def test_zip(links, refusal):
    assert links(zipped({"a.csv": CSV, "__MACOSX/._a.csv": "x"})) == [("u1", "007"), ("u2", "7")]
    assert "Unpack it" in refusal(zipped({"a.csv": CSV, "b.csv": CSV}))


def test_xlsx(links, refusal):
    rows = [[], ["Plays"], ["user", "item", "n"], [1, "007", 1.25], [], [2, "NA", 2]]
    assert links(workbook(rows), weight="n") == [("1", "007", 1.25), ("2", "NA", 2)]
    assert refusal(workbook([*rows, [3, "a", "x"]]), weight="n").startswith("Line 7")
    assert "workbook cannot be read" in refusal(workbook(rows)[:-30])
    with pytest.warns(UserWarning, match="first of the sheets"):
        links(workbook(rows, sheets=2))


def test_json(links):
    rows = ['{"user": 18446744073709551615, "item": "007", "date": "1970-01-02"}']
    rows += ['{"item": "7", "user": 1, "date": "1970-01-01"}']
    expected = [(1, "7", 0), (2**64 - 1, "007", 86400)]
    assert links("\n\n".join(rows), time="date") == expected
    assert links(f"[{','.join(rows)}]", time="date") == expected


def test_a_gap_in_json_rounds_no_id(links):
    text = '{"user": 9007199254740993, "item": 1}\n{"item": 2}\n'
    with pytest.warns(UserWarning, match="dropped"):
        assert links(text, drop_missing=True) == [(2**53 + 1, 1)]


def test_a_folder_of_parquet(tmp_path):
    frame = pd.DataFrame({"user": [2**62 + 1, 2], "item": ["007", "7"], "day": [1, 2]})
    frame.to_parquet(tmp_path, partition_cols=["day"])
    (tmp_path / "_SUCCESS").touch()
    data = read_edges(tmp_path, time="day")
    assert (data["user"].ids, data["item"].ids) == ([2**62 + 1, 2], ["007", "7"])
    assert data["to"].time.tolist() == [1, 2]


def test_limits_hold_for_every_format(refusal, monkeypatch):
    monkeypatch.setattr(sources, "MAX_PARQUET_ROWS", 1)
    assert "more than 1 rows" in refusal(pd.DataFrame({"a": [1, 2], "b": [3, 4]}).to_parquet())
    monkeypatch.setattr(sources, "SMALL", 1 << 20)
    assert "Unpack it" in refusal(zipped({"a.csv": "1,2\n" * 300_000}))
    assert "Save it as CSV" in refusal(workbook([["a" * 2_000_000, "b"]]))


@pytest.mark.parametrize("file", [io.StringIO(CSV), io.BytesIO(CSV.encode())])
def test_an_open_file(file):
    assert read_edges(file)["item"].ids == ["007", "7"]


@pytest.mark.parametrize("kind", ["array", "list", "scipy", "networkx"])
def test_other_objects_get_a_call_that_converts_them(kind):
    pairs = [(0, 2), (1, 3)]
    scope = {"pandas": pd, "scipy": pytest.importorskip("scipy")}
    scope["networkx"] = pytest.importorskip("networkx")
    scope["source"] = {
        "array": np.array(pairs),
        "list": pairs,
        "scipy": sparse.csr_array(([1, 1], np.array(pairs).T)),
        "networkx": scope["networkx"].DiGraph(pairs),
    }[kind]
    with pytest.raises(TypeError) as caught:
        read_edges(scope["source"])
    call = str(caught.value).split(" with ")[1].rpartition(")")[0] + ")"
    assert [store.ids for store in read_edges(eval(call, scope)).node_stores] == [[0, 1], [2, 3]]
