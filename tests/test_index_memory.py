"""A build keeps its memory limit."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import icestitch

DIMENSION = 256

# The kernel's high-water mark is reset after the imports, and after a small build has paged the code in.
BUILD = """
import re, sys, icestitch
def resident(name):
    return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
catalog = icestitch.connect(sys.argv[1])
catalog.table("ml.small").create_index("emb", kind=sys.argv[3])
open("/proc/self/clear_refs", "w").write("5")
before = resident("VmRSS")
catalog.table("ml.t").create_index("emb", kind=sys.argv[3], memory_limit=int(sys.argv[2]))
print(resident("VmHWM") - before)
"""


# The limit for lists lies well above what the allocator may hold on to under any limit, which the manual states.
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(("kind", "rows"), [("vamana", 200_000), ("centroid", 800_000)])
def test_a_limit_of_a_quarter_of_the_data_is_kept(warehouse, kind, rows):
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((rows, 4), np.float32) @ rng.standard_normal((4, DIMENSION), np.float32)
    data = pa.table({"id": np.arange(rows), "emb": pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSION)})
    catalog = icestitch.connect(warehouse)
    table, limit = catalog.create_table("ml.t", data), vectors.nbytes // 4
    catalog.create_table("ml.small", data[:300])

    build = subprocess.run([sys.executable, "-c", BUILD, warehouse, str(limit), kind], capture_output=True, text=True)
    assert build.returncode == 0, build.stderr
    assert int(build.stdout) <= limit
    [index] = table.indexes()
    assert (index.rows, index.unindexed_rows) == (rows, 0)
    assert table.search("emb", vectors[::40_000], k=1, columns=["id"])["id"].to_pylist() == list(range(0, rows, 40_000))
