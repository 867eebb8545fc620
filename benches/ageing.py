"""What a table costs as commits add up: its stored bytes with no upkeep, and its times with the upkeep that is advised.

python -m benches.ageing [--commits 10000]
"""

import argparse
import logging
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import icestitch

Write = Callable[[icestitch.Table, int], object]
ROWS = 1000


def ten_rows(number: int) -> dict[str, np.ndarray]:
    return {"id": ROWS + 10 * number + np.arange(10), "x": np.arange(10)}


WRITES: dict[str, Write] = {
    "appends": lambda table, n: table.append(ten_rows(n)),
    "updates": lambda table, n: table.update({"y": f"x + {n}"}),
    "upserts": lambda table, n: table.upsert({"id": [n * 7919 % (ROWS + n), ROWS + n], "x": [n, n]}),
    "new columns": lambda table, n: table.update({f"c{n}": "x"}),
    "appends with a private column": lambda table, n: table.append(ten_rows(n) | {"y": np.arange(10)}),
}


def start(folder: str, name: str = "") -> icestitch.Table:
    rows = {"id": np.arange(ROWS), "x": np.arange(ROWS), "y": np.arange(ROWS)}
    return icestitch.connect(folder).create_table("bench.t", rows, key="id", private=["y"] * ("private" in name))


def growth(name: str, commits: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        table, sizes = start(folder, name), []
        for number in range(1, commits + 1):
            WRITES[name](table, number)
            if number in (commits // 10, commits):
                sizes.append(sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()) / 1e6)
        began = time.perf_counter()
        table.expire(dry_run=True)
        dry_run = f"a dry run of expire takes {1000 * (time.perf_counter() - began):.0f} ms"
        print(f"{commits} {name}: {sizes[1]:.1f} MB, {sizes[1] / sizes[0]:.1f} times a tenth of them; {dry_run}")


def flatness(commits: int) -> None:
    """Times rise and fall between two expiries, so each figure is a mean over many commits."""
    with tempfile.TemporaryDirectory() as folder:
        table, catalog, times = start(folder), icestitch.connect(folder), dict[str, list[float]]()
        table.update({"score": "x"})
        for number in range(1, commits + 1):
            calls: dict[str, Callable[[], object]] = {
                "commit": lambda: WRITES["appends" if number % 2 else "upserts"](table, number),  # noqa: B023
                "read": lambda: catalog.table("bench.t").scan(where="id < 100").to_arrow(),
                "status": table.status,
            }
            for name, call in calls.items():
                began = time.perf_counter()
                result = call()
                times.setdefault(name, []).append(1000 * (time.perf_counter() - began))
            assert isinstance(result, icestitch.Status)
            if any(finding.run == "optimize" for finding in result.findings):
                table.optimize()
            if any(finding.run == "expire" for finding in result.findings):
                table.expire("0s")
        for name, taken in times.items():
            early, late = statistics.mean(taken[:100]), statistics.mean(taken[-300:])
            print(f"{name}: {early:.1f} ms up to 100 commits, and {late:.1f} ms at {commits} ({late / early:.2f}x)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--commits", type=int, default=10_000)
    commits = parser.parse_args().commits
    logging.getLogger("icestitch").setLevel(logging.WARNING)
    for name in WRITES:
        growth(name, commits // (50 if name == "new columns" else 5 if name in ("appends", "updates") else 10))
    flatness(commits)


if __name__ == "__main__":
    main()
