"""Checks that hold for a table of any format."""

import numpy as np
import pyarrow as pa

DIMENSION = 8


def vectors_of(ids) -> np.ndarray:
    return np.array([np.random.default_rng(int(key)).normal(size=DIMENSION) for key in ids], np.float32)


def assert_same_rows(ours: pa.Table, theirs: pa.Table) -> None:
    assert ours.schema.names == theirs.schema.names
    first, second = (sorted(rows.to_pylist(), key=lambda row: row["id"]) for rows in (ours, theirs))
    assert first == second


def assert_searches_right(table, theirs: pa.Table, column: str = "emb") -> None:
    """`theirs` is what the table's own engine reads."""
    ids, stored = theirs["id"].to_numpy(), np.array(theirs[column].to_pylist(), np.float32)
    for query in vectors_of([3, 14, 1005]):
        order = np.argsort(np.linalg.norm(stored - query, axis=1), kind="stable")
        for where, nearest in [(None, ids[order]), ("id % 2 = 0", ids[order][ids[order] % 2 == 0])]:
            hits = table.search(column, query, k=5, where=where, columns="id", effort=2000)
            assert hits["id"].to_pylist() == nearest[:5].tolist()
