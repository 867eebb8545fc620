"""Iceberg's own REST server on S3, and what other catalogs and stores are known to answer, in front of those two."""

import dataclasses
import json
import os
import random
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import icestitch
from support.front import front
from support.readers import duckdb_connection, pyiceberg_catalog, read_with_pyiceberg
from support.services import Rest
from testbed import iceberg_rest

DAYS = int(os.environ.get("ICESTITCH_DAYS", "24"))


@pytest.fixture(scope="module")
def server(s3):
    warehouse = f"s3://{s3.bucket}/{uuid.uuid4().hex}"
    with iceberg_rest.serve(warehouse, s3.properties) as uri:
        yield Rest(uri, warehouse, s3)


@pytest.fixture
def name(unique_name):
    return f"{unique_name}.t"


def connect(server, uri=None, **properties):
    return icestitch.connect(uri or server.uri, properties=server.s3.properties | properties)


def refusal(status, message):
    return status, json.dumps({"error": {"message": message, "type": "Refusal", "code": status}}).encode()


@pytest.mark.parametrize("format_version", [2, 3])
def test_racing_writers_lose_nothing(server, name, format_version):
    rows = {"id": range(40), "x": [0] * 40}
    table = connect(server).create_table(
        name, rows, key="id", format_version=format_version, partition_by="bucket(2, id)"
    )

    def work(writer):
        own = connect(server).table(name)
        for step in range(5):
            key = 100 * (writer + 1) + step
            own.append({"id": [key], "x": [key]}) if step % 2 else own.upsert({"id": [key], "x": [key]})
            own.delete(f"id = {10 * writer + step}")
        own.update({f"c{writer}": "id + 1"}, where="id % 10 >= 5")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    table.publish()
    table.maintain(older_than="0s")
    ids = [key for key in range(40) if key % 10 >= 5] + [100 * n + step for n in range(1, 5) for step in range(5)]
    for found in (table.scan().to_arrow(), read_with_pyiceberg(server, name)):
        found = found.sort_by("id").to_pydict()
        assert found["id"] == ids and found["x"] == [key * (key >= 100) for key in ids]
        assert all(found[f"c{n}"] == [key + 1 if key < 100 else None for key in ids] for n in range(4))
    table.verify()
    table.detach()
    assert read_with_pyiceberg(server, name).num_rows == len(ids)


def test_daily_use_beside_another_writer_stays_right_and_flat(server, name):
    """`ICESTITCH_DAYS=365` makes it a year."""
    pick, model = random.Random(0), {}

    def new_rows(day, half):
        ids = range(100 * day + 50 * half, 100 * day + 50 * half + 20)
        rows = {key: {"id": key, "day": day, "x": pick.randrange(1000), "score": None} for key in ids}
        model.update(rows)
        schema = pa.schema([pa.field("id", pa.int64(), False), ("day", pa.int64()), ("x", pa.int64())])
        return pa.Table.from_pylist(list(rows.values()), schema)

    table = connect(server).create_table(name, new_rows(0, 0), key="id")
    table.add_columns({"score": pa.int64()})
    table.derive("twice", "x * 2")
    table.create_index("id", kind="btree")
    theirs, costs = pyiceberg_catalog(server).load_table(name), []
    for day in range(1, DAYS + 1):
        before = table.traffic().requests
        table.append(new_rows(day, 0))
        changed = {key: pick.randrange(1000) for key in pick.sample(sorted(model), 5)}
        table.upsert({"id": list(changed), "x": list(changed.values())})
        table.update({"score": f"x + {day}"}, where=f"day >= {day - 1}")
        for key, row in model.items():
            row["x"] = changed.get(key, row["x"])
            row["score"] = row["x"] + day if row["day"] >= day - 1 else row["score"]
        theirs.refresh().append(new_rows(day, 1))
        if day % 7 == 0:
            gone = pick.choice(sorted(model))
            theirs.refresh().delete(f"id = {gone}")
            del model[gone]
        assert not table.maintain(older_than="0s").findings
        expected = [row | {"twice": row["x"] * 2} for _, row in sorted(model.items())]
        assert table.scan().to_arrow().sort_by("id").to_pylist() == expected, day
        stored = server.s3.filesystem().get_file_info(pa.fs.FileSelector(table.location[5:] + "/metadata"))
        costs.append((table.traffic().requests - before, sum(file.size for file in stored)))
    assert theirs.refresh().scan().to_arrow().sort_by("id")["x"].to_pylist() == [row["x"] for row in expected]
    table.verify()
    early, late = np.mean(costs[:12], axis=0), np.mean(costs[-12:], axis=0)
    print(f"requests and bytes of metadata a day: {early} at first, and {late} at last")
    assert (late < 1.5 * early).all()


