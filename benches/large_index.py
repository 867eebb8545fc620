"""Builds and searches an index of lists over millions of real vectors, beside Lance's IVF_RQ, on disk and on S3.

    scripts/services run -- python -m benches.large_index FOLDER [--rows 1000000 10000000] [--systems icestitch]

The data is `tokens` from datasets.py, under cosine. A table needs up to 27 GB, which the server is slow to free.
Every search returns the column `id`. Both search with their least setting for the recall, and we also do with none.
"""

import argparse
import bisect
import dataclasses
import multiprocessing
import os
import shutil
import statistics
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import lance
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import icestitch

from . import datasets

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.proxy import Proxy
from support.services import S3

Array = NDArray[Any]
#: Our effort, or Lance's probes with its factor of rows to measure.
Setting = Any
Ask = Callable[[Array, int, Setting, str | None], Array]
RECALL, QUERIES, COLD_QUERIES, LATENCY = 0.95, 200, 25, 0.02
# One row in ten passes, wherever it lies.
FILTER = "bucket = 0"


def batches(rows: range) -> pa.RecordBatchReader:
    vectors = datasets.load("tokens")["train"]

    def batch(start: int) -> pa.RecordBatch:
        ids = np.arange(start, min(start + 20_000, rows.stop))
        emb = pa.FixedSizeListArray.from_arrays(vectors[start : ids[-1] + 1].ravel(), vectors.shape[1])
        return pa.record_batch({"id": ids, "bucket": ids % 10, "emb": emb})

    return pa.RecordBatchReader.from_batches(batch(0).schema, map(batch, rows[::20_000]))


def true_neighbours(rows: int, queries: Array, step: int = 1) -> Array:
    """The nearest 100 of every `step`-th row."""
    vectors, ids, scores = datasets.load("tokens")["train"], [], []
    for start in range(0, rows, 100_000):
        block = vectors[start : min(rows, start + 100_000) : step]
        products = queries @ block.T / -np.sqrt(np.einsum("ij,ij->i", block, block))
        best = np.argpartition(products, 99, axis=1)[:, :100]
        ids.append(start + step * best)
        scores.append(np.take_along_axis(products, best, axis=1))
    return np.take_along_axis(np.hstack(ids), np.argsort(np.hstack(scores), axis=1)[:, :100], axis=1)


class Ours:
    def __init__(self, folder: Path) -> None:
        self.folder, self.home = folder, folder / "bench" / "t"

    def create(self, rows: range) -> None:
        icestitch.connect(self.folder).create_table("bench.t", batches(rows))

    def table(self) -> icestitch.Table:
        return icestitch.connect(self.folder).table("bench.t")

    def build(self) -> None:
        self.table().create_index("emb", metric="cosine", kind="centroid")

    def append(self, rows: range) -> None:
        self.table().append(batches(rows))

    def refresh(self) -> None:
        self.table().refresh_index("emb")

    def index_bytes(self) -> int:
        return self.table().indexes()[0].bytes

    def ladders(self, k: int) -> list[list[Setting]]:
        return [[None], [max(1, int(k * 1.15**step)) for step in range(-3, 32)]]

    def open(self, s3: S3 | None = None, prefix: str = "") -> Ask:
        table = icestitch.open(f"s3://{prefix}", properties=s3.properties) if s3 else self.table()
        table = table.at(table.version)

        def ask(query: Array, k: int, effort: int | None, where: str | None) -> Array:
            return table.search("emb", query, k=k, where=where, columns=["id"], effort=effort)["id"].to_numpy()

        return ask


class Lance:
    """Its codes have 5 bits, like ours. It is tried with and without measuring true distances."""

    def __init__(self, folder: Path) -> None:
        self.home = folder

    def create(self, rows: range) -> None:
        lance.write_dataset(batches(rows), self.home)

    def build(self) -> None:
        lance.dataset(self.home).create_index("emb", "IVF_RQ", metric="cosine", num_bits=5)

    def append(self, rows: range) -> None:
        lance.write_dataset(batches(rows), self.home, mode="append")

    def refresh(self) -> None:
        lance.dataset(self.home).optimize.optimize_indices()

    def index_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.home.glob("_indices/*/*"))

    def ladders(self, k: int) -> list[list[Setting]]:
        return [
            [(probes, factor) for probes in sorted({int(1.15**step) for step in range(8, 40)})] for factor in (None, 2)
        ]

    def open(self, s3: S3 | None = None, prefix: str = "") -> Ask:
        # It reads as many lists at once as it has threads, so that the store gets more than there are cores.
        if s3:
            os.environ["LANCE_CPU_THREADS"] = "64"
        dataset = lance.dataset(f"s3://{prefix}", storage_options=storage(s3)) if s3 else lance.dataset(self.home)

        def ask(query: Array, k: int, setting: Setting, where: str | None) -> Array:
            nearest = {"column": "emb", "q": query, "k": k, "nprobes": setting[0], "refine_factor": setting[1]}
            nearest["query_parallelism"] = -1 if s3 else 0
            return dataset.to_table(["id", "_distance"], nearest=nearest, filter=where, prefilter=True)["id"].to_numpy()

        return ask


def storage(s3: S3) -> dict[str, str]:
    keys = {"access_key_id": s3.access_key, "secret_access_key": s3.secret_key}
    return {"endpoint": s3.endpoint, "region": s3.region, "allow_http": "true", **keys}


def measured(work: Callable[[], None]) -> tuple[float, int]:
    """The seconds, and the peak of anonymous memory. The system can drop the pages of mapped files."""
    peak, done = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.02):
            peak = max(peak, 1024 * int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]))

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    work()
    done.set()
    return time.perf_counter() - start, peak


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def apart(work: Callable[[], None]) -> tuple[float, int]:
    with new_process() as process:
        return process.submit(measured, work).result()


