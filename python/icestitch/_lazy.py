"""A scan as a Polars `LazyFrame`, into which Polars pushes columns, filters and limits."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from ._outputs import read
from ._pushdown import UNKNOWN, Call, Column, Node, Translation

if TYPE_CHECKING:
    from ._scan import Scan

_OPERATORS = {"Eq": "=", "NotEq": "<>", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_OPERATORS |= {"And": "AND", "LogicalAnd": "AND", "Or": "OR", "LogicalOr": "OR"}
_CLOSED = {"Both": (">=", "<="), "Left": (">=", "<"), "Right": (">", "<="), "None": (">", "<")}
_DEEPEST = 100


def lazy_frame(scan: Scan) -> pl.LazyFrame:
    schema = scan.schema

    def frames(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _size: int | None
    ) -> Iterator[pl.DataFrame]:
        wanted, condition = schema.names if columns is None else columns, None
        if predicate is not None:
            condition = Translation(_parse(predicate, _DEEPEST), schema, orders_nan=True).condition
        needed = list(dict.fromkeys([*wanted, *([] if predicate is None else predicate.meta.root_names())]))
        for batch in read(scan._native.narrowed(needed or schema.names[:1], condition, limit).with_views()):
            frame = _frame(batch)
            yield (frame if predicate is None else frame.filter(predicate)).select(wanted or needed or frame.columns)

    return register_io_source(frames, schema=_frame(schema.empty_table()).schema)


def _frame(rows: pa.RecordBatch | pa.Table) -> pl.DataFrame:
    return cast("pl.DataFrame", pl.from_arrow(rows, rechunk=False))


def _parse(expression: pl.Expr, depth: int) -> Node:
    """Polars promises no form of its expressions, so whatever looks otherwise is left for it to apply."""
    try:
        top = json.loads(expression.meta.serialize(format="json")) if depth else None
    except pl.exceptions.PolarsError:
        return UNKNOWN
    match top:
        case {"Column": str(name)}:
            return Column((name,))
        case {"Literal": _}:
            value = pl.select(expression).to_series().to_arrow()
            return value if len(value) == 1 else UNKNOWN
        case {"BinaryExpr": call} | {"Function": {"function": call}}:
            inputs = [_parse(part, depth - 1) for part in reversed(expression.meta.pop())]
        case _:
            return UNKNOWN
    match call, inputs:
        case {"op": str(operator)}, _:
            return Call(_OPERATORS.get(operator, ""), inputs)
        case {"Boolean": "Not"}, _:
            return Call("NOT", inputs)
        case {"Boolean": "IsNull"}, _:
            return Call("IS NULL", inputs)
        case {"Boolean": "IsNotNull"}, _:
            return Call("NOT", [Call("IS NULL", inputs)])
        case {"Boolean": "IsNan"}, _:
            return Call("isnan", inputs)
        case {"Boolean": {"IsBetween": {"closed": str(closed)}}}, [value, *ends] if closed in _CLOSED:
            return Call("AND", [Call(name, [value, end]) for name, end in zip(_CLOSED[closed], ends, strict=True)])
        case {"Boolean": {"IsIn": {"nulls_equal": False}}}, [value, pa.LargeListArray() as listed]:
            return Call("IN", [value, listed.flatten()])
    return UNKNOWN
