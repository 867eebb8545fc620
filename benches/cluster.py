"""Work on a local Ray and a local Spark, each with two cores. It needs `tests/requirements-interop.txt`.

    python benches/cluster.py CASE... [--scale 1.0] [--folder FOLDER] [--prepare]

The tables are on local disk, and every answer is checked. Starting the cluster is not timed, but starting Ray's actors
is. Spark has its default settings, apart from its memory, and each side runs once on a small table before it is timed.
"""

import argparse
import functools
import resource
import statistics
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa

import icestitch

sys.path += [str(Path(__file__).resolve().parent.parent / folder) for folder in ("tests", "scripts")]

WIDTH, FAMILY_COLUMNS, DIMENSION = 1000, 100, 128
SMALL_ROWS = 1000


class Bench:
    def __init__(self, folder: Path, scale: float, stack: ExitStack) -> None:
        self.folder, self.scale, self.stack = folder, scale, stack
        self.catalog = icestitch.connect(folder)

    def size(self, full: int) -> int:
        return max(round(full * self.scale), 8)

    def table(self, name: str, rows: int, columns: Callable[[], dict[str, Any]], files: int, **options: Any) -> Any:
        name = f"bench.{name}_{rows}"
        if not self.catalog.table_exists(name):
            data = {"id": np.arange(rows), **columns()}
            self.catalog.create_table(name, data, key="id", rows_per_file=-(-rows // files), **options)
        return self.catalog.table(name)

    @functools.cached_property
    def ray(self) -> Path:
        from support import local_ray

        return self.stack.enter_context(local_ray.start())

    @functools.cached_property
    def spark(self) -> Any:
        from support import spark

        spark.use_default_settings(memory="6g")
        scratch = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        return self.stack.enter_context(spark.start(scratch)).attach(self.folder)


# A case makes its tables, yields None, and then yields its results.
Case = Iterator[str | None]


def seconds(work: Callable[..., object], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def floats(rows: int, count: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    return {f"c{number}": random.random(rows, np.float32) for number in range(count)}


def checksums(batch: pa.RecordBatch) -> dict[str, Any]:
    """Plain Python on each row."""
    ids = batch["id"].to_pylist()
    return {"sum": [sum(zlib.crc32(b"%d" % (id + step)) for step in range(100)) for id in ids]}


def scaling(bench: Bench) -> Case:
    rows = bench.size(3_000_000)
    table = bench.table("scaling", rows, dict, files=16)
    yield None
    assert bench.ray
    times = []
    for workers in (1, 2):
        engine = icestitch.Ray(workers)
        times.append(seconds(table.update, checksums, inputs=["id"], resume=False, on_engine=engine))
        sample = table.scan(where="id % 997 = 0").to_arrow()
        assert sample["sum"].to_pylist() == checksums(sample)["sum"]
        table.drop_columns("sum")
    yield f"{rows:,} rows: one worker {times[0]:.1f} s, two {times[1]:.1f} s, {times[0] / times[1]:.2f}x"


def update(bench: Bench) -> Case:
    def compare(ours: icestitch.Table, theirs: icestitch.Table, count: int) -> tuple[float, float]:
        values = {f"c{number}": f"c{number + count} + c{number + count}" for number in range(count)}
        statement = f"UPDATE {theirs.name} SET " + ", ".join(f"{name} = {sql}" for name, sql in values.items())
        times = seconds(ours.update, values, on_engine=bench.spark), seconds(bench.spark.sql, statement)
        mine, other = (table.scan(["id", *values]).to_arrow().sort_by("id") for table in (ours, theirs))
        assert mine.columns == other.columns
        return times

    def pair(rows: int) -> list[icestitch.Table]:
        return [bench.table(side, rows, lambda: floats(rows, WIDTH), files=4) for side in ("ours", "theirs")]

    rows = bench.size(100_000)
    small, large = pair(SMALL_ROWS), pair(rows)
    yield None
    compare(small[0], small[1], 1)
    for count in (1, 20):
        ours, theirs = compare(large[0], large[1], count)
        result = f"{ours:.2f} s against Spark's {theirs:.1f} s, {1 - ours / theirs:.1%} less"
        yield f"{rows:,} rows, read {count} and write {count} of {WIDTH:,} columns: {result}"


def families(bench: Bench) -> Case:
    def table(count: int) -> icestitch.Table:
        names = np.array_split(list(floats(0, FAMILY_COLUMNS)), count)
        groups = {f"f{number}": icestitch.Family(part.tolist(), mode="exclusive") for number, part in enumerate(names)}
        return bench.table(f"families{count}", rows, lambda: floats(rows, FAMILY_COLUMNS), files=4, families=groups)

    rows = bench.size(500_000)
    tables = [table(1), table(10)]
    yield None
    from icestitch.spark import register

    register(bench.spark, bench.catalog)
    frames = [bench.spark.read.format("icestitch").load(table.name) for table in tables]
    total = f"sum({' + '.join(f'double({name})' for name in floats(0, FAMILY_COLUMNS))})"
    expected = tables[0].scan(list(floats(0, FAMILY_COLUMNS))).to_numpy().sum(dtype=np.float64)

    def scan(frame: Any) -> None:
        assert np.isclose(frame.selectExpr(total).collect()[0][0], expected, rtol=1e-9)

    rounds = [[seconds(scan, frame) for frame in frames] for _ in range(7)][2:]
    one, ten = map(statistics.median, zip(*rounds, strict=True))
    yield f"{rows:,} rows of {FAMILY_COLUMNS} columns: one family {one:.2f} s, ten {ten:.2f} s, {ten / one - 1:+.1%}"


def driver(bench: Bench) -> Case:
    """Run it alone and after --prepare, since the memory is the peak of this process."""
    counts = [bench.size(1000), bench.size(10_000)]
    tables = [bench.table("files", files * 10, dict, files) for files in counts]
    yield None
    assert bench.ray
    from icestitch import _ray

    on_workers, run = [0.0, 0.0], _ray.run

    def timed(*arguments: Any) -> Any:
        start = time.process_time(), time.perf_counter()
        results = run(*arguments)
        on_workers[:] = time.process_time() - start[0], time.perf_counter() - start[1]
        return results

    for files, table in zip(counts, tables, strict=True):
        start = time.process_time()
        with mock.patch.object(_ray, "run", timed):
            wall = seconds(table.update, {"y": "id * 2"}, on_engine="ray") - on_workers[1]
        cpu, peak = time.process_time() - start - on_workers[0], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        assert table.count("y = id * 2") == files * 10
        table.drop_columns("y")
        yield (
            f"{files:,} files: plan and commit {wall:.2f} s ({cpu:.2f} CPU s), peak {peak / 1024:.0f} MB; "
            f"the tasks took {on_workers[1]:.1f} s on two workers"
        )


def index(bench: Bench) -> Case:
    random, rows = np.random.default_rng(0), bench.size(200_000)
    # Real embeddings lie near a space of few dimensions.
    vectors = random.standard_normal((rows + 200, 16), np.float32) @ random.standard_normal((16, DIMENSION), np.float32)
    table, queries = bench.table("vectors", rows, lambda: {"v": vectors[:rows]}, files=4), vectors[rows:]
    yield None
    assert bench.ray
    build = seconds(table.create_index, "v", kind="vamana", memory_limit=400 << 20, on_engine="ray")

    def found(**options: Any) -> set[tuple[int, int]]:
        hits = table.search("v", queries, columns=["id"], **options)
        return set(zip(hits["_query"].to_pylist(), hits["id"].to_pylist(), strict=True))

    exact, info = found(exact=True), table.indexes()[0]
    here, there = (len(found(on_engine=engine) & exact) / len(exact) for engine in (None, "ray"))
    warm = min(seconds(found, on_engine="ray") for _ in range(5))
    yield f"{rows:,} x {DIMENSION} in {info.shards} shards, {info.bytes / 1e6:.0f} MB: {build:.1f} s on two workers"
    yield f"recall {there:.3f} on Ray and {here:.3f} in one process; {len(queries)} queries in {warm * 1000:.0f} ms"


CASES = {case.__name__: case for case in (scaling, update, families, driver, index)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    parser.add_argument("--folder", type=Path, help="keeps the tables there for later runs")
    parser.add_argument("--prepare", action="store_true", help="only makes the tables")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = arguments.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bench = Bench(folder.resolve(), arguments.scale, stack)
        for name in arguments.cases:
            case = CASES[name](bench)
            next(case)
            for result in () if arguments.prepare else case:
                print(f"{name}: {result}", flush=True)


if __name__ == "__main__":
    main()
