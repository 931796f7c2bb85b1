import datetime
from decimal import Decimal

import pandas as pd
import pytest

from pyg_jp import read_edges
from pyg_jp.transforms import LinkSplit

JAN_31, FEB_1, JAN_2 = 1706659200, 1706745600, 1704153600


def table(*values, sep=";"):
    rows = [("user", "item", "x"), *((f"u{i}", "a", x) for i, x in enumerate(values))]
    return "".join(sep.join(row) + "\n" for row in rows)


def last(links):
    return [link[-1] for link in links]


@pytest.mark.parametrize(
    ("cells", "weights"),
    [
        (["3.2466e+05", "+2", "-.5"], [324660, 2, -0.5]),
        (["1,5", "1,250"], [1.5, 1.25]),
        (["1.234,5", "1.000"], [1234.5, 1000]),
        (["1,234.5", "1,000"], [1234.5, 1000]),
        (["1\xa0234,5", "\u22122"], [1234.5, -2]),
        (["0,125"], [0.125]),
    ],
)
def test_number_spellings(links, cells, weights):
    assert last(links(table(*cells), weight="x")) == weights


@pytest.mark.parametrize(("cell", "point", "comma"), [("1,250", 1250, 1.25), ("1.250", 1.25, 1250)])
def test_ambiguous_number(links, refusal, cell, point, comma):
    text = table("2", cell)
    assert f"Line 3: the weight value {cell!r} is ambiguous" in refusal(text, weight="x")
    assert last(links(text, weight="x", decimal=".")) == [2, point]
    assert last(links(text, weight="x", decimal=",")) == [2, comma]


def test_a_point_is_decimal_between_commas(links):
    assert last(links(table("1.250", sep=","), weight="x")) == [1.25]


@pytest.mark.parametrize("sep", ";\t")
@pytest.mark.parametrize("cell", ["", "NaN", "inf", "n/a", "1,2,3", "0x10", "1e39", "1e-60"])
def test_bad_weight(refusal, cell, sep):
    message = refusal(table("1", cell, sep=sep), weight="x")
    assert message.startswith(f"Line 3: the weight value {cell!r}")


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", "2024-01-31"],
        ["2024-02-01T01:00:00+01:00", "2024-01-31T00:00:00Z"],
        ["2024-02-01T01:00+01:00", "2024-01-31"],
        ["2024-02-01 00:00:00 UTC", "2024-01-31 00:00:00 UTC"],
        ["2024/02/01", "2024/01/31"],
        ["01/02/2024", "31/01/2024"],
        ["2/1/2024", "1/31/2024"],
        ["2/1/24 12:00 AM", "1/31/24 12:00 AM"],
        ["01.02.2024 00:00", "31.01.2024 00:00"],
        ["1 Feb 2024", "31 Jan 2024"],
        ["1-Feb-24", "31-Jan-24"],
        ["2024-02-01", "31/01/2024"],
        ["February 1, 2024", "January 31, 2024"],
        ["20240201", "20240131"],
        ["20240201000000", "20240131000000"],
        ["Thu Feb 01 2024 01:00:00 GMT+0100", "Wed Jan 31 2024 01:00:00 GMT+0100 (CET)"],
        ["2024-02-01 05:30:00 UTC+05:30", "2024-01-30 19:00:00 GMT-5"],
        ["Thu, 01 Feb 2024 00:00:00 GMT", "Wed, 31 Jan 2024 01:00:00 +0100"],
        [str(FEB_1), str(JAN_31)],
        [f"{FEB_1}.0", "1.7066592e9"],
    ],
    ids=str,
)
def test_time_spellings(links, cells):
    assert last(links(table(*cells), time="x")) == [FEB_1, JAN_31]


def test_times_keep_their_precision(links):
    assert last(links(table(str(2**60 + 1)), time="x")) == [2**60 + 1]
    assert last(links(table(f"{FEB_1}.25"), time="x")) == [FEB_1 + 0.25]
    assert last(links(table("2024-02-01 00:00:00.25"), time="x")) == [FEB_1 + 0.25]


def test_ambiguous_date(links, refusal):
    text = table("01/02/2024")
    assert "dayfirst=True" in refusal(text, time="x")
    assert last(links(text, time="x", dayfirst=True)) == [FEB_1]
    assert last(links(text, time="x", dayfirst=False)) == [JAN_2]
    assert last(links(table("2024-01-02"), time="x", dayfirst=True)) == [JAN_2]
    assert last(links(table("20240201"), time="x", time_format="%Y%m%d")) == [FEB_1]
    assert "time_format='%Q'" in refusal(text, time="x", time_format="%Q")


