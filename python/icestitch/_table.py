"""A handle on a table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from . import _arguments, _data, _keys, _native, _overview
from ._arguments import At, Names
from ._blobs import Blobs
from ._changes import Changes
from ._columns import Columns
from ._data import Data, ReadOptions
from ._errors import InputError
from ._family import Families
from ._history import Versions
from ._keys import Keys
from ._outputs import table_of
from ._results import Commit, Upserted
from ._scan import Scan
from ._statistics import Statistics
from ._upkeep import Upkeep
from ._vectors import Vectors

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Unpack


class Table(Blobs, Columns, Families, Statistics, Upkeep, Vectors, Versions):
    """A table, from `Catalog.table`, `Catalog.create_table` or `icestitch.open`.

    A handle from a catalog always works on the newest version. Each write is one commit, and one that fails or is
    stopped with Ctrl-C commits nothing. Handles can be shared by threads, and they pickle, with their credentials.
    """

    __module__ = "icestitch"

    def __init__(self, native: _native.Table, reopen: Callable[[], Table], pinned: bool = False) -> None:
        self._native = native
        self._reopen = reopen
        self._pinned = pinned

    def append(self, data: Data, **options: Unpack[ReadOptions]) -> Commit:
        """Adds rows. Columns are matched by name, and optional ones that `data` lacks are NULL.

        A key that repeats, in `data` or with the table, is an error.
        `options` say how to read `data` if it is the path of a file.
        """
        return Commit(*_native.append(self._native, _data.source(data, options)))

    def upsert(self, data: Data, on: Names | None = None, **options: Unpack[ReadOptions]) -> Upserted:
        """Replaces the rows that have a key of `data`, and adds its other rows, in one commit that every engine sees.

        Matched rows keep their values of the columns that `data` lacks. `data` may be larger than memory.

        Args:
            on: The columns to match by. The default is the table's key.
            options: How to read `data` if it is the path of a file.
        """
        on = _arguments.optional_names("on", on) or []
        commit, inserted, updated = _native.upsert(self._native, _data.source(data, options), on)
        return Upserted(*commit, inserted, updated)

    def erase(self, where: str) -> Commit:
        """Deletes the rows that pass a SQL condition, and every stored copy of them. All earlier versions expire.

        It writes every data file with a deleted row again. If a tag, a branch or a family that denies access may hold
        a copy, it fails and says which. A second call finishes what a first one began.
        """
        return Commit(*_native.erase(self._native, _arguments.text("where", where, "a SQL condition in a string")))

    def get(self, keys: Keys, columns: Names | None = None, *, on: Names | None = None) -> pa.Table:
        """The rows with these keys, in their order. A key that no row has is left out.

        Args:
            keys: One key, a list or an array of them, tuples for a key of several columns, or a table of keys.
            on: The columns to find rows by. The default is the table's key. An index of the kind `"btree"` helps.
        """
        batch = _keys.to_batch(keys, self.key if on is None else _arguments.names("on", on))
        return table_of(_native.get(self._native, batch, _arguments.optional_names("columns", columns)))

    def changes(self, since: At, until: At | None = None, columns: Names | None = None) -> Changes:
        """The rows that were inserted, updated or deleted after one version, whoever wrote them.

        Args:
            since: A version number, a tag or a time. Version 0 is the empty table.
            until: The version to end at. The default is the newest.
            columns: The columns to give. A change of any other still makes a row an update.
        """
        end = None if until is None else _arguments.version(until)
        names = _arguments.optional_names("columns", columns)
        return Changes(_native.Changes(self._native, _arguments.version(since), end, names))

    def delete(self, where: str) -> Commit:
        """Deletes the rows that pass a SQL condition. No data file is rewritten."""
        return Commit(*_native.delete(self._native, _arguments.text("where", where, "a SQL condition in a string")))

    def scan(self, columns: Names | None = None, where: str | None = None, *, limit: int | None = None) -> Scan:
        """Plans a read of the current version. Nothing is read until the scan is asked for an output.

        Args:
            columns: The columns to read, in this order. The default is all.
            where: A SQL condition, such as `"age between 20 and 30"`.
            limit: The most rows to read.
        """
        columns = _arguments.optional_names("columns", columns)
        return Scan(self, columns, _arguments.condition(where), _arguments.optional_whole("limit", limit))

    def take(self, rows: Sequence[int] | ArrayLike, columns: Names | None = None) -> pa.Table:
        """The rows with these numbers, which count live rows in scan order. They may repeat and come in any order."""
        return self.scan(columns).take(rows)

    def head(self, rows: int = 10, columns: Names | None = None) -> pa.Table:
        """The first rows in scan order."""
        return self.scan(columns, limit=rows).to_arrow()

    def count(self, where: str | None = None) -> int:
        """The number of rows, or of those that pass a SQL condition."""
        return self.scan([], where).count()

    def at(self, version: At) -> Table:
        """A read-only handle on the table as it was at a version number, a tag or a time."""
        return Table(_native.at(self._native, _arguments.version(version)), self._reopen, pinned=True)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scan().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return _overview.as_text(self)

    def _repr_html_(self) -> str:
        return _overview.as_html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        identity = _native.describe(self._native)["identity"]
        return _open_again, (self._reopen, identity, self.version if self._pinned else None)


def _open_again(reopen: Callable[[], Table], identity: str, version: int | None) -> Table:
    table = reopen()
    if _native.describe(table._native)["identity"] != identity:
        raise InputError(f"{table._label()} is no longer the table that was pickled; open it again")
    return table if version is None else table.at(version)
