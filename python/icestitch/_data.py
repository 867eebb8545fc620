"""Turns the data that people have into Arrow batches, sharing its memory where the layouts agree."""

from __future__ import annotations

import datetime
import functools
import itertools
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict

import numpy as np
import pyarrow as pa

from ._errors import InputError

Data: TypeAlias = Any
"""Anything with Arrow's stream interface, a dict of arrays, a list of rows, an iterator of such parts, or paths."""

BFLOAT16 = {b"icestitch:element": b"bfloat16"}
"""The metadata of a list's floats that are of this type, which Arrow lacks."""

# Progress is reported, and Ctrl-C noticed, between slices.
_SLICE_BYTES = 256 << 20
_CONVERSION_ERRORS = (pa.ArrowException, TypeError, ValueError, OverflowError)


class _MixedTimes(Exception):
    """Says what is wrong with a column whose name is not at hand."""


class ReadOptions(TypedDict, total=False):
    """How to read a file. Whatever is left out is detected."""

    format: str
    delimiter: str
    encoding: str
    decimal: str
    date_order: str
    header: int | str | None
    nulls: str | Sequence[str]
    types: str | Mapping[str, str]
    path_columns: bool


class Batches(NamedTuple):
    schema: pa.Schema
    read: Callable[[], pa.RecordBatch | None]
    rows: int | None


class Parts(NamedTuple):
    """Batches that may differ in their columns and types."""

    read: Callable[[], pa.RecordBatch | None]
    source: Literal["in memory", "declared", "inferred"]


class Files(NamedTuple):
    paths: list[str]
    options: list[tuple[str, str]]
    nulls: list[str] | None
    types: list[tuple[str, str]]


