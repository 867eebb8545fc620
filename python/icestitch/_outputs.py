"""The forms in which rows can be had, whether they come from a scan or from a query."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa

from . import _arguments, _native
from ._errors import InputError

if TYPE_CHECKING:
    import pandas
    import polars
    from numpy.typing import DTypeLike, NDArray

_MATRIX_TYPES = ("float32", "float64", "int32", "int64")


def table_of(stream: _native.Stream) -> pa.Table:
    """Takes batches that are already in memory."""
    return pa.RecordBatchReader.from_stream(stream).read_all()


def schema_of(stream: _native.Stream) -> pa.Schema:
    return pa.RecordBatchReader.from_stream(stream).schema


def read(stream: _native.Stream, reader: pa.RecordBatchReader | None = None) -> Iterator[pa.RecordBatch]:
    """Yields a stream's batches, and raises its error in the original type."""
    try:
        yield from pa.RecordBatchReader.from_stream(stream) if reader is None else reader
    except pa.ArrowException as error:
        raise stream.error() or error from None


def read_all(stream: _native.Stream) -> pa.Table:
    reader = pa.RecordBatchReader.from_stream(stream)
    return pa.Table.from_batches(list(read(stream, reader)), reader.schema)


def resize(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """Yields batches of `size` rows, and then the rest. Only those that span two inputs are copied."""
    pending: list[pa.RecordBatch] = []
    missing = size
    for batch in batches:
        start = 0
        while start < batch.num_rows:
            pending.append(batch.slice(start, missing))
            start, missing = start + pending[-1].num_rows, missing - pending[-1].num_rows
            if missing == 0:
                yield pending[0] if len(pending) == 1 else pa.concat_batches(pending)
                pending, missing = [], size
    if pending:
        yield pa.concat_batches(pending)


def _natural_type(schema: pa.Schema) -> str:
    """The narrowest matrix type for all the columns, much as NumPy would promote them."""
    types = {getattr(column, "value_type", column) for column in set(schema.types)} - {pa.bool_()}
    if all(pa.types.is_integer(column) for column in types):
        return "int32" if all(column.bit_width < 32 or column == pa.int32() for column in types) else "int64"
    return "float32" if types <= {pa.float16(), pa.float32()} else "float64"


def _gather(stream: _native.Stream, dtype: str, fill: float | None, rows: int | None, exact: bool) -> _native.Matrix:
    if fill is None:
        fill = 0 if dtype.startswith("int") else np.nan
    try:
        fits = not dtype.startswith("int") or np.dtype(dtype).type(fill) == fill
    except (OverflowError, ValueError):
        fits = False
    if not fits:
        raise InputError(f"fill={fill!r} does not fit a matrix of {dtype}")
    kind = "exact_float64" if exact and dtype == "float64" else dtype
    return stream.matrix({kind: int(fill) if dtype.startswith("int") else float(fill)}, rows)


def _floats_would_round(column: pa.Array | pa.ChunkedArray, has_nulls: bool = False) -> bool:
    """Whether it has, at any depth, an integer that no float holds, and a NULL that would make floats of it."""
    kind, has_nulls = column.type, has_nulls or column.null_count > 0
    if kind in (pa.int64(), pa.uint64()):
        if not has_nulls or column.null_count == len(column):
            return False
        values = column.drop_null().to_numpy()
        return bool(int(values.min()) < -(2**53) or int(values.max()) > 2**53)
    if not pa.types.is_nested(kind) or pa.types.is_union(kind) or "int64" not in str(kind):
        return False
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    return bool(chunks) and any(
        _floats_would_round(pa.chunked_array(member), has_nulls) for member in zip(*map(_members, chunks), strict=True)
    )


def _members(nested: pa.Array) -> list[pa.Array]:
    if pa.types.is_map(nested.type):
        return [nested.keys, nested.items]
    return list(nested.flatten()) if pa.types.is_struct(nested.type) else [nested.flatten()]


class Rows(abc.ABC):
    """Rows that are read when an output is asked for, and can be read many times.

    DuckDB, Polars and PyArrow take them as they are, through Arrow's stream interface.
    """

    @abc.abstractmethod
    def _stream(self) -> _native.Stream: ...

    def _stream_to_keep(self) -> _native.Stream:
        """For an output that holds every row, so that the batches may be large."""
        return self._stream()

    def _at_own_widths(self, stream: _native.Stream) -> _native.Stream:
        """Engines do without this, since DuckDB and Spark have no float16."""
        return stream

    def _known_rows(self) -> int | None:
        return None

    @property
    @abc.abstractmethod
    def schema(self) -> pa.Schema:
        """The columns."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._stream().__arrow_c_stream__(requested_schema)

    def to_reader(self) -> pa.RecordBatchReader:
        """Streams the rows in bounded memory, in batches of the size that reads fastest."""
        stream = self._at_own_widths(self._stream())
        reader = pa.RecordBatchReader.from_stream(stream)
        return pa.RecordBatchReader.from_batches(reader.schema, read(stream, reader))

    def to_arrow(self) -> pa.Table:
        """Reads all rows into a `pyarrow.Table`."""
        return read_all(self._at_own_widths(self._stream_to_keep()))

    def to_pandas(self, **options: Any) -> pandas.DataFrame:
        """Reads all rows into a pandas `DataFrame`. `options` go to `pyarrow.Table.to_pandas`.

        Integers with NULLs become floats, unless a float could round one. They are then pandas' `Int64`, or Python's
        integers inside lists, structs and maps.
        """
        table = self.to_arrow()
        exact = {number: column for number, column in enumerate(table.columns) if _floats_would_round(column)}
        frame = table.to_pandas(**options)
        for number, column in exact.items():
            if frame.dtypes.iloc[number] == np.float64:
                import pandas

                kind = pandas.Int64Dtype() if column.type == pa.int64() else pandas.UInt64Dtype()
                frame.isetitem(number, kind.__from_arrow__(column))
            elif frame.dtypes.iloc[number] == np.object_ and pa.types.is_nested(column.type):
                as_dicts = options.get("maps_as_pydicts")
                frame.isetitem(number, column.to_pandas(integer_object_nulls=True, maps_as_pydicts=as_dicts).to_numpy())
        return frame

    def to_polars(self) -> polars.DataFrame:
        """Reads all rows into a Polars `DataFrame`."""
        import polars

        rows = read_all(self._at_own_widths(self._stream_to_keep()).with_views())
        return cast("polars.DataFrame", polars.from_arrow(rows, rechunk=False))

    def to_numpy(self, dtype: DTypeLike | None = None, *, fill: float | None = None) -> NDArray[Any]:
        """Reads all rows into one row-major matrix, in which a vector column takes a place for each element.

        Args:
            dtype: `float32`, `float64`, `int32` or `int64`. The default is the narrowest that suits every column, and
                `float64` for integers with NULLs. It is an error if that would round a value. A float type that is
                given rounds to nearest, and an integer type refuses values that it cannot hold exactly.
            fill: What stands for NULL. The default is NaN, or an error if `dtype` is an integer type.
        """
        name = _natural_type(self.schema) if dtype is None else np.dtype(dtype).name
        if name not in _MATRIX_TYPES:
            raise InputError(f"a matrix holds {', '.join(_MATRIX_TYPES)}; use one of those and .astype({name!r})")
        if dtype is None and name.startswith("int") and isinstance(fill, float):
            name = "float64"
        matrix = _gather(self._stream(), name, fill, self._known_rows(), exact=dtype is None)
        if fill is None and name.startswith("int") and matrix.column_with_nulls is not None:
            if dtype is not None:
                raise InputError(
                    f'column "{matrix.column_with_nulls}" has NULLs, which {name} cannot hold; pass fill=, or ask for '
                    "a floating-point dtype"
                )
            del matrix
            matrix = _gather(self._stream(), "float64", None, self._known_rows(), exact=True)
        return np.asarray(matrix)

    def batches(self, size: int = 1024) -> Iterator[pa.RecordBatch]:
        """Streams the rows in bounded memory. Every batch but the last has `size` of them."""
        size = _arguments.whole("size", size, least=1)
        return resize(read(self._at_own_widths(self._stream())), size)


def to_arrays(batch: pa.RecordBatch | pa.Table) -> dict[str, NDArray[Any]]:
    """Gives each column of a batch as a NumPy array, and a vector column as a matrix with a row for each vector.

    Numbers without NULLs share the batch's memory, and are read-only. NULL numbers become NaN, except beside
    integers that a float would round: those come as Python objects, with `None`.
    """
    return {name: _to_ndarray(column) for name, column in zip(batch.schema.names, batch.columns, strict=True)}


def _to_ndarray(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if _floats_would_round(column):
        return np.fromiter(column.to_pylist(), dtype=object, count=len(column))
    if not (pa.types.is_list(column.type) or pa.types.is_fixed_size_list(column.type)):
        return column.to_numpy(zero_copy_only=False)
    values = _to_ndarray(column.flatten())
    lengths = column.value_lengths().drop_null().to_numpy()
    if (
        values.dtype == object
        or (column.null_count and values.dtype.kind in "mM")
        or len(lengths) == 0
        or lengths.min() != lengths.max()
    ):
        return column.to_numpy(zero_copy_only=False)
    vectors = values.reshape(len(lengths), int(lengths[0]), *values.shape[1:])
    if column.null_count == 0:
        return vectors
    padded = np.full((len(column), *vectors.shape[1:]), np.nan, np.result_type(vectors.dtype, np.float32))
    padded[column.is_valid().to_numpy(zero_copy_only=False)] = vectors
    return padded
