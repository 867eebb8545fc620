"""Trino writes to and maintains our tables. Every read of ours is a new process, which no cache can mislead."""

import dataclasses

import duckdb
import pytest

import icestitch
from support.cli import Cli
from support.long_rows import long_rows
from support.tables import report
from testbed import trino as server

ROWS = 300


@pytest.fixture(scope="module")
def trino(tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("trino")
    icestitch.connect(warehouse)
    with server.serve(warehouse) as running:
        yield running


@dataclasses.dataclass
class Shared:
    """A table with every kind of file, and the rows that it should have, by id."""

    trino: server.Trino
    cli: Cli
    name: str
    table: icestitch.Table
    rows: dict[int, dict]

    def run(self, statement):
        return self.trino.sql(statement.format(t=self.name))

    def clean_up(self):
        self.run("ALTER TABLE {t} EXECUTE expire_snapshots(retention_threshold => '0s')")
        self.check()
        orphan = self.trino.warehouse / self.name.replace(".", "/") / "data" / "orphan.parquet"
        orphan.write_bytes(b"")
        self.run("ALTER TABLE {t} EXECUTE remove_orphan_files(retention_threshold => '0s')")
        assert not orphan.exists()
        self.check()

    def insert(self, key, x):
        self.rows[key] = {"id": key, "x": x, "y": None, "secret": None, "emb": None}

    def check(self):
        expected = [{**row, "z": row["y"] and row["y"] * 2} for _, row in sorted(self.rows.items())]
        assert sorted(self.cli.rows(self.name), key=lambda row: row["id"]) == expected
        assert [row["y"] for row in self.cli.rows(self.name, "--at", "first")] == list(range(1000, 1000 + ROWS))
        nearest = self.cli("search", self.name, "emb", "--vector", "42,0", "-k", 1, "-c", "id", "--format", "jsonl")
        assert '"id":42' in nearest.stdout.replace(" ", "") and "damaged" not in nearest.stderr
        assert not any(artifact["problem"] for artifact in report(self.cli, "status", self.name)["artifacts"])
        self.cli("verify", self.name)
        self.cli("verify", self.name, "--at", "first")


@pytest.fixture
def shared(trino, cli, unique_name):
    name, ids = f"ml.{unique_name}", range(ROWS)
    table = icestitch.connect(trino.warehouse).create_table(name, {"id": ids, "x": ids}, key="id", rows_per_file=100)
    table.update({"y": "id + 1000", "secret": "-id", "emb": "cast(make_array(id, id % 7) as float[])"})
    table.tag("first")
    table.derive("z", "y * 2")
    table.set_family("hidden", icestitch.Family(["secret"], mode="exclusive"))
    table.set_family("hot", icestitch.Family(["id"], mode="mirror"))
    table.create_index("emb")
    table.create_bloom_filter("y")
    table.put_blob("note", b"kept")
    table.analyze()
    rows = {key: {"id": key, "x": key, "y": key + 1000, "secret": -key, "emb": [key, key % 7]} for key in ids}
    return Shared(trino, dataclasses.replace(cli, catalog=trino.warehouse), name, table, rows)


def test_clean_up_spares_every_kind_of_file(shared):
    before = set(shared.trino.warehouse.rglob("*.stats"))
    shared.run("ALTER TABLE {t} EXECUTE remove_orphan_files(retention_threshold => '0s')")
    assert set(shared.trino.warehouse.rglob("*.stats")) == before
    shared.clean_up()
    assert report(shared.cli, "repair", shared.name)["damaged_files"] == []
    distinct = {row[0]: row[2] for row in shared.run("SHOW STATS FOR {t}")}
    assert distinct["x"] == ROWS


def test_values_follow_its_writes_and_its_maintenance(shared):
    shared.run("INSERT INTO {t} (id, x) VALUES (500, 5)")
    shared.insert(500, 5)
    shared.check()

    shared.run("DELETE FROM {t} WHERE id % 10 = 3")
    shared.rows = {key: row for key, row in shared.rows.items() if key % 10 != 3}
    shared.check()

    shared.run("UPDATE {t} SET x = -1 WHERE id IN (42, 150)")
    shared.rows[42]["x"] = shared.rows[150]["x"] = -1
    shared.check()

    shared.run(
        "MERGE INTO {t} t USING (VALUES (1, 11), (2, 0), (600, 6)) s (id, x) ON t.id = s.id "
        "WHEN MATCHED AND s.x = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET x = s.x "
        "WHEN NOT MATCHED THEN INSERT (id, x) VALUES (s.id, s.x)"
    )
    shared.rows[1] |= {"x": 11}
    del shared.rows[2]
    shared.insert(600, 6)
    shared.check()

    shared.run("ALTER TABLE {t} EXECUTE optimize")
    assert shared.run('SELECT count(DISTINCT "$path") FROM {t}') == [[1]]
    shared.check()

    shared.table.sync()
    shared.clean_up()

    shared.table.publish()
    published = [[key, row["y"], row["y"] and row["y"] * 2] for key, row in sorted(shared.rows.items())]
    assert shared.run("SELECT id, y, z FROM {t} ORDER BY id") == published
    shared.clean_up()


def test_its_statements_act_on_current_values_or_fail_for_want_of_the_column(shared):
    for statement in ["DELETE FROM {t} WHERE y IS NULL", "UPDATE {t} SET y = NULL", "SELECT secret FROM {t}"]:
        with pytest.raises(Exception, match=r"(?i)column '?(y|secret)\b"):
            shared.run(statement)
    shared.run("INSERT INTO {t} VALUES (500, 5)")
    shared.insert(500, 5)

    shared.table.update({"x": "x + 1"})
    shared.table.update({"x": "NULL"}, where="id = 7")
    shared.run("UPDATE {t} SET x = x + 100 WHERE id < 50")
    shared.run("DELETE FROM {t} WHERE x IS NULL")
    shared.run("UPDATE {t} SET x = NULL WHERE id = 8")
    del shared.rows[7]
    for key, row in shared.rows.items():
        row["x"] = None if key == 8 else row["x"] + (101 if key < 50 else 1)
    shared.check()
    assert shared.run("SELECT id, x FROM {t} ORDER BY id") == [
        [key, row["x"]] for key, row in sorted(shared.rows.items())
    ]


def test_its_whole_maintenance_with_no_sync_between_leaves_every_value_readable(shared):
    shared.run("ALTER TABLE {t} EXECUTE optimize")
    shared.clean_up()


def test_trino_and_spark_decode_a_long_table(trino, spark_engine):
    rows = long_rows(50_000)
    icestitch.connect(trino.warehouse).create_table("ml.long", rows)
    cents = ", ".join(f"sum(CAST({name} * 100 AS BIGINT) * (id % 7))" for name in ["price", "wide"])
    sums = ", ".join(f"sum({name} % 1000003 * (id % 7))" for name in ["small", "shop", "signed", "stamp", '"count"'])
    sql = f"SELECT {cents}, {sums}, count(DISTINCT day), max(note), count(mode) FROM "
    expected = list(duckdb.sql(sql + "rows").fetchone())
    assert list(trino.sql(sql + "ml.long")[0]) == expected
    assert list(spark_engine.attach(trino.warehouse).sql(sql.replace('"', "`") + "ml.long").first()) == expected