@pytest.mark.parametrize("first", ["2024-01-31", "31/01/2024", "5"])
@pytest.mark.parametrize("cell", ["", "now", "10:30", "31 Jan", "2024-02-30", "31/31/2024"])
def test_bad_time(refusal, first, cell):
    message = refusal(table(first, first, cell), time="x")
    assert message.startswith(f"Line 4: the time value {cell!r}")


def test_a_long_cell_is_no_date(refusal):
    assert "is not a time" in refusal(table("31 Jan" + " " * 200 + "2024"), time="x")


def test_typed_columns():
    frame = pd.DataFrame(
        {"a": [1], "b": [2], "w": [Decimal("1.250")], "t": [datetime.date(2024, 2, 1)]}
    )
    store = read_edges(frame, weight="w", time="t")["to"]
    assert (store.edge_weight.tolist(), store.time.tolist()) == ([1.25], [FEB_1])


@pytest.mark.parametrize("role", ["weight", "time"])
@pytest.mark.parametrize(
    "column",
    [[1.0, None], pd.array([1, None], "Int64"), ["1", None]],
)
def test_missing_typed_value(role, column):
    with pytest.raises(ValueError, match=f"Row 1 .* {role} value"):
        read_edges(pd.DataFrame({"a": [1, 2], "b": [1, 2], "x": column}), **{role: "x"})


def test_a_column_has_one_order_of_day_and_month(refusal):
    message = refusal(table("31/01/2024", "30/01/2024", "01/31/2024"), time="x")
    assert message.startswith("Line 4: the time value '01/31/2024'")
    assert "'01/31/2024'" in refusal(table("01/31/2024"), time="x", dayfirst=True)


def test_short_years_do_not_depend_on_today(links):
    assert last(links(table("1/1/70", "1/1/68"), time="x")) == [0, 3092601600]


def test_what_an_export_did_to_ids_and_dates_is_reported(read):
    with pytest.warns(UserWarning, match="src ids all end in '.0'"):
        assert read("user,item\n1.0,a\n2.0,a\n")["user"].ids == ["1", "2"]
    with pytest.warns(UserWarning, match="day numbers"):
        read("user,item,time\n1,a,45322\n", time="time")


@pytest.mark.parametrize("kind", [int, float, str])
def test_dates_without_separators_are_split_as_dates(kind):
    days = list(map(kind, [20240105, 20240210, 20240220, 20240301, 20240315]))
    frame = pd.DataFrame({"user": list("ababa"), "item": list("xyzxy"), "day": days})
    data = read_edges(frame, time="day")
    assert data["to"].time.equal(read_edges(frame, time="day", time_format="%Y%m%d")["to"].time)
    test = LinkSplit(test_from="2024-03-01")(data)[-1]["to"]
    assert sorted(test.edge_label_index.T.tolist()) == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("number", "cure"),
    [(202401, "'%Y%m'"), (2024013110, "'%Y%m%d%H'"), (45322, "formatted as 2024-01-31")],
)
def test_numbers_that_may_be_dates_are_refused(links, refusal, number, cure):
    text = f"user,item,date\nu,a,{number}\n"
    message = refusal(text, time="date")
    assert cure in message and "time_format='%s'" in message
    assert last(links(text, time="date", time_format="%s")) == [number]


def test_a_mistyped_date_does_not_turn_the_others_into_numbers(refusal):
    assert refusal(table(*map(str, range(20240128, 20240133))), time="x").startswith("Line 6")


@pytest.mark.parametrize("decimal", [",", None])
@pytest.mark.parametrize("number", [1.125, Decimal("1.125")])
def test_the_decimal_mark_applies_only_to_text(number, decimal):
    frame = pd.DataFrame({"user": [1, 2], "item": "a", "w": [number, "2,5"]})
    data = read_edges(frame, weight="w", decimal=decimal)
    assert data["to"].edge_weight.tolist() == [1.125, 2.5]


def test_kinds_of_event_get_a_call_that_weighs_them(refusal):
    message = refusal(table("view", "cart", "buy", "view"), weight="x")
    assert "kinds of event" in message and "delete" not in message
    assert "frame['x'].map({'buy': 1, 'cart': 1, 'view': 1})" in message
