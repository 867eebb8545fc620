"""Adapts the user's function to the native module, which passes a stream of one batch and takes a batch back."""

from __future__ import annotations

import functools
import inspect
import logging
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from . import _arguments, _data, _native
from ._errors import InputError

BatchFunction: TypeAlias = Callable[[pa.RecordBatch], Any]
"""Gets a batch of input columns, and returns one row for each of its rows, in the same order."""


class Function(NamedTuple):
    call: Callable[[_native.Stream], pa.RecordBatch]
    parallel: bool


class Backfill(NamedTuple):
    function: Function
    inputs: list[str] | None
    resume: str | None


class _Instance:
    """Makes a callable class when its first batch comes, so that only a process that computes loads the model."""

    def __init__(self, make: Callable[..., BatchFunction]) -> None:
        self._make, self._lock = make, threading.Lock()
        self._function: BatchFunction | None = None

    def __call__(self, batch: pa.RecordBatch) -> Any:
        with self._lock:
            if self._function is None:
                self._function = self._make()
        return self._function(batch)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Instance, (self._make,)


def _is_callable_class(function: object) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    return isinstance(function, type) and any("__call__" in vars(base) for base in function.__mro__)


def _adapt(function: BatchFunction, parallel: bool, to_table: Callable[[Any], pa.Table]) -> Function:
    if _is_callable_class(function):
        function = _Instance(function)

    def call(inputs: _native.Stream) -> pa.RecordBatch:
        batch = pa.RecordBatchReader.from_stream(inputs).read_next_batch()
        result = function(batch)
        if _data.is_reordered(result, batch):
            raise InputError(
                "the function returned pandas rows whose index is out of order, so values would land on other rows; "
                "use .transform() on groups, put numbered rows back with .sort_index(level=-1), or use "
                ".reset_index(drop=True) if their order is right"
            )
        return _data.one_batch(to_table(result))

    return Function(call, bool(parallel))


def returning_columns(function: BatchFunction, parallel: bool) -> Function:
    def to_table(result: Any) -> pa.Table:
        table = _data.to_table(result)
        if table is None:
            raise InputError(
                f"the function returned a {type(result).__name__}; it must name its columns, as in {{'y': array}}, "
                "or return a RecordBatch or a DataFrame"
            )
        return table

    return _adapt(function, parallel, to_table)


def returning_one(column: str, function: BatchFunction, parallel: bool) -> Function:
    def to_table(result: Any) -> pa.Table:
        # A list of dicts is a column of structs here, and not a list of rows.
        table = None if isinstance(result, (list, tuple)) else _data.to_table(result)
        return pa.Table.from_arrays([_data.to_array(column, result)], [column]) if table is None else table

    if not callable(function):
        raise _arguments.wrong(f'the function of "{column}"', "callable", function)
    return _adapt(function, parallel, to_table)


def resume_under(resume: bool | str, functions: object) -> str | None:
    """The name under which finished files are kept and found again, if they are to be."""
    if isinstance(resume, str):
        return f"named:{resume}"
    if not resume:
        return None
    from ._fingerprint import Untellable, fingerprint

    try:
        return fingerprint(functions)
    except Untellable as reason:
        logging.getLogger("icestitch").info("this backfill cannot be resumed unless resume= names it: %s", reason)
        return None


def code_name(function: BatchFunction) -> str:
    """Changes when the function's own code is edited. Its captured values, such as a model's handle, do not count."""
    from ._fingerprint import fingerprint

    inner: Any = inspect.unwrap(function)
    while isinstance(inner, functools.partial):
        inner = inspect.unwrap(inner.func)
    kind = inner if isinstance(inner, type) else type(inner)
    code = getattr(inner, "__code__", None) or getattr(kind.__call__, "__code__", None)
    return fingerprint(code or getattr(inner, "__name__", type(inner).__name__))[:32]


def by_column(
    functions: Mapping[str, BatchFunction] | None, parallel: bool, resume: bool | str
) -> tuple[list[tuple[str, Function, str]], str | None]:
    """Each column with its function and the name of that code, and what their work is resumed under."""
    if not isinstance(functions, Mapping | None):
        raise _arguments.wrong("functions", "a dict from columns to functions", functions)
    given = dict(sorted((functions or {}).items()))
    request = [(name, returning_one(name, function, parallel), code_name(function)) for name, function in given.items()]
    return request, resume_under(resume, given) if given else None