opened: list[Ask] = []


def open_anew(system: Ours | Lance, s3: S3, prefix: str) -> None:
    """A query opposite to the data's mean opens the index, and reads none of the lists that are timed."""
    opened[:] = [system.open(s3, prefix)]
    opened[0](-datasets.load("tokens")["test"].mean(axis=0), 1, system.ladders(1)[-1][0], None)


def ask_opened(*arguments: Any) -> float:
    start = time.perf_counter()
    opened[0](*arguments)
    return time.perf_counter() - start


@dataclasses.dataclass
class Case:
    name: str
    k: int
    where: str | None
    queries: Array
    truth: Array

    def run(self, ask: Ask, setting: Setting) -> tuple[float, float]:
        """The recall, and the mean seconds."""
        start = time.perf_counter()
        found = [ask(query, self.k, setting, self.where) for query in self.queries]
        seconds = (time.perf_counter() - start) / len(found)
        hits = sum(np.isin(ids, truth[: self.k]).sum() for ids, truth in zip(found, self.truth, strict=True))
        return hits / self.k / len(found), seconds

    def reaches(self, ask: Ask, setting: Setting) -> bool:
        return self.run(ask, setting)[0] >= RECALL


def cases(rows: int) -> list[Case]:
    like, unlike = (np.array(datasets.load("tokens")[part][:QUERIES]) for part in ("test", "unlike"))
    of_like, of_unlike = np.split(true_neighbours(rows, np.vstack([like, unlike])), 2)
    return [
        Case("k = 10", 10, None, like, of_like),
        Case("k = 100", 100, None, like, of_like),
        Case("k = 10, filtered", 10, FILTER, like, true_neighbours(rows, like, 10)),
        Case("k = 10, unlike", 10, None, unlike, of_unlike),
    ]


def move_to_s3(home: Path, s3: S3, prefix: str) -> None:
    store = s3.filesystem(background_writes=False)
    for path in [path for path in home.rglob("*") if path.is_file()]:
        with path.open("rb") as source, store.open_output_stream(f"{prefix}/{path.relative_to(home)}") as target:
            shutil.copyfileobj(source, target, 16 << 20)
        path.unlink()


def cold(system: Ours | Lance, s3: S3, prefix: str, case: Case, setting: Setting) -> str:
    """Each query gets a new handle on an open index. Rounds are counted behind a latency that hides all else."""
    costs, rounds = [], []
    with Proxy(s3.endpoint) as proxy, new_process() as process:
        for latency, queries in ((LATENCY, case.queries[:COLD_QUERIES]), (0.25, case.queries[:3])):
            for query in queries:
                proxy.latency = 0
                process.submit(open_anew, system, dataclasses.replace(s3, endpoint=proxy.url), prefix).result()
                proxy.reset()
                proxy.latency = latency
                seconds = process.submit(ask_opened, query, case.k, setting, case.where).result()
                traffic = proxy.reset()
                if latency == LATENCY:
                    costs.append((1e3 * seconds, len(traffic.requests), traffic.bytes_received / 1e6))
                else:
                    rounds.append(traffic.round_trips(latency))
    milliseconds, requests, megabytes = np.mean(costs, axis=0)
    return f"{milliseconds:.0f} ms, {requests:.0f} requests, {statistics.median(rounds)} rounds, {megabytes:.1f} MB"


def measure(system: Ours | Lance, rows: int, all_cases: list[Case], s3: S3) -> Iterator[str]:
    first = rows - rows // 100
    system.create(range(first))
    seconds, peak = apart(system.build)
    yield f"build {seconds:.1f} s in {peak / 1e9:.2f} GB; {system.index_bytes() / first / 384 / 4:.1%} of the floats"
    system.append(range(first, rows))
    refresh = apart(system.refresh)[0]
    yield f"refresh after 1%: {refresh:.2f} s, {refresh / seconds:.1%} of the build"
    ask, chosen = system.open(), []
    for case in all_cases:
        for ladder in system.ladders(case.k):
            least = bisect.bisect(ladder, False, hi=len(ladder) - 1, key=partial(case.reaches, ask))
            setting = ladder[least]
            recall, seconds = min((case.run(ask, setting) for _ in range(2)), key=lambda run: run[1])
            yield f"warm, {case.name}, setting {setting}: {1e3 * seconds:.2f} ms at a recall of {recall:.3f}"
            chosen.append((case, setting))
    del ask
    prefix = f"{s3.bucket}/{uuid.uuid4().hex}"
    move_to_s3(system.home, s3, prefix)
    for case, setting in chosen:
        yield f"cold, {case.name}, setting {setting}: {cold(system, s3, prefix, case, setting)}"
    s3.filesystem().delete_dir(prefix)


def main() -> None:
    systems: dict[str, Callable[[Path], Ours | Lance]] = {"icestitch": Ours, "Lance": Lance}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the tables are made")
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--systems", nargs="+", choices=systems, default=list(systems))
    arguments = parser.parse_args()
    os.environ |= {"ICESTITCH_DISK_CACHE_MB": "0", "AWS_EC2_METADATA_DISABLED": "true"}
    for rows in arguments.rows:
        all_cases = cases(rows)
        for name in arguments.systems:
            folder = arguments.folder / f"{name}-{rows}"
            say = partial(print, f"{rows:,} rows, {name}:", flush=True)
            for line in measure(systems[name](folder), rows, all_cases, S3.from_environment()):
                say(line)
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
