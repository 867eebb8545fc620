"""Measures a vector index in a table that changes, beside Lance: refresh, filters and churn.

    python -m benches.index_upkeep FOLDER refresh filters churn

`refresh` builds the tables that the later steps use, so it comes first. The data is
`sift` from datasets.py, with held-out queries. Every search returns the column `id`, and is scored against NumPy.
Lance gets its RaBitQ lists, B-trees on the filtered columns, and the fewest probes that reach the recall.
"""

from __future__ import annotations

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import lance
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import icestitch

from . import datasets

Array = NDArray[Any]
K, RECALL = 10, 0.95
PROBES = (2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024)
SHARES = (0.5, 0.1, 0.01, 0.001)


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def lists(vectors: Array) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])


def squared_distances(vectors: Array, queries: Array) -> Array:
    """Exact for descriptors, whose sums of products are whole numbers below 2^24."""
    return np.einsum("ij,ij->i", vectors, vectors) - 2 * queries @ vectors.T


def recall(found: Iterable[Array], distances: Array, k: int = K) -> float:
    """The share of the k rows that are as near as the true k-th. A row that may not be returned is infinitely far."""
    limits = np.partition(distances, k - 1, axis=1)[:, k - 1]
    return float(
        np.mean([(row[ids] <= limit).sum() / k for ids, row, limit in zip(found, distances, limits, strict=True)])
    )


def ask_ours(table: icestitch.Table, query: Array, where: str | None = None, **options: Any) -> Array:
    return table.search("emb", query, where=where, columns=["id"], **options)["id"].to_numpy()


def ask_lance(dataset: Any, query: Array, where: str | None = None, probes: int | None = None) -> Array:
    """With no probes, it scans the rows that pass."""
    nearest = {"column": "emb", "q": query, "k": K} | ({"nprobes": probes} if probes else {"use_index": False})
    return dataset.to_table(["id", "_distance"], nearest=nearest, filter=where, prefilter=True)["id"].to_numpy()


def index_lance(dataset: Any) -> None:
    dataset.create_index("emb", "IVF_RQ", num_bits=8, num_partitions=int(dataset.count_rows() ** 0.5), replace=True)


def fewest_probes(dataset: Any, queries: Array, distances: Array, where: str | None = None) -> int | None:
    reaches = (n for n in PROBES if recall([ask_lance(dataset, q, where, n) for q in queries], distances) >= RECALL)
    return next(reaches, None)


