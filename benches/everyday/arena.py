"""One table in every system, and the races on it."""

import json
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import lance
import polars
import pyarrow as pa
from pyiceberg.table import StaticTable

import icestitch

from .specimens import Specimen

NAME = "bench.t"

Side = Callable[[], Any]


@dataclass(frozen=True)
class Race:
    """A side returns its answer, or a function that reads what it wrote."""

    work: str
    # DuckDB's SQL for the answer, over the original `rows`.
    expected: str
    ours: dict[str, Side]
    peers: dict[str, Side]
    # The column that both answers are sorted by, if their order is free.
    order: str | None = None
    # What has to happen before each side, off the clock.
    prepare: dict[str, Side] = field(default_factory=dict)


Work = Callable[["Arena"], Iterator[Race]]


def then(write: Side, read: Side) -> Side:
    """A side that writes, and whose answer is read off the clock."""
    return lambda: (write(), read)[1]


def full_upper(text: pa.ChunkedArray) -> pa.Array:
    """DuckDB's own `upper` never makes two letters of one, as Unicode does of the German sharp s."""
    return polars.Series(text).str.to_uppercase().to_arrow().cast(pa.string())


class Arena:
    def __init__(self, specimen: Specimen, folder: Path, programs: Path | None) -> None:
        self.specimen, self.folder, self.programs = specimen, folder, programs
        self.warehouse, self.scratch = folder / "ours", folder / "scratch"
        self.catalog = icestitch.connect(self.warehouse)
        table = self.catalog.create_table(NAME, specimen.rows, key="id")
        self.first_version, self.metadata = table.version, table.metadata_location
        self.lance_version = lance.write_dataset(specimen.rows, folder / "lance").version
        self.duckdb = duckdb.connect()
        self.duckdb.register("rows", specimen.rows)
        self.duckdb.create_function("full_upper", full_upper, ["VARCHAR"], "VARCHAR", type="arrow")  # type: ignore
        files = [str(path) for path in self.warehouse.glob("bench/t/data/*.parquet")]
        self.duckdb.read_parquet(sorted(files)).create_view("t")
        self.driver: subprocess.Popen[str] | None = None

    def ours(self) -> icestitch.Table:
        return self.catalog.table(NAME)

    def lance(self) -> lance.LanceDataset:
        return lance.dataset(self.folder / "lance")

    def polars(self) -> polars.LazyFrame:
        return polars.scan_iceberg(StaticTable.from_metadata(self.metadata))

    def query(self, sql: str) -> pa.Table:
        return self.duckdb.sql(sql).to_arrow_table()

    def command(self, *arguments: object, catalog: Path | None = None) -> bytes:
        assert self.programs is not None
        start: list[str | Path] = [self.programs / "icestitch", "--quiet", "--catalog", catalog or self.warehouse]
        return subprocess.run([*start, *map(str, arguments)], check=True, stdout=subprocess.PIPE).stdout

    def rust(self, **call: object) -> Side:
        """Makes a call in the program `examples/everyday.rs`, which keeps the rows until they are asked for."""

        def ask(request: object) -> None:
            if self.driver is None:
                assert self.programs is not None
                program = [self.programs / "examples" / "everyday", self.warehouse]
                self.driver = subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            assert self.driver.stdin is not None and self.driver.stdout is not None
            print(json.dumps(request), file=self.driver.stdin, flush=True)
            if self.driver.stdout.readline() != "done\n":
                raise RuntimeError(f"the Rust program failed at {request}")

        def saved() -> pa.Table:
            ask({"save": str(self.scratch / "answer.arrow")})
            return pa.ipc.open_file(self.scratch / "answer.arrow").read_all()

        ask(call)
        return saved

    def reset(self) -> None:
        """Takes back what the last side wrote."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()
        if self.ours().version != self.first_version:
            self.first_version = self.ours().restore(self.first_version).version
        if self.lance().version != self.lance_version:
            self.lance().checkout_version(self.lance_version).restore()
            self.lance_version = self.lance().version

    def close(self) -> None:
        if self.driver is not None:
            self.driver.communicate()
