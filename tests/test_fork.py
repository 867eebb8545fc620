"""A forked child has none of its parent's threads, so it must not wait for a pool that the parent started."""

import subprocess
import sys

import pytest

# It runs in a process of its own, where no other test has left threads.
PROGRAM = """
import faulthandler, os, sys
import numpy as np, pyarrow as pa, pyarrow.csv, pyarrow.parquet
import icestitch

folder, rows = sys.argv[1], 70_000
rng = np.random.default_rng(0)
data = pa.table({"id": np.arange(rows), "g": np.arange(rows) % 9, "x": rng.random(rows)})
pyarrow.csv.write_csv(data, f"{folder}/t.csv")
pyarrow.parquet.write_table(data, f"{folder}/t.parquet")
with open(f"{folder}/t.jsonl", "w") as lines:
    lines.writelines(f'{{"id": {row}, "x": 0.5}}\\n' for row in range(rows))
vectors = rng.random((3000, 8), np.float32)
embedded = pa.table({"id": np.arange(3000), "v": pa.FixedSizeListArray.from_arrays(vectors.ravel(), 8)})

def work(name):
    catalog = icestitch.connect(f"{folder}/{name}")
    for suffix in ("jsonl", "parquet", "csv"):
        table = catalog.create_table(f"ml.{suffix}", f"{folder}/t.{suffix}", key="id")
        assert table.count() == rows
    table.update({"y": "x * 2"})
    table.derive("z", "sum(x) OVER (PARTITION BY g ORDER BY id)")
    table.publish()
    table.update({"y": "x * 3"}, where="g = 1")
    table.upsert(data[:100])
    table.delete("g = 2")
    table.optimize()
    table.analyze()
    table.verify()
    assert table.take(list(range(0, 50_000, 7))).num_rows == 7143
    ranked = catalog.sql("SELECT id, rank() OVER (ORDER BY x) FROM ml.csv ORDER BY x").to_arrow()
    assert ranked.num_rows == table.count()
    assert catalog.sql("SELECT g, count(DISTINCT id) FROM ml.csv GROUP BY g").to_arrow().num_rows == 8
    table = catalog.create_table("ml.v", embedded, key="id")
    for kind in ("vamana", "centroid"):
        table.create_index("v", kind=kind)
        assert table.search("v", vectors[:99], k=1)["id"].to_pylist() == list(range(99))

work("parent")
if (child := os.fork()) == 0:
    faulthandler.dump_traceback_later(120, exit=True)
    work("child")
    os._exit(0)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_child_does_all_that_its_parent_did(tmp_path):
    done = subprocess.run([sys.executable, "-c", PROGRAM, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
