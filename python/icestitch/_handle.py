"""What every part of `Table` builds on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from . import _arguments, _native
from ._outputs import schema_of
from ._results import Commit, Traffic


class Handle:
    _native: _native.Table

    @property
    def name(self) -> str | None:
        """The table's name, if it came from a catalog."""
        return _native.name(self._native)

    @property
    def version(self) -> int:
        """The number of the newest version, or of the one that `at` pinned."""
        return _native.version(self._native)

    @property
    def schema(self) -> pa.Schema:
        """The columns as engines get them, in which narrow vectors have Iceberg's types."""
        return schema_of(_native.schema(self._native))

    @property
    def key(self) -> list[str]:
        """The columns that identify a row. It is empty if the table has no key."""
        return _native.key(self._native)

    @property
    def location(self) -> str:
        """The folder of the table's files."""
        return _native.describe(self._native)["location"]

    @property
    def metadata_location(self) -> str:
        """The current metadata file, which other engines can open."""
        return _native.describe(self._native)["metadata_location"]

    @property
    def format(self) -> str:
        """`"Iceberg"`, `"Delta Lake"` or `"Hudi"`."""
        return _native.describe(self._native)["format"]

    @property
    def format_version(self) -> int | None:
        """The Iceberg format: 1, 2 or 3."""
        return _native.describe(self._native)["format_version"]

    @property
    def properties(self) -> dict[str, str]:
        """A copy of the table's properties."""
        return _native.describe(self._native)["properties"]

    def set_properties(self, changes: Mapping[str, Any]) -> Commit:
        """Sets table properties, and removes those whose value is `None`."""
        given = _arguments.settings(changes)
        return Commit(*_native.set_properties(self._native, {name: given.get(name) for name in changes}))

    def traffic(self) -> Traffic:
        """The requests made and bytes moved so far, by every table from the same `connect` or `open`."""
        return Traffic(*_native.traffic(self._native))

    def _label(self) -> str:
        return self.name or self.location