def test_a_catalog_that_holds_no_second_branch_says_so_at_once(server, name):
    refused = []

    def as_nessie(method, path, body):
        if method == "POST" and b'"icestitch"' in body:
            refused.append(path)
            return refusal(409, "only the main branch is supported")

    with front(server.uri, as_nessie) as uri:
        table = connect(server, uri).create_table(name, {"id": [1]}, key="id")
        table.append({"id": [2]})
        table.delete("id = 1")
        table.upsert({"id": [3]})
        assert not refused and table.count() == 2
        with pytest.raises(icestitch.CatalogError, match=r"only the main branch is supported.*second branch"):
            table.update({"y": "1"})
        assert len(refused) == 3 and table.schema.names == ["id"]


def test_what_glue_and_s3_tables_need_is_named(server, name):
    def as_aws(method, path, body):
        if method == "DELETE" and "purgeRequested=false" in path:
            return refusal(400, "S3 Tables only supports dropping tables with purge enabled")
        if method == "POST" and path.endswith("/tables") and "location" not in json.loads(body):
            return refusal(400, "Location information cannot be null while creating an iceberg table")

    with front(server.uri, as_aws) as uri:
        with pytest.raises(icestitch.Error, match="give the new table a `location`"):
            connect(server, uri).create_table(name, {"id": [1]})
        connect(server, uri).create_table(name, {"id": [1]}, location=f"{server.warehouse}/{name}")
        with pytest.raises(icestitch.Error, match=r"rest\.purge-on-drop"):
            connect(server, uri).drop_table(name)
        connect(server, uri, **{"rest.purge-on-drop": "true"}).drop_table(name)
    assert not connect(server).table_exists(name)


def test_a_catalog_that_plans_scans_itself_is_refused(server, name):
    connect(server).create_table(name, {"id": [1]})
    config = json.dumps({"defaults": {}, "overrides": {"scan-planning-mode": "server"}}).encode()
    with (
        front(server.uri, lambda _, path, __: (200, config) if "/v1/config" in path else None) as uri,
        pytest.raises(icestitch.Error, match="scan-planning-mode"),
    ):
        connect(server, uri).table(name)


def test_versions_expire_on_storage_that_cannot_list(server, name, s3):
    def as_table_bucket(method, path, body):
        return (405, b"<Error><Code>MethodNotAllowed</Code></Error>") if "list-type=2" in path else None

    with front(s3.endpoint, as_table_bucket) as endpoint:
        catalog = icestitch.connect(server.uri, properties=dataclasses.replace(s3, endpoint=endpoint).properties)
        table = catalog.create_table(name, {"id": [1, 2]})
        for value in range(3):
            table.update({"y": str(value)})
        with pytest.warns(icestitch.TableWarning, match="MethodNotAllowed"):
            expired = table.expire("0s")
        assert [version.version for version in table.history()] == [1, 4] and table.verify()
    assert sum("/icestitch/" in path for path in expired.files) == 2
    assert not any(file.is_file for file in s3.filesystem().get_file_info([path[5:] for path in expired.files]))


def test_a_missing_bucket_is_named(s3, tmp_path):
    # SeaweedFS would make the bucket.
    with front(s3.endpoint, lambda *_: (404, b"<Error><Code>NoSuchBucket</Code></Error>")) as endpoint:
        properties = dataclasses.replace(s3, endpoint=endpoint).properties
        catalog = icestitch.connect(f"sqlite:///{tmp_path}/c.db", warehouse="s3://nowhere/w", properties=properties)
        with pytest.raises(icestitch.StorageError, match=r"nowhere.*NoSuchBucket"):
            catalog.create_table("ml.t", {"id": [1]})


def test_an_engine_that_takes_the_side_branch_for_the_table_gets_no_count(server, name):
    table = connect(server).create_table(name, {"id": [1, 2, 3]})
    table.update({"y": "id"})
    side = pyiceberg_catalog(server).load_table(name).refs()["icestitch"].snapshot_id
    count = f"SELECT count(*) FROM iceberg_scan(?, snapshot_from_id = {side})"
    with duckdb_connection(server.s3) as connection, pytest.raises(Exception, match="magic bytes"):
        connection.execute(count, [table.metadata_location]).fetchall()
