"""Point-in-time merges and joins give what DuckDB's ASOF JOIN gives."""

import datetime
import random

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import icestitch

START = datetime.datetime(2024, 3, 1)
# How a number becomes a time, and three of those units as a tolerance and in SQL.
TIMES = {
    "long": (lambda n: n - 40, 3, "3"),
    "double": (lambda n: (n - 40) / 4, 0.75, "0.75"),
    "date": (lambda n: START.date() + datetime.timedelta(n), "3d", "3"),
    "timestamp": (lambda n: START + datetime.timedelta(hours=n), datetime.timedelta(hours=3), "INTERVAL 3 HOUR"),
}


def sides(pick, time, rows=600):
    def sometimes(value):
        return value if pick.random() < 0.95 else None

    events = [
        {"id": n, "shop": sometimes(f"s{pick.randrange(9)}"), "at": sometimes(time(pick.randrange(90)))}
        for n in range(rows)
    ]
    known = [
        {"shop": sometimes(f"s{n % 8}"), "seen": sometimes(time(n // 8)), "stock": sometimes(n), "note": f"n{n}"}
        for n in pick.sample(range(8 * 80), 150)
    ]
    return pa.Table.from_pylist(events), pa.Table.from_pylist(known)


def oracle(sql, **tables):
    connection = duckdb.connect()
    for name, rows in tables.items():
        connection.register(name, rows)
    return connection.sql(sql).to_arrow_table().to_pydict()


def expected(events, known, reach=None):
    recent = f'e."at" - k.seen <= {reach}' if reach else "true"
    join = 'ASOF LEFT JOIN (FROM known WHERE seen IS NOT NULL) k ON e.shop = k.shop AND e."at" >= k.seen'
    values = ", ".join(f'if({recent} AND e."at" IS NOT NULL, {name}, NULL) AS {name}' for name in ("stock", "note"))
    return oracle(f"SELECT id, {values} FROM events e {join} ORDER BY id", events=events, known=known)


@pytest.mark.parametrize("kind", TIMES)
@pytest.mark.parametrize("limited", [False, True])
def test_each_row_gets_the_latest_values_that_were_known(catalog, kind, limited):
    time, tolerance, reach = TIMES[kind]
    events, known = sides(random.Random(kind), time)
    table = catalog.create_table("ml.t", events, key="id", rows_per_file=250)
    table.delete("id % 11 = 0")
    merged = table.merge(known, on="shop", asof=("at", "seen"), tolerance=tolerance if limited else None)
    wanted = expected(events.filter(np.arange(600) % 11 != 0), known, reach if limited else None)
    assert table.scan(["id", "stock", "note"]).to_arrow().to_pydict() == wanted
    notes = [note for note in wanted["note"] if note]
    assert (merged.rows, merged.unmatched) == (len(notes), len(known) - len(set(notes))) and 50 < len(notes) < 540
    assert table.schema.names == ["id", "shop", "at", "stock", "note"]


def test_data_past_the_memory_budget_gives_the_same(cli, catalog):
    random_numbers = np.random.default_rng(0)
    rows = 60_000
    events = pa.table({"id": np.arange(rows), "shop": np.arange(rows) % 97, "at": random_numbers.permutation(rows)})
    known = pa.table({"shop": np.arange(rows) % 101, "seen": random_numbers.permutation(rows), "stock": events["id"]})
    known = known.append_column("note", known["stock"].cast(pa.string()))
    table = catalog.create_table("ml.t", events, rows_per_file=25_000)
    pq.write_table(known, cli.folder / "known.parquet")
    cli.env["ICESTITCH_MEMORY"] = "1MB"
    cli("merge", "ml.t", "known.parquet", "--on", "shop", "--asof", "at", "seen", "--tolerance", "70")
    assert table.scan(["id", "stock", "note"]).to_arrow().to_pydict() == expected(events, known, "70")


def test_times_alone_match_and_unmatched_rows_keep_their_values(catalog):
    table = catalog.create_table("ml.t", {"at": [5, 10, 15], "rate": [0.0, 0.0, 0.0]})
    table.merge({"at": [14, 10], "rate": [2.0, 1.0]}, on=[], asof="at")
    table.merge({"at": [16], "rate": [9.0]}, on=[], asof="at")
    assert table.scan(["rate"]).to_arrow()["rate"].to_pylist() == [0.0, 1.0, 2.0]


def test_a_time_that_the_column_cannot_hold_is_never_rounded_into_the_past(catalog):
    table = catalog.create_table("ml.t", {"day": [START.date()], "at": [START], "n": [7]})
    late = {
        "day": pa.array([START + datetime.timedelta(hours=12)]),
        "at": pa.array(np.array([START], "datetime64[ns]") + 1),
        "n": pa.array([7.5]),
    }
    for column, seen in late.items():
        with pytest.raises(icestitch.DataError, match=r'"seen", row 1.*round it up'):
            table.merge({"seen": seen, "leak": [1]}, on=[], asof=(column, "seen"))
    assert "leak" not in table.schema.names


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"id": [1, 1], "seen": [0, 0], "y": [1, 2]}, {"asof": ("x", "seen")}, "rows 1 and 2 of the data both have"),
        ({"id": [1], "seen": [0], "x": [1]}, {"asof": ("x", "seen")}, "would replace the times"),
        ({"id": [1], "y": [1]}, {"asof": ("x", "seen")}, 'no column "seen"'),
        ({"id": [1], "x": [0], "y": [1]}, {"asof": "x", "tolerance": "2h"}, "must be a number"),
        ({"id": [1], "x": [0], "y": [1]}, {"asof": "x", "tolerance": -1}, "at least 0"),
        ({"id": [1], "y": [1]}, {"tolerance": 1}, "asof="),
    ],
)
def test_mistakes_are_named(table, data, options, message):
    version = table.version
    with pytest.raises(icestitch.InputError, match=message):
        table.merge(data, **options)
    assert table.version == version


