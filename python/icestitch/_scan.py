"""Reads of one version of a table."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from . import _arguments, _display, _engine, _native
from ._errors import InputError
from ._outputs import Rows, read, read_all, schema_of
from ._worker import SharedScan

if TYPE_CHECKING:
    import polars
    import pyarrow.dataset
    import pyspark.sql
    import ray.data
    from numpy.typing import ArrayLike, NDArray

    from . import _torch
    from ._table import Table


class Scan(Rows):
    """Some columns and rows of the version that was current when `Table.scan` was called, in a stable order.

    Later writes do not change it. It pickles, and can be used after a fork, so loader workers can share one.
    """

    __module__ = "icestitch"

    def __init__(self, table: Table, columns: list[str] | None, where: str | None, limit: int | None) -> None:
        self._table = table
        self._request = (columns, where, limit)
        self._native = _native.Scan(table._native, columns, where, limit)

    @property
    def version(self) -> int:
        """The version that is read."""
        return self._native.version()

    @property
    def schema(self) -> pa.Schema:
        """The columns as engines get them, in which narrow vectors have Iceberg's types."""
        # DuckDB reads the stream of `__arrow_c_stream__` under this schema, and checks nothing.
        return schema_of(self._native.schema())

    def count(self) -> int:
        """The number of rows. It reads no column but those of the condition."""
        return self._native.count()

    def take(self, rows: Sequence[int] | ArrayLike) -> pa.Table:
        """The rows with these numbers, which count the scan's rows from 0. They may repeat and come in any order."""
        return read_all(self._at_own_widths(self._native.take(_row_numbers(rows))))

    def batches(
        self,
        size: int = 1024,
        *,
        shuffle: bool | None = None,
        seed: int | None = None,
        shard: tuple[int, int] | None = None,
        buffer_rows: int | None = None,
        start: int = 0,
    ) -> Iterator[pa.RecordBatch]:
        """Streams the rows in bounded memory. Every batch but the last has `size` of them.

        Args:
            shuffle: Whether to shuffle the rows. The default is to do so if there is a `seed`.
            seed: The same seed gives the same order, for the same scan and settings. Change it for each epoch.
            shard: `(index, count)` reads one of `count` parts. Parts with the same other settings hold every row
                exactly once, and have the same number of batches. A last batch may so have one row too many.
            buffer_rows: How many rows are held in memory and shuffled together. The default is about 256 MB.
            start: Leaves out so many batches, without reading them.
        """
        if shuffle is None:
            shuffle = seed is not None
        start = _arguments.whole("start", start)
        if not shuffle and shard is None and start == 0:
            return super().batches(size)
        index, count = _shard(shard) or (0, 1)
        if shuffle and seed is None:
            if count > 1 or start > 0:
                raise InputError("shuffled shards and resumed epochs fit together only with the same seed; pass seed=")
            seed = secrets.randbits(64)
        seed = _arguments.whole("seed", seed, limit=2**64) if shuffle and seed is not None else None
        size = _arguments.whole("size", size, least=1)
        buffer_rows = _arguments.optional_whole("buffer_rows", buffer_rows, least=1)
        return read(self._at_own_widths(self._native.epoch(size, seed, (index, count), buffer_rows, start)))

    def to_torch(
        self,
        size: int = 1024,
        *,
        seed: int | None = None,
        shard: tuple[int, int] | None = None,
        buffer_rows: int | None = None,
        start: int = 0,
    ) -> _torch.Batches:
        """A PyTorch `IterableDataset` of batches, for a `DataLoader` with `batch_size=None`.

        Each worker of each rank reads its own rows, and all get the same number of batches. A batch is a dict with a
        writable tensor for each column of numbers or vectors, and a list for each other column.

        Args:
            seed: Shuffles the rows. The dataset's `set_epoch` changes the order.
            shard: The rank and the number of ranks. The default is that of `torch.distributed`.
            buffer_rows: How many rows each worker shuffles together.
            start: Leaves out so many of this rank's batches, until `set_epoch` is called.
        """
        _engine.require("torch", "torch")
        from . import _torch

        seed = None if seed is None else _arguments.whole("seed", seed, limit=2**64)
        buffer_rows = _arguments.optional_whole("buffer_rows", buffer_rows, least=1)
        batches = _torch.Batches(self, _arguments.whole("size", size, least=1), seed, _shard(shard), buffer_rows)
        batches.set_epoch(0, start)
        return batches

    def to_dataset(self) -> pyarrow.dataset.Dataset:
        """A PyArrow dataset for DuckDB and DataFusion, which then read only the columns and rows that they need."""
        from ._dataset import ScanDataset

        return ScanDataset(self)

    def to_lazy(self) -> polars.LazyFrame:
        """A Polars `LazyFrame`, which reads only the columns and rows that its query needs."""
        _engine.require("polars", "polars")
        from ._lazy import lazy_frame

        return lazy_frame(self)

    def to_ray(self, **options: Any) -> ray.data.Dataset:
        """A Ray dataset whose workers read the rows. `options` go to `ray.data.read_datasource`."""
        data = _engine.require("ray.data", "ray")
        from ._ray_data import IcestitchDatasource

        return data.read_datasource(IcestitchDatasource(SharedScan.of(self), self.schema), **options)

    def to_spark(self, spark: pyspark.sql.SparkSession) -> pyspark.sql.DataFrame:
        """A Spark `DataFrame` whose executors read the rows."""
        from . import spark as source

        return source._to_spark(spark, SharedScan.of(self), self.schema)

    def _stream(self) -> _native.Stream:
        return self._native.stream(large=False)

    def _stream_to_keep(self) -> _native.Stream:
        return self._native.stream(large=True)

    def _at_own_widths(self, stream: _native.Stream) -> _native.Stream:
        return self._native.at_own_widths(stream)

    def _known_rows(self) -> int | None:
        return self.count() if self._request[1] is None else None

    def __reduce__(self) -> tuple[Any, ...]:
        return _scan_again, (self._table, self.version, self._request)

    def __repr__(self) -> str:
        given = zip(("columns", "where", "limit"), self._request, strict=True)
        details = "".join(f", {name}={value!r}" for name, value in given if value is not None)
        return f"<icestitch.Scan of {_display.printable(self._table._label())} at version {self.version}{details}>"


def _scan_again(table: Table, version: int, request: tuple[list[str] | None, str | None, int | None]) -> Scan:
    # The newest version goes first, since an empty table and one of format 1 have no version that `at` finds.
    if table.version == version:
        scan = Scan(table, *request)
        if scan.version == version:
            return scan
    return Scan(table.at(version), *request)


def _shard(shard: object) -> tuple[int, int] | None:
    if shard is None:
        return None
    if not (isinstance(shard, Sequence) and len(shard) == 2):
        raise _arguments.wrong("shard", "a pair of this worker's index and the number of workers", shard)
    return _arguments.whole("each part of shard", shard[0]), _arguments.whole("each part of shard", shard[1])


def _row_numbers(rows: Sequence[int] | ArrayLike) -> NDArray[np.uint64]:
    numbers = np.asarray(list(rows) if isinstance(rows, Iterator) else rows)
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        hint = "; for a mask, pass numpy.flatnonzero(mask)" if numbers.dtype == bool else ""
        raise InputError(f"rows must be a flat list of whole numbers, such as [7, 2, 7]{hint}")
    if numbers.size and numbers.min() < 0:
        raise InputError(f"there is no row {numbers.min()}: rows count from 0")
    return np.array(numbers, np.uint64)
