"""A scan as a PyArrow dataset, into which DuckDB and DataFusion push columns and filters."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.dataset as ds

from . import _native
from ._errors import InputError
from ._outputs import read
from ._pushdown import UNKNOWN, Call, Column, Node, Translation

if TYPE_CHECKING:
    from ._scan import Scan

_Steps = list[tuple[str, str]]

_NAMES = {
    "equal": "=",
    "not_equal": "<>",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "and_kleene": "AND",
    "or_kleene": "OR",
    "invert": "NOT",
    "is_nan": "isnan",
}


class ScanDataset(ds.Dataset):
    """It has no dataset of PyArrow's behind it, so a method that was inherited would crash the interpreter."""

    def __init__(self, scan: Scan, filter: ds.Expression | None = None) -> None:
        self._scan, self._filter = scan, filter

    @property
    def schema(self) -> pa.Schema:
        return self._scan.schema

    @property
    def partition_expression(self) -> ds.Expression:
        return ds.scalar(True)

    def filter(self, expression: ds.Expression) -> ScanDataset:
        return ScanDataset(self._scan, self._and(expression))

    def scanner(self, columns: Any = None, filter: ds.Expression | None = None, **options: Any) -> ds.Scanner:
        """SQL engines come this way and do not check the filter again, so here NaN is greater than every number."""
        return self._scanner(columns, filter, options, orders_nan=True)

    def to_table(self, columns: Any = None, filter: ds.Expression | None = None, **options: Any) -> pa.Table:
        return self._scanner(columns, filter, options).to_table()

    def to_batches(
        self, columns: Any = None, filter: ds.Expression | None = None, **options: Any
    ) -> Iterator[pa.RecordBatch]:
        return self._scanner(columns, filter, options).to_batches()

    def head(self, num_rows: int, columns: Any = None, filter: ds.Expression | None = None, **options: Any) -> pa.Table:
        return self._scanner(columns, filter, options).head(num_rows)

    def take(self, indices: Any, columns: Any = None, filter: ds.Expression | None = None, **options: Any) -> pa.Table:
        return self._scanner(columns, filter, options).take(indices)

    def count_rows(self, filter: ds.Expression | None = None, **options: Any) -> int:
        return sum(batch.num_rows for batch in self.to_batches([], filter, **options))

    def get_fragments(self, filter: ds.Expression | None = None) -> Iterator[_Whole]:
        return iter([_Whole(self)])

    def sort_by(self, sorting: Any, **options: Any) -> ds.Dataset:
        return ds.dataset(self.to_table()).sort_by(sorting, **options)

    def join(self, right_dataset: ds.Dataset, *arguments: Any, **options: Any) -> ds.Dataset:
        return ds.dataset(self.to_table()).join(ds.dataset(right_dataset.to_table()), *arguments, **options)

    def join_asof(self, right_dataset: ds.Dataset, *arguments: Any, **options: Any) -> ds.Dataset:
        return ds.dataset(self.to_table()).join_asof(ds.dataset(right_dataset.to_table()), *arguments, **options)

    def replace_schema(self, schema: pa.Schema) -> ds.Dataset:
        raise InputError("a scan's dataset has the table's schema; choose columns with Table.scan")

    def __reduce__(self) -> tuple[Any, ...]:
        return ScanDataset, (self._scan, self._filter)

    def _and(self, other: ds.Expression | None) -> ds.Expression | None:
        return other if self._filter is None else self._filter if other is None else self._filter & other

    def _scanner(
        self, columns: Any, filter: ds.Expression | None, options: dict[str, Any], orders_nan: bool = False
    ) -> ds.Scanner:
        schema, filter, condition = self.schema, self._and(filter), None
        # A projection may also be expressions, or name members of structs.
        is_plain = isinstance(columns, list) and set(columns) <= set(schema.names)
        needed = list(columns if is_plain else schema.names)
        if filter is not None:
            conditions, rest = [], []
            # PyArrow gets only what is left, since it would take NaN out of rows that SQL lets pass.
            for part, tree, used in _conjuncts(filter):
                pushed = Translation(tree, schema, orders_nan=orders_nan)
                conditions += [pushed.condition] if pushed.condition else []
                if not pushed.is_exact:
                    rest.append(part())
                    needed += [name for name in schema.names if used is None or name in used]
            condition = " AND ".join(conditions) or None
            filter = functools.reduce(operator.and_, rest) if rest else None
        stream = self._scan._native.narrowed(list(dict.fromkeys(needed)) or schema.names[:1], condition, None)
        reader = pa.RecordBatchReader.from_stream(stream)
        if not orders_nan:
            reader = pa.RecordBatchReader.from_batches(reader.schema, read(stream, reader))
        return ds.Scanner.from_batches(reader, columns=columns, filter=filter, **options)


