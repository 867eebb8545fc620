"""DuckDB, Polars and PyArrow give on a scan what they give on its rows, and read less."""

import datetime
import decimal
import math
import pickle
import random

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest
from polars.testing import assert_frame_equal

import icestitch

DAY = datetime.date(2024, 1, 1)
NOON = datetime.datetime(2024, 1, 1, 12)
CHOICES = {
    "n": (pa.int32(), [-3, 0, 1, 7, 2**31 - 1]),
    "big": (pa.int64(), [-(2**63), 2**53, 2**53 + 1, 5]),
    "x": (pa.float64(), [-math.inf, -1.5, -0.0, 0.0, 0.1, 2.0, math.inf, math.nan]),
    "small": (pa.float32(), [-1.5, 0.0, 0.25, 3.0, math.nan]),
    "price": (pa.decimal128(9, 2), [decimal.Decimal(text) for text in ("-1.10", "0.00", "2.50")]),
    'A "b".c': (pa.string(), ["", "a", "it's", "A", "\\", "é", "%"]),
    "raw": (pa.binary(), [b"", b"\0", b"a'"]),
    "day": (pa.date32(), [DAY, DAY + datetime.timedelta(40)]),
    "moment": (pa.timestamp("us"), [NOON, NOON + datetime.timedelta(microseconds=1)]),
    "flag": (pa.bool_(), [False, True]),
}
OPERATORS = {"=": "eq", "<>": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    pick = random.Random(0)
    columns = {
        name: pa.array([pick.choice([*values, None]) for _ in range(400)], kind)
        for name, (kind, values) in CHOICES.items()
    }
    rows = pa.table({"id": range(400), **columns, "pair": [{"a": n % 5} if n % 7 else None for n in range(400)]})
    catalog = icestitch.connect(tmp_path_factory.mktemp("warehouse"))
    table = catalog.create_table("ml.t", rows, key="id", rows_per_file=150, private=["x", "n"])
    table.delete("id % 13 = 0")
    return table


def condition(pick, depth=2):
    """The same condition in SQL with its parameters, in Polars and in PyArrow."""
    if depth and pick.random() < 0.6:
        (a, a_values, *a_others), (b, b_values, *b_others) = condition(pick, depth - 1), condition(pick, depth - 1)
        word = pick.choice(["AND", "AND", "OR", "NOT"])
        if word == "NOT":
            return f"NOT ({a})", a_values, *(~other for other in a_others)
        joined = (x & y if word == "AND" else x | y for x, y in zip(a_others, b_others, strict=True))
        return f"({a} {word} {b})", a_values + b_values, *joined
    name = pick.choice(list(CHOICES))
    kind, values = CHOICES[name]
    quoted, both = '"' + name.replace('"', '""') + '"', (pl.col(name), pc.field(name))
    operator, value = pick.choice([*OPERATORS, "NULL", "IN", "other"]), pick.choice(values)
    if operator == "NULL":
        return f"{quoted} IS NULL", [], *(column.is_null() for column in both)
    if operator == "IN" and not pa.types.is_floating(kind):
        some = pa.array(values[:2], kind)
        return f"{quoted} IN (?, ?)", values[:2], both[0].is_in(pl.Series(some).implode()), both[1].isin(some)
    if operator not in OPERATORS:
        return "id * 2 > 300", [], pl.col("id") * 2 > 300, pc.field("id") * 2 > 300
    method = f"__{OPERATORS[operator]}__"
    return f"{quoted} {operator} ?", [value], getattr(both[0], method)(value), getattr(both[1], method)(value)


@pytest.mark.parametrize("options", [{}, {"where": "id > 20"}, {"limit": 200}], ids=str)
def test_seeded_queries_have_each_librarys_own_answer(table, options):
    pick, scan = random.Random(str(options)), table.scan(**options)
    rows, dataset, lazy, connection = scan.to_arrow(), scan.to_dataset(), scan.to_lazy(), duckdb.connect()
    connection.sql("CREATE TABLE own AS FROM rows")
    connection.register("ours", dataset)
    frame, counts = pl.from_arrow(rows), set()
    for _ in range(120):
        sql, values, in_polars, in_arrow = condition(pick)
        ours, own = (
            connection.execute(f"SELECT id, day FROM {name} WHERE {sql} ORDER BY id", values).fetchall()
            for name in ("ours", "own")
        )
        assert ours == own, (sql, values)
        counts.add(len(own))
        head, tail = pick.choice([(None, None), (None, 5), (170, None)])
        ours, own = ((side if head is None else side.head(head)).filter(in_polars) for side in (lazy, frame.lazy()))
        ours, own = ((side if tail is None else side.head(tail)).select("day", "id") for side in (ours, own))
        assert_frame_equal(ours.collect(), own.collect())
        assert dataset.to_table(["id"], in_arrow) == ds.dataset(rows).to_table(["id"], filter=in_arrow), str(in_arrow)
    assert len(counts) > 30


@pytest.mark.parametrize(
    "where",
    [
        "x > 0 AND small IN (0.25, 3, 9)",
        "x IN (0, 2, 7)",
        "x IN ('nan'::DOUBLE, 2, 7)",
        "x > 0 AND small IN (SELECT small FROM own WHERE small > 0)",
        "x > 0 AND day < 'infinity' AND pair.a > 1",
    ],
)
def test_one_condition_does_not_change_what_another_means(table, where):
    connection = duckdb.connect()
    connection.register("rows", table.scan().to_arrow()).sql("CREATE TABLE own AS FROM rows")
    connection.register("ours", table.scan().to_dataset())
    ours, own = (
        connection.sql(f"SELECT id FROM {name} WHERE {where} ORDER BY id").fetchall() for name in ("ours", "own")
    )
    assert ours == own != []


def test_joins_members_and_counts(table):
    rows, dataset, lazy = table.scan().to_arrow(), table.scan().to_dataset(), table.scan().to_lazy()
    connection = duckdb.connect()
    connection.register("ours", dataset)
    connection.sql("CREATE TABLE own AS FROM rows")
    for sql in [
        "SELECT count(*) FROM {0}",
        "SELECT id FROM {0} WHERE pair.a = 3 ORDER BY id",
        "SELECT id FROM {0} WHERE pair.a IS NULL ORDER BY id",
        "SELECT id FROM {0} WHERE moment < 'infinity' ORDER BY id",
        "SELECT a.id, b.id FROM {0} a JOIN {0} b ON a.n = b.id WHERE b.id < 5 ORDER BY ALL",
        "SELECT id FROM {0} ORDER BY x DESC, id LIMIT 3",
    ]:
        assert connection.sql(sql.format("ours")).fetchall() == connection.sql(sql.format("own")).fetchall(), sql
    assert lazy.select(pl.len()).collect().item() == len(rows)
    assert lazy.filter(pl.col("id") < 0).collect().schema == pl.from_arrow(rows).schema


def test_every_method_of_a_dataset_is_safe(table):
    dataset, low = table.scan(["id", "n"]).to_dataset(), pc.field("id") < 4
    assert {name for name in dir(ds.Dataset) if name[0] != "_"} <= set(vars(type(dataset)))
    assert pickle.loads(pickle.dumps(dataset.filter(low))).count_rows(pc.field("id") > 1) == 2
    assert dataset.head(2, ["id"]).to_pydict() == {"id": [1, 2]} and dataset.take([2])["id"].to_pylist() == [3]
    assert dataset.to_table({"twice": pc.field("id") * 2}, low).to_pydict() == {"twice": [2, 4, 6]}
    assert dataset.sort_by([("id", "descending")]).head(1)["id"].to_pylist() == [399]
    assert dataset.join(table.scan(["id", "x"]).to_dataset(), "id").count_rows() == table.count()
    assert [part.scanner(filter=low).count_rows() for part in dataset.get_fragments()] == [3]
    assert "Dataset" in repr(dataset)


def test_files_and_columns_that_a_query_does_not_need_are_not_opened(catalog, warehouse):
    table = catalog.create_table("ml.t", {"id": np.arange(100), "x": np.arange(100.0)}, rows_per_file=25)
    first = min(warehouse.glob("ml/t/data/*.parquet"), key=lambda path: ds.dataset(path).head(1)["id"][0].as_py())
    table.update({"y": "id * 2"})
    before = set(warehouse.rglob("*.parquet"))
    table.update({"unused": "id * 3"})
    for path in {first, *set(warehouse.rglob("*.parquet")) - before}:
        path.unlink()
    scan = icestitch.connect(warehouse).table("ml.t").scan()
    connection = duckdb.connect()
    connection.register("ours", scan.to_dataset())
    for sql, in_polars in [
        ("id >= 98", pl.col("id") >= 98),
        ("y BETWEEN 196 AND 500", pl.col("y").is_between(196, 500)),
        ("x > 97.5 AND id % 1 = 0", (pl.col("x") > 97.5) & (pl.col("id") % 1 == 0)),
        ("id IN (98, 99)", pl.col("id").is_in([98, 99])),
    ]:
        assert connection.sql(f"SELECT sum(y) FROM ours WHERE {sql}").fetchall() == [(394,)]
        assert scan.to_lazy().filter(in_polars).select(pl.col("y").sum()).collect().item() == 394
    with pytest.raises(icestitch.Error):
        scan.to_dataset().to_table()
