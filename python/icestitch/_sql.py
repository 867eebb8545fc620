"""The result of a SQL statement."""

from __future__ import annotations

import datetime
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import pyarrow as pa

from . import _arguments, _native
from ._errors import InputError
from ._outputs import Rows, schema_of
from ._results import Commit

Parameters: TypeAlias = Mapping[str, Any] | Sequence[Any]


def with_parameters(statement: str, params: Parameters | None) -> str:
    if params is None:
        return statement
    if isinstance(params, str | bytes) or not isinstance(params, Mapping | Sequence):
        raise _arguments.wrong("params", "a dict or a list of values", params)
    values = {}
    for name, value in params.items() if isinstance(params, Mapping) else enumerate(params, 1):
        try:
            values[str(name)] = _one_row(value)
        except (pa.ArrowException, OverflowError, TypeError) as error:
            raise InputError(f'the parameter "{name}" is no value that SQL has ({error})') from None
    return _native.Statement.bind(statement, pa.record_batch(values))


def _one_row(value: Any) -> pa.Array:
    is_list = isinstance(value, list | tuple)
    kinds = {_type_of_time(item) for item in (value if is_list else [value])} - {None}
    if not kinds:
        return pa.array(value.reshape(1) if getattr(value, "shape", None) == () else [value])
    # PyArrow would take the first item's type, and cut the others to fit.
    schemas = [pa.schema([("item", kind)]) for kind in kinds]
    kind = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    return pa.array([value], pa.list_(kind) if is_list else kind)


def _type_of_time(value: object) -> pa.DataType | None:
    """The type that holds all of a date or a time, with the nanoseconds of pandas."""
    match value:
        case datetime.datetime(tzinfo=zone):
            return pa.timestamp("ns" if getattr(value, "nanosecond", 0) else "us", None if zone is None else "UTC")
        case datetime.timedelta():
            return pa.duration("ns" if getattr(value, "nanoseconds", 0) else "us")
        case datetime.date():
            return pa.date32()
        case datetime.time(tzinfo=zone) if zone is not None:
            raise TypeError("a time of day has no zone there")
    return None


class SqlResult(Rows):
    """What `Catalog.sql` returns. It has the outputs of a scan.

    A query runs when an output is asked for, on the versions that were current when it was planned. A statement
    that writes has already run. Its result is one row, whose values are also attributes.
    """

    __module__ = "icestitch"

    def __init__(self, native: _native.Statement) -> None:
        self._native = native

    @property
    def schema(self) -> pa.Schema:
        """The columns."""
        return schema_of(self._native.schema())

    @property
    def commit(self) -> Commit | None:
        """What the statement wrote, unless it is a query."""
        commit = self._native.commit()
        return None if commit is None else Commit(*commit)

    @property
    def version(self) -> int:
        """The table's version after a write."""
        return self._written().version

    @property
    def rows(self) -> int:
        """The rows that a write added, deleted or gave values."""
        return self._written().rows

    @property
    def bytes_written(self) -> int:
        """The size of a write's files."""
        return self._written().bytes_written

    def _written(self) -> Commit:
        commit = self.commit
        if commit is None:
            raise AttributeError("a query writes nothing; read its rows with to_arrow() or another output")
        return commit

    def _stream(self) -> _native.Stream:
        return self._native.stream()

    def __repr__(self) -> str:
        return repr(self.commit) if self.commit else f"<icestitch.SqlResult with columns {self.schema.names}>"