class Bench:
    def __init__(self, folder: Path, rows: int) -> None:
        self.folder, self.rows, self.sift = folder, rows, datasets.load("sift")
        self.vectors = self.sift["train"][:rows].astype(np.float32)
        self.queries = self.sift["test"][:50].astype(np.float32)
        self.catalog, self.lance_path = icestitch.connect(folder / "ours"), str(folder / "lance")

    @cached_property
    def distances(self) -> Array:
        return squared_distances(self.vectors, self.queries)

    @cached_property
    def ranks(self) -> dict[str, Array]:
        """`chance` has nothing to do with the vectors. `region` is the rank by distance from one of them."""
        region = squared_distances(self.vectors, self.vectors[:1])[0].argsort().argsort()
        return {"chance": np.random.default_rng(0).permutation(self.rows), "region": region}

    def refresh(self) -> None:
        data = pa.table({"id": np.arange(self.rows), **self.ranks, "emb": lists(self.vectors)})
        first = self.rows - self.rows // 100
        table, dataset = (
            self.catalog.create_table("bench.t", data[:first]),
            lance.write_dataset(data[:first], self.lance_path),
        )
        builds = timed(lambda: table.create_index("emb"))[1], timed(lambda: index_lance(dataset))[1]
        table.append(data[first:])
        dataset = lance.write_dataset(data[first:], self.lance_path, mode="append")
        refreshes = timed(lambda: table.refresh_index("emb"))[1], timed(dataset.optimize.optimize_indices)[1]
        for name, build, refresh in zip(("icestitch", "Lance"), builds, refreshes, strict=True):
            print(f"{name}: build {build:.1f} s, refresh after 1% more rows {refresh:.2f} s ({refresh / build:.1%})")
        print(table.indexes())
        for column in self.ranks:
            dataset.create_scalar_index(column, "BTREE")

    def filters(self) -> None:
        table, dataset = self.catalog.table("bench.t"), lance.dataset(self.lance_path)
        queries = self.queries[:20]

        def measure(ask: Callable[[Array, str], Array], wheres: list[str]) -> tuple[list[Array], float]:
            runs = [timed(partial(ask, query, where)) for query, where in zip(queries, wheres, strict=True)]
            return [ids for ids, _ in runs], 1e3 * statistics.mean(seconds for _, seconds in runs)

        print("filter | share | recall | ms, new filter | ms, same filter | Lance: probes | recall | ms | ratios")
        for column, ranks in self.ranks.items():
            for share in SHARES:
                distances = np.where(ranks < share * self.rows, self.distances[: len(queries)], np.inf)
                same = [f"{column} < {int(share * self.rows)}"] * len(queries)
                # The same rows pass, but no two filters have the same text, so no result is remembered. The
                # handle does keep the filtered column, as Lance keeps its B-tree.
                new = [where + " " * number for number, where in enumerate(same, 1)]
                measure(partial(ask_ours, table), same)
                repeated = measure(partial(ask_ours, table), same)[1]
                found, fresh = measure(partial(ask_ours, table), new)
                assert all(len(ids) == K for ids in found)
                # A scan of more than a few thousand scattered rows is never Lance's fastest way.
                ways = {fewest_probes(dataset, queries, distances, same[0])} | ({None} if share <= 0.001 else set())
                runs = {probes: measure(partial(ask_lance, dataset, probes=probes), same) for probes in ways}
                probes, (theirs, ms) = min(runs.items(), key=lambda run: run[1][1])
                print(
                    f"{column} | {share:.1%} | {recall(found, distances):.3f} | {fresh:.2f} | {repeated:.3f} | "
                    f"{probes} | {recall(theirs, distances):.3f} | {ms:.1f} | {ms / fresh:.1f}x, {ms / repeated:.0f}x"
                )

    def churn(self) -> None:
        """Each of 50 rounds appends, deletes and updates 1% of the rows, and refreshes."""
        rng, count = np.random.default_rng(0), self.rows // 50
        step, queries = count // 100, self.sift["test"][:500].astype(np.float32)
        vectors, spare = self.vectors[: count + 50 * step].copy(), self.vectors[-50 * step :]
        live = np.arange(len(vectors)) < count

        def rows(ids: Array) -> pa.Table:
            return pa.table({"id": ids, "emb": lists(vectors[ids])})

        def distances() -> Array:
            return np.where(live, squared_distances(vectors, queries), np.inf)

        with tempfile.TemporaryDirectory() as folder:
            table = icestitch.connect(folder).create_table("bench.t", rows(np.arange(count)), key="id")
            dataset = lance.write_dataset(rows(np.arange(count)), f"{folder}/lance")
            table.create_index("emb")
            index_lance(dataset)
            probes = fewest_probes(dataset, queries[:100], distances()[:100])
            for number in range(50):
                deleted, updated = np.split(rng.choice(np.flatnonzero(live), 2 * step, replace=False), 2)
                added = count + number * step + np.arange(step)
                live[added], live[deleted], vectors[updated] = True, False, spare[number * step :][:step]
                where = f"id in ({','.join(map(str, deleted))})"
                table.append(rows(added))
                table.delete(where)
                table.merge(rows(updated), on="id")
                table.refresh_index("emb")
                dataset.delete(where)
                upsert = dataset.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
                upsert.execute(rows(np.concatenate([added, updated])))
                dataset.optimize.optimize_indices()
            print(table.indexes())
            for state in ("after 50 rounds", "built afresh"):
                ours = recall([ask_ours(table, query) for query in queries], distances())
                theirs = recall([ask_lance(dataset, query, probes=probes) for query in queries], distances())
                print(f"recall@10 of {count} rows {state}: icestitch {ours:.3f}, Lance {theirs:.3f}")
                table.create_index("emb")
                index_lance(dataset)


def main() -> None:
    steps = ("refresh", "filters", "churn")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the tables are kept between runs")
    parser.add_argument("steps", nargs="+", choices=steps)
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    bench = Bench(arguments.folder, arguments.rows)
    for step in filter(arguments.steps.__contains__, steps):
        print(f"\n{step}", flush=True)
        getattr(bench, step)()


if __name__ == "__main__":
    main()
