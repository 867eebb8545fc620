"""Tables where they lie: under other engines, on S3, and in REST and PostgreSQL catalogs."""

import dataclasses
import datetime
import multiprocessing
import os
import socket
import subprocess
import sys
import time
import uuid
from decimal import Decimal
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog

import icestitch
from support.proxy import Traffic
from support.readers import pyiceberg_catalog, read_with_duckdb, read_with_pyiceberg

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
WORDS = ["a/b=c", "größe", "50% +#?", None, "年齢😀", "z"]
TRANSFORMS = [
    *["word", "flag", "day", "price"],
    *["bucket(4, id)", "bucket(5, word)", "bucket(3, price)", "bucket(3, day)", "bucket(7, t1)", "bucket(4, raw)"],
    *["truncate(10, n)", "truncate(3, word)", "truncate(50, price)", "truncate(2, raw)"],
    *["year(t1)", "month(t2)", "day(t3)", "hour(t4)", "month(day)"],
]


def varied(ids):
    """Rows on both sides of zero and of 1970, where transforms round in ways that are easy to get wrong."""
    times = [None if i == 4 else EPOCH + datetime.timedelta(days=200 * (i - 2), microseconds=-1) for i in ids]
    return pa.table(
        {
            "id": pa.array([i // 3 for i in ids]),
            "row": pa.array(ids, pa.int64()),
            "n": pa.array([7 * i - 15 for i in ids], pa.int32()),
            "word": pa.array([WORDS[i % len(WORDS)] for i in ids], pa.string()),
            "flag": [i % 2 == 0 for i in ids],
            "price": pa.array([Decimal(37 * i - 80) / 100 for i in ids], pa.decimal128(9, 2)),
            "raw": [bytes([250 + i % 6, 0, i]) for i in ids],
            "day": pa.array([t and t.date() for t in times], pa.date32()),
            **{f"t{k}": pa.array(times, pa.timestamp("us", "UTC")) for k in range(1, 5)},
        }
    )


def rows(table, key="id"):
    return table.sort_by(key).to_pylist()


@pytest.mark.parametrize("format_version", [2, 3])
def test_other_engines_read_our_appends_and_deletes_under_every_transform(spark, warehouse, format_version):
    # Each partition gets two rows, so that a delete leaves part of a file.
    first = varied(range(6))
    twins = first.set_column(1, "row", pa.array(range(100, 106)))
    data = pa.concat_tables([first, twins, varied(range(6, 8))])
    catalog = icestitch.connect(warehouse)
    t = catalog.create_table("ml.t", data[:12], partition_by=TRANSFORMS, format_version=format_version)
    t.append(data[12:])
    t.delete('"row" IN (0, 103, 7)')
    t.delete('"row" IN (100, 4)')
    expected = [row for row in rows(data, "row") if row["row"] not in (0, 103, 7, 100, 4)]

    assert rows(t.scan().to_arrow(), "row") == expected
    assert rows(read_with_pyiceberg(warehouse, "ml.t"), "row") == expected
    assert rows(read_with_duckdb(warehouse, "ml.t"), "row") == expected
    assert rows(spark.table("ml.t").toArrow(), "row") == expected
    delete_files = spark.sql("SELECT file_format FROM ml.t.delete_files").collect()
    assert [file.file_format for file in delete_files] == 2 * [{2: "PARQUET", 3: "PUFFIN"}[format_version]]
    filtered = spark.sql("SELECT row FROM ml.t WHERE word = 'größe' AND n < 0 AND t4 < '1970-01-01' AND price < 0")
    assert sorted(row.row for row in filtered.collect()) == [1, 101]

    # Spark puts copies of the rows into the partitions that we chose, and we read them there.
    spark.sql("INSERT INTO ml.t SELECT * FROM ml.t")
    partitions = spark.sql("SELECT count(*) AS files FROM ml.t.data_files GROUP BY partition").collect()
    assert [partition.files for partition in partitions] == 6 * [2]
    assert t.count("word = '年齢😀' AND t2 IS NULL AND n = 13") == 2


@pytest.mark.parametrize("format_version", [2, 3])
def test_a_table_from_spark_on_s3_takes_a_new_column_and_spark_still_reads_it(
    rest_spark, spark_engine, rest, warehouse, unique_name, format_version
):
    name = f"{unique_name}.events"
    if format_version == 2:
        spark, catalog = rest_spark, icestitch.connect(rest.uri, properties=rest.properties)
    else:
        # The REST server under test has no format 3.
        warehouse.mkdir()
        database, location = warehouse / "catalog.db", f"s3://{rest.s3.bucket}/{unique_name}"
        jdbc = {"type": "jdbc", "uri": f"jdbc:sqlite:{database}", "io-impl": "org.apache.iceberg.aws.s3.S3FileIO"}
        spark = spark_engine.attach_catalog({**jdbc, "warehouse": location, **rest.s3.properties})
        catalog = icestitch.connect(f"sqlite:///{database}", properties=rest.s3.properties)
    spark.sql(f"CREATE NAMESPACE {unique_name}")
    spark.sql(
        f"CREATE TABLE {name} (id bigint, city string, x int) USING iceberg PARTITIONED BY (city, bucket(2, id)) "
        f"TBLPROPERTIES ('format-version' = '{format_version}', 'write.delete.mode' = 'merge-on-read')"
    )
    spark.sql(f"INSERT INTO {name} SELECT id, concat('city ', id % 3), id * 10 FROM range(60)")
    spark.sql(f"DELETE FROM {name} WHERE id % 7 = 0")
    ids = [i for i in range(60) if i % 7]

    def spark_rows():
        spark.catalog.refreshTable(name)
        return rows(spark.table(name).drop("city").toArrow())

    t = catalog.table(name)
    t.update({"y": "x + id"})
    assert rows(t.scan(["id", "y"]).to_arrow()) == [{"id": i, "y": 11 * i} for i in ids]
    assert spark_rows() == [{"id": i, "x": 10 * i} for i in ids]

    t.delete("y > 550")
    spark.sql(f"DELETE FROM {name} WHERE id % 7 = 1")
    ids = [i for i in ids if i <= 50 and i % 7 != 1]
    assert rows(t.scan(["id", "y"]).to_arrow()) == [{"id": i, "y": 11 * i} for i in ids]
    t.publish()
    assert spark_rows() == [{"id": i, "x": 10 * i, "y": 11 * i} for i in ids]
    t.update({"x": "-x"})
    assert spark_rows() == [{"id": i, "x": -10 * i, "y": 11 * i} for i in ids]
    t.unpublish("x")
    assert spark_rows() == [{"id": i, "y": 11 * i} for i in ids]
    t.publish()
    assert spark_rows() == [{"id": i, "x": -10 * i, "y": 11 * i} for i in ids]


def test_a_column_is_written_through_on_s3_without_moving_the_others(tmp_path, s3, unique_name, proxy):
    counter, values = proxy(s3.endpoint), np.random.default_rng(0).random((200, 50_000), np.float32)
    properties = s3.properties | {"s3.endpoint": counter.url}
    catalog = icestitch.connect(
        f"sqlite:///{tmp_path}/catalog.db", warehouse=f"s3://{s3.bucket}/{unique_name}", properties=properties
    )
    t = catalog.create_table("ml.t", {f"c{at}": column for at, column in enumerate(values)})
    t.publish()
    before = t.traffic()
    t.update({"c100": "-c100"})
    after = t.traffic()
    assert after.bytes_read + after.bytes_written - before.bytes_read - before.bytes_written < values.nbytes / 10
    values[100] *= -1
    [file] = (
        SqlCatalog("default", uri=f"sqlite:///{tmp_path}/catalog.db", **s3.properties)
        .load_table("ml.t")
        .scan()
        .plan_files()
    )
    stored = pq.read_table(file.file.file_path.removeprefix("s3://"), filesystem=s3.filesystem())
    assert all(np.array_equal(stored[f"c{at}"], column) for at, column in enumerate(values))
    t.verify()


def test_we_follow_the_evolution_of_a_table_from_spark(spark, warehouse):
    spark.sql("CREATE NAMESPACE ml")
    spark.sql(
        "CREATE TABLE ml.t (id int, f float, d decimal(5, 1), gone string, s struct<a: int, b: string>, "
        "m map<string, array<int>>) USING iceberg PARTITIONED BY (truncate(2, id)) TBLPROPERTIES ("
        "'write.delete.mode' = 'merge-on-read', 'write.delete.granularity' = 'partition', "
        "'write.metadata.compression-codec' = 'gzip')"
    )
    spark.sql("INSERT INTO ml.t SELECT id, id / 4, id, 'old', struct(id, 'b'), map('k', array(id)) FROM range(6)")
    for change in [
        *["ALTER id TYPE bigint", "ALTER f TYPE double", "ALTER d TYPE decimal(20, 1)", "ALTER s.a TYPE bigint"],
        *["DROP COLUMN gone", "ADD COLUMN gone int", "RENAME COLUMN s.b TO c", "ADD COLUMN s.b date"],
        "REPLACE PARTITION FIELD truncate(2, id) WITH bucket(2, d)",
    ]:
        spark.sql(f"ALTER TABLE ml.t {change}")
    spark.sql("INSERT INTO ml.t (id, d, gone) VALUES (6, 6, 1), (5000000000, 7, 2)")
    spark.sql("DELETE FROM ml.t WHERE id = 1")

    t = icestitch.connect(warehouse).table("ml.t")
    assert rows(t.scan().to_arrow()) == rows(spark.table("ml.t").toArrow())
    assert [t.count(where) for where in ["id >= 3", "f = 0.5", "d = 6", "gone IS NULL", "s.a = 4"]] == [5, 1, 1, 5, 1]
    t.delete("id IN (2, 6)")
    t.append(t.scan(where="id = 3").to_arrow())
    assert sorted(row.id for row in spark.table("ml.t").collect()) == [0, 3, 3, 4, 5, 5000000000]


def test_other_engines_prune_by_our_partitions_of_uuids_and_times(warehouse):
    keys, times = [uuid.UUID(int=7**k) for k in (1, 20, 40)], [datetime.time(k, 30) for k in range(3)]
    data = pa.table({"id": range(3), "key": pa.array([key.bytes for key in keys], pa.uuid()), "at": times})
    icestitch.connect(warehouse).create_table("ml.t", data, partition_by=["bucket(16, key)", "at", "bucket(9, at)"])
    table = pyiceberg_catalog(warehouse).load_table("ml.t")
    for number in range(3):
        [task] = table.scan(f"key = '{keys[number]}' and at = '{times[number]}'").plan_files()
        assert task.file.record_count == 1


def round_trip(catalog, name):
    t = catalog.create_table(name, {"id": range(6), "city": list("aabbcc")}, key="id", partition_by="city")
    t.update({"y": "id * 2"})
    catalog.sql(f"INSERT INTO {name} VALUES (6, 'd', 12)")
    t.delete("y = 2")
    assert rows(catalog.sql(f"SELECT id, y FROM {name}").to_arrow()) == [
        {"id": i, "y": 2 * i} for i in (0, 2, 3, 4, 5, 6)
    ]
    return t


def test_postgres_catalog_on_s3_is_shared_with_pyiceberg(postgres_uri, s3, unique_name):
    location = f"s3://{s3.bucket}/{unique_name}"
    catalog = icestitch.connect(postgres_uri, name=unique_name, warehouse=location, properties=s3.properties)
    t = round_trip(catalog, "ml.t")
    t.publish()
    uri = postgres_uri.replace("postgresql:", "postgresql+psycopg2:")
    with SqlCatalog(unique_name, uri=uri, warehouse=location, **s3.properties) as theirs:
        table = theirs.load_table("ml.t")
        assert sorted(table.scan().to_arrow()["id"].to_pylist()) == [0, 2, 3, 4, 5, 6]
        table.append(pa.table({"id": [7], "city": ["a"], "y": [70]}, schema=table.schema().as_arrow()))
    assert sorted(t.scan(["y"], where="city = 'a'").to_arrow()["y"].to_pylist()) == [0, 70]


def test_rest_catalog_on_s3_is_shared_with_pyiceberg_and_duckdb(rest, unique_name):
    round_trip(icestitch.connect(rest.uri, properties=rest.properties), f"{unique_name}.t")
    for read in (read_with_pyiceberg, read_with_duckdb):
        assert sorted(read(rest, f"{unique_name}.t")["id"].to_pylist()) == [0, 2, 3, 4, 5, 6]


def test_a_rest_catalog_takes_a_restore_and_keeps_no_tag_of_it(rest, unique_name):
    t = icestitch.connect(rest.uri, properties=rest.properties).create_table(f"{unique_name}.t", {"id": [1, 2]})
    good = t.update({"y": "id * 10"}).version
    t.delete("id = 1")
    assert t.restore(good).rows == 1
    assert (t.scan(["y"]).to_arrow()["y"].to_pylist(), t.tags()) == ([10, 20], {})


def test_pyiceberg_settings_work_unchanged(rest, unique_name, tmp_path):
    round_trip(icestitch.connect(rest.uri, properties=rest.properties), f"{unique_name}.t")
    lines = [f"    {key}: {value}\n" for key, value in rest.properties.items() if key != "s3.secret-access-key"]
    (tmp_path / ".pyiceberg.yaml").write_text("default-catalog: prod\ncatalog:\n  prod:\n" + "".join(lines))
    variables = {"PYICEBERG_HOME": str(tmp_path), "PYICEBERG_CATALOG__PROD__S3__SECRET_ACCESS_KEY": rest.s3.secret_key}
    script = (
        "import sys, icestitch, pyiceberg.catalog\n"
        "print(pyiceberg.catalog.load_catalog('prod').load_table(sys.argv[1]).scan().to_arrow().num_rows)\n"
        "for catalog in (icestitch.connect(name='prod'), icestitch.connect()):\n"
        "    print(catalog.table(sys.argv[1]).count('y > 4'))"
    )
    command = [sys.executable, "-c", script, f"{unique_name}.t"]
    assert subprocess.check_output(command, env=os.environ | variables, text=True).split() == ["6", "4", "4"]


def on_s3(folder, s3, location, **properties):
    return icestitch.connect(folder, warehouse=location, properties=s3.properties | properties)


def test_a_table_on_s3_is_opened_and_registered_by_its_folder_or_its_metadata_file(tmp_path, s3, unique_name):
    location = f"s3://{s3.bucket}/{unique_name}"
    t = round_trip(on_s3(tmp_path / "first", s3, location), "ml.t")
    expected, second = t.scan().to_arrow(), icestitch.connect(tmp_path / "second", properties=s3.properties)
    for number, place in enumerate([f"{location}/ml/t", f"{location}/ml/t/", t.metadata_location]):
        assert icestitch.open(place, properties=s3.properties).scan().to_arrow() == expected
        assert second.register_table(f"ml.t{number}", place).scan().to_arrow() == expected
    second.sql("UPDATE ml.t0 SET y = -y")
    assert second.table("ml.t0").count("y < 0") == 5
    with pytest.raises(icestitch.InputError, match="no Iceberg table"):
        icestitch.open(f"{location}/ml/nothing", properties=s3.properties)


def check_sum_in_child(catalog):
    joined = catalog.sql("SELECT sum(a.y) AS y FROM ml.t a JOIN ml.t b USING (id)")
    assert joined.to_arrow().to_pylist() == [{"y": 40}]


def test_sql_on_s3_works_after_a_fork(tmp_path, s3, unique_name):
    catalog = on_s3(tmp_path, s3, f"s3://{s3.bucket}/{unique_name}")
    round_trip(catalog, "ml.t")
    child = multiprocessing.get_context("fork").Process(target=check_sum_in_child, args=(catalog,), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def failure(call):
    with pytest.raises(icestitch.Error) as caught:
        call()
    return caught.value


def test_a_denied_request_names_the_place_and_no_secret(tmp_path, s3, restricted_s3, unique_name):
    location = f"s3://{s3.denied_bucket}/{unique_name}"
    round_trip(on_s3(tmp_path, s3, location), "ml.t")
    for identity in (restricted_s3, dataclasses.replace(s3, secret_key="not-the-secret")):
        message = str(failure(lambda identity=identity: on_s3(tmp_path, identity, location).table("ml.t")))
        assert location in message
        assert "Access Denied" in message or "SignatureDoesNotMatch" in message
        assert identity.secret_key not in message


def test_a_missing_file_is_named(tmp_path, s3, unique_name):
    location = f"s3://{s3.bucket}/{unique_name}"
    on_s3(tmp_path, s3, location).create_table("ml.t", {"id": [1]})
    [file] = s3.filesystem().get_file_info(pa.fs.FileSelector(f"{s3.bucket}/{unique_name}/ml/t/data"))
    s3.filesystem().delete_file(file.path)
    catalog = on_s3(tmp_path, s3, location)
    for read in (catalog.table("ml.t").scan(), catalog.sql("SELECT max(id) FROM ml.t")):
        error = failure(read.to_arrow)
        assert isinstance(error, icestitch.CorruptError)
        assert f"s3://{file.path}: it is missing" in str(error)


@pytest.mark.parametrize("listening", [False, True])
@pytest.mark.parametrize("uri", ["http://127.0.0.1:{}/iceberg", "postgresql://me:hunter2@127.0.0.1:{}/lake"])
def test_a_catalog_that_refuses_or_never_answers_is_named_within_the_timeout(uri, listening):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listening:
            server.listen()
        port, started = server.getsockname()[1], time.monotonic()
        settings = {"timeout": "1", "token": "hunter2"}
        message = str(failure(lambda: icestitch.connect(uri.format(port), properties=settings).tables()))
    assert time.monotonic() - started < 45
    assert f"127.0.0.1:{port}" in message
    assert "hunter2" not in message


def test_no_repr_shows_a_secret(rest, postgres_uri, unique_name):
    location = f"s3://{rest.s3.bucket}/{unique_name}"
    for catalog in (
        icestitch.connect(rest.uri, properties=rest.properties),
        icestitch.connect(postgres_uri, name=unique_name, warehouse=location, properties=rest.s3.properties),
    ):
        t = catalog.create_table(f"{unique_name}.t", {"id": [1]})
        plan = catalog.sql(f"EXPLAIN VERBOSE SELECT * FROM {unique_name}.t")
        shown = repr([catalog, t, t.scan(), t._repr_html_(), plan, plan.to_arrow().to_pylist()])
        assert rest.s3.secret_key not in shown
        assert f":{urlsplit(postgres_uri).password}@" not in shown


def test_a_wide_file_and_its_column_files_are_each_opened_in_one_round(tmp_path, s3, unique_name, proxy):
    slow = proxy(s3.endpoint)
    catalog = on_s3(tmp_path, s3, f"s3://{s3.bucket}/{unique_name}", **{"s3.endpoint": slow.url})
    table = catalog.create_table("ml.t", {f"c{number}": list(range(100)) for number in range(500)})
    for number in range(1, 9):
        table.update({f"c{number}": f"c0 * {number}"})
    # Another catalog has a cache of its own.
    table = on_s3(tmp_path, s3, f"s3://{s3.bucket}/{unique_name}", **{"s3.endpoint": slow.url}).table("ml.t")
    slow.reset()
    slow.latency = 0.3
    found = table.scan([f"c{number}" for number in range(10)]).to_arrow()
    assert [column[1].as_py() for column in found.columns] == [1, *range(1, 9), 1]
    traffic = slow.reset()
    timed = zip(traffic.times, traffic.requests, strict=True)
    times = [time for time, request in timed if ".parquet" in request and ".stats" not in request]
    assert len(times) == 10
    assert Traffic(times=times).round_trips(slow.latency) == 2


def test_the_row_groups_of_a_file_are_read_side_by_side(tmp_path, s3, unique_name, proxy):
    slow, values = proxy(s3.endpoint), np.random.default_rng(0).random((3, 300_000))
    catalog = on_s3(tmp_path, s3, f"s3://{s3.bucket}/{unique_name}", **{"s3.endpoint": slow.url})
    properties = {"write.parquet.row-group-size-bytes": str(2 << 20)}
    table = catalog.create_table("ml.t", dict(zip("abc", values, strict=True)), properties=properties)
    table.scan(["c"]).to_arrow()
    slow.reset()
    slow.latency = 1.0
    assert np.array_equal(table.scan(["a"]).to_arrow()["a"], values[0])
    traffic = slow.reset()
    assert len(traffic.requests) > 2 and traffic.round_trips(slow.latency) == 1
