"""Catalogs, and tables and files without one."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _arguments, _data, _display, _family, _native, _unpublished
from ._arguments import Names
from ._data import Data, ReadOptions
from ._errors import InputError
from ._family import Family
from ._results import Report, report
from ._sql import Parameters, SqlResult, with_parameters
from ._table import Table

if TYPE_CHECKING:
    from typing_extensions import Unpack


def connect(
    uri: str | os.PathLike[str] | None = None,
    *,
    name: str | None = None,
    warehouse: str | os.PathLike[str] | None = None,
    properties: Mapping[str, Any] | None = None,
) -> Catalog:
    """Connects to an Iceberg catalog.

    Args:
        uri: A folder, which gets a SQLite catalog, or the URI of a SQL or REST catalog.
        name: A catalog of `.pyiceberg.yaml` or of `PYICEBERG_*` variables. With neither this nor `uri`, it is the
            default catalog of those settings.
        warehouse: Where a SQL catalog puts new tables, or which warehouse of a REST catalog to use.
        properties: Catalog and storage settings, by PyIceberg's names.
    """
    uri = None if uri is None else _arguments.place("uri", uri)
    warehouse = None if warehouse is None else _arguments.place("warehouse", warehouse)
    return Catalog((uri, name, warehouse, _arguments.settings(properties)))


def open(
    location: str | os.PathLike[str],
    *,
    properties: Mapping[str, Any] | None = None,
    folder: str | os.PathLike[str] | None = None,
) -> Table:
    """Opens a table read-only from a metadata file or from its folder, without a catalog.

    The files of a table that was copied or moved are found beside its metadata. `properties` are storage settings.

    The folder may also hold a Delta Lake or a Hudi table. The handle then follows its newest version, and can build
    indexes, statistics and blobs. Their files go into `folder`, or else into a folder inside the table's.
    """
    location, settings = _arguments.location(location), _arguments.settings(properties)
    if folder is not None:
        settings["icestitch.folder"] = _arguments.location(folder)
    table = Table(_native.open(location, settings), functools.partial(open, location, properties=settings))
    if location.endswith((".metadata.json", ".metadata.json.gz")):
        # A later commit may delete the file, and the address then still leads to its version.
        table._reopen = functools.partial(open, _native.describe(table._native)["address"], properties=settings)
    return table


def inspect(location: str | os.PathLike[str], *, properties: Mapping[str, Any] | None = None) -> Report:
    """Describes a Puffin file, a column file or an index. `properties` are storage settings."""
    return report(*_native.inspect(_arguments.location(location), _arguments.settings(properties)))


def _name(name: object) -> str:
    return _arguments.text("a table's name", name, "a string such as 'ml.users'")


@dataclass(frozen=True)
class Reopen:
    """Opens a catalog's table again."""

    catalog: Catalog
    name: str

    def __call__(self) -> Table:
        return self.catalog.table(self.name)

    def for_workers(self, metadata_location: str) -> Callable[[], Table]:
        """Workers leave a SQL catalog alone, which may be a file of the driver's. A REST one may vend credentials."""
        uri, name, _, properties = self.catalog._native.options()
        if uri is None or name is not None or uri.lower().startswith(("http://", "https://")):
            return self
        return functools.partial(_open_planned, metadata_location, properties)


def _open_planned(metadata_location: str, properties: Mapping[str, Any]) -> Table:
    try:
        return open(metadata_location, properties=properties)
    except InputError:
        # The table as it is now can tell a file that has expired from storage that this worker does not reach.
        return open(metadata_location.rpartition("/")[0], properties=properties)


class Catalog:
    """A connection to an Iceberg catalog, from `connect`. Table names are written `namespace.table`."""

    __module__ = "icestitch"

    def __init__(self, options: _native._Options) -> None:
        self._native = _native.Catalog(options)

    def create_table(
        self,
        name: str,
        data: Data,
        key: Names | None = None,
        partition_by: Names | None = None,
        families: Mapping[str, Family] | None = None,
        rows_per_file: int | None = None,
        format_version: int = 2,
        *,
        private: Names | None = None,
        location: str | os.PathLike[str] | None = None,
        properties: Mapping[str, Any] | None = None,
        **options: Unpack[ReadOptions],
    ) -> Table:
        """Creates a table, and its namespace, with the columns and rows of `data`.

        Args:
            data: A PyArrow, pandas, Polars or DuckDB table, a dict of arrays, a list of rows as dicts, an iterator of
                any of these, a `pyarrow.Schema`, or Parquet, CSV or JSON Lines files: a path, a folder, a pattern or a
                list of them.
            key: The columns that identify a row. They let rows be followed when another engine moves them.
            partition_by: Terms such as `"city"`, `"day(ts)"` or `"bucket(16, id)"`.
            families: Columns to store in files of their own, by the family's name.
            rows_per_file: The most rows in one data file, now and in later appends.
            format_version: The Iceberg format, 2 or 3.
            private: Columns that other engines do not see until they are published.
            location: Where the table's files go, if not where the catalog would put them.
            properties: Iceberg table properties.
            options: How to read `data` if it is a file, such as `delimiter=";"` or `date_order="dmy"`.
        """
        layout = {
            "key": _arguments.optional_names("key", key) or [],
            "partition_by": _arguments.optional_names("partition_by", partition_by) or [],
            "private": _arguments.optional_names("private", private) or [],
            "families": [(name, _family.checked(family)) for name, family in (families or {}).items()],
            "rows_per_file": _arguments.optional_whole("rows_per_file", rows_per_file, least=1),
            "format_version": _arguments.whole("format_version", format_version, limit=256),
            "location": "" if location is None else _arguments.location(location),
            "properties": _arguments.settings(properties),
        }
        return self._handle(name, self._native.create_table(_name(name), _data.source(data, options), layout))

    def table(self, name: str) -> Table:
        """Opens a table."""
        return self._handle(name, self._native.table(_name(name)))

    def sql(self, statement: str, params: Parameters | None = None) -> SqlResult:
        """Plans a `SELECT`, or runs an `UPDATE`, `INSERT`, `DELETE` or `MERGE`, on this catalog's tables.

        Args:
            params: A dict with the value of each `$name`, or a list for `$1` and `?`. A value never becomes SQL.
        """
        statement = with_parameters(_arguments.text("the statement", statement), params)
        result = SqlResult(_native.Statement(self._native, statement))
        if result.commit is not None:
            _unpublished.tell(lambda: _native.Statement.target(self._native, statement))
        return result

    def table_exists(self, name: str) -> bool:
        """Whether there is a table of this name."""
        return self._native.table_exists(_name(name))

    def tables(self, namespace: str | None = None) -> list[str]:
        """The names of the tables in one namespace, or in all."""
        return self._native.tables(namespace)

    def register_table(self, name: str, location: str | os.PathLike[str]) -> Table:
        """Adds an existing table, given its metadata file or its folder."""
        return self._handle(name, self._native.register_table(_name(name), _arguments.location(location)))

    def rename_table(self, old: str, new: str) -> None:
        """Gives a table another name. Its files stay where they are."""
        self._native.rename_table(_name(old), _name(new))

    def drop_table(self, name: str) -> None:
        """Removes a table from the catalog. Its files stay."""
        self._native.drop_table(_name(name))

    def _handle(self, name: str, native: _native.Table) -> Table:
        return Table(native, Reopen(self, name))

    def __reduce__(self) -> tuple[Any, ...]:
        return Catalog, (self._native.options(),)

    def __repr__(self) -> str:
        return _display.printable(f"<icestitch.Catalog {self._native}>")
