"""Times upserts, small changes and look-ups beside Lance with its B-tree.

    python -m benches.rows [--tables lineitem wide] [--work upserts small gets upkeep keys]

It needs `pylance` and `tpchgen-cli`. Each table gets an integer key `id` and a shuffled text key `code`, and both sides
index both. They take turns at the same calls, and must have the same rows afterwards.
We sync our files, and Lance does not.
"""

import argparse
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import icestitch
from benches import datasets
from benches.tables.data import floats
from benches.tables.timing import Result, medians, require_same

RNG = np.random.default_rng(0)

TABLES: dict[str, Callable[[], pa.Table]] = {
    "lineitem": lambda: datasets.load_table("line_items"),
    "wide": lambda: floats(1_000, 100_000),
}


def codes(ids: np.ndarray) -> pa.Array:
    """Distinct text whose order has nothing to do with that of the ids."""
    return pc.binary_join_element_wise("user-", pa.array(ids * 2654435761 % 2**32).cast(pa.string()), "")


class Pair:
    """The same rows in icestitch and in Lance."""

    def __init__(self, name: str, rows: pa.Table, folder: Path) -> None:
        self.name, self.rows, self.folder, self.next_id = name, rows, folder, len(rows)
        self.catalog = icestitch.connect(folder / "ours")
        self.ours = self.catalog.create_table("bench.rows", rows, key="id", private="score")
        self.theirs = lance.write_dataset(rows, folder / "theirs")
        for column in ("id", "code"):
            self.ours.create_index(column, kind="btree")
            self.theirs.create_scalar_index(column, "BTREE")

    def scattered(self, count: int) -> np.ndarray:
        return RNG.choice(len(self.rows), count, replace=False)

    def with_ids(self, ids: np.ndarray) -> pa.Table:
        """Whole rows with other rows' values."""
        rows = self.rows.take(self.scattered(len(ids))).set_column(0, "id", pa.array(ids))
        return rows.set_column(rows.schema.get_field_index("code"), "code", codes(ids)).combine_chunks()

    def half_new(self, count: int) -> pa.Table:
        self.next_id += count // 2
        return self.with_ids(np.r_[self.scattered(count // 2), np.arange(self.next_id - count // 2, self.next_id)])

    def race(self, work: str, inputs: list, ours: Callable, theirs: Callable) -> Result:
        """Gives both each of the inputs."""
        mine, other = iter(inputs), iter(inputs)
        rivals = {"ours": lambda: ours(next(mine)), "Lance": lambda: theirs(next(other))}
        seconds = medians(rivals, len(inputs), budget=np.inf)
        return Result(self.name, work, seconds["ours"], "Lance", seconds["Lance"])

    def require_same(self) -> None:
        columns = [*self.rows.column_names[:3], "code", "score"]
        expected = self.theirs.to_table(columns=columns).sort_by("id")
        require_same("icestitch", self.ours.scan(columns).to_arrow().sort_by("id"), expected)


def upserts(pair: Pair) -> Iterator[Result]:
    def theirs(data: pa.Table) -> None:
        # With many keys Lance is faster without its index, which takes minutes for a million.
        merge = pair.theirs.merge_insert("id").use_index(len(data) < 10_000)
        merge.when_matched_update_all().when_not_matched_insert_all().execute(data)

    for count, rounds in ((100, 9), (10_000, 5), (1_000_000, 3)):
        if count < len(pair.rows):
            inputs = [pair.half_new(count) for _ in range(rounds)]
            yield pair.race(f"Upsert {count:,} rows", inputs, pair.ours.upsert, theirs)
    pair.require_same()


def small(pair: Pair) -> Iterator[Result]:
    pair.ours.set_properties({"icestitch.shared": "true"})
    published = pair.rows.column_names[2]
    for kind, column in (("private", "score"), ("published", published)):
        written: list[int] = []

        def ours(where: str, column: str = column, written: list[int] = written) -> None:
            before = pair.ours.traffic().bytes_written
            pair.ours.update({column: "7"}, where=where)
            written.append(pair.ours.traffic().bytes_written - before)

        inputs = [f"id = {key}" for key in pair.scattered(9)]
        yield pair.race(
            f"Change one {kind} value",
            inputs,
            ours,
            lambda where, column=column: pair.theirs.update({column: "7"}, where),
        )
        yield Result(pair.name, "  and write", float(np.median(written)) / 1000, "the target", 100, "KB")
    inputs = [pa.table({"id": pair.scattered(100), "score": RNG.random(100)}) for _ in range(9)]
    merge = lambda data: pair.theirs.merge_insert("id").when_matched_update_all().execute(data)  # noqa: E731
    yield pair.race("Merge 100 values", inputs, pair.ours.merge, merge)
    pair.require_same()


def gets(pair: Pair) -> Iterator[Result]:
    for column, (count, rounds) in itertools.product(("id", "code"), ((1, 99), (1_000, 9))):
        inputs = [pair.rows[column].take(pair.scattered(count)).to_pylist() for _ in range(rounds)]

        def ours(keys: list, column: str = column) -> pa.Table:
            return pair.ours.get(keys, on=column)

        def theirs(keys: list, column: str = column) -> pa.Table:
            return pair.theirs.to_table(filter=f"{column} IN ({', '.join(map(repr, keys))})")

        yield pair.race(f"Get {count:,} by {column}", inputs, ours, theirs)
        require_same("icestitch", ours(inputs[0]).sort_by("id"), theirs(inputs[0]).sort_by("id"))


def upkeep(pair: Pair) -> Iterator[Result]:
    """Scans of the table after many small writes, against scans of a fresh copy of its rows."""

    def against_a_copy(work: str, choices: dict[str, list[str] | None]) -> Iterator[Result]:
        copy = pair.catalog.create_table("bench.copy", pair.ours.scan().to_arrow(), key="id", private="score")
        for name, columns in choices.items():
            tables = {"ours": pair.ours, "copy": copy}
            scans = {side: table.scan(columns).to_arrow for side, table in tables.items()}
            seconds = medians(scans, 31, budget=5)
            yield Result(pair.name, f"Scan {name} after {work}", seconds["ours"], "a fresh copy", seconds["copy"])
        pair.catalog.drop_table("bench.copy")

    for _ in range(100):
        pair.ours.merge({"id": pair.scattered(10), "score": RNG.random(10)})
    yield from against_a_copy("100 sparse changes", {"all": None, "that column": ["score"]})
    for _ in range(365):
        pair.ours.upsert(pair.half_new(len(pair.rows) // 3650))
    pair.ours.optimize()
    yield from against_a_copy("365 upserts and optimize", {"all": None})


def keys(pair: Pair) -> Iterator[Result]:
    unchecked = {"icestitch.unique-keys": "false"}
    other = pair.catalog.create_table("bench.other", pair.rows, key="id", private="score", properties=unchecked)
    for count in (1_000, len(pair.rows) // 10):
        inputs = [pair.with_ids(np.arange(count) + pair.next_id + step * count) for step in range(15)]
        pair.next_id += 15 * count
        found = pair.race(f"Append {count:,} rising keys", inputs, pair.ours.append, other.append)
        yield Result(found.table, found.work, found.ours, "no check", found.theirs)


WORK = {work.__name__: work for work in (upserts, small, gets, upkeep, keys)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--work", nargs="+", choices=WORK, default=list(WORK))
    arguments = parser.parse_args()
    for name in arguments.tables:
        rows = TABLES[name]()
        rows = rows.append_column("code", codes(np.arange(len(rows)))).append_column("score", [RNG.random(len(rows))])
        for work in arguments.work:
            with tempfile.TemporaryDirectory() as folder:
                for result in WORK[work](Pair(name, rows, Path(folder))):
                    figures = f"{result.ours:9.4f} {result.unit:2} {result.peer:>12} {result.theirs:9.4f}"
                    print(f"{name:9}{result.work:44}{figures} {result.ratio:6.2f}x", flush=True)


if __name__ == "__main__":
    main()