@pytest.mark.parametrize("side", ["", "LEFT"])
@pytest.mark.parametrize("comparison", [">=", ">", "<=", "<"])
def test_asof_join(catalog, side, comparison):
    events, known = sides(random.Random(comparison), TIMES["timestamp"][0])
    known = known.filter(known["seen"].is_valid())
    events = events.filter(events["at"].is_valid())
    catalog.create_table("ml.events", events, rows_per_file=250)
    catalog.create_table("ml.known", known)
    on = f'e."at" {comparison} k.seen AND e.shop = k.shop'
    sql = f"SELECT id, note, seen FROM {{0}}events e ASOF {side} JOIN {{0}}known k ON {on} WHERE id > 5 ORDER BY id"
    assert catalog.sql(sql.format("ml.")).to_arrow().to_pydict() == oracle(sql.format(""), events=events, known=known)
    renamed = 'SELECT shop, seen AS "at", note FROM {0}known'
    sql = f'SELECT id, note FROM {{0}}events ASOF {side} JOIN ({renamed}) k USING (shop, "at") ORDER BY id'
    assert catalog.sql(sql.format("ml.")).to_arrow().to_pydict() == oracle(sql.format(""), events=events, known=known)


def test_asof_join_matches_no_null_time(catalog):
    catalog.create_table("ml.a", {"id": [1, 2, 3], "t": [None, 1, 5]})
    catalog.create_table("ml.b", {"t": [None, 3], "v": [10, 30]})
    found = catalog.sql("SELECT v FROM ml.a ASOF LEFT JOIN ml.b ON a.t >= b.t ORDER BY id").to_arrow()
    assert found["v"].to_pylist() == [None, None, 30]


def test_update_takes_windows_and_aggregates(catalog, table):
    table.delete("id >= 60")
    table.update({"before": "lag(x) OVER (ORDER BY id)", "centred": "x - max(x)", "plain": "x + 1"})
    table.update({"x": "sum(x) OVER (ORDER BY id)"}, where="id % 2 = 1")
    catalog.sql("UPDATE ml.t SET plain = rank() OVER (ORDER BY id DESC)")
    rows = table.scan().to_arrow().to_pydict()
    assert rows["before"] == [None, *range(59)] and rows["centred"] == list(range(-59, 1))
    assert rows["plain"] == list(range(60, 0, -1))
    assert rows["x"] == [sum(range(n + 1)) if n % 2 else n for n in range(60)], "a window sees every row"


def test_a_float_column_sees_nothing_from_just_after_its_time(catalog):
    table = catalog.create_table("ml.t", pa.table({"at": pa.array([1.7e9], pa.float32())}))
    table.merge({"seen": [1.7e9 - 60, 1.7e9 + 60], "v": [1, 2]}, on=[], asof=("at", "seen"))
    assert table.scan().to_arrow()["v"].to_pylist() == [1]


def test_asof_join_takes_the_sides_in_any_order_and_keeps_no_unmatched_row(catalog):
    catalog.create_table("ml.a", {"id": [1, 2], "t": [1, 9], "k": [0, 0]})
    catalog.create_table("ml.b", {"s": [5], "v": ["x"], "k": [0]})
    join = "SELECT id, v FROM ml.a ASOF JOIN ml.b ON "
    for on in ["b.s <= a.t", "s + 1 < t", "a.k = b.k AND a.t >= coalesce(b.s, 0)"]:
        assert catalog.sql(join + on).to_arrow().to_pylist() == [{"id": 2, "v": "x"}], on
    with pytest.raises(icestitch.InputError, match="in a subquery"):
        catalog.sql(join + "a.t >= coalesce(b.s, 0)")
