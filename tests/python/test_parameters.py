"""The parameters of a statement are values, whatever they hold."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pytest

import icestitch

VALUES = [
    None,
    True,
    -5,
    -(2**63),
    0.1,
    -1e300,
    float("inf"),
    decimal.Decimal("-1.10"),
    b"\0'\xff",
    [1, -2],
    ["a'", "?"],
]
VALUES += ["", "it's", "\\' OR 1=1 --", "$v ? /*", "a\nb", datetime.date(2024, 2, 29), datetime.time(1, 2, 3, 4)]
VALUES += [datetime.datetime(2024, 1, 1, 1, 1, 1, 1), datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_a_value_comes_back_as_it_was(catalog, value):
    found = catalog.sql("SELECT $v AS v, '$v ?' AS text -- $other", params={"v": value}).to_arrow()
    assert found.to_pylist() == [{"v": value, "text": "$v ?"}]


def test_parameters_by_place_in_lists_and_in_writes(catalog, table):
    def ids(sql, params):
        return catalog.sql(sql, params).to_arrow()["id"].to_pylist()

    assert ids("SELECT id FROM ml.t WHERE id > ? ORDER BY id LIMIT ?", [np.int64(7), 2]) == [8, 9]
    assert ids("SELECT id FROM ml.t WHERE id = $2 -$1", (-1, 4)) == [5]
    assert ids("SELECT id FROM ml.t WHERE id IN $ids ORDER BY id", {"ids": [3, 1]}) == [1, 3]
    assert ids("SELECT id FROM ml.t WHERE id IN $ids", {"ids": []}) == []
    assert catalog.sql("UPDATE ml.t SET x = $x WHERE id = $id", params={"x": -1, "id": 7}).rows == 1
    assert table.get([7])["x"].to_pylist() == [-1]


def test_no_part_of_a_time_is_lost(catalog):
    def answer(sql, *params):
        return catalog.sql(f"SELECT {sql} AS v", params).to_arrow()["v"][0].as_py()

    day, fine = datetime.datetime(2024, 1, 1), pd.Timestamp("2024-01-01 00:00:00.000000500")
    assert answer("?", fine) == fine
    assert answer("?", [day, None, fine]) == [day, None, fine]
    assert answer("?", np.datetime64("2024-01-01")) == day.date()
    assert answer("? + ?", day, datetime.timedelta(hours=-5)) == day - datetime.timedelta(hours=5)
    assert answer("? + ?", day.date(), datetime.timedelta(hours=5)) == day.replace(hour=5)
    aware = day.replace(tzinfo=datetime.UTC)
    for unclear in [[day.date(), day.replace(hour=5)], [day, aware], aware.timetz()]:
        with pytest.raises(icestitch.InputError, match="no value that SQL has"):
            answer("?", unclear)


def test_the_command_takes_text(cli, table):
    done = cli("sql", "SELECT $t AS t FROM ml.t WHERE id = CAST($id AS BIGINT)", "--param", "t=a='b", "--param", "id=7")
    assert "a='b" in done.stdout


@pytest.mark.parametrize(
    ("params", "message"),
    [({}, r"\$a"), ({"a": 1, "b": 2}, r"no parameter \$b"), ({"a": object()}, '"a"'), ("a", "dict or a list")],
)
def test_mistakes_are_named(catalog, params, message):
    with pytest.raises(icestitch.InputError, match=message):
        catalog.sql("SELECT $a", params)
