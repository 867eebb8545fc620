"""The command's rows and columns, its output formats, and how it behaves in scripts and pipes."""

import csv
import io
import json
import os
import pty
import signal
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.readers import read_with_pyiceberg
from support.tables import TABLE, contents, create, report, write


@pytest.fixture
def users(cli):
    create(
        cli, {"id": range(100), "x": range(100), "city": ["Oslo", "Lima"] * 50}, "--key", "id", "--rows-per-file", 30
    )
    return cli


def column(cli, name, *options):
    return [row[name] for row in cli.rows(TABLE, "--columns", name, *options)]


def test_an_update_is_read_back_and_earlier_versions_stay(users):
    first = report(users, "update", TABLE, "y = x * 2", "z = upper(city)")
    second = report(users, "update", TABLE, "y = -1", "--where", "city = 'Lima'")
    assert (first["rows"], second["rows"], second["version"]) == (100, 50, first["version"] + 1)
    assert column(users, "y") == [-1 if x % 2 else x * 2 for x in range(100)]
    assert column(users, "y", "--at", first["version"]) == [x * 2 for x in range(100)]
    assert users.rows(TABLE, "--columns", "z,id", "--where", "y = 196") == [{"z": "OSLO", "id": 98}]


def test_rows_are_appended_deleted_counted_and_taken(users):
    users("append", TABLE, write(users, "more.parquet", {"ID": [100, 101]}))
    users("import", TABLE, write(users, "again.parquet", {"id": [102], "x": [5]}), "--key", "id")
    assert report(users, "delete", TABLE, "id < 10")["rows"] == 10
    assert users("count", TABLE).stdout == "93\n"
    assert report(users, "count", TABLE, "--where", "x IS NULL") == {"rows": 2}
    assert users("take", TABLE, "92,0", 92, "--columns", "id", "--format", "csv").stdout == "id\n102\n10\n102\n"
    assert read_with_pyiceberg(users.catalog, TABLE).num_rows == 93


def test_columns_are_added_renamed_and_dropped(users):
    users("update", TABLE, "y = x + 1")
    users("rename-column", TABLE, "y", "w")
    users("add-columns", TABLE, "emb=list<float>")
    users("drop-columns", TABLE, "x,city")
    schema = [(field["name"], field["type"], field["key"]) for field in report(users, "schema", TABLE)]
    assert schema == [("id", "long", True), ("w", "long", False), ("emb", "list<float>", False)]
    assert column(users, "w") == list(range(1, 101))


def test_tables_are_listed_dropped_and_registered_again(users):
    users("update", TABLE, "y = x + 1")
    users("set-property", TABLE, "owner=me", "note=a=b")
    users("set-property", TABLE, "--unset", "owner")
    location = report(users, "drop-table", TABLE)["metadata_location"]
    assert report(users, "tables") == []
    assert users.rows(location, "--limit", 1, "--columns", "y") == [{"y": 1}]
    users("register", "ml.back", location)
    users("rename-table", "ml.back", "ml.again")
    assert users("tables").stdout == "ml.again\n"
    properties = report(users, "properties", "ml.again")
    assert properties["note"] == "a=b" and "owner" not in properties


def test_csv_and_json_lines_come_back_as_the_same_rows(cli):
    rows = {
        "text": ['a,"b"\n', "", None, " c "],
        "number": [0.1, float("inf"), None, -1e300],
        "bytes": [b"\x00\xff", b"\x01", None, b"a"],
        "day": pa.array([0, 20_000, None, -1], pa.date32()),
        "items": [[1, None], [], None, [2]],
        "point": [{"x": 1}, {"x": None}, None, {"x": 3}],
        "id": [1, 2, 3, 4],
    }
    create(cli, rows)
    original = contents(cli).to_pylist()
    for name in ["out.csv", "out.jsonl", "out.parquet"]:
        assert cli("scan", TABLE, "--output", name, "--limit", 4).stdout == ""
        cli("append", TABLE, name)
    assert contents(cli).to_pylist() == original * 4
    shown = csv.DictReader(io.StringIO(cli("scan", TABLE, "--format", "csv", "--limit", 1).stdout))
    assert next(shown)["text"] == 'a,"b"\n'


def test_a_csv_of_one_number_column_keeps_its_nulls(cli):
    create(cli, {"x": [1, None, 3, None]})
    cli("scan", TABLE, "--output", "x.csv")
    cli("import", "ml.back", "x.csv")
    assert contents(cli, table="ml.back")["x"].to_pylist() == [1, None, 3, None]


@pytest.mark.parametrize("name", ["unit price", "a.b", 'say "hi"', "it's", "a,b", "x=y", "цена", "価格", "select"])
def test_any_column_name_works_everywhere(cli, name):
    def quoted(name):
        return '"' + name.replace('"', '""') + '"'

    old, new = quoted(name), quoted(f"{name} 2")
    create(cli, {name: [1, 2, 3]}, "--key", old)
    cli("update", TABLE, f"{new} = {old} * 10", "--where", f"{old} > 1")
    cli("merge", TABLE, write(cli, "new.parquet", {name: [1], f"{name} 2": [7]}), "--on", old)
    cli("delete", TABLE, f"{new} = 30")
    expected = [{name: 1, f"{name} 2": 7}, {name: 2, f"{name} 2": 20}]
    assert cli.rows(TABLE, "--columns", f"{old},{new}") == expected
    assert next(csv.reader(io.StringIO(cli("scan", TABLE, "--format", "csv").stdout))) == [name, f"{name} 2"]
    assert report(cli, "sql", f"SELECT {new} FROM {TABLE} WHERE {old} = 2") == {f"{name} 2": 20}
    cli("publish", TABLE)
    assert read_with_pyiceberg(cli.catalog, TABLE).to_pylist() == expected
    cli("drop-columns", TABLE, new)
    assert contents(cli).column_names == [name]


