"""What update files, families and threads do to our own reads, and how costs grow."""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa

import icestitch

from .data import floats
from .engines import as_sql, bytes_in, doubled
from .timing import Result, medians, require_same, touch

# Prints the median time of a whole scan, and the peak memory. The checksums read every byte.
SCAN = """
import statistics, sys, time, icestitch, pyarrow
def scan():
    start = time.perf_counter()
    rows = sum(batch.num_rows for batch in pyarrow.RecordBatchReader.from_stream(icestitch.open(sys.argv[1]).scan()))
    assert rows == int(sys.argv[2])
    return time.perf_counter() - start
seconds = statistics.median([scan() for _ in range(int(sys.argv[3]))])
print(seconds, next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def scan_alone(table: icestitch.Table, threads: int, rounds: int = 9) -> tuple[float, int]:
    command = [sys.executable, "-c", SCAN, table.metadata_location, str(table.count()), str(rounds)]
    # Python's own thread would otherwise work beside a pool of one.
    pin = partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[-threads:])
    environment = {**os.environ, "ICESTITCH_THREADS": str(threads)}
    seconds, kilobytes = subprocess.check_output(command, env=environment, preexec_fn=pin).split()
    return float(seconds), int(kilobytes) * 1024


def update_files(name: str, data: pa.Table, folder: Path) -> Iterator[Result]:
    kept = {"write.metadata.previous-versions-max": "100"}
    table = icestitch.connect(str(folder)).create_table("bench.updated", data, key="id", properties=kept)
    locations, work = {0: table.metadata_location}, {f"c{number}": "c0" for number in range(1, 21)}
    for count, (target, sql) in enumerate(as_sql(work).items(), 1):
        table.update({target: sql})
        locations[count] = table.metadata_location
    require_same("the updated table", table.scan(list(work)).to_arrow(), pa.table(doubled(data, work)))

    def read(count: int, columns: list[str] | None) -> None:
        touch(icestitch.open(locations[count]).scan(columns).to_arrow())

    for label, columns in (("all", None), ("100", data.column_names[1:101])):
        seconds = medians({str(count): partial(read, count, columns) for count in (0, 1, 20)}, 41, budget=3)
        for count in (1, 20):
            yield Result(name, f"read {label} after {count} updates", seconds[str(count)], "no update", seconds["0"])


def in_families(name: str, data: pa.Table, folder: Path, count: int, compression: str | None = None) -> icestitch.Table:
    columns, size = data.column_names[1:], -(-(data.num_columns - 1) // count)
    family = partial(icestitch.Family, mode="exclusive", compression=compression)
    families = {f"f{number}": family(columns[number * size : (number + 1) * size]) for number in range(count)}
    table = icestitch.connect(str(folder)).create_table(f"bench.{name}", data, key="id", families=families)
    require_same(f"{count} families", table.scan().to_arrow(), data)
    return table


def families(name: str, data: pa.Table, folder: Path) -> Iterator[Result]:
    one, ten = in_families("one", data, folder, 1), in_families("ten", data, folder, 10)
    runs = {"one": (one, 1), "ten": (ten, 1), "two threads": (ten, 2), "eight threads": (ten, 8)}
    rounds = [{label: scan_alone(*run)[0] for label, run in runs.items()} for _ in range(4)]
    seconds = {label: min(each[label] for each in rounds) for label in runs}
    yield Result(name, "10 families, 1 thread", seconds["ten"], "1 family", seconds["one"])
    yield Result(name, "10 families, 2 threads", seconds["two threads"], "1 thread", seconds["ten"])
    yield Result(name, "10 families, 8 threads", seconds["eight threads"], "2 threads", seconds["two threads"])


def compression(name: str, data: pa.Table, folder: Path) -> Iterator[Result]:
    icestitch.connect(str(folder / "plain")).create_table("bench.t", data, key="id")
    for codec in (None, "zstd:9"):
        in_families("t", data, folder / str(codec), 10, codec)
        work = f"bytes in 10 families, {codec or 'default'}"
        yield Result(name, work, bytes_in(folder / str(codec)), "no family", bytes_in(folder / "plain"), "B")


def growth(data: pa.Table, folder: Path) -> Iterator[Result]:
    """Ten times the rows, and a thousand updates, each against the same work before."""
    catalog = icestitch.connect(str(folder))
    small = catalog.create_table("bench.small", data)
    large = catalog.create_table("bench.large", pa.concat_tables([data] * 10))
    (before, memory_before), (after, memory_after) = (scan_alone(table, 2, rounds=3) for table in (small, large))
    yield Result("1000", "read all, 10x rows", after, "1x rows", before)
    yield Result("1000", "peak memory, 10x rows", memory_after, "1x rows", memory_before, "B")
    updates = medians({"1": lambda: small.update({"y": "c0 + 1"}), "10": lambda: large.update({"y": "c0 + 1"})}, 5)
    yield Result("1000", "replace 1, 10x rows", updates["10"], "1x rows", updates["1"])

    _, worn = (catalog.create_table(f"bench.{name}", floats(1_000, 10_000)) for name in ("fresh", "worn"))
    for number in range(1_000):
        worn.update({f"c{number}": "id * 2"})
    tables = {"fresh": "bench.fresh", "worn": "bench.worn"}
    works = {
        "read 3": lambda name: touch(catalog.table(name).scan(["c1", "c500", "c999"]).to_arrow()),
        "read all": lambda name: touch(catalog.table(name).scan().to_arrow()),
        "replace 1": lambda name: catalog.table(name).update({"c0": "id * 2"}),
    }
    for work, run in works.items():
        seconds = medians({label: partial(run, name) for label, name in tables.items()}, 7)
        yield Result("1000 x 10,000", f"{work} after 1,000 updates", seconds["worn"], "no update", seconds["fresh"])
