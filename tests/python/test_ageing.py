"""What a table costs after many commits, and Iceberg's properties that govern it."""

import pickle

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import icestitch
from icestitch._worker import SharedScan
from support.readers import pyiceberg_catalog, read_with_pyiceberg

WRITES = {
    "append": lambda table, n: table.append({"id": [1000 + n], "x": [n]}),
    "update": lambda table, n: table.update({"y": f"x + {n}"}),
    "upsert": lambda table, n: table.upsert({"id": [n % 100, 1000 + n], "x": [n, n]}),
    "column": lambda table, n: table.update({f"c{n}": "x"}),
}


def stored_bytes(warehouse):
    return sum(path.stat().st_size for path in (warehouse / "ml").rglob("*") if path.is_file())


def runs(table):
    return [finding.run for finding in table.status().findings]


PROBE = "SELECT bloom_filter_excludes::INT FROM parquet_bloom_probe(?, ?, ?) ORDER BY row_group_id"


@pytest.mark.parametrize("kind", WRITES)
def test_stored_bytes_keep_in_step_with_the_commits(table, warehouse, kind):
    start, sizes = stored_bytes(warehouse), []
    for number in range(200):
        WRITES[kind](table, number)
        sizes += [stored_bytes(warehouse) - start] if number in (19, 199) else []
    assert sizes[1] < 20 * sizes[0]
    assert len(list(warehouse.glob("ml/t/metadata/*.json"))) == 11
    assert read_with_pyiceberg(warehouse, "ml.t").num_rows == table.count()
    table.verify()


@pytest.mark.parametrize("format_version", [2, 3])
def test_merged_manifests_keep_rows_deletes_and_ids(catalog, warehouse, format_version):
    settings = {"commit.manifest.min-count-to-merge": 3}
    table = catalog.create_table("ml.t", {"id": [0, 1]}, format_version=format_version, properties=settings)
    table.update({"y": "id + 1"})
    for number in range(1, 30):
        table.append({"id": [2 * number, 2 * number + 1]})
        table.delete(f"id = {2 * number - 1}")
    ids = [*range(0, 60, 2), 59]
    assert table.scan().to_arrow().to_pydict() == {"id": ids, "y": [1] + [None] * 30}
    assert format_version == 2 or table.scan(["_row_id"]).to_arrow()[0].to_pylist() == sorted(
        set(table.scan(["_row_id"]).to_arrow()[0].to_pylist())
    )
    theirs = pyiceberg_catalog(warehouse).load_table("ml.t")
    assert sorted(theirs.scan().to_arrow()["id"].to_pylist()) == ids
    assert len(theirs.current_snapshot().manifests(theirs.io)) < 16
    assert table.changes(table.history()[-3].version).to_arrow().sort_by("id")["id"].to_pylist() == [57, 58, 59]


def test_workers_find_their_version_after_its_metadata_file_is_gone(table, warehouse):
    table.update({"y": "x + 1"})
    scan, file = table.scan(["y"]), table.metadata_location
    shared, pickled = pickle.dumps(SharedScan.of(scan)), pickle.dumps(scan)
    opened = pickle.dumps(icestitch.open(file))
    table.rename_column("x", "z")
    for number in range(12):
        table.update({"y": str(number)})
        table.delete(f"id = {number}")
    assert not (warehouse / "ml/t/metadata" / file.rpartition("/")[2]).exists()
    assert [y for batch in pickle.loads(shared).read([0, 1, 2, 3]) for y in batch["y"].to_pylist()] == list(
        range(1, 101)
    )
    assert pickle.loads(pickled).to_arrow() == scan.to_arrow() == pickle.loads(opened).scan(["y"]).to_arrow()
    with pytest.raises(icestitch.InputError, match="open the table's folder"):
        icestitch.open(file)


def test_maintain_does_what_status_advises(table, cli):
    def double(batch):
        return batch["x"].to_numpy() * 2

    table.derive("by_sql", "x + 1")
    table.derive("by_function", double, inputs=["x"])
    table.put_blob("note", b"", ["x"])
    for number in range(135):
        table.append({"id": [1000 + number], "x": [number]})
    assert {"refresh", "optimize", "expire"} <= set(runs(table))
    assert "Still stale, for lack of a function: by_function" in cli("refresh", "ml.t").stdout
    left = table.maintain({"by_function": double}, older_than="0s").findings
    assert [finding.message for finding in left] == [
        'the blob "note" was made from rows that have changed; put it again, or delete it'
    ]
    assert len(table.history()) == 1 and table.count("by_function = 2 * x AND by_sql = x + 1") == 235
    table.delete_blob("note")
    assert "nothing to do" in cli("maintain", "ml.t").stdout


def test_status_names_the_settings_that_would_help_another_engines_table(catalog, warehouse):
    settings = {"commit.manifest-merge.enabled": "false", "write.parquet.compression-codec": "brotli"}
    theirs = pyiceberg_catalog(warehouse)
    theirs.create_namespace("ml")
    theirs.create_table("ml.t", pa.schema({"id": pa.int64()}), properties=settings)
    table = catalog.table("ml.t")
    for number in range(101):
        table.append({"id": [number]})
    assert len(list(warehouse.glob("ml*/t/metadata/*.json"))) == 102
    advice = repr(table.status())
    assert all(name in advice for name in [*settings, "write.metadata.delete-after-commit.enabled"])


