"""Indexes and search."""

from __future__ import annotations

import json
import numbers
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa

from . import _arguments, _data, _engine, _native
from ._arguments import Names
from ._engine import OnEngine
from ._errors import InputError
from ._handle import Handle
from ._outputs import table_of, to_arrays
from ._results import Calibration, Commit, IndexBuild, Report, record, report

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

Metric: TypeAlias = Literal["l2", "cosine", "dot", "hamming"]

_NO_METRIC = ("btree", "text")
_FLOAT32 = np.dtype(np.float32)


@dataclass(frozen=True)
class IndexInfo:
    """An index, as it stands against the table's rows."""

    column: str
    metric: Metric | None
    """Only a vector index has one."""
    kind: str
    dimension: int
    shards: int
    rows: int
    """The live rows that it holds."""
    dead_rows: int
    """The values that it still holds of rows that were deleted or changed."""
    unindexed_rows: int
    """The live rows that each search or look-up scans until the next refresh."""
    bytes: int
    effort: int | None
    """The effort with which a search for 10 rows starts in a vector index."""


class Vectors(Handle):
    def create_index(
        self,
        column: str,
        metric: Metric = "l2",
        kind: Literal["vamana", "centroid", "btree", "text"] | None = None,
        *,
        compact: bool = False,
        seed: int | None = None,
        memory_limit: int | None = None,
        on_engine: OnEngine | None = None,
    ) -> IndexBuild:
        """Builds an index of a column, in place of any that it has.

        Args:
            kind: `"vamana"` builds graphs, and `"centroid"` lists of codes, which suit any size. The default is a graph
                while one shard holds the vectors. `"btree"` builds a scalar index, which filters and look-ups by key
                then use, and `"text"` one for `search_text`. These two need none of the other arguments.
            compact: Builds a smaller graph that is slower to search.
            seed: The same seed and rows give the same index.
            memory_limit: The most bytes that the build may use. It decides the size of a graph's shards.
            on_engine: Builds the shards on a cluster: `"ray"`, an `icestitch.Ray` or a `SparkSession`.
        """
        options = {
            "metric": _arguments.text("metric", metric),
            "kind": None if kind is None else _arguments.text("kind", kind),
            "compact": bool(compact),
            "seed": _arguments.optional_whole("seed", seed),
            "memory_limit": _arguments.optional_whole("memory_limit", memory_limit, least=1),
        }
        column = _arguments.text("column", column)
        commit, *counts = _native.create_index(self._native, column, options, _engine.bind(self, on_engine))
        return IndexBuild(*commit, *counts)

    def refresh_index(self, column: str, *, on_engine: OnEngine | None = None) -> IndexBuild:
        """Brings one index up to date. `refresh` does so for all."""
        column = _arguments.text("column", column)
        commit, *counts = _native.refresh_index(self._native, column, _engine.bind(self, on_engine))
        return IndexBuild(*commit, *counts)

    def drop_index(self, column: str) -> Commit:
        """Removes a column's index."""
        return Commit(*_native.drop_index(self._native, _arguments.text("column", column)))

    def warm_index(self, column: str) -> None:
        """Loads an index for this handle now, so that its first searches are as quick as later ones."""
        _native.warm_index(self._native, _arguments.text("column", column))

    def indexes(self) -> list[IndexInfo]:
        """The vector indexes, and then those of other kinds."""
        found = json.loads(_native.indexes(self._native))
        return [record(IndexInfo, index | ({"metric": None} if index["kind"] in _NO_METRIC else {})) for index in found]

    def search(
        self,
        column: str,
        queries: ArrayLike,
        k: int = 10,
        where: str | None = None,
        columns: Names | None = None,
        effort: int | None = None,
        exact: bool = False,
        metric: Metric | None = None,
        *,
        max_distance: float | None = None,
        on_engine: OnEngine | None = None,
    ) -> pa.Table:
        """Finds the `k` nearest rows of each query. Rows that no index covers are scanned, so none is missed.

        Args:
            queries: One vector, or a matrix with one in each row. A contiguous `float32` array is not copied.
            where: A SQL condition that the rows must pass.
            columns: The columns to return. The default is all.
            effort: About how many candidates the probe keeps. More finds more of the true neighbours.
            exact: Scans every row instead of using the index.
            metric: The default is the index's, or `"l2"`. For `"hamming"`, a query is bytes or an array of them.
            max_distance: Leaves out the rows that are farther, so that a query may get fewer than `k`.
            on_engine: Probes the shards on a cluster: `"ray"`, an `icestitch.Ray` or a `SparkSession`.

        Returns:
            `_query`, `_distance` and the columns, ordered by query and then nearest first. `_distance` is the
            Euclidean distance, 1 - cosine, the negated dot product, or the number of bits that differ.
        """
        request = _request(column, queries, k, where, columns, effort, exact, metric, max_distance)
        engine = None if on_engine is None else _engine.bind(self, on_engine, queries=request[1])
        return table_of(_native.search(self._native, request, engine))

    def near_duplicates(
        self,
        column: str,
        max_distance: float,
        where: str | None = None,
        columns: Names | None = None,
        exact: bool = False,
        metric: Metric | None = None,
    ) -> pa.Table:
        """Finds each pair of rows whose vectors are at most `max_distance` apart. The arguments are those of `search`.

        Returns:
            `_distance`, and each of `columns` as `left_NAME` and as `right_NAME`. The default is the table's key.
        """
        request = (
            _arguments.text("column", column),
            _number("max_distance", max_distance),
            _arguments.condition(where),
            _arguments.optional_names("columns", columns),
            bool(exact),
            None if metric is None else _arguments.text("metric", metric),
        )
        return table_of(_native.near_duplicates(self._native, request))

    def calibrate(self, column: str, queries: ArrayLike, recall: float = 0.95, k: int = 10) -> Calibration:
        """Sets the default effort to the least at which `queries` find the share `recall` of their nearest rows."""
        commit, reached = _native.calibrate(self._native, _request(column, queries, k), _number("recall", recall))
        return Calibration(*commit, reached)

    def search_text(
        self,
        column: str,
        text: str,
        k: int = 10,
        where: str | None = None,
        columns: Names | None = None,
        vector: tuple[str, ArrayLike] | None = None,
        *,
        match: Literal["any", "all", "phrase", "syntax"] = "any",
    ) -> pa.Table:
        """Finds the `k` rows that best match some words, by BM25. Rows that no index covers are scanned.

        Args:
            where: A SQL condition that the rows must pass.
            columns: The columns to return. The default is all.
            vector: A column of vectors and a query for it. The two rankings are then fused.
            match: Whether a row needs any of the words, all, or all as a phrase. Only with `"syntax"` do quotes, `+`
                and `-` in the text mean a phrase, a word that a row needs and one that it must lack.

        Returns:
            `_score` and the columns, best first.
        """
        nearby = None
        if vector is not None:
            if not (isinstance(vector, tuple | list) and len(vector) == 2 and isinstance(vector[0], str)):
                raise _arguments.wrong("vector", "a pair of a column and a query", vector)
            nearby = vector[0], _to_floats(vector[1])
            if nearby[1].shape[:-1] not in ((), (1,)) or nearby[1].ndim == 0:
                raise InputError(f"a hybrid search takes one vector, not an array of shape {nearby[1].shape}")
        request = (
            _arguments.text("column", column),
            _arguments.text("text", text),
            _arguments.text("match", match),
            _arguments.whole("k", k, least=1),
            _arguments.condition(where),
            _arguments.optional_names("columns", columns),
            nearby,
        )
        return table_of(_native.search_text(self._native, request))

    def explain_search(
        self,
        column: str,
        queries: ArrayLike,
        k: int = 10,
        where: str | None = None,
        columns: Names | None = None,
        effort: int | None = None,
        exact: bool = False,
        metric: Metric | None = None,
    ) -> Report:
        """Runs a search, and says how it went about it and what it read: `steps`, `files`, `requests`, `bytes`."""
        request = _request(column, queries, k, where, columns, effort, exact, metric)
        return report(*_native.explain_search(self._native, request))


