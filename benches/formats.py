"""Builds and searches one index in an Iceberg, a Delta and a Hudi table with the same embeddings.

    PYTHONPATH=scripts python -m benches.formats

Spark writes each table with that format's own connector. It needs the packages of tests/requirements-interop.txt.
"""

import logging
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import icestitch
from benches import datasets
from benches.race import Side, race
from testbed import engines

PROPERTIES = {"iceberg": "", "delta": "", "hudi": "TBLPROPERTIES (primaryKey = 'id')"}


def write(table_format: str, folder: Path, source: Path) -> None:
    with engines.start(table_format, folder) as spark:
        spark.run(
            f"CREATE TEMPORARY VIEW source USING parquet OPTIONS (path '{source}')",
            f"CREATE TABLE ml.t (id BIGINT, emb ARRAY<FLOAT>) USING {table_format} {PROPERTIES[table_format]}",
            "INSERT INTO ml.t SELECT * FROM source",
        )


def main() -> None:
    logging.getLogger("icestitch").setLevel(logging.WARNING)
    vectors = datasets.load("minilm")
    stored, queries = vectors["train"], np.array(vectors["test"][:1000])
    nearest = np.argpartition(-(queries @ stored.T), 10)[:, :10]
    with tempfile.TemporaryDirectory() as name:
        folder, embeddings = Path(name), pa.FixedSizeListArray.from_arrays(stored.ravel(), stored.shape[1])
        pq.write_table(pa.table({"id": np.arange(len(stored)), "emb": embeddings}), folder / "source.parquet")
        for table_format in PROPERTIES:
            write(table_format, folder / table_format, folder / "source.parquet")
        iceberg = icestitch.connect(folder / "iceberg/warehouse").table("ml.t")
        others = {kind: icestitch.open(folder / kind / "warehouse/ml.db/t") for kind in ("delta", "hudi")}

        def build(table: icestitch.Table) -> Side:
            return lambda: table.create_index("emb")

        def together(table: icestitch.Table) -> Side:
            return lambda: table.search("emb", queries, columns="id")["id"].to_numpy().reshape(-1, 10)

        def singly(table: icestitch.Table) -> Side:
            return lambda: [table.search("emb", query, columns="id")["id"].to_numpy() for query in queries]

        def check_recall(found: np.ndarray) -> None:
            recall = np.mean([np.isin(true, ours).mean() for true, ours in zip(nearest, found, strict=True)])
            if recall < 0.9:
                raise AssertionError(f"the recall is {recall}")

        race("Build", build(iceberg), {kind: build(table) for kind, table in others.items()}, lambda _: 0, rounds=3)
        for work, side in [("1,000 queries in one call", together), ("1,000 queries, one at a time", singly)]:
            race(work, side(iceberg), {kind: side(table) for kind, table in others.items()}, check_recall, rounds=7)


if __name__ == "__main__":
    main()
