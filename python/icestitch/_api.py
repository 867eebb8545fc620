"""The public names."""

from ._blobs import BlobBatch, BlobInfo
from ._catalog import Catalog, connect, inspect, open
from ._changes import Changes
from ._columns import DerivedColumn
from ._data import ReadOptions
from ._engine import Ray
from ._errors import (
    AlreadyExistsError,
    CatalogError,
    CommitUnknownError,
    ConflictError,
    CorruptError,
    DataError,
    Error,
    InputError,
    NeedsSyncError,
    NoSuchColumnError,
    NoSuchTableError,
    NoSuchVersionError,
    NotFoundError,
    ReadOnlyError,
    SqlError,
    StorageError,
    TableWarning,
    UnsupportedError,
)
from ._family import Family
from ._history import History, Version
from ._native import __version__
from ._outputs import Rows, to_arrays
from ._results import Calibration, Commit, Expired, IndexBuild, Merged, Repaired, Report, Traffic, Upserted, Verified
from ._scan import Scan
from ._sql import SqlResult
from ._statistics import ColumnStatistics
from ._status import Artifact, Finding, Status
from ._table import Table
from ._vectors import IndexInfo

__all__ = [
    "AlreadyExistsError",
    "Artifact",
    "BlobBatch",
    "BlobInfo",
    "Calibration",
    "Catalog",
    "CatalogError",
    "Changes",
    "ColumnStatistics",
    "Commit",
    "CommitUnknownError",
    "ConflictError",
    "CorruptError",
    "DataError",
    "DerivedColumn",
    "Error",
    "Expired",
    "Family",
    "Finding",
    "History",
    "IndexBuild",
    "IndexInfo",
    "InputError",
    "Merged",
    "NeedsSyncError",
    "NoSuchColumnError",
    "NoSuchTableError",
    "NoSuchVersionError",
    "NotFoundError",
    "Ray",
    "ReadOnlyError",
    "ReadOptions",
    "Repaired",
    "Report",
    "Rows",
    "Scan",
    "SqlError",
    "SqlResult",
    "Status",
    "StorageError",
    "Table",
    "TableWarning",
    "Traffic",
    "UnsupportedError",
    "Upserted",
    "Verified",
    "Version",
    "__version__",
    "connect",
    "inspect",
    "open",
    "to_arrays",
]
