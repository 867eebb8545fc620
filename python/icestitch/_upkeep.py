"""Publishing and maintenance."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Literal

from . import _arguments, _engine, _function, _native
from ._arguments import Age, Names
from ._engine import OnEngine
from ._function import BatchFunction
from ._handle import Handle
from ._results import Commit, Expired, Repaired, Verified, record
from ._status import Status, status_of


class Upkeep(Handle):
    def status(self) -> Status:
        """Says what is private, stale or unindexed, and what to run about it."""
        return status_of(_native.status(self._native))

    def maintain(self, functions: Mapping[str, BatchFunction] | None = None, *, older_than: Age = "7d") -> Status:
        """Runs the `sync`, `optimize`, `refresh` and `expire` that `status` advises, and returns the status after that.

        It leaves to you what shows or loses values: `publish`, `unpublish`, `repair` and settling a doubt.

        Args:
            functions: As for `refresh`.
            older_than: As for `expire`.
        """
        request, fingerprint = _function.by_column(functions, parallel=False, resume=True)
        return status_of(_native.maintain(self._native, request, fingerprint, _arguments.age("older_than", older_than)))

    def publish(self, columns: Names | None = None, *, on_engine: OnEngine | None = None) -> Commit:
        """Shows these private columns, or all, to every engine. Their later changes are written through.

        It writes new base files, mostly by copying bytes. Those files then come last in a scan, which can change row
        numbers. Columns of exclusive families are published only if they are named. `on_engine` is as for `update`.
        """
        columns = _arguments.optional_names("columns", columns)
        return Commit(*_native.publish(self._native, columns, _engine.bind(self, on_engine)))

    def unpublish(self, columns: Names) -> Commit:
        """Makes columns private, so that changing them writes only them. To other engines it is a `DROP COLUMN`."""
        return Commit(*_native.unpublish(self._native, _arguments.names("columns", columns)))

    def unpublished_columns(self) -> list[str]:
        """The private columns that `publish` would show. That leaves out those of exclusive families."""
        return _native.unpublished_columns(self._native)

    def sync(self, match: Literal["key", "content", "none"] | None = None) -> Commit:
        """Moves updated values to the files into which another engine has rewritten their rows.

        Args:
            match: Settles the rows that are in doubt. With `"key"`, a row with the same key is the same row. With
                `"content"`, only an identical one is. With `"none"`, they are new rows and the old values are dropped.
        """
        return Commit(*_native.sync(self._native, None if match is None else _arguments.text("match", match)))

    def optimize(self, sort_by: Names | None = None, *, on_engine: OnEngine | None = None) -> Commit:
        """Packs small data files into large ones, and leaves out deleted rows. It keeps every value and every index.

        Args:
            sort_by: Writes all rows of each partition in this order, such as `["day", "score desc"]`.
            on_engine: Runs the work on a cluster: `"ray"`, an `icestitch.Ray` or a `SparkSession`.
        """
        terms = _arguments.optional_names("sort_by", sort_by) or []
        return Commit(*_native.optimize(self._native, terms, _engine.bind(self, on_engine)))

    def compact(self) -> Commit:
        """Merges the column files of each base file, so that reads open fewer. Other engines see no change."""
        return Commit(*_native.compact(self._native))

    def create_offset_indexes(self) -> Commit:
        """Indexes the wide files that other engines wrote, so that a read of a few columns skips their footers.

        `refresh` adds indexes for new files.
        """
        return Commit(*_native.create_offset_indexes(self._native))

    def detach(self) -> Commit:
        """Publishes every column and removes the side branch, which leaves a plain Iceberg table.

        Recipes, indexes and blobs are lost, and so are the versions that had unpublished values.
        """
        return Commit(*_native.detach(self._native))

    def expire(
        self,
        older_than: Age = "7d",
        *,
        grace: Age = "3d",
        dry_run: bool = False,
    ) -> Expired:
        """Removes old versions and the files that nothing needs. The current version and tagged ones stay.

        Args:
            older_than: Versions up to this age, or since this time, are kept. A time without a zone is in UTC.
            grace: Files that no version ever had are kept up to this age, since a running write may yet commit them.
            dry_run: Reports what would be removed, and changes nothing.
        """
        ages = _arguments.age("older_than", older_than), _arguments.age("grace", grace)
        return record(Expired, json.loads(_native.expire(self._native, *ages, bool(dry_run))))

    def verify(self) -> Verified:
        """Reads every file that this version needs, and decodes every value. Damage raises `CorruptError`."""
        return record(Verified, json.loads(_native.verify(self._native)))

    def repair(self, *, dry_run: bool = False) -> Repaired:
        """Saves what is left after files of icestitch were lost or damaged, and says what was lost.

        It commits a version without those files. Rows whose updated values are gone show their published ones again.
        No file is deleted, so if the missing ones turn up, `restore` can go back.

        Args:
            dry_run: Reports what would be lost, and changes nothing.
        """
        return record(Repaired, json.loads(_native.repair(self._native, bool(dry_run))))
