"""Scans, look-ups and queries."""

from collections.abc import Iterator

import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq

from .arena import NAME, Arena, Race, Side, then


def scan(arena: Arena, work: str, columns: list[str] | None, where: str | None = None) -> Race:
    def with_polars() -> polars.DataFrame:
        rows = arena.polars() if where is None else arena.polars().filter(polars.sql_expr(where))
        return rows.select(columns or polars.all()).collect()

    ours = {
        "Python": lambda: arena.ours().scan(columns, where=where).to_arrow(),
        "Rust": lambda: arena.rust(scan=[columns, where]),
    }
    peers = {"Lance": lambda: arena.lance().to_table(columns=columns, filter=where), "Polars": with_polars}
    return Race(work, f"SELECT {', '.join(columns or '*')} FROM rows WHERE {where or 'true'}", ours, peers)


def scans(arena: Arena) -> Iterator[Race]:
    specimen = arena.specimen
    yield scan(arena, "Scan all columns", None)
    yield scan(arena, "Scan text", specimen.texts)
    yield scan(arena, "Scan amounts", specimen.amounts)
    yield scan(arena, "Scan with a filter", ["id", specimen.amounts[0], specimen.texts[0]], specimen.condition)

    def counted(rows: int) -> pa.Table:
        return pa.table({"n": [rows]})

    count = f"SELECT count(*) AS n FROM {{}} WHERE {specimen.condition}"
    ours = {
        "Python": lambda: counted(arena.ours().count(specimen.condition)),
        "command": lambda: counted(int(arena.command("count", NAME, "--where", specimen.condition))),
    }
    peers = {
        "Lance": lambda: counted(arena.lance().count_rows(specimen.condition)),
        "DuckDB": lambda: arena.query(count.format("t")),
    }
    yield Race("Count with a filter", count.format("rows"), ours, peers)


def outputs(arena: Arena) -> Iterator[Race]:
    everything, path = "SELECT * FROM rows", arena.scratch / "out.parquet"
    peers = {"Polars": lambda: arena.polars().collect(), "Lance": lambda: polars.DataFrame(arena.lance().to_table())}
    yield Race("to_polars", everything, {"Python": lambda: arena.ours().scan().to_polars()}, peers)

    columns = ["id", arena.specimen.integer, *arena.specimen.texts]
    listed = f"SELECT {', '.join(columns)} FROM"
    ours = {"Python": lambda: arena.ours().scan(columns).to_pandas()}
    frames = {
        "Lance": lambda: arena.lance().to_table(columns).to_pandas(),
        "DuckDB": arena.duckdb.sql(f"{listed} t").df,
    }
    yield Race("to_pandas", f"{listed} rows", ours, frames)

    def streamed(batches: Iterator[pa.RecordBatch]) -> pa.Table:
        return pa.table({"n": [sum(batch.num_rows for batch in batches)]})

    ours = {"Python": lambda: streamed(arena.ours().scan().to_reader())}
    lance = {"Lance": lambda: streamed(arena.lance().to_batches())}
    yield Race("Stream all columns", "SELECT count(*) AS n FROM rows", ours, lance)

    def exported(write: Side) -> Side:
        return then(write, lambda: pq.read_table(path))

    ours = {"command": exported(lambda: arena.command("scan", NAME, "--output", path))}
    copies = {
        "DuckDB": exported(lambda: arena.duckdb.sql("FROM t").write_parquet(str(path))),
        "Polars": exported(lambda: arena.polars().sink_parquet(path)),
    }
    yield Race("Export Parquet", everything, ours, copies)


def lookups(arena: Arena) -> Iterator[Race]:
    rows = np.random.default_rng(0).choice(len(arena.specimen.rows), 1_000, replace=False).tolist()
    expected = f"SELECT * FROM rows WHERE id IN {tuple(rows)}"
    ours = {"Python": lambda: arena.ours().take(rows), "Rust": lambda: arena.rust(take=rows)}
    yield Race("Take 1,000 whole rows", expected, ours, {"Lance": lambda: arena.lance().take(rows)}, "id")

    ours = {"Python": lambda: arena.ours().get(rows[:1])}
    by_key = f"id = {rows[0]}"
    peers = {
        "Lance": lambda: arena.lance().to_table(filter=by_key),
        "DuckDB": lambda: arena.query(f"FROM t WHERE {by_key}"),
    }
    yield Race("Get a row with no index", f"SELECT * FROM rows WHERE {by_key}", ours, peers)

    ours = {"Python": lambda: arena.ours().head(10)}
    yield Race("First 10 rows", "SELECT * FROM rows LIMIT 10", ours, {"Lance": lambda: arena.lance().head(10)})


def queries(arena: Arena) -> Iterator[Race]:
    it = arena.specimen
    amount, few, many = it.amounts[0], it.few_groups, it.many_groups
    totals = f"sum({amount}) AS total, max({it.integer}) AS most, count(*) AS n"
    statements = {
        "sort": (f"SELECT id, {amount} FROM {{0}} ORDER BY {amount} DESC NULLS LAST, id", None),
        "top 10": (f"SELECT id, {amount} FROM {{0}} ORDER BY {amount} DESC NULLS LAST, id LIMIT 10", None),
        "few groups": (f"SELECT {few}, {totals} FROM {{0}} GROUP BY {few}", few),
        "many groups": (f"SELECT {many}, {totals} FROM {{0}} GROUP BY {many}", many),
        "count distinct": (f"SELECT count(DISTINCT {many}) AS n FROM {{0}}", None),
        "join": (
            f"SELECT count(*) AS n, sum(a.{it.integer}) AS total FROM {{0}} a JOIN {{0}} b ON a.id = b.{it.integer}",
            None,
        ),
        "rank": (f"SELECT id, rank() OVER (PARTITION BY {many} ORDER BY {it.integer}) AS place FROM {{0}}", "id"),
    }
    path = arena.scratch / "out.parquet"

    def by_command(sql: str) -> object:
        arena.command("sql", sql, "--output", path)
        return lambda: pq.read_table(path)

    def race(name: str, sql: str, order: str | None) -> Race:
        ours = {
            "Python": lambda: arena.catalog.sql(sql.format(NAME)).to_arrow(),
            "Rust": lambda: arena.rust(sql=sql.format(NAME)),
        }
        # The command writes its rows, which would be most of the work for a large answer.
        if name not in ("sort", "rank"):
            ours["command"] = lambda: by_command(sql.format(NAME))
        return Race(f"SQL: {name}", sql.format("rows"), ours, {"DuckDB": lambda: arena.query(sql.format("t"))}, order)

    yield from (race(name, *statement) for name, statement in statements.items())
