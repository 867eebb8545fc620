"""Writes of columns."""

from __future__ import annotations

import datetime
import json
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import pyarrow as pa

from . import _arguments, _data, _engine, _function, _native, _unpublished
from ._arguments import Names
from ._data import Data, ReadOptions
from ._engine import OnEngine
from ._errors import InputError
from ._function import Backfill, BatchFunction
from ._handle import Handle
from ._results import Commit, Merged, record

if TYPE_CHECKING:
    from typing_extensions import Unpack

_EXPRESSION = "a SQL expression in a string, such as 'x * 2'"


@dataclass(frozen=True)
class DerivedColumn:
    """A column that has a recipe."""

    name: str
    sql: str | None
    """Its expression, or `None` if a function computes it."""
    inputs: list[str]
    stale_files: int
    """The data files that are new, or whose inputs changed, since it was last computed."""
    stale_rows: int
    """The rows of those files. A refresh computes only those among them that are new or have changed."""
    problem: str | None
    """Why the column cannot be read, and the way out."""


def _refuse_inputs(inputs: Names | None) -> None:
    if inputs is not None:
        raise InputError("inputs= is for a function; a SQL expression names its own")


class Columns(Handle):
    def update(
        self,
        values: Mapping[str, str] | BatchFunction,
        where: str | None = None,
        inputs: Names | None = None,
        *,
        publish: bool = False,
        declassify: bool = False,
        parallel: bool = False,
        resume: bool | str = True,
        on_engine: OnEngine | None = None,
    ) -> Commit:
        """Adds or replaces columns, and writes no others.

        Args:
            values: A SQL expression for each column, or a function. The function gets a `pyarrow.RecordBatch` and
                returns a dict of arrays, a `RecordBatch` or a `DataFrame`, with a row for each row of its batch.
                A class is made once in each process, and its instance is the function.
            where: A SQL condition. The rows outside it keep their values.
            inputs: The columns that the function gets. The default is all but those of exclusive families.
            publish: Also publishes the private columns that it writes, in a second commit.
            declassify: Lets values that are computed from an exclusive family be written outside it. Otherwise a new
                column joins the family, and one that exists outside it is refused.
            parallel: Calls the function on several threads at once, instead of on this one.
            resume: After a crash or an error, the same call computes only the unfinished files, unless the function's
                code or captured values changed. `False` starts afresh. A string replaces that test: work done under
                the same string is reused.
            on_engine: Runs the work on a cluster: `"ray"`, an `icestitch.Ray` or a `SparkSession`.
        """
        request: list[tuple[str, str]] | Backfill
        function = None
        if isinstance(values, Mapping):
            _refuse_inputs(inputs)
            wanted = f"{_EXPRESSION} (`merge` takes arrays)"
            request = [
                (_arguments.text("a column's name", name), _arguments.text(f'the value of "{name}"', sql, wanted))
                for name, sql in values.items()
            ]
        elif callable(values):
            function = _function.returning_columns(values, parallel)
            inputs = _arguments.optional_names("inputs", inputs)
            request = Backfill(function, inputs, _function.resume_under(resume, values))
        else:
            raise _arguments.wrong("the update", "a dict such as {'y': 'x * 2'}, or a function", values)
        engine = _engine.bind(self, on_engine, function, resume=resume)
        settle = _unpublished.settler(self._native, publish)
        commit = _native.update(self._native, request, _arguments.condition(where), bool(declassify), engine)
        return Commit(*settle(commit, engine))

    def merge(
        self,
        data: Data,
        on: Names | None = None,
        *,
        asof: str | tuple[str, str] | None = None,
        tolerance: datetime.timedelta | float | str | None = None,
        publish: bool = False,
        **options: Unpack[ReadOptions],
    ) -> Merged:
        """Gives each row the other columns of the row of `data` that has the same key.

        Columns that the table lacks are added, and rows without a match keep their values. `data` may be larger than
        memory. A key that repeats in it is an error, and so is a new value for a key or a partition column.
        A Spark `DataFrame` is matched and written inside Spark.

        Args:
            on: The columns to match by. The default is the table's key.
            asof: A column of times in the table and one in `data`, or their common name. Each row then gets the values
                of the latest row of `data` with its key that is not after its own time. With `on=[]`, only times count.
            tolerance: How much earlier that row may be: a `timedelta`, text such as `"2h"`, or a number.
            publish: Also publishes the private columns that it writes, in a second commit.
            options: How to read `data` if it is the path of a file.
        """
        on, times = _arguments.optional_names("on", on), _times(asof, tolerance)
        engine = None
        settle = _unpublished.settler(self._native, publish)
        if _engine.is_spark(data, "DataFrame") and not options and times is None:
            from . import _spark_merge

            engine = _engine.bind(self, data.sparkSession)
            commit, unmatched = _spark_merge.merge(self, data, on or [])
        else:
            commit, unmatched = _native.merge(self._native, _data.source(data, options), on, times)
        return Merged(*settle(commit, engine), unmatched)

    def derive(
        self,
        column: str,
        recipe: str | BatchFunction,
        inputs: Names | None = None,
        *,
        publish: bool = False,
        parallel: bool = False,
        resume: bool | str = True,
        on_engine: OnEngine | None = None,
    ) -> Commit:
        """Computes a column and keeps its recipe, so that it is never stale.

        Where rows are new or their inputs changed, a SQL recipe is evaluated during each read, and a function's column
        reads NULL with a warning. `refresh` computes just those rows. The other arguments are those of `update`.

        Args:
            recipe: A SQL expression, which may use window functions, or a function that gets a `pyarrow.RecordBatch`
                and returns one array. A matrix is a column of vectors.
        """
        column = _arguments.text("column", column)
        request: str | tuple[Backfill, str]
        function = None
        if callable(recipe):
            function = _function.returning_one(column, recipe, parallel)
            inputs = _arguments.optional_names("inputs", inputs)
            request = Backfill(function, inputs, _function.resume_under(resume, recipe)), _function.code_name(recipe)
        else:
            _refuse_inputs(inputs)
            request = _arguments.text("recipe", recipe, f"a function, or {_EXPRESSION}")
        engine = _engine.bind(self, on_engine, function, resume=resume)
        settle = _unpublished.settler(self._native, publish)
        commit = _native.derive(self._native, column, request, engine)
        return Commit(*settle(commit, engine))

    def refresh(
        self,
        functions: Mapping[str, BatchFunction] | None = None,
        *,
        publish: bool = False,
        parallel: bool = False,
        resume: bool | str = True,
        on_engine: OnEngine | None = None,
    ) -> Commit:
        """Brings derived columns, indexes and statistics up to date. Only what has changed is computed.

        It commits once for each step that has work. The other arguments are those of `update`.

        Args:
            functions: The function of each column that one derives, since code is never stored in the table.
        """
        request, fingerprint = _function.by_column(functions, parallel, resume)
        engine = _engine.bind(self, on_engine, {column: function for column, function, _ in request}, resume=resume)
        settle = _unpublished.settler(self._native, publish)
        commit = _native.refresh(self._native, request, fingerprint, engine)
        return Commit(*settle(commit, engine))

    def derived_columns(self) -> list[DerivedColumn]:
        """The columns that have recipes, each after those that it is computed from."""
        return [record(DerivedColumn, column) for column in json.loads(_native.derived_columns(self._native))]

    def drop_recipe(self, column: str) -> Commit:
        """Makes a derived column an ordinary one, which keeps its values."""
        return Commit(*_native.drop_recipe(self._native, _arguments.text("column", column)))

    def add_columns(self, columns: pa.Schema | Mapping[str, pa.DataType]) -> Commit:
        """Adds columns that are NULL in every row. Only metadata is written."""
        schema = columns if isinstance(columns, pa.Schema) else pa.schema(columns)
        return Commit(*_native.add_columns(self._native, _data.with_whole_names(schema)))

    def rename_column(self, old: str, new: str) -> Commit:
        """Renames a column. Only metadata is written."""
        return Commit(*_native.rename_column(self._native, _arguments.text("old", old), _arguments.text("new", new)))

    def drop_columns(self, columns: Names) -> Commit:
        """Drops columns. `expire` reclaims their column files once no kept version has them."""
        return Commit(*_native.drop_columns(self._native, _arguments.names("columns", columns)))


def _times(asof: Names | None, tolerance: object) -> tuple[str, str, datetime.timedelta | float | str | None] | None:
    if asof is None:
        if tolerance is not None:
            raise InputError("tolerance belongs to a point-in-time merge; name its times with asof=")
        return None
    names = _arguments.names("asof", asof)
    if len(names) not in (1, 2):
        raise _arguments.wrong("asof", "a pair of the table's column of times and the data's", asof)
    if isinstance(tolerance, numbers.Real) and not isinstance(tolerance, bool):
        return names[0], names[-1], float(tolerance)
    is_span = isinstance(tolerance, datetime.timedelta) and tolerance >= datetime.timedelta(0)
    if not (is_span or isinstance(tolerance, str | None)):
        raise _arguments.wrong("tolerance", 'a number, text such as "2h", or a timedelta of zero or more', tolerance)
    return names[0], names[-1], cast("datetime.timedelta | str | None", tolerance)
