"""What Ray and Spark must both do. The table is on S3, and only the driver has its catalog.

The functions are local to their tests, so that they travel by value. They leave notes in files, to be counted here.
"""

import functools
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import icestitch
from icestitch import _native

ROWS, FILES = 400, 4


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def values(table, column):
    return table.scan(["id", column]).to_arrow().sort_by("id")[column].to_pylist()


class EngineCases:
    @pytest.fixture
    def catalog(self, warehouse, s3, unique_name):
        return icestitch.connect(warehouse, warehouse=f"s3://{s3.bucket}/{unique_name}", properties=s3.properties)

    @pytest.fixture
    def table(self, catalog):
        rows = {"id": np.arange(ROWS), "x": np.arange(ROWS)}
        return catalog.create_table("ml.t", rows, key="id", rows_per_file=ROWS // FILES)

    def test_a_class_is_made_once_in_each_worker_and_gets_one_core(self, table, engine, tmp_path, s3):
        class Model:
            def __init__(self, factor):
                self.factor = factor
                with open(tmp_path / "loads", "a") as loads:
                    print(os.getpid(), _native.threads(), file=loads)

            def __call__(self, batch):
                return {"y": batch["x"].to_numpy() * self.factor}

        table.delete("id = 7")
        before = len(table.history())
        commit = table.update(functools.partial(Model, 3), where="id < 390", inputs=["x"], on_engine=engine)

        assert values(table, "y") == [3 * id if id < 390 else None for id in range(ROWS) if id != 7]
        assert (commit.rows, commit.version, len(table.history())) == (389, table.version, before + 1)
        pids, threads = zip(*(line.split() for line in lines(tmp_path / "loads")), strict=True)
        assert len(set(pids)) == len(pids) < FILES and str(os.getpid()) not in pids and set(threads) == {"1"}
        assert_no_secret(table, s3)

    def test_tasks_whose_results_differ_in_type_make_one_column(self, table, engine):
        driver = os.getpid()

        def found(x):
            return None if x < 100 else [] if x < 200 else [{"n": x}] if x < 300 else [{"n": x / 8, "tag": "a"}]

        def compute(batch):
            assert os.getpid() != driver
            return {"y": [found(x) for x in batch["x"].to_pylist()]}

        table.update(compute, inputs=["x"], on_engine=engine)
        assert values(table, "y") == pa.array(map(found, range(ROWS))).to_pylist()

    def test_a_restarted_driver_computes_only_unfinished_files(self, catalog, table, engine, tmp_path):
        class Unlucky(Exception):
            pass

        def function(batch):
            first = batch["x"][0].as_py()
            if first == 300 and not Path(tmp_path, "mended").exists():
                raise Unlucky("file 3")
            with open(tmp_path / "files", "a") as files:
                print(first, file=files)
            return {"y": batch["x"]}

        before = table.version
        with pytest.raises(Unlucky, match="file 3"):
            table.update(function, inputs=["x"], on_engine=engine)
        assert table.version == before
        (tmp_path / "mended").touch()
        (tmp_path / "files").unlink()

        table = catalog.table("ml.t")
        assert table.update(function, inputs=["x"], on_engine=engine).rows == ROWS
        assert values(table, "y") == list(range(ROWS))
        # The last file starts only after two others are done. The third may have been stopped.
        assert "300" in lines(tmp_path / "files") and len(set(lines(tmp_path / "files"))) <= 2

    def test_derive_refresh_and_publish_in_a_rest_catalog(self, rest, unique_name, engine):
        def negated(batch):
            return -batch["x"].to_numpy()

        rows = {"id": np.arange(ROWS), "x": np.arange(ROWS)}
        catalog = icestitch.connect(properties=rest.properties)
        table = catalog.create_table(f"{unique_name}.t", rows, key="id", rows_per_file=ROWS)
        table.derive("negated", negated, inputs=["x"], on_engine=engine)
        table.append({"id": [ROWS], "x": [ROWS]})

        assert table.refresh({"negated": negated}, publish=True, on_engine=engine).rows == 1
        assert values(table, "negated") == [-id for id in range(ROWS + 1)]
        assert table.unpublished_columns() == [] and table.derived_columns()[0].stale_files == 0

    @pytest.mark.parametrize("sort_by", [None, "x desc"])
    def test_optimize_keeps_private_columns_and_indexes(self, table, engine, sort_by):
        table.update({"y": "-x"})
        table.create_index("y", kind="btree")
        table.delete("id % 2 = 0")
        commit = table.optimize(sort_by, on_engine=engine)

        assert commit.rows == ROWS // 2 and values(table, "y") == [-id for id in range(1, ROWS, 2)]
        assert [(index.rows, index.dead_rows) for index in table.indexes()] == [(ROWS // 2, 0)]
        assert table.head(1)["id"].to_pylist() == [ROWS - 1 if sort_by else 1]

    @pytest.mark.parametrize("kind", ["vamana", "centroid"])
    def test_search_finds_what_one_process_finds(self, catalog, engine, kind):
        random = np.random.default_rng(3)
        vectors, queries = random.standard_normal((1300, 8), np.float32), random.standard_normal((20, 8), np.float32)
        table = catalog.create_table("ml.v", {"id": np.arange(1200), "v": vectors[:1200]}, rows_per_file=600)
        table.create_index("v", kind=kind, memory_limit=least_memory(table, kind), on_engine=engine)
        table.append({"id": np.arange(1200, 1300), "v": vectors[1200:]})
        table.delete("id % 10 = 0")
        assert (table.indexes()[0].shards > 1) == (kind == "vamana")

        for where in (None, "id % 3 = 1"):
            search = functools.partial(table.search, "v", queries, where=where, columns=["id"])
            exact, here, there = search(exact=True), search(), search(on_engine=engine)
            assert there.schema == here.schema and there.num_rows == 200
            assert recall(there, exact) >= max(recall(here, exact) - 0.01, 0.9)

    @pytest.mark.parametrize(
        ("dtype", "metric", "kind"), [("float16", "l2", "centroid"), ("uint8", "hamming", "vamana")]
    )
    def test_narrow_vectors_keep_their_type_and_distances(self, catalog, engine, dtype, metric, kind):
        vectors = np.random.default_rng(4).integers(0, 256, (600, 8)).astype(dtype)
        table = catalog.create_table("ml.v", {"id": np.arange(600), "v": vectors}, rows_per_file=300)
        table.create_index("v", metric=metric, kind=kind, on_engine=engine)
        hits, exact = (table.search("v", vectors[:20], k=3, **how) for how in ({"on_engine": engine}, {"exact": True}))
        assert hits.schema == exact.schema and hits["v"].type.value_type == pa.from_numpy_dtype(dtype)
        assert hits["id"].to_pylist()[::3] == list(range(20))
        assert np.mean(hits["_distance"].to_numpy() == exact["_distance"].to_numpy()) >= 0.9


def least_memory(table, kind):
    """The limit that gives the smallest shards, which the error for a lower one names."""
    with pytest.raises(icestitch.InputError, match="allow at least") as refusal:
        table.create_index("v", kind=kind, memory_limit=1)
    return int(str(refusal.value).split()[-1])


def recall(hits, exact):
    found, true = (set(zip(*rows.select(["_query", "id"]).to_pydict().values(), strict=True)) for rows in (hits, exact))
    return len(found & true) / len(true)


def assert_no_secret(table, s3):
    storage = s3.filesystem()
    listed = storage.get_file_info(pa.fs.FileSelector(table.location.removeprefix("s3://"), recursive=True))
    paths = [entry.path for entry in listed if entry.is_file]
    assert paths and not [path for path in paths if s3.secret_key.encode() in storage.open_input_file(path).read()]
