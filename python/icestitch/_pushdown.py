"""Another library's filter, as the SQL conditions that a scan can apply for it."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import pyarrow as pa

from . import _native
from ._errors import Error


class Column(NamedTuple):
    path: tuple[str, ...]
    """A column, and then members of structs."""


class Call(NamedTuple):
    """A comparison, `AND`, `OR`, `NOT`, `IN`, `IS NULL`, `isnan`, or any other name for what is not understood."""

    name: str
    arguments: list[Node]


Node: TypeAlias = "Column | Call | pa.Array"
"""An array holds one literal, or all those of an `IN`."""

UNKNOWN = Call("", [])

_MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
# Within one of these, a value that converts without loss compares as it did before.
_FAMILIES = (
    lambda kind: pa.types.is_integer(kind) or pa.types.is_decimal(kind),
    pa.types.is_floating,
    lambda kind: kind in (pa.string(), pa.large_string(), pa.string_view()),
    lambda kind: kind in (pa.binary(), pa.large_binary(), pa.binary_view()),
    lambda kind: pa.types.is_timestamp(kind) and kind.tz is None,
    lambda kind: pa.types.is_timestamp(kind) and kind.tz is not None,
    pa.types.is_date,
    pa.types.is_time,
    pa.types.is_boolean,
)


class Translation:
    """`condition` passes every row that the filter passes, and no other if `is_exact`.

    Args:
        orders_nan: Whether NaN is greater than every number, as in SQL, or fails every test but `<>`.
    """

    def __init__(self, node: Node, schema: pa.Schema, *, orders_nan: bool) -> None:
        self._schema, self._orders_nan = schema, orders_nan
        parts = [self._sql(part) for part in _operands("AND", node)]
        self.condition = " AND ".join(part for part in parts if part is not None) or None
        self.is_exact = None not in parts

    def _sql(self, node: Node) -> str | None:
        match node:
            case Call("AND" | "OR" as name, _):
                parts = [self._sql(part) for part in _operands(name, node)]
                return None if None in parts else "(" + f" {name} ".join(map(str, parts)) + ")"
            case Call("NOT", [inner]):
                sql = self._sql(inner)
                return sql and f"(NOT {sql})"
            case Call(name, [pa.Array() as value, Column() as column]) if name in _MIRRORED:
                return self._test(_MIRRORED[name], column, value)
            case Call(name, [Column() as column, pa.Array() as values]) if name in _MIRRORED or name == "IN":
                return self._test(name, column, values)
            case Call("IS NULL", [Column() as column]) if self._type(column) is not None:
                return f"({_quoted(column)} IS NULL)"
            case Call("isnan", [Column() as column]) if self._type(column) in (pa.float32(), pa.float64()):
                return f"isnan({_quoted(column)})"
            case Column() if self._type(node) == pa.bool_():
                return _quoted(node)
            case pa.Array() if node.type == pa.bool_():
                return _literals(node, pa.bool_())
        return None

    def _type(self, column: Column) -> pa.DataType | None:
        kind = pa.struct(self._schema)
        for name in column.path:
            if not pa.types.is_struct(kind) or kind.get_field_index(name) < 0:
                return None
            kind = kind.field(name).type
        return kind

    def _test(self, operator: str, column: Column, values: pa.Array) -> str | None:
        kind, name = self._type(column), _quoted(column)
        if kind is None or values.null_count or len(values) == 0:
            return None
        is_float = pa.types.is_floating(kind)
        if is_float and operator == "IN":
            # PyArrow's own sets tell the two zeros apart.
            return self._among_floats(name, values, kind) if self._orders_nan else None
        literals = _literals(values, kind)
        if literals is None:
            return None
        if is_float and not self._orders_nan and operator in (">", ">="):
            return f"({name} {operator} {literals} AND NOT isnan({name}))"
        return f"({name} {operator} {literals})"

    def _among_floats(self, name: str, values: pa.Array, kind: pa.DataType) -> str | None:
        numbers = values.filter(pa.array([value == value for value in values.to_pylist()]))
        literals = _literals(numbers, kind)
        if literals is None:
            return None
        return f"({name} IN {literals} OR isnan({name}))" if len(numbers) < len(values) else f"({name} IN {literals})"


def _operands(name: str, node: Node) -> list[Node]:
    """Those of a chain of one operator, however long it is."""
    found, rest = [], [node]
    while rest:
        part = rest.pop()
        if isinstance(part, Call) and part.name == name:
            rest += reversed(part.arguments)
        else:
            found.append(part)
    return found


def _quoted(column: Column) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in column.path)


def _literals(values: pa.Array, kind: pa.DataType) -> str | None:
    """The values in parentheses, if `kind` holds each exactly. NaN does not equal itself, and so is left out."""
    is_number_for_float = pa.types.is_integer(values.type) and pa.types.is_floating(kind)
    if not (is_number_for_float or any(family(kind) and family(values.type) for family in _FAMILIES)):
        return None
    try:
        exact = values.cast(kind)
        if not exact.cast(values.type).equals(values):
            return None
        listed = pa.ListArray.from_arrays([0, len(exact)], exact)
        return _native.Statement.bind("IN ?", pa.record_batch({"1": listed})).removeprefix("IN").strip()
    except (pa.ArrowException, Error):
        return None
