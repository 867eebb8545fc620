"""The crates, through the example ``timed``, and ``Table.search``."""

from __future__ import annotations

import atexit
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .engine import Engine, Role, Setting, ladder, timed
from .problem import Floats, Problem

#: The setting that asks for the index's own effort.
DEFAULT: Setting = (0,)


def program() -> str:
    """Returns the path of the example, which is built unless ``ICESTITCH_TIMED`` names it."""
    if "ICESTITCH_TIMED" not in os.environ:
        root = Path(__file__).parents[2]
        subprocess.run(
            ["cargo", "build", "-q", "--release", "-p", "vamana", "--example", "timed"], cwd=root, check=True
        )
        os.environ["ICESTITCH_TIMED"] = str(
            root / os.environ.get("CARGO_TARGET_DIR", "target") / "release/examples/timed"
        )
    return os.environ["ICESTITCH_TIMED"]


def arrow_table(problem: Problem) -> Any:
    """Returns the vectors beside their row numbers."""
    import pyarrow as pa

    vectors = pa.FixedSizeListArray.from_arrays(problem.vectors.ravel(), problem.dimension)
    return pa.table({"id": np.arange(problem.rows), "vector": vectors})


class Vamana(Engine):
    """``vamana`` with default options."""

    kind: ClassVar[str] = "fast"

    def command(self, verb: str, name: str, vectors: NDArray[Any]) -> list[str]:
        path = self.problem.folder / f"{name}.f32"
        if not path.exists():
            vectors.astype(np.float32).tofile(path)
        return [program(), verb, self.kind, self.problem.metric, str(self.problem.dimension), str(path), self.path]

    def build(self, threads: int) -> float:
        environment = {**os.environ, "RAYON_NUM_THREADS": str(threads)}
        return float(subprocess.check_output(self.command("build", "vectors", self.problem.stored), env=environment))

    def load(self) -> None:
        self.ids = self.problem.folder / "found.i64"
        command = [*self.command("search", f"queries-{len(self.queries)}", self.queries), str(self.ids)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        atexit.register(self.process.communicate)

    def sweeps(self, k: int) -> list[Iterator[Setting]]:
        return [iter([DEFAULT]), ladder(6 + k // 5, 100 * k)]

    def search(self, k: int, setting: Setting, threads: int) -> tuple[NDArray[Any], float]:
        assert self.process.stdin and self.process.stdout
        print(k, setting[0], threads, file=self.process.stdin, flush=True)
        seconds = float(self.process.stdout.readline())
        return np.fromfile(self.ids, np.int64).reshape(-1, k), seconds


class Compact(Vamana):
    """``vamana`` in its compact layout."""

    kind = "compact"
    most_queries = 1000


class Centroid(Vamana):
    """The centroid index of ``pq``, in memory."""

    kind = "centroid"
    role: ClassVar[Role] = "lists"
    most_queries = 1000

    def sweeps(self, k: int) -> list[Iterator[Setting]]:
        return [iter([DEFAULT]), ladder(k, 100 * k)]


class Exact(Vamana):
    """The exact search of ``pq``."""

    kind = "exact"
    role: ClassVar[Role] = "exact"
    most_queries = 1024

    def sweeps(self, k: int) -> list[Iterator[Setting]]:
        return [iter([DEFAULT])]


class TableBatch(Engine):
    """``Table.search`` on a local table, with all the queries in one call. It returns the column ``id``."""

    role: ClassVar[Role] = "batch"

    def build(self, threads: int) -> float:
        import icestitch

        table = icestitch.connect(self.path).create_table("bench.vectors", arrow_table(self.problem))
        return timed(lambda: table.create_index("vector", metric=self.problem.metric))[1]

    def load(self) -> None:
        import icestitch

        self.table = icestitch.connect(self.path).table("bench.vectors")

    def sweeps(self, k: int) -> list[Iterator[Setting]]:
        return [iter([DEFAULT]), ladder(6 + k // 5, 100 * k)]

    def ask(self, queries: Floats, k: int, setting: Setting) -> Any:
        return self.table.search("vector", queries, k=k, columns=["id"], effort=setting[0] or None)

    def search(self, k: int, setting: Setting, threads: int) -> tuple[NDArray[Any], float]:
        hits, seconds = timed(lambda: self.ask(self.queries, k, setting))
        return hits["id"].to_numpy().reshape(-1, k), seconds


class TableCall(TableBatch):
    """``Table.search`` with one query a call."""

    role: ClassVar[Role] = "call"
    most_queries = 300

    def search(self, k: int, setting: Setting, threads: int) -> tuple[NDArray[Any], float]:
        answers, seconds = timed(lambda: [self.ask(query, k, setting) for query in self.queries])
        return np.array([hits["id"].to_numpy() for hits in answers]), seconds


OURS: dict[str, type[Engine]] = {
    "vamana": Vamana,
    "vamana-compact": Compact,
    "centroid": Centroid,
    "exact": Exact,
    "table-batch": TableBatch,
    "table-call": TableCall,
}