def start(cli, *arguments, **streams):
    environment = {"HOME": str(cli.folder), "ICESTITCH_CATALOG": str(cli.catalog), "COLUMNS": "30"}
    # A test run in the background inherits an ignored Ctrl-C.
    return subprocess.Popen(
        [cli.binary, *arguments],
        cwd=cli.folder,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
    )


@pytest.mark.parametrize("format", ["table", "csv", "jsonl", "parquet"])
def test_a_closed_pipe_ends_a_scan_quietly(cli, format):
    create(cli, {"id": range(50_000)})
    with start(cli, "scan", TABLE, "--format", format) as scan:
        scan.stdout.read(10)
        scan.stdout.close()
        assert (scan.stderr.read(), scan.wait()) == (b"", 0)


def test_ctrl_c_commits_nothing_even_though_the_input_then_ends(users):
    files = sorted(users.catalog.rglob("*.parquet"))
    with start(users, "append", TABLE, "-", "--format", "csv", stdin=subprocess.PIPE) as append:
        # More than a pipe holds, so that the command is reading when the write returns.
        append.stdin.write(b"id\n" + b"".join(b"%d\n" % id for id in range(100, 30_000)))
        append.stdin.flush()
        append.send_signal(signal.SIGINT)
        _, message = append.communicate()
    assert append.returncode == -signal.SIGINT and b"nothing was committed" in message
    assert users("count", TABLE).stdout == "100\n"
    assert sorted(users.catalog.rglob("*.parquet")) == files


def test_a_terminal_gets_a_preview_that_fits_and_cannot_be_driven_by_data(cli):
    create(cli, {"id": range(500), "text": ["\x1b[2J"] * 500, "wide": ["w" * 50] * 500})
    ours, theirs = pty.openpty()
    with start(cli, "scan", TABLE, stdout=theirs) as scan:
        notes = scan.stderr.read().decode()
    shown = b""
    while b"39" not in shown:
        shown += os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"\x1b" not in shown and b"40" not in shown and b"www" not in shown
    assert "first 40 rows" in notes and "1 column did not fit" in notes


def test_results_and_notes_go_to_different_streams(users):
    result = users("update", TABLE, "y = x", "--json")
    assert json.loads(result.stdout)["bytes_written"] > 0
    assert result.stderr.startswith("note: ") and result.stderr.count("\n") == 1
    assert users("update", TABLE, "y = x", "--quiet").stderr == ""


def test_an_output_file_keeps_its_types_and_is_not_touched_by_a_failed_scan(users):
    users("scan", TABLE, "--output", "out.parquet")
    users.fails("scan", TABLE, "--output", "out.parquet", "--where", "1 / (x - 99) > 0")
    assert pq.read_table(users.folder / "out.parquet")["x"].equals(pa.chunked_array([range(100)]))
    assert not list(users.folder.glob(".icestitch*"))


def test_a_long_parquet_file_has_its_row_groups_in_order(cli):
    rows = {"x": list(range(700_000)), "word": ["a", None, "bc", "d"] * 175_000}
    create(cli, rows)
    cli("scan", TABLE, "--output", "out.parquet")
    written = pq.ParquetFile(cli.folder / "out.parquet")
    assert 3 <= written.num_row_groups <= 6
    assert written.read().to_pydict() == rows


def test_output_replaces_neither_a_read_only_file_nor_the_one_behind_standard_output(users):
    kept = users.folder / "kept.csv"
    kept.write_text("mine\n")
    options = ["--columns", "id", "--limit", "1", "--format", "csv", "--output", "/dev/stdout"]
    with kept.open("a") as out, start(users, "scan", TABLE, *options, stdout=out) as scan:
        assert scan.wait() == 0
    kept.chmod(0o444)
    assert "read-only" in users.fails("scan", TABLE, "--output", kept)
    assert kept.read_text() == "mine\nid\n0\n"


def test_json_never_repeats_a_key(users):
    query = f"SELECT a.x, b.x FROM {TABLE} a JOIN {TABLE} b ON a.id + 1 = b.id WHERE a.id = 0"
    assert 'two columns named "x"' in users.fails("sql", query, "--json")
    assert users("sql", query, "--format", "csv").stdout == "x,x\n0,1\n"


def test_bash_completes_a_command(cli):
    script = cli("completions", "bash").stdout
    ask = 'COMP_WORDS=(icestitch upd); COMP_CWORD=1; _icestitch icestitch upd icestitch; echo "${COMPREPLY[@]}"'
    assert subprocess.run(["bash"], input=f"{script}\n{ask}", text=True, capture_output=True).stdout == "update\n"
