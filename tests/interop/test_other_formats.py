"""Delta and Hudi tables that their own Spark connectors write and maintain."""

import subprocess
import sys

import pyarrow as pa
import pyarrow.feather
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

import icestitch
from support import ROOT
from support.lakes import assert_same_rows, assert_searches_right, vectors_of
from testbed import engines

COLUMNS = (
    "id BIGINT, emb ARRAY<FLOAT>, pair STRUCT<a: INT, b: STRING>, price DECIMAL(9, 2), seen TIMESTAMP, shop STRING"
)
VALUES = "id, emb, struct(int(id), 'x'), id / 4, timestamp_micros(id * 1000001), concat('s ', id % 2) FROM source"


def started(table_format, folder):
    pq.write_table(pa.table({"id": range(1200), "emb": list(vectors_of(range(1200)))}), folder / "source.parquet")
    with engines.start(table_format, folder) as spark:
        spark.run(f"CREATE TEMPORARY VIEW source USING parquet OPTIONS (path '{folder}/source.parquet')")
        yield spark


@pytest.fixture(scope="module")
def delta(tmp_path_factory):
    yield from started("delta", tmp_path_factory.mktemp("delta"))


@pytest.fixture(scope="module")
def hudi(tmp_path_factory):
    yield from started("hudi", tmp_path_factory.mktemp("hudi"))


class Followed:
    """A table whose every version is compared with what Spark reads."""

    def __init__(self, spark, name, definition):
        self.spark, self.name, self.path, self.versions = (
            spark,
            f"ml.{name}",
            spark.folder / "warehouse/ml.db" / name,
            {},
        )
        spark.run(f"CREATE TABLE {self.name} ({COLUMNS}) {definition}")
        spark.run(f"INSERT INTO {self.name} SELECT {VALUES} WHERE id < 600")
        self.table = icestitch.open(self.path)
        self.table.create_index("emb")
        self.step()

    def run(self, *statements):
        self.spark.run(*(statement.format(t=self.name) for statement in statements))

    def step(self, *statements, column="emb"):
        self.run(*statements)
        self.spark.run(f"REFRESH TABLE {self.name}")
        rows = pyarrow.feather.read_table(self.spark.query(f"SELECT * FROM {self.name}"), memory_map=False)
        assert_same_rows(self.table.scan().to_arrow(), rows)
        assert_searches_right(self.table, rows, column)
        self.versions[self.table.version] = rows, column

    def look_back(self):
        for version, (rows, column) in self.versions.items():
            assert_same_rows(self.table.at(version).scan().to_arrow(), rows)
            assert_searches_right(self.table.at(version), rows, column)

    def refresh_builds_nothing(self, column="emb"):
        assert self.table.indexes()[0].unindexed_rows > 0
        assert self.table.refresh_index(column).indexed == 0 and self.table.indexes()[0].unindexed_rows == 0
        self.table.verify()


@pytest.mark.parametrize(("mode", "checkpoint"), [("name", "v2"), ("id", "classic")])
def test_delta_with_column_mapping_deletion_vectors_and_checkpoints(delta, mode, checkpoint):
    settings = f"delta.columnMapping.mode = '{mode}', delta.checkpointPolicy = '{checkpoint}'"
    settings += ", delta.enableDeletionVectors = true, delta.checkpointInterval = 2, delta.enableTypeWidening = true"
    delta.run("SET spark.databricks.delta.checkpoint.partSize = 2")
    it = Followed(delta, f"by_{mode}", f"USING delta PARTITIONED BY (shop) TBLPROPERTIES ({settings})")
    it.step("DELETE FROM {t} WHERE id % 23 = 3")
    assert list(it.path.rglob("deletion_vector_*")) and it.table.indexes()[0].unindexed_rows == 0
    it.step(f"INSERT INTO {{t}} SELECT {VALUES} WHERE id >= 1000", "UPDATE {t} SET emb = reverse(emb) WHERE id = 14")
    it.step("RESTORE {t} TO VERSION AS OF 3")
    changes = ["RENAME COLUMN emb TO v", "RENAME COLUMN pair.b TO c", "ALTER COLUMN pair.a TYPE BIGINT"]
    changes += ["DROP COLUMN price", "ADD COLUMN price INT FIRST"]
    it.step(*(f"ALTER TABLE {{t}} {change}" for change in changes), column="v")
    it.look_back()
    it.table.refresh()
    it.step("OPTIMIZE {t}", "VACUUM {t} RETAIN 0 HOURS", column="v")
    it.refresh_builds_nothing("v")


@pytest.mark.parametrize("version", [6, 9])
def test_hudi_copy_on_write(hudi, version, s3, unique_name):
    settings = f"primaryKey = 'id', hoodie.write.table.version = {version}, hoodie.parquet.small.file.limit = 0"
    settings += ", hoodie.metadata.enable = false, hoodie.write.auto.upgrade = false"
    it = Followed(hudi, f"cow{version}", f"USING hudi PARTITIONED BY (shop) TBLPROPERTIES ({settings})")
    first = it.table.version
    assert it.table.properties["hoodie.table.version"] == str(version)
    it.step(f"INSERT INTO {{t}} SELECT {VALUES} WHERE id >= 1000")
    it.step("DELETE FROM {t} WHERE id % 23 = 3")
    it.step("UPDATE {t} SET emb = reverse(emb) WHERE id = 14")
    it.look_back()
    # Hudi's own procedure fails on the older layout.
    if version > 6:
        it.step(f"CALL rollback_to_instant('{{t}}', '{it.table.version}')")
    it.table.refresh()
    keep = "clean_policy => 'KEEP_LATEST_FILE_VERSIONS', file_versions_retained => 1"
    it.step("CALL run_clustering(table => '{t}')", f"CALL run_clean(table => '{{t}}', {keep})")
    it.refresh_builds_nothing()
    with pytest.raises(icestitch.NoSuchVersionError, match="clean"):
        it.table.at(first).count()
    it.step(
        "CALL archive_commits(table => '{t}', min_commits => 2, max_commits => 3, retain_commits => 1, "
        "enable_metadata => false)"
    )

    pyarrow.fs.copy_files(str(it.path), f"{s3.bucket}/{unique_name}", destination_filesystem=s3.filesystem())
    remote = icestitch.open(f"s3://{s3.bucket}/{unique_name}", properties=s3.properties)
    assert remote.indexes()[0].unindexed_rows == 0
    assert_searches_right(remote, it.table.scan().to_arrow())


def test_hudi_merge_on_read_needs_slices_without_log_files(hudi):
    settings = "type = 'mor', primaryKey = 'id', hoodie.compact.inline = false, hoodie.metadata.enable = false"
    it = Followed(hudi, "mor", f"USING hudi TBLPROPERTIES ({settings})")
    it.run("UPDATE {t} SET emb = reverse(emb) WHERE id = 14")
    with pytest.raises(icestitch.UnsupportedError, match="log files"):
        it.table.search("emb", vectors_of([14]))
    it.look_back()
    it.step(
        "CALL run_compaction(op => 'scheduleandexecute', table => '{t}', "
        "options => 'hoodie.compact.inline.max.delta.commits=1')"
    )
    with pytest.raises(icestitch.UnsupportedError, match="Hudi"):
        it.table.delete("id = 1")


def test_three_formats_give_the_same_neighbours():
    done = subprocess.run([sys.executable, ROOT / "scripts/three-formats"], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("indexed 0 anew") == 3 and "moved 0" not in done.stdout