class _Whole:
    """The one fragment, through which DataFusion reads."""

    def __init__(self, dataset: ScanDataset) -> None:
        self._dataset = dataset

    def scanner(self, schema: pa.Schema | None = None, **options: Any) -> ds.Scanner:
        return self._dataset.scanner(**options)


def _conjuncts(expression: ds.Expression) -> Iterator[tuple[Callable[[], ds.Expression], Node, set[str] | None]]:
    """Each operand of the outermost `AND`, with its tree and its columns. Only the pickled form shows all of it."""
    try:
        restore, (stored,) = expression.__reduce__()
    except pa.ArrowException:
        yield lambda: expression, UNKNOWN, None
        return
    values = pa.ipc.open_file(stored).get_batch(0)

    def rebuilt(steps: _Steps) -> ds.Expression:
        file = pa.BufferOutputStream()
        with pa.ipc.new_file(file, values.schema.with_metadata(pa.KeyValueMetadata(steps))) as writer:
            writer.write_batch(values)
        return restore(file.getvalue())

    entries = _native.footer_entries(stored.to_pybytes())
    if not entries:
        yield lambda: expression, UNKNOWN, None
    steps, depth, names_left = _Steps(), 0, 0
    for step, text in entries or []:
        if depth == 0 and step in ("call", "end") and text == "and_kleene":
            continue
        steps.append((step, text))
        depth += (step == "call") - (step == "end")
        names_left = int(text) if step == "nested_field_ref" else max(names_left - 1, 0)
        if depth == names_left == 0:
            yield functools.partial(rebuilt, steps), *_parse(iter(steps), values)
            steps = []


def _parse(steps: Iterator[tuple[str, str]], values: pa.RecordBatch) -> tuple[Node, set[str] | None]:
    """An expression, and the columns that it uses, if they are known."""
    calls, used, options = [Call("", [])], set(), None
    for step, text in steps:
        if step == "call":
            calls.append(Call(text, []))
        elif step == "options":
            options = values.column(int(text))[0]
        elif step == "end":
            call, options = _understood(calls.pop(), options), None
            calls[-1].arguments.append(call)
        elif step == "literal":
            calls[-1].arguments.append(values.column(int(text)))
        elif step in ("field_ref", "nested_field_ref"):
            path = (text,) if step == "field_ref" else tuple(next(steps)[1] for _ in range(int(text)))
            used.add(path[0])
            calls[-1].arguments.append(Column(path))
        else:
            return UNKNOWN, None
    return calls[0].arguments[0], used


def _understood(call: Call, options: pa.StructScalar | None) -> Node:
    present = Call("NOT", [Call("IS NULL", call.arguments)])
    if call.name == "is_valid":
        return present
    if call.name == "is_null" and not (options and options["nan_is_null"].as_py()):
        return Call("IS NULL", call.arguments)
    if call.name == "is_in" and options:
        return Call("AND", [Call("IN", [*call.arguments, options["value_set"].values]), present])
    return Call(_NAMES.get(call.name, ""), call.arguments)
