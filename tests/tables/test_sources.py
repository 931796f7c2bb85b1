import io
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pyg_jp import read_edges
from pyg_jp.tables import parquet, sources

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
        if value in ("#N/A", "#DIV/0!"):
            return f'<c t="e"><v>{value}</v></c>'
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
    assert "Move the table's first" in refusal(workbook([["Exported today"]], sheets=2))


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
    monkeypatch.setattr(parquet, "MAX_ROWS", 1)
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


def test_stored_numbers_have_no_decimal_mark(links, tmp_path):
    rows = [["user", "item", "w"], ["a", "two\nlines", 1.125], ["b", "x", 2.5], ["c", "x", "3,5"]]
    assert [w for *_, w in links(workbook(rows), weight="w", decimal=",")] == [1.125, 2.5, 3.5]
    frame = pd.DataFrame({"user": ["a"], "item": ["x"], "w": [Decimal("1.125")]})
    for content in (frame.to_parquet(), '{"user": "a", "item": "x", "w": 1.125}'):
        assert links(content, weight="w", decimal=",") == [("a", "x", 1.125)]
    (tmp_path / "items").write_bytes(workbook([["item", "n"], ["x", 1.125], ["y", 2.5]]))
    items = read_edges(frame, dst_features=tmp_path / "items", decimal=",")["item"]
    assert items.x.tolist() == [[1.125], [2.5]]


@pytest.mark.parametrize(
    "content",
    [
        workbook([["user", "item"], ["a", 1234567890123456789], ["b", 1234567890123456790]]),
        workbook([["user", "item"], ["a", 1234567890123450]]),
        "user,item\na,1.23457E+18\n",
    ],
    ids=["19 digits", "16 digits", "csv"],
)
def test_ids_that_a_spreadsheet_rounded_are_refused(refusal, content):
    message = refusal(content)
    assert message.startswith("Line 2") and "15 digits" in message and "as text" in message


def test_error_cells_are_named(refusal, tmp_path):
    for row in (["#N/A", "x", 5], ["a", "#N/A", 5], ["a", "x", "#N/A"]):
        message = refusal(workbook([["user", "item", "stars"], row]), rating="stars")
        assert "'#N/A'" in message and "spreadsheet's error" in message
    (tmp_path / "items").write_bytes(workbook([["item", "n"], ["x", 2], ["y", "#DIV/0!"]]))
    with pytest.warns(UserWarning, match="Line 3: '#DIV/0!' .* spreadsheet's error"):
        data = read_edges(io.StringIO("user,item\na,x\n"), dst_features=tmp_path / "items")
    assert data["item"].x.tolist() == [[2], [0]]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize(
    ("content", "cure"),
    [
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0", "Save it as xlsx or CSV"),
        (zipped({"mimetype": "", "content.xml": ""}), "Save it as xlsx or CSV"),
        (b"ARROW1\0\0", "read_feather"),
        (b"\x28\xb5\x2f\xfd\0", "Unpack it"),
    ],
    ids=["xls", "ods", "feather", "zstd"],
)
def test_other_formats_get_no_advice_on_encodings(refusal, content, cure, encoding):
    message = refusal(content, encoding=encoding)
    assert cure in message and "encoding" not in message


def test_whole_decimals_in_parquet_are_integers(links):
    frame = pd.DataFrame({"user": [Decimal(1), Decimal(10**37)], "item": "a"})
    assert links(frame.to_parquet()) == [(1, "a"), (10**37, "a")]


@pytest.mark.parametrize("index", [pd.RangeIndex(1, 4), pd.Index([1, 2, 3])])
def test_parquet_keeps_a_named_index(tmp_path, index):
    links = pd.DataFrame({"user": "a", "item": [1, 2, 3]})
    items = pd.DataFrame({"size": [3, 1, 2]}, index=index.rename("item"))
    items.to_parquet(tmp_path / "items")
    assert read_edges(links, dst_features=tmp_path / "items")["item"].x.tolist() == [[3], [1], [2]]


def test_an_unnamed_index_is_no_feature(tmp_path):
    pd.DataFrame({"item": [1, 2, 3], "n": 5}, index=[9, 4, 7]).to_parquet(tmp_path / "items")
    data = read_edges(pd.DataFrame({"user": ["a"], "item": [1]}), dst_features=tmp_path / "items")
    assert data["item"].feature_names == ["n"]


@pytest.mark.parametrize(
    ("log", "kind"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_a_folder_with_a_log_of_its_live_parts_is_refused(tmp_path, log, kind):
    pd.DataFrame({"user": ["a"], "item": ["x"]}).to_parquet(tmp_path / "part-0.parquet")
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).touch()
    with pytest.raises(ValueError, match=f"{kind} table.* export"):
        read_edges(tmp_path)


def test_parts_of_different_types(tmp_path):
    def read(item, weight):
        second = pd.DataFrame({"user": ["b"], "item": [item], "w": [weight]})
        second.to_parquet(tmp_path / "b.parquet")
        return read_edges(tmp_path, weight="w")

    first = pd.DataFrame({"user": pd.Categorical(["a", "a"]), "item": [7, 8], "w": [1, 2]})
    first.to_parquet(tmp_path / "a.parquet")
    assert read(np.int8(9), 1.5)["to"].edge_weight.tolist() == [1, 2, 1.5]
    for item in ("007", "A7"):
        with pytest.raises(
            ValueError, match=r"'item' is int64 in .*a.parquet and .*string in .*b.par"
        ):
            read(item, 1)


def test_folders_keep_the_zeros_of_their_ids(tmp_path):
    frame = pd.DataFrame({"user": ["a", "b"], "item": ["007", "7"], "day": [1, 2]})
    frame.to_parquet(tmp_path, partition_cols=["item", "day"])
    data = read_edges(tmp_path, time="day")
    assert (data["item"].ids, data["to"].time.tolist()) == (["007", "7"], [1, 2])