def _request(
    column: str,
    queries: Any,
    k: int,
    where: str | None = None,
    columns: Names | None = None,
    effort: int | None = None,
    exact: bool = False,
    metric: str | None = None,
    max_distance: float | None = None,
) -> _native._Search:
    # A search can take as little as ten microseconds, so the usual arguments get the cheapest checks.
    if not (type(queries) is np.ndarray and queries.dtype is _FLOAT32 and queries.flags.carray):
        queries = _to_floats(queries)
    if queries.ndim not in (1, 2):
        raise InputError(f"queries must be one vector or a matrix of them, not an array of shape {queries.shape}")
    return (
        column if type(column) is str else _arguments.text("column", column),
        queries,
        queries.shape[-1],
        _arguments.whole("k", k, least=1),
        None if where is None else _arguments.condition(where),
        None if columns is None else _arguments.names("columns", columns),
        None if effort is None else _arguments.whole("effort", effort, least=1),
        bool(exact),
        None if metric is None else _arguments.text("metric", metric),
        None if max_distance is None else _number("max_distance", max_distance),
    )


def _number(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise _arguments.wrong(name, "a number", value)
    return float(value)


def _to_floats(queries: Any) -> NDArray[np.float32]:
    if isinstance(queries, pa.ListScalar):
        queries = queries.values
    if isinstance(queries, (pa.BinaryScalar, bytes, bytearray)):
        queries = list(queries.as_py() if isinstance(queries, pa.Scalar) else queries)
    if not isinstance(queries, (np.ndarray, list, tuple)):
        queries = to_arrays(pa.table({"queries": _data.to_array("queries", queries)}))["queries"]
    if isinstance(queries, np.ndarray) and hasattr(queries, "mask") and np.any(queries.mask):
        raise InputError("queries has masked elements; fill them in")
    if isinstance(queries, np.ndarray) and queries.dtype == object:
        queries = queries.tolist()
    if isinstance(queries, (list, tuple)) and queries and hasattr(queries[0], "__len__"):
        # NumPy would read bytes as the text of a number.
        queries = [list(query) if isinstance(query, (bytes, bytearray)) else query for query in queries]
        for number, query in enumerate(queries):
            if not hasattr(query, "__len__") or len(query) != len(queries[0]):
                found = f"has {len(query)} elements" if hasattr(query, "__len__") else "is not a vector"
                raise InputError(f"query {number} {found}, and query 0 has {len(queries[0])} elements")
    try:
        return np.require(queries, np.float32, ["C", "A", "E"])
    except (TypeError, ValueError) as error:
        raise InputError(f"queries must be vectors of numbers ({error})") from None
