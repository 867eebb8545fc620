"""Upserts, look-ups, changes, packing and erasure, from Python."""

import datetime
import decimal
import time
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyiceberg.table import StaticTable

import icestitch
from support.readers import pyiceberg_catalog, read_with_pyiceberg


def test_an_upsert_takes_any_data_and_pyiceberg_sees_it_at_once(table, warehouse, tmp_path):
    (tmp_path / "late.csv").write_text("ID,x\n3,-3\n103,-103\n")
    parts = (pl.DataFrame({"id": [id], "x": [-id]}) for id in (2, 102))
    for data in (pd.DataFrame({"id": [1, 101], "x": [-1, -101]}), parts, tmp_path / "late.csv"):
        done = table.upsert(data)
        assert (done.inserted, done.updated, done.rows, done.version) == (1, 1, 2, table.version)
    theirs = read_with_pyiceberg(warehouse, "ml.t").sort_by("id")
    assert theirs["x"].to_pylist() == [0, -1, -2, -3, *range(4, 100), -101, -102, -103]
    with pytest.raises(icestitch.DataError, match=r"id = 5 .*`upsert`"):
        table.append({"id": [5]})


@pytest.mark.parametrize(
    "keys",
    [[7, 999, 2], (7, 2), np.array([7, 2], np.int8), iter([7, 2]), pl.Series([7, 2]), {"id": [7, 2], "z": [0, 0]}],
)
def test_keys_come_in_any_form(table, keys):
    assert table.get(keys, "x").to_pydict() == {"x": [7, 2]}


def test_one_key_and_no_key(table, catalog):
    assert table.get(7).to_pylist() == table.get(np.int64(7)).to_pylist() == [{"id": 7, "x": 7}]
    assert table.get([]).schema == table.schema and len(table.get([None])) == 0
    with pytest.raises(icestitch.InputError, match="on="):
        catalog.create_table("ml.keyless", {"x": [1]}).get(1)


@pytest.mark.parametrize(
    "values",
    [
        ["it's", "", "é"],
        [b"\x00", b"", b"\xff"],
        [datetime.date(2020, 1, day) for day in (3, 1, 2)],
        [datetime.datetime(2020, 1, 1, hour, tzinfo=datetime.UTC) for hour in (3, 1, 2)],
        [decimal.Decimal(text) for text in ("1.50", "-1.25", "0.00")],
        [uuid.UUID(int=number) for number in (3, 1, 2)],
    ],
)
def test_keys_of_every_type_are_found_with_and_without_an_index(catalog, values):
    table = catalog.create_table("ml.t", {"key": values, "n": [0, 1, 2]}, key="key")
    assert table.get(values[::-1])["n"].to_pylist() == [2, 1, 0]
    table.create_index("key", kind="btree")
    assert table.upsert({"key": values[1:2], "n": [9]}).updated == 1
    assert table.get(values[::-1])["n"].to_pylist() == [2, 9, 0] and table.get(values[0])["n"].to_pylist() == [0]
    assert [(index.kind, index.metric, index.unindexed_rows) for index in table.indexes()] == [("btree", None, 1)]


def test_a_key_of_two_columns_is_a_tuple(catalog):
    table = catalog.create_table(
        "ml.t", {"shop": ["a", "a", "b"], "day": [1, 2, 1], "n": [0, 1, 2]}, key=["shop", "day"]
    )
    assert table.get([("b", 1), ("b", 2), ("a", 2)])["n"].to_pylist() == [2, 1]
    assert table.get(("a", 1)).equals(table.get({"day": 1, "shop": "a"}))
    with pytest.raises(icestitch.InputError, match="tuple of 2 values"):
        table.get(["a", "b"])


def test_changes_have_the_outputs_of_a_scan(table):
    table.tag("seen")
    table.upsert({"id": [1, 100], "x": [-1, -100]})
    table.delete("id = 2")
    changes = table.changes("seen")
    table.optimize()
    expected = {"_change": ["delete", "update", "insert"], "id": [2, 1, 100], "x": [2, -1, -100]}
    assert changes.to_polars().to_dict(as_series=False) == pa.table(changes).to_pydict() == expected
    assert [len(batch) for batch in changes.batches(2)] == [2, 1] and table.changes(changes.version).count() == 0
    with pytest.raises(icestitch.NoSuchVersionError):
        table.changes(999)


def test_an_erased_row_is_in_no_version(table, warehouse):
    first = table.version
    assert table.erase("x = 7").rows == 1
    assert len(table.get(7)) == 0 and len(read_with_pyiceberg(warehouse, "ml.t")) == 99
    with pytest.raises(icestitch.NoSuchVersionError, match="expired"):
        table.at(first)


def test_erase_finds_a_partition_value_in_the_entry_of_a_removed_file(catalog, warehouse):
    table = catalog.create_table("ml.p", {"id": [1, 2], "mail": ["secret", "other"]}, partition_by=["mail"])
    table.delete("id = 1")
    table.optimize()
    table.expire("0s", grace="0s")

    def partitions():
        loaded = StaticTable.from_metadata(table.metadata_location)
        manifests = [manifest for snapshot in loaded.snapshots() for manifest in snapshot.manifests(loaded.io)]
        entries = [entry for manifest in manifests for entry in manifest.fetch_manifest_entry(loaded.io, False)]
        return str([entry.data_file.partition for entry in entries])

    assert "secret" in partitions()
    table.erase("mail = 'secret'")
    assert "secret" not in partitions()


def test_erase_follows_a_failed_backfill_into_a_shared_folder(catalog, tmp_path):
    elsewhere = {"write.data.path": str(tmp_path / "elsewhere"), "write.parquet.compression-codec": "uncompressed"}
    table = catalog.create_table("ml.t", {"name": ["SECRET", "b"]}, rows_per_file=1, properties=elsewhere)

    def copy(batch):
        if batch["name"][0].as_py() == "b":
            time.sleep(0.5)
            raise KeyError
        return {"copy": batch["name"]}

    with pytest.raises(KeyError):
        table.update(copy, parallel=True)
    assert list(tmp_path.glob("elsewhere/icestitch/*.parquet"))
    with pytest.warns(icestitch.TableWarning, match="not searched"):
        table.erase("name = 'SECRET'")
    assert [file for file in tmp_path.rglob("*.parquet") if b"SECRET" in file.read_bytes()] == []


def test_a_table_that_pyiceberg_began_on_format_1_and_partitioned(catalog, warehouse):
    rows, theirs = pa.table({"name": ["SECRET", "b", "c"]}), pyiceberg_catalog(warehouse)
    theirs.create_namespace("ml")
    made = theirs.create_table(
        "ml.t", rows.schema, properties={"format-version": 1, "write.summary.partition-limit": 9}
    )
    made.update_spec().add_identity("name").commit()
    made.append(rows)
    made.transaction().upgrade_table_version(2).commit_transaction()
    made.update_spec().remove_field("name").commit()
    table = catalog.table("ml.t")
    with pytest.raises(icestitch.InputError, match="version 0 is not empty"):
        table.changes(0)
    assert table.optimize().rows == 3 and table.status().files == 1
    table.erase("name = 'SECRET'")
    assert [file for file in warehouse.rglob("*.json") if "SECRET" in file.read_text()] == []