def source(data: Data, options: ReadOptions) -> Batches | Parts | Files:
    """What the native module reads `data` from."""
    if unknown := sorted(options.keys() - ReadOptions.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    if _is_path(data):
        return _files([data], dict(options))
    table = to_table(data)
    if table is None and _is_in_parts(data):
        parts = itertools.filterfalse(_has_no_rows, data)
        first = next(parts, None)
        if first is None:
            raise InputError("the data is empty, so its columns are unknown; pass a pyarrow.Schema for no rows")
        if _is_path(first):
            return _files([first, *parts], dict(options))
        _refuse_options(options)
        read = _reader(_of_parts(itertools.chain([first], parts), may_refill=isinstance(data, Iterator)))
        if not isinstance(data, Iterator) and not any(map(_is_stream, data)):
            return Parts(read, "in memory")
        return Parts(read, "declared" if _declares_types(first) else "inferred")
    _refuse_options(options)
    if table is not None:
        return Batches(with_whole_names(table.schema), _reader(table.to_batches()), table.num_rows)
    stream = _stream(data)
    return Batches(with_whole_names(stream.schema), _reader(stream), None)


def with_whole_names(schema: pa.Schema) -> pa.Schema:
    """Refuses a name with a NUL, at which Arrow's C interface would cut it short on its way to the native module."""
    names, kinds = schema.names, schema.types
    while kinds:
        kind = kinds.pop()
        if isinstance(kind, pa.StructType):
            names += (member.name for member in kind)
        if isinstance(kind, pa.BaseExtensionType):
            kinds.append(kind.storage_type)
        elif isinstance(kind, pa.DictionaryType):
            kinds.append(kind.value_type)
        elif kind.num_fields:
            kinds += (kind.field(at).type for at in range(kind.num_fields))
    for name in names:
        if "\0" in name:
            raise InputError(
                f"a column cannot be named {name!r}: a name may not hold the character NUL; choose another"
            )
    return schema


def _refuse_options(options: ReadOptions) -> None:
    if options:
        raise InputError(f"the option {next(iter(options))} is for reading a file, and the data is not a path")


def _is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def _files(given: list[Any], options: dict[str, Any]) -> Files:
    if not all(map(_is_path, given)):
        raise InputError("the data mixes paths with other things; pass only paths, or only tables")
    paths = [os.path.expanduser(os.fsdecode(path)) for path in given]
    if any("://" in path for path in paths):
        raise InputError("a data file must be local; open a remote one with pyarrow.dataset and pass that")
    nulls = list(options.pop("nulls")) if isinstance(options.get("nulls"), (list, tuple, set)) else None
    types = options.pop("types") if isinstance(options.get("types"), Mapping) else {}
    others = [(name, str(value)) for name, value in options.items() if value is not None or name == "header"]
    return Files(paths, others, nulls, [(column, str(name)) for column, name in types.items()])


def _reader(batches: Iterable[pa.RecordBatch]) -> Callable[[], pa.RecordBatch | None]:
    return functools.partial(next, itertools.chain.from_iterable(map(_slices, batches)), None)


def _slices(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    # The first size is quick to find, but counts the whole buffers of a slice.
    if batch.get_total_buffer_size() <= _SLICE_BYTES:
        return iter([batch])
    try:
        size = batch.nbytes
    except pa.ArrowException:
        size = batch.get_total_buffer_size()
    step = max(batch.num_rows * _SLICE_BYTES // max(size, 1), 1)
    return (batch.slice(start, step) for start in range(0, batch.num_rows, step))


def _is(value: object, module: str, name: str) -> bool:
    """Whether `value` has a type of a library that need not be installed."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def _is_in_parts(data: Data) -> bool:
    return isinstance(data, (Iterator, list, tuple)) and not hasattr(data, "__arrow_c_stream__")


def _has_no_rows(part: Data) -> bool:
    """Whether it is an empty list of rows, which has no columns either."""
    return isinstance(part, (list, tuple)) and not part


def _is_stream(part: Data) -> bool:
    """Whether its rows may be more than memory holds."""
    is_held = isinstance(part, (pa.Table, pa.RecordBatch, pa.Schema, Mapping, np.ndarray))
    return not (is_held or _is(part, "pandas", "DataFrame") or _is(part, "polars", "DataFrame"))


def _declares_types(part: Data) -> bool:
    """Whether its types were chosen, and not taken from the values that happen to be in it."""
    if isinstance(part, Mapping):
        return all(map(_declares_types, part.values()))
    is_pandas = _is(part, "pandas", "DataFrame") or _is(part, "pandas", "Series")
    return not (is_pandas or _is_in_parts(part) or (isinstance(part, np.ndarray) and part.dtype == object))


def _of_parts(parts: Iterable[Data], may_refill: bool) -> Iterator[pa.RecordBatch]:
    """A generator may refill its arrays while their values wait to be written, and a table may share their memory."""
    for part in parts:
        if (table := to_table(part)) is not None:
            batches = _at_least_one(table.schema, table.to_batches())
            yield from (pa.concat_batches([batch]) if may_refill else batch for batch in batches)
        elif _is_in_parts(part):
            yield from _of_parts(part, may_refill or isinstance(part, Iterator))
        else:
            stream = _stream(part)
            yield from _at_least_one(stream.schema, stream)


def _at_least_one(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Data with no rows still has a say in the columns."""
    with_whole_names(schema)
    batches = iter(batches)
    first = next(batches, None)
    yield _empty_batch(schema) if first is None else first
    yield from batches


def _empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)


def _stream(data: Data) -> pa.RecordBatchReader:
    if _is(data, "pyarrow.dataset", "Dataset"):
        data = data.scanner()
    if hasattr(data, "to_reader"):
        data = data.to_reader()
    if isinstance(data, pa.RecordBatchReader):
        return data
    if not hasattr(data, "__arrow_c_stream__"):
        raise InputError(
            f"a {type(data).__name__} is not a table; pass a PyArrow, pandas, Polars or DuckDB table, a dict of arrays "
            "such as {'name': array}, or the path of a file"
        )
    try:
        return pa.RecordBatchReader.from_stream(data)
    except pa.ArrowInvalid as error:
        raise InputError(f"the data must be a table, not one column; give it a name in a dict ({error})") from None


def to_table(data: Data) -> pa.Table | None:
    """The table that `data` holds in memory, if it is one."""
    if isinstance(data, pa.Table):
        return data
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    if isinstance(data, pa.Schema):
        return pa.Table.from_batches([], data)
    if isinstance(data, Mapping):
        return _from_columns(data.items())
    if _is(data, "pandas", "DataFrame"):
        return _from_columns([*_named_indexes(data), *data.items()])
    if _is(data, "polars", "LazyFrame"):
        data = data.collect()
    if _is(data, "polars", "DataFrame"):
        if objects := [name for name, dtype in data.schema.items() if dtype.is_object()]:
            raise InputError(f'column "{objects[0]}" holds Python objects; cast it to string or binary')
        return pa.RecordBatchReader.from_stream(data).read_all()
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _from_columns((name, data[name]) for name in data.dtype.names)
    if isinstance(data, (list, tuple)) and data and all(isinstance(row, Mapping) for row in data):
        columns = dict.fromkeys(name for row in data for name in row)
        return _from_columns((name, [row.get(name) for row in data]) for name in columns)
    return None


def _named_indexes(frame: Any) -> Iterator[tuple[object, Any]]:
    """An index without a name only numbers the rows, and one that repeats a column adds nothing."""
    for level, name in enumerate(frame.index.names):
        if name is None:
            continue
        values = frame.index.get_level_values(level)
        if name not in frame.columns:
            yield name, values
        elif not values.equals(sys.modules["pandas"].Index(frame[name])):
            raise InputError(f'the pandas index "{name}" and the column of that name differ; rename one of them')


def _from_columns(columns: Iterable[tuple[object, Any]]) -> pa.Table:
    names, arrays = [], []
    for name, values in columns:
        names.append(str(name))
        arrays.append(to_array(names[-1], values))
        if len(arrays[-1]) != len(arrays[0]):
            raise InputError(
                f'column "{name}" has {len(arrays[-1])} rows and column "{names[0]}" has {len(arrays[0])}; '
                "they must have one length"
            )
    return pa.Table.from_arrays(arrays, names)


def to_array(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    """One column. Each row of a matrix becomes a vector."""
    if isinstance(values, (pa.Array, pa.ChunkedArray)):
        return values
    if isinstance(values, (str, bytes, Mapping, set)) or not isinstance(values, Iterable):
        raise InputError(f'column "{name}" must be an array with a value for each row, not a {type(values).__name__}')
    try:
        return _convert(values)
    except _MixedTimes as mixed:
        raise InputError(f'column "{name}" {mixed}') from None
    except _CONVERSION_ERRORS as error:
        raise InputError(
            f'column "{name}" cannot be stored ({error}); cast it to one number type, or to string'
        ) from None


def _convert(values: Any) -> pa.Array | pa.ChunkedArray:
    if _is(values, "pandas", "Series") or _is(values, "pandas", "Index"):
        return _from_objects(values)
    if _is(values, "polars", "Series") and values.dtype.is_object():
        raise TypeError("it holds Python objects")
    if hasattr(values, "__arrow_c_stream__"):
        return pa.chunked_array(values)
    if _is(values, "torch", "Tensor"):
        values, torch = values.detach().cpu(), sys.modules["torch"]
        if values.is_floating_point() and values.element_size() < 4 and values.dtype != torch.float16:
            # NumPy has no bfloat16 or 8-bit floats, and a float holds all of their values.
            return _from_numpy(values.float().numpy(), is_bfloat16=values.dtype == torch.bfloat16)
    if hasattr(values, "__array__") and not hasattr(values, "__arrow_c_array__"):
        return _from_numpy(np.asanyarray(values))
    return _from_objects(list(values) if isinstance(values, Iterator) else values)


def _from_objects(values: Any) -> pa.Array | pa.ChunkedArray:
    """Arrow takes a pandas `Timestamp` for a `datetime`, and drops its nanoseconds unless it is given the type."""
    array = pa.array(values)
    if _has_integers(array.type) and _has_half_floats([values]):
        array = pa.array(_without_half_floats(values))
    _check_times(array.type, [values])
    if "pandas" in sys.modules and (finer := _in_nanoseconds(array.type)) != array.type and _has_nanoseconds(values):
        return pa.array(values, finer)
    return array


def _has_integers(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or any(_has_integers(kind.field(at).type) for at in range(kind.num_fields))


def _has_half_floats(values: Any) -> bool:
    """Beside an integer, Arrow would take one for an integer too, and cut off its fraction."""
    kinds = set(map(type, values))
    if np.float16 in kinds:
        return True
    if not any(issubclass(kind, Collection) and not issubclass(kind, (str, bytes)) for kind in kinds):
        return False
    for value in values:
        dtype = getattr(value, "dtype", np.dtype(object))
        if dtype == np.float16:
            return True
        is_group = dtype == np.dtype(object) and isinstance(value, Collection) and not isinstance(value, (str, bytes))
        if is_group and _has_half_floats(value.values() if isinstance(value, Mapping) else value):
            return True
    return False


def _without_half_floats(value: Any) -> Any:
    if getattr(value, "dtype", None) == np.float16:
        return value.tolist()
    if isinstance(value, Mapping):
        return {name: _without_half_floats(member) for name, member in value.items()}
    is_group = isinstance(value, Collection) and not isinstance(value, (str, bytes))
    return [_without_half_floats(item) for item in value] if is_group else value


def _check_times(kind: pa.DataType, groups: Iterable[Any]) -> None:
    """Arrow forces Python's dates and times into the type of the first. The values come in groups."""
    values = (value for group in groups if getattr(group, "dtype", object) == object for value in group)  # noqa: E721
    if pa.types.is_list(kind):
        _check_times(kind.value_type, (value for value in values if isinstance(value, Collection)))
    elif pa.types.is_struct(kind):
        rows = functools.cache(lambda: [value for value in values if isinstance(value, Mapping)])
        for field in kind:
            _check_times(field.type, [_members(rows, field.name)])
    elif pa.types.is_temporal(kind):
        found = sorted({_kind_of_time(value) for value in values} - {None}, key=str)
        if "times of day with a zone" in found:
            raise _MixedTimes("holds times of day with a zone, which Iceberg lacks; remove the zone, or add the date")
        if len(found) > 1:
            raise _MixedTimes(f"mixes {found[0]} and {found[1]}; convert them to one kind")


def _members(rows: Callable[[], list[Mapping[str, Any]]], name: str) -> Iterator[Any]:
    for row in rows():
        yield row.get(name)


def _kind_of_time(value: object) -> str | None:
    if isinstance(value, (datetime.datetime, datetime.time)):
        if value != value:  # pandas' NaT
            return None
        kind = "timestamps" if isinstance(value, datetime.datetime) else "times of day"
        return f"{kind} {'without' if value.tzinfo is None else 'with'} a zone"
    if isinstance(value, datetime.date):
        return "dates"
    return "numbers" if isinstance(value, (int, np.integer)) else None


def _in_nanoseconds(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_in_nanoseconds(kind.value_type)))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_in_nanoseconds(field.type)) for field in kind])
    return pa.timestamp("ns", kind.tz) if pa.types.is_timestamp(kind) else kind


