"""The paths that only tables of many rows take give what DuckDB and PyArrow give."""

import csv
import datetime
import json
import random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import icestitch
from support.long_rows import long_rows

ROWS = 300_000


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("warehouse"), long_rows(ROWS)
    catalog, oracle = icestitch.connect(folder), duckdb.connect()
    catalog.create_table("ml.t", rows, rows_per_file=200_000)
    oracle.sql("CREATE SCHEMA ml; CREATE TABLE ml.t AS FROM rows")
    return catalog, oracle, rows, folder


def test_other_readers_decode_the_files(long):
    _, oracle, rows, folder = long
    paths = sorted(map(str, folder.glob("ml/t/data/*.parquet")))
    for found in (pq.read_table(paths), oracle.read_parquet(paths).to_arrow_table()):
        assert found.sort_by("id").cast(rows.schema).equals(rows)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM ml.t ORDER BY price DESC NULLS LAST, id",
        "SELECT id FROM ml.t ORDER BY mode NULLS FIRST, real DESC NULLS LAST, id DESC",
        "SELECT id, note FROM ml.t ORDER BY signed NULLS LAST, day NULLS FIRST, id LIMIT 70000",
        "SELECT mode, count(*), sum(price), min(note), max(signed) FROM ml.t GROUP BY 1 ORDER BY 1 NULLS LAST",
        "SELECT shop, count(price), sum(price), max(day) FROM ml.t GROUP BY 1 ORDER BY 1 NULLS LAST",
        "SELECT count(DISTINCT shop), count(DISTINCT note) FROM ml.t",
        "SELECT sum(price) OVER (PARTITION BY shop) FROM ml.t ORDER BY id",
        "SELECT sum(small) OVER (PARTITION BY shop ORDER BY id ROWS 6 PRECEDING) FROM ml.t ORDER BY id",
        "SELECT rank() OVER (PARTITION BY mode, small ORDER BY day NULLS LAST) FROM ml.t ORDER BY id",
    ],
)
def test_queries(long, sql):
    catalog, oracle, *_ = long
    for ours, theirs in zip(catalog.sql(sql).to_arrow(), oracle.sql(sql).to_arrow_table(), strict=True):
        assert ours.equals(theirs.cast(ours.type))


@pytest.mark.parametrize(
    "where",
    [
        "mode = 'AIR' AND small > 4",
        "mode IS NULL",
        "mode <> 'AIR' AND note LIKE '%77%' AND price < 100",
        "coalesce(mode, 'x') IN ('x', 'RAIL') AND (small = 1 OR shop < 10)",
        "small <> 0 AND 12 % small = 0",
        "mode = 'none' AND id > 5",
        "NOT (mode LIKE 'R%') AND day < DATE '2020-03-01'",
    ],
)
def test_filters(long, where):
    catalog, oracle, *_ = long
    expected = oracle.sql(f"SELECT id, mode FROM ml.t WHERE {where} ORDER BY id").to_arrow_table()
    assert catalog.table("ml.t").scan(["id", "mode"], where=where).to_arrow().to_pydict() == expected.to_pydict()
    assert catalog.table("ml.t").count(where) == len(expected)


def test_polars_gets_the_same_text(long):
    catalog, _, rows, _ = long
    frame = catalog.table("ml.t").scan(["note", "mode"]).to_polars()
    assert frame.to_dict(as_series=False) == rows.select(["note", "mode"]).to_pydict()


def records(count):
    """Rows whose text looks like the end of a row wherever a file is cut, and whose last changes two types."""
    pick = random.Random(count)
    texts = ["plain", 'a "quote"', "two\nlines", '"\n1,2,"', "comma, here", "é東", "x" * 300, '{"a":\n1}', "back\\"]
    rows = [{"id": n, "text": pick.choice(texts), "amount": n % 7, "code": n % 5} for n in range(count)]
    return [*rows, {"id": count, "text": "last", "amount": 0.5, "code": "A7"}]


def assert_imports(catalog, path, rows):
    found = catalog.create_table("ml.t", path).scan().to_arrow()
    assert found.schema.types[2:] == [pa.float64(), pa.string()]
    assert found.to_pylist() == [row | {"code": str(row["code"])} for row in rows]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_csv_file_of_many_chunks(catalog, tmp_path, ending):
    rows, path = records(200_000), tmp_path / "rows.csv"
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator=ending)
        writer.writeheader()
        writer.writerows(rows)
    assert_imports(catalog, path, rows)
    line = path.read_bytes().count(b"\n") + 1
    path.write_bytes(path.read_bytes() + b"1,a,2,3,4,5\n" + b"1,a,2,3\n" * 10)
    with pytest.raises(icestitch.InputError, match=f"line {line:,}|line {line}"):
        catalog.create_table("ml.bad", path)