def test_properties_of_files_are_honoured(catalog, warehouse):
    settings = {"write.parquet.compression-codec": "gzip", "write.object-storage.enabled": True}
    settings |= {"write.delete.mode": "copy-on-write", "write.merge.mode": "copy-on-write"}
    rows = {"id": range(3000), "x": range(3000)}
    table = catalog.create_table("ml.t", rows, key="id", format_version=3, properties=settings, rows_per_file=1000)
    assert table.scan(["id"]).to_arrow()["id"].to_pylist() == list(range(3000))
    table.update({"y": "id"})
    assert table.delete("id = 5").rows == 1 and table.upsert({"id": [2500], "x": [0]}).updated == 1
    tasks = list(pyiceberg_catalog(warehouse).load_table("ml.t").scan().plan_files())
    assert not any(task.delete_files for task in tasks) and table.count("y = id") == 2999
    for path in (task.file.file_path.removeprefix("file://") for task in tasks):
        assert [len(folder) for folder in path.split("/data/")[-1].split("/")[:-1]] == [4, 4, 4, 8]
        chunk = pq.read_metadata(path).row_group(0).column(0)
        assert chunk.compression == "GZIP" and "DELTA_BINARY_PACKED" not in chunk.encodings


def test_bloom_filters_are_written_and_a_publish_keeps_them_and_the_page_indexes(catalog, warehouse, tmp_path):
    rows = pa.table({"id": range(0, 60_000, 2), "old": [f"a{n}" for n in range(30_000)], "v": [[1.0, 2.0]] * 30_000})
    aids = {"write_page_index": True, "bloom_filter_options": {"old": True}, "data_page_size": 4096}
    pq.write_table(rows, tmp_path / "theirs.parquet", row_group_size=20_000, **aids)
    theirs = pyiceberg_catalog(warehouse)
    theirs.create_namespace("ml")
    wanted = {f"write.parquet.bloom-filter-enabled.column.{name}": "true" for name in ("y", "z", "old")}
    theirs.create_table("ml.t", rows.schema, properties=wanted).add_files([str(tmp_path / "theirs.parquet")])
    table = catalog.table("ml.t")
    for name in ("y", "z"):
        table.update({name: "id * 2", f"{name}s": "[id, id]"})
        table.publish()

    (path,) = (task.file.file_path.removeprefix("file://") for task in theirs.load_table("ml.t").scan().plan_files())
    chunks = [pq.read_metadata(path).row_group(1).column(leaf) for leaf in range(7)]
    # A list without field ids cannot be copied as it is, so only the first two keep their bounds.
    assert all(chunk.has_offset_index for chunk in chunks) and all(chunk.has_column_index for chunk in chunks[:2])

    def excluded(column, value):
        return [row[0] for row in duckdb.execute(PROBE, [path, column, value]).fetchall()]

    for column, first, last, absent in [("old", "a1", "a29999", "a1x"), ("y", 4, 119_996, 6), ("z", 4, 119_996, 6)]:
        assert [excluded(column, value) for value in (first, last, absent)] == [[0, 1], [1, 0], [1, 1]]
    assert table.take([29_999], ["old", "zs"]).to_pylist() == [{"old": "a29999", "zs": [59_998] * 2}]
    table.verify()


def test_an_audited_table_takes_no_rows_unasked(table):
    table.set_properties({"write.wap.enabled": True})
    with pytest.raises(icestitch.UnsupportedError, match=r"write.wap.enabled"):
        table.append({"id": [100], "x": [0]})
    table.update({"private": "1"})
    table.set_properties({"icestitch.unaudited-writes": True})
    assert table.append({"id": [100], "x": [0]}).rows == 1


def test_pyiceberg_inspects_a_published_table_and_no_spec_or_sketch_is_left_over(catalog, warehouse):
    table = catalog.create_table("ml.t", {"id": [1, 2], "shop": ["a", "b"]}, partition_by="shop")
    first = table.version
    table.update({"y": "id"})
    table.publish()
    theirs = pyiceberg_catalog(warehouse).load_table("ml.t")
    assert theirs.inspect.entries().num_rows == 4
    table.analyze()
    table.restore(first)
    listed = {
        field for file in theirs.refresh().metadata.statistics for blob in file.blob_metadata for field in blob.fields
    }
    assert listed == {1, 2}
    table.update({"z": "id"})
    table.detach()
    assert len(theirs.refresh().specs()) == 1 and theirs.scan().to_arrow().num_rows == 2


def test_lateral_joins_and_a_rolling_correlation_answer_or_say_why_not(catalog, table):
    rolling = "SELECT corr(x, id) OVER (ORDER BY id ROWS 2 PRECEDING) AS r FROM ml.t WHERE id < 4"
    assert catalog.sql(rolling).to_arrow()["r"].to_pylist()[1:] == pytest.approx([1, 1, 1])
    same = "SELECT b.x FROM ml.t a, LATERAL (SELECT x FROM ml.t c WHERE c.id = a.id + 1) b WHERE a.id = 3"
    assert catalog.sql(same).to_arrow()["x"].to_pylist() == [4]
    with pytest.raises(icestitch.InputError) as refused:
        catalog.sql("SELECT m FROM ml.t a, LATERAL (SELECT max(x) AS m FROM ml.t c WHERE c.id <= a.id) b").to_arrow()
    assert len(str(refused.value)) < 300 and "{" not in str(refused.value)
