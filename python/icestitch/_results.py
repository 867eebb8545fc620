"""What writes return."""

from __future__ import annotations

import dataclasses
import json
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from . import _display

Record = TypeVar("Record")


def record(kind: type[Record], given: Mapping[str, Any]) -> Record:
    """Builds a dataclass from the fields that it has in the native module's JSON."""
    return kind(**{part.name: given[part.name] for part in dataclasses.fields(kind)})  # type: ignore[arg-type]


@dataclass(frozen=True)
class Commit:
    """What a write did."""

    version: int
    """The table's version afterwards. A write that had nothing to do leaves it as it was."""
    rows: int
    """The rows that were added, deleted or given values."""
    bytes_written: int
    """The size of all the files that it wrote, except the table's metadata file."""


@dataclass(frozen=True)
class Merged(Commit):
    """What `Table.merge` did."""

    unmatched: int
    """The rows of the input whose key is NULL or is not in the table. They were left out."""


@dataclass(frozen=True)
class Upserted(Commit):
    """What `Table.upsert` did."""

    inserted: int
    """The rows of the data that matched none, and were added."""
    updated: int
    """The rows of the table that were matched, and got the data's values."""


@dataclass(frozen=True)
class IndexBuild(Commit):
    """What building an index did."""

    indexed: int
    """The vectors or values that were indexed."""
    left_out: int
    """The rows with no usable vector: NULL, with NaN, or zero under `cosine`. No search returns them."""


@dataclass(frozen=True)
class Calibration(Commit):
    """What `Table.calibrate` did."""

    recall: float
    """The share of their true neighbours that the queries now find."""


@dataclass(frozen=True)
class Expired:
    """What `Table.expire` removed, or would remove."""

    snapshots: int
    schemas: int
    files: list[str] = field(repr=False)
    bytes: int
    dry_run: bool


@dataclass(frozen=True)
class Verified:
    """What `Table.verify` read and found sound."""

    version: int
    files: int
    bytes: int
    repeated_keys: int
    """The live rows whose key an earlier row has too, which a warning also reports."""


@dataclass(frozen=True)
class Repaired:
    """What `Table.repair` found and did. `columns` may have lost values, and `lost` has a sentence for each loss."""

    version: int
    damaged_files: list[str]
    columns: list[str]
    lost: list[str]
    dry_run: bool


class Report(dict[str, Any]):
    """A dict of findings, which shows as text for people."""

    _text = ""

    def __repr__(self) -> str:
        return _display.printable_lines(self._text)


def report(text: str, content: str) -> Report:
    made = Report(json.loads(content))
    made._text = text
    return made


@dataclass(frozen=True)
class Traffic:
    """Counts of storage calls. Subtract an earlier one to see what some work cost."""

    requests: int
    bytes_read: int
    """A memory-mapped file counts in full."""
    bytes_written: int
    files_opened: int
    bytes_from_cache: int

    def __sub__(self, earlier: Traffic) -> Traffic:
        return Traffic(*map(operator.sub, dataclasses.astuple(self), dataclasses.astuple(earlier)))