def test_a_json_lines_file_of_many_chunks(catalog, tmp_path):
    rows, path = records(150_000), tmp_path / "rows.jsonl"
    path.write_text("".join(json.dumps(row, ensure_ascii=row["id"] % 2) + "\n" for row in rows))
    assert_imports(catalog, path, rows)
    path.write_text(path.read_text() + '{"id": 01}\n{"id": 2}\n')
    with pytest.raises(icestitch.InputError, match=r"150,?002"):
        catalog.create_table("ml.bad", path)


RECIPES = [
    "sum(v) OVER (PARTITION BY shop ORDER BY day RANGE BETWEEN INTERVAL '2 days' PRECEDING AND CURRENT ROW)",
    "max(v) OVER (ORDER BY day DESC RANGE BETWEEN INTERVAL '1 day' PRECEDING AND INTERVAL '3 days' FOLLOWING)",
    "count(*) OVER (ORDER BY day RANGE BETWEEN INTERVAL '4 days' PRECEDING AND INTERVAL '2 days' PRECEDING)",
    "sum(v) OVER (PARTITION BY day) - min(v) OVER (ORDER BY day)",
    "v - sum(v) OVER (PARTITION BY day, shop)",
    "lag(v, 9) OVER (ORDER BY day, id) + lead(v, 9) OVER (ORDER BY id)",
    "rank() OVER (PARTITION BY shop ORDER BY day)",
    "sum(v) OVER (ORDER BY id ROWS BETWEEN 12 PRECEDING AND 1 PRECEDING)",
    "sum(v) OVER (PARTITION BY shop)",
]


def one_day(pick, day, first, rows=8):
    date = None if day is None else datetime.date(2024, 1, 1) + datetime.timedelta(day)
    values = {"shop": [pick.randrange(3) for _ in range(rows)], "v": [pick.randrange(99) for _ in range(rows)]}
    return pa.table({"id": range(first, first + rows), "day": pa.array([date] * rows, pa.date32()), **values})


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("file_rows", [8, 96])
def test_window_recipes_are_right_whichever_rows_they_take_to_be_within_reach(catalog, seed, file_rows):
    pick = random.Random(seed)
    days = pa.concat_tables(one_day(pick, n, 8 * n) for n in range(12))
    table = catalog.create_table("ml.t", days, rows_per_file=file_rows)
    for number, recipe in enumerate(RECIPES):
        table.derive(f"r{number}", recipe)
    selected = ", ".join(f"{recipe} AS r{number}" for number, recipe in enumerate(RECIPES))
    oracle = duckdb.connect()
    oracle.sql("SET default_null_order = 'nulls_last_on_asc_first_on_desc'")
    for step in range(12, 32):
        some = pick.randrange(8 * step)
        pick.choice(
            [
                lambda step=step: table.append(one_day(pick, step, 8 * step)),
                lambda step=step: table.append(one_day(pick, pick.choice([None, *range(step)]), 8 * step)),
                lambda some=some: table.delete(f"id BETWEEN {some} AND {some + pick.choice([0, 16])}"),
                lambda some=some: table.update({"v": "v + 100"}, where=f"id = {some}"),
                lambda some=some: table.update({"day": "DATE '2024-01-05'"}, where=f"id = {some}"),
                table.refresh,
                table.refresh,
            ]
        )()
        rows = table.scan().to_arrow().sort_by("id")
        oracle.register("given", rows.select(["id", "day", "shop", "v"]))
        expected = oracle.sql(f"SELECT {selected} FROM given ORDER BY id").to_arrow_table()
        assert rows.select(expected.column_names).to_pydict() == expected.to_pydict(), step


def test_a_days_append_leaves_earlier_days_of_a_rolling_feature_alone(catalog):
    pick = random.Random(0)
    days = [one_day(pick, day, 2000 * day, 2000) for day in range(41)]
    table = catalog.create_table("ml.t", pa.concat_tables(days[:40]), rows_per_file=2000)
    whole = table.derive("week", RECIPES[0])
    table.append(days[40])
    assert table.derived_columns()[0].stale_rows == 2000
    refreshed = table.refresh()
    assert refreshed.rows == 2000 and refreshed.bytes_written < whole.bytes_written / 4
