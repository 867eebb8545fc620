"""Delta tables that `deltalake` writes and maintains."""

import datetime
import decimal
import json
import pickle
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake

import icestitch
from support import ROOT
from support.lakes import assert_same_rows, assert_searches_right, vectors_of


def rows(ids):
    shops = [["a b/c%", "é=", None][key % 3] for key in ids]
    return pa.table(
        {"id": list(ids), "shop": shops, "body": [f"item w{key}" for key in ids], "emb": list(vectors_of(ids))}
    )


def theirs(path, version=None, **options):
    table = DeltaTable(path, version, **options)
    return pa.table(QueryBuilder().register("t", table).execute("SELECT * FROM t").read_all()).select(
        [field.name for field in table.schema().fields]
    )


@pytest.fixture
def path(tmp_path):
    write_deltalake(tmp_path / "t", rows(range(600)), partition_by="shop")
    return tmp_path / "t"


def snapshot_of(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def commit(path, *actions):
    (path / f"_delta_log/{DeltaTable(path).version() + 1:020}.json").write_text("\n".join(map(json.dumps, actions)))


def test_indexes_follow_the_tables_own_writes(path):
    table, log = icestitch.open(path), snapshot_of(path / "_delta_log")
    table.create_index("emb")
    table.create_index("id", kind="btree")
    table.create_index("body", kind="text")
    table.analyze(["shop"])
    table.put_blob("note", b"kept", ["id"])
    assert snapshot_of(path / "_delta_log") == log and table.format == "Delta Lake" and not table.status().findings
    steps = [
        lambda: write_deltalake(path, rows(range(1000, 1100)), mode="append"),
        lambda: DeltaTable(path).delete("id % 11 = 3"),
        lambda: DeltaTable(path).create_checkpoint(),
        lambda: DeltaTable(path).update({"id": "id + 5000"}, predicate="id < 20"),
        table.refresh,
        lambda: DeltaTable(path).restore(1),
        lambda: write_deltalake(path, rows([2000]).append_column("new", [[1.5]]), mode="append", schema_mode="merge"),
    ]
    for step in steps:
        step()
        expected = theirs(path)
        assert_same_rows(table.scan().to_arrow(), expected)
        assert_searches_right(table, expected)
        ids = expected["id"].to_pylist()
        assert table.get([14, 5015, 3], "id", on="id")["id"].to_pylist() == [key for key in (14, 5015, 3) if key in ids]
        assert table.search_text("body", "w14").num_rows == expected["body"].to_pylist().count("item w14")
        late = sum(row["shop"] == "é=" and row["id"] >= 1000 for row in expected.to_pylist())
        assert table.count("shop = 'é=' AND id >= 1000") == late
    assert [version.version for version in table.history()] == list(range(table.version + 1))
    for version in range(table.version):
        assert_same_rows(table.at(version).scan().to_arrow(), theirs(path, version))
        assert_searches_right(table.at(version), theirs(path, version))
    assert table.at(datetime.datetime.now(datetime.UTC)).version == table.version
    assert table.distinct_count("shop") == 2 and table.verify().files > 10
    assert pickle.loads(pickle.dumps(table.at(1).scan())).count() == 700


def test_a_refresh_after_optimize_and_vacuum_builds_nothing(path):
    write_deltalake(path, rows(range(1000, 1300)), mode="append")
    table = icestitch.open(path)
    table.create_index("emb")
    DeltaTable(path).optimize.compact()
    DeltaTable(path).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    assert [finding.run for finding in table.status().findings] == ["refresh"]
    assert table.refresh_index("emb").indexed == 0
    assert (table.indexes()[0].rows, table.indexes()[0].unindexed_rows) == (900, 0)
    assert_searches_right(icestitch.open(path), theirs(path))
    with pytest.raises(icestitch.Error, match="missing"):
        table.at(0).scan().to_arrow()


def test_expire_removes_what_was_replaced_or_never_committed(path):
    table = icestitch.open(path)
    table.put_blob("note", b"a secret")
    table.put_blob("note", b"kept")
    stray = path / "_icestitch/files/stray.stats"
    stray.write_bytes(b"")
    assert not table.expire().files and table.expire("0s", dry_run=True).files
    table.expire("0s")
    assert not any(b"a secret" in stored for stored in snapshot_of(path / "_icestitch").values()) and stray.exists()
    table.expire("0s", grace="0s")
    assert not stray.exists() and table.get_blob("note") == table.at(0).get_blob("note") == b"kept"
    table.verify()


def test_builds_that_race_all_land(path):
    def work(number):
        table = icestitch.open(path)
        table.create_index("emb") if number < 2 else table.put_blob(f"b{number}", bytes([number]))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(16)))
    table = icestitch.open(path)
    assert len(table.blobs()) == 14 and table.indexes()[0].rows == 600
    table.verify()


def test_our_files_may_lie_apart_and_move_with_a_copy(path, tmp_path, cli):
    before = snapshot_of(path)
    icestitch.open(path, folder=tmp_path / "ours").create_index("emb")
    assert snapshot_of(path) == before and not icestitch.open(path).indexes()
    cli("index", path, "id", "--kind", "btree")
    assert "600" in cli("count", path).stdout and "btree" in cli("indexes", path).stdout
    path.rename(tmp_path / "moved")
    (tmp_path / "ours").rename(tmp_path / "ours too")
    moved = icestitch.open(tmp_path / "moved", folder=tmp_path / "ours too")
    assert moved.indexes()[0].unindexed_rows == 0 and moved.verify()
    write_deltalake(path, rows([1]))
    with pytest.raises(icestitch.InputError, match="another table"):
        icestitch.open(path, folder=tmp_path / "ours too")


