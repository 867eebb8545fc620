"""New tables, and changes of columns and rows."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import icestitch

from .arena import NAME, Arena, Race, Side, then

EVERYTHING = "SELECT * FROM rows"


def change(arena: Arena, work: str, expected: str, ours: dict[str, Side], theirs: Side) -> Race:
    """A write to the table itself, beside the same in Lance."""
    columns = arena.duckdb.sql(expected).columns
    ours = {name: then(write, lambda: arena.ours().scan(columns).to_arrow()) for name, write in ours.items()}
    return Race(work, expected, ours, {"Lance": then(theirs, lambda: arena.lance().to_table(columns))}, "id")


def creation(arena: Arena) -> Iterator[Race]:
    rows, scratch = arena.specimen.rows, arena.scratch

    def create(data: Any) -> Side:
        return lambda: icestitch.connect(scratch).create_table(NAME, data).scan().to_arrow

    in_lance = {"Lance": lambda: lance.write_dataset(rows, scratch / "lance").to_table}
    yield Race("Create the table", EVERYTHING, {"Python": create(rows)}, in_lance)

    def race(name: str, path: Path) -> Race:
        copy = scratch / "copy.parquet"
        command = then(
            lambda: arena.command("import", NAME, path, catalog=scratch),
            lambda: icestitch.connect(scratch).table(NAME).scan().to_arrow(),
        )
        convert = then(lambda: arena.duckdb.sql(f"FROM '{path}'").write_parquet(str(copy)), lambda: pq.read_table(copy))
        # The types that are guessed for fractions and times differ, so the answer leaves those out.
        amount = arena.specimen.amounts[0]
        checked = f"SELECT id, {arena.specimen.integer}, {amount}::DOUBLE AS {amount} FROM rows"
        return Race(f"Import {name}", checked, {"Python": create(path), "command": command}, {"DuckDB": convert})

    for name, suffix in (("CSV", "csv"), ("JSON Lines", "jsonl"), ("Parquet", "parquet")):
        path = arena.folder / f"input.{suffix}"
        race_prepared = race(name, path)
        race_prepared.prepare["once"] = lambda path=path: arena.duckdb.sql(f"COPY rows TO '{path}'")  # type: ignore[misc]
        yield race_prepared
        path.unlink(missing_ok=True)


def new_columns(arena: Arena) -> Iterator[Race]:
    it = arena.specimen

    def add(kind: str, sql: str) -> Race:
        ours: dict[str, Side] = {
            "Python": lambda: arena.ours().update({"fresh": sql}),
            "command": lambda: arena.command("update", NAME, f"fresh = {sql}"),
            "Rust": lambda: arena.rust(update=["fresh", sql]),
        }
        expected = f"SELECT id, {sql.replace('upper(', 'full_upper(')} AS fresh FROM rows"
        return change(arena, f"Add {kind} column", expected, ours, lambda: arena.lance().add_columns({"fresh": sql}))

    yield add("an integer", f"{it.integer} + 1")
    yield add("an amount", f"{it.amounts[0]} * (1 - {it.amounts[1 % len(it.amounts)]})")
    yield add("a text", f"upper({it.texts[0]})")

    def function(batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch({"fresh": pc.sqrt(batch[0].cast(pa.float64()))})

    ours: dict[str, Side] = {"Python": lambda: arena.ours().update(function, inputs=[it.integer])}
    expected = f"SELECT id, sqrt({it.integer}) AS fresh FROM rows"
    yield change(
        arena, "Add a function's column", expected, ours, lambda: arena.lance().add_columns(function, [it.integer])
    )

    ids = np.random.default_rng(0).permutation(len(it.rows))
    scores = pa.table({"id": ids, "fresh": ids / 2})
    ours = {"Python": lambda: arena.ours().merge(scores, on="id")}
    expected = "SELECT id, id / 2 AS fresh FROM rows"
    yield change(arena, "Merge a column by key", expected, ours, lambda: arena.lance().merge(scores, "id"))


def recipes(arena: Arena) -> Iterator[Race]:
    it = arena.specimen

    def derive(work: str, sql: str) -> Race:
        writes: dict[str, Side] = {
            "Python": lambda: arena.ours().derive("fresh", sql),
            "command": lambda: arena.command("derive", NAME, f"fresh = {sql}"),
            "Rust": lambda: arena.rust(derive=["fresh", sql]),
        }
        ours = {
            name: then(write, lambda: arena.ours().scan(["id", "fresh"]).to_arrow()) for name, write in writes.items()
        }
        select = f"SELECT id, {sql} AS fresh FROM"
        return Race(work, f"{select} rows", ours, {"DuckDB": lambda: arena.query(f"{select} t")}, "id")

    yield derive("Derive a group mean", f"avg({it.amounts[0]}) OVER (PARTITION BY {it.many_groups})")
    frame = f"PARTITION BY {it.many_groups} ORDER BY id ROWS BETWEEN 6 PRECEDING AND CURRENT ROW"
    yield derive("Derive a rolling sum", f"sum({it.amounts[0]}) OVER ({frame})")


def row_changes(arena: Arena) -> Iterator[Race]:
    it, seventh = arena.specimen, "id % 7 = 3"
    kept = f"SELECT id, {it.integer} FROM rows WHERE NOT {seventh}"
    ours: dict[str, Side] = {
        "Python": lambda: arena.ours().delete(seventh),
        "command": lambda: arena.command("delete", NAME, seventh),
        "Rust": lambda: arena.rust(delete=seventh),
    }
    yield change(arena, "Delete a seventh of the rows", kept, ours, lambda: arena.lance().delete(seventh))

    ours = {"Python": lambda: arena.ours().optimize()}
    optimize = change(arena, "Optimize after that", kept, ours, lambda: arena.lance().optimize.compact_files())
    optimize.prepare.update(Python=lambda: arena.ours().delete(seventh), Lance=lambda: arena.lance().delete(seventh))
    yield optimize

    expected = f"SELECT id, if({it.condition}, 0, {it.integer}) AS {it.integer} FROM rows"
    ours = {"Python": lambda: arena.ours().update({it.integer: "0"}, where=it.condition)}
    yield change(
        arena, "Update some rows", expected, ours, lambda: arena.lance().update({it.integer: "0"}, it.condition)
    )

    count = len(it.rows) // 100
    first = it.rows.slice(0, count)

    def renumbered(start: int) -> tuple[pa.Table, str]:
        """The first rows under other keys, and the table once it has them."""
        expected = f"SELECT id, {it.integer} FROM rows WHERE id < {start} UNION ALL "
        expected += f"SELECT id + {start}, {it.integer} FROM rows WHERE id < {count}"
        return first.set_column(0, first.field(0), pc.add(first["id"], start)), expected

    new, expected = renumbered(len(it.rows))
    ours = {"Python": lambda: arena.ours().append(new)}
    yield change(arena, "Append a hundredth", expected, ours, lambda: arena.lance().insert(new))

    half_new, expected = renumbered(len(it.rows) - count // 2)

    def upsert() -> None:
        arena.lance().merge_insert("id").when_matched_update_all().when_not_matched_insert_all().execute(half_new)

    yield change(arena, "Upsert a hundredth", expected, {"Python": lambda: arena.ours().upsert(half_new)}, upsert)


def upkeep(arena: Arena) -> Iterator[Race]:
    it = arena.specimen
    renames: list[Any] = [{"path": it.integer, "name": "renamed"}]
    ours: dict[str, Side] = {"Python": lambda: arena.ours().rename_column(it.integer, "renamed")}
    expected = f"SELECT id, {it.integer} AS renamed FROM rows"
    yield change(arena, "Rename a column", expected, ours, lambda: arena.lance().alter_columns(*renames))

    ours = {"Python": lambda: arena.ours().create_index(it.many_groups, kind="btree")}
    index: Callable[[], object] = lambda: arena.lance().create_scalar_index(it.many_groups, "BTREE")  # noqa: E731
    yield change(arena, "Build a B-tree", f"SELECT id, {it.many_groups} FROM rows", ours, index)

    copy, expected = arena.scratch / "copy.parquet", f"SELECT id, {it.integer} + 1 AS fresh FROM rows"
    rewrite = arena.duckdb.sql(f"SELECT *, {it.integer} + 1 AS fresh FROM t")
    ours = {"Python": then(lambda: arena.ours().publish(), lambda: arena.ours().scan(["id", "fresh"]).to_arrow())}
    peers = {"DuckDB": then(lambda: rewrite.write_parquet(str(copy)), lambda: pq.read_table(copy))}
    add = {"Python": lambda: arena.ours().update({"fresh": f"{it.integer} + 1"})}
    yield Race("Publish a column", expected, ours, peers, "id", add)