def _has_nanoseconds(value: Any) -> bool:
    if isinstance(value, datetime.datetime):
        return bool(getattr(value, "nanosecond", 0) > 0)
    if isinstance(value, (str, bytes)) or not isinstance(value, Collection):
        return False
    if hasattr(value, "dtype") and value.dtype != object:
        return False
    return any(map(_has_nanoseconds, value.values() if isinstance(value, Mapping) else value))


def _from_numpy(values: np.ndarray[Any, Any], is_bfloat16: bool = False) -> pa.Array:
    if values.ndim == 0:
        raise TypeError("it is one value, not an array")
    if values.dtype.kind == "c":
        raise TypeError("it holds complex numbers")
    if values.dtype.type.__module__ == "ml_dtypes" and values.dtype.name.startswith(("bfloat", "float")):
        # The narrow floats of JAX and TensorFlow, which Arrow lacks.
        values, is_bfloat16 = values.astype(np.float32), values.dtype.name == "bfloat16"
    if not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    flat = (np.asarray(values) if isinstance(values, np.matrix) else values).reshape(-1)
    if type(flat) is np.ndarray and flat.dtype.kind in "iuf":
        # `pa.array` would import pandas, which takes longer than most writes.
        buffer = pa.py_buffer(np.ascontiguousarray(flat))
        array = pa.Array.from_buffers(pa.from_numpy_dtype(flat.dtype), len(flat), [None, buffer])
    else:
        # Arrow would end NumPy's fixed-width text at its first zero byte.
        array = _from_objects(flat.astype(object) if flat.dtype.kind in "SU" and len(flat) else flat)
    for axis in range(values.ndim - 1, 0, -1):
        rows = int(np.prod(values.shape[:axis]))
        item = pa.field("item", array.type, metadata=BFLOAT16 if is_bfloat16 and values.ndim == 2 else None)
        array = pa.Array.from_buffers(pa.list_(item, values.shape[axis]), rows, [None], children=[array])
    return array


def is_reordered(values: object, inputs: pa.RecordBatch) -> bool:
    """Whether a pandas index, of row numbers or of one of the inputs, shows that the rows were sorted or grouped."""
    if isinstance(values, Mapping):
        return any(is_reordered(column, inputs) for column in values.values())
    if not (_is(values, "pandas", "Series") or _is(values, "pandas", "DataFrame")):
        return False
    levels = values.index  # type: ignore[attr-defined]
    for name in set(levels.names) & set(inputs.schema.names):
        found, given = levels.get_level_values(name), sys.modules["pandas"].Index(inputs[name].to_pandas())
        if not found.equals(given) and found.sort_values().equals(given.sort_values()):
            return True
    index = levels.get_level_values(-1)
    if index.name is not None or index.dtype.kind != "i" or index.is_monotonic_increasing:
        return False
    return bool(np.array_equal(np.sort(index), np.arange(len(index))))


def one_batch(table: pa.Table) -> pa.RecordBatch:
    with_whole_names(table.schema)
    batches = table.to_batches()
    if len(batches) == 1:
        return batches[0]
    return pa.concat_batches(batches) if batches else _empty_batch(table.schema)