def test_a_handle_outlives_its_commits_and_its_table(path):
    table = icestitch.open(path)
    for key in (1000, 1001, 1002):
        write_deltalake(path, rows([key]), mode="append")
    DeltaTable(path).create_checkpoint()
    for version in range(3):
        (path / f"_delta_log/{version:020}.json").unlink()
    assert table.count() == 603
    with pytest.raises(icestitch.NoSuchVersionError):
        table.at(1)
    shutil.rmtree(path)
    for key in range(4):
        write_deltalake(path, rows([key]), mode="append")
    assert table.count() == 4


def test_types_partitions_and_bounds(tmp_path):
    moment = datetime.datetime(2024, 1, 1, 1, 1, 1, 999_999)
    values = {
        "flag": True,
        "day": moment.date(),
        "local": moment,
        "zoned": moment.replace(tzinfo=datetime.UTC),
    }
    values |= {"price": decimal.Decimal("1.50"), "real": 0.1, "small": pa.scalar(-3, pa.int8()), "text": "x" * 99 + "y"}
    nested = {"raw": b"\0\xff", "pair": {"a": [1, None], "b": {"c": "d"}}}
    nested["map"] = pa.scalar([("k", 1)], pa.map_(pa.string(), pa.int64()))
    data = pa.table({"id": [0, 1], **{name: pa.array([value, None]) for name, value in (values | nested).items()}})
    # Ids that came along from another table mean nothing to Delta.
    data = data.cast(
        pa.schema(field.with_metadata({"PARQUET:field_id": str(n + 1)}) for n, field in enumerate(data.schema))
    )
    for name, partitions in [("plain", None), ("parted", [name for name in values if name != "text"])]:
        write_deltalake(tmp_path / name, data, partition_by=partitions)
        DeltaTable(tmp_path / name).create_checkpoint()
        table = icestitch.open(tmp_path / name)
        assert_same_rows(table.scan().to_arrow(), data)
        for where in [f"local >= '{moment}'", f"zoned = '{moment}'", "text > 'xxy' OR small = -3", "day IS NULL"]:
            assert table.count(where) == 1, where


def test_an_inline_deletion_vector(path):
    alphabet = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    bitmap = (
        struct.pack("<IQI", 1681511377, 1, 0) + struct.pack("<IIHHI", 12346, 1, 0, 1, 16) + struct.pack("<HH", 0, 2)
    )
    words = struct.unpack(f">{len(bitmap) // 4}I", bitmap)
    text = "".join(alphabet[word // 85**power % 85] for word in words for power in range(4, -1, -1))
    first = (path / f"_delta_log/{0:020}.json").read_text().splitlines()
    add = next(action["add"] for action in map(json.loads, first) if "add" in action)
    vector = {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": len(bitmap), "cardinality": 2}
    features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, **features}
    commit(path, {"protocol": protocol}, {"add": add | {"deletionVector": vector}}, {"remove": add})
    assert icestitch.open(path).count() == 598
    assert_same_rows(icestitch.open(path).scan().to_arrow(), theirs(path))


def test_what_cannot_be_done_is_named(path):
    table, before = icestitch.open(path), snapshot_of(path)
    for write in [
        lambda: table.append(rows([7])),
        lambda: table.update({"x": "1"}),
        lambda: table.delete("id = 1"),
        lambda: table.merge({"id": [1], "x": [1]}, on="id"),
        lambda: table.rename_column("id", "key"),
        lambda: table.set_properties({"a": "b"}),
        lambda: table.changes(0),
        lambda: table.tag("a"),
        lambda: table.restore(0),
        table.optimize,
        table.publish,
        table.repair,
    ]:
        with pytest.raises(icestitch.UnsupportedError, match="Delta Lake"):
            write()
    with pytest.raises(icestitch.ReadOnlyError):
        table.at(0).create_index("emb")
    assert snapshot_of(path) == before
    commit(path, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": ["teleport"]}})
    with pytest.raises(icestitch.UnsupportedError, match="teleport"):
        table.count()


def test_a_damaged_root_stops_no_scan(path):
    icestitch.open(path).create_index("id", kind="btree")
    (root,) = (path / "_icestitch/roots").iterdir()
    root.write_bytes(b"PFA1")
    table = icestitch.open(path)
    assert table.count("id = 7") == 1
    with pytest.raises(icestitch.CorruptError, match="Delete it"):
        table.verify()
    root.unlink()
    table.verify()


def test_the_golden_folder_reads():
    table = icestitch.open(ROOT / "crates/icestitch/tests/golden/delta")
    assert [(index.column, index.rows, index.unindexed_rows) for index in table.indexes()] == [("emb", 30, 0)]
    assert table.get_blob("note") == b"kept" and table.verify()
    assert_searches_right(table, table.scan().to_arrow())


@pytest.mark.interop
def test_on_s3(s3, unique_name):
    uri = f"s3://{s3.bucket}/{unique_name}"
    options = {"AWS_ENDPOINT_URL": s3.endpoint, "AWS_ALLOW_HTTP": "true", "AWS_REGION": s3.region}
    options |= {"AWS_ACCESS_KEY_ID": s3.access_key, "AWS_SECRET_ACCESS_KEY": s3.secret_key}
    write_deltalake(uri, rows(range(600)), partition_by="shop", storage_options=options)
    table = icestitch.open(uri, properties=s3.properties)
    table.create_index("emb")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: icestitch.open(uri, properties=s3.properties).put_blob(f"b{n}", b"x"), range(8)))
    DeltaTable(uri, storage_options=options).delete("id % 7 = 0")
    assert_searches_right(table, theirs(uri, storage_options=options))
    table.refresh()
    assert table.expire("0s").files and len(table.blobs()) == 8 and table.verify()
