"""Runs our vector search and its peers on the same data and queries, checks recall, and prints ratios.

    pip install -r benches/requirements-vectors.txt .
    python -m benches.vectors --plot recall.svg

It needs Linux. Data, exact answers and peers' indexes are cached (see benches/datasets.py). diskannpy needs an old
NumPy, so install it in an environment of its own and name that with --diskann-python. An engine that fails is reported,
and the others still run.
"""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from . import report
from .ours import OURS, Vamana, program
from .problem import METRICS, Problem
from .worker import ENGINES, Record

PR_SET_THP_DISABLE = 41


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--data", nargs="+", choices=list(METRICS), default=list(METRICS))
    add("--rows", type=int, default=100_000, help="the most rows of each data set (default: %(default)s)")
    add("--engines", nargs="*", choices=list(ENGINES), default=list(ENGINES), metavar="NAME", help=", ".join(ENGINES))
    add("-k", nargs="+", type=int, choices=range(1, 101), default=[10, 100], metavar="K")
    add("--threads", nargs="+", type=int, default=[1, 2], help="the first gets the full sweep; peers build on the last")
    add("--cache", choices=["none", "peers", "all"], default="peers", help="whose built indexes to reuse")
    add("--build-only", action="store_true")
    add("--results", type=Path, help="a JSON file that keeps the newest result of each engine on each data set")
    add("--plot", type=Path, help="an SVG file for the plots of recall against speed")
    add("--diskann-python", default=sys.executable, metavar="PATH")
    return parser.parse_args()


def has_avx512() -> bool:
    return "avx512vl" in Path("/proc/cpuinfo").read_text()


def others_cpu_seconds() -> float:
    """Returns a clock that runs only while a CPU works for someone else."""
    user, nice, system, *_, stolen = map(int, Path("/proc/stat").read_text().split()[1:9])
    return (user + nice + system + stolen) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


def run_worker(python: str, job: Record) -> Any:
    """Runs a job on as many CPUs as it has threads, which also binds the libraries that size their own pools."""
    environment = {**os.environ, "OMP_NUM_THREADS": str(job["threads"])}
    if has_avx512():
        # Faiss ships an OpenBLAS that takes recent CPUs for very old ones.
        environment.setdefault("OPENBLAS_CORETYPE", "SkylakeX")
    cpus = sorted(os.sched_getaffinity(0))[-job["threads"] :]

    def confine() -> None:
        os.sched_setaffinity(0, cpus)
        # Not every host gives huge pages, so we do without them. The peers keep theirs.
        if job["engine"] in OURS and ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0):
            raise OSError("huge pages cannot be turned off")

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "job.json"
        path.write_text(json.dumps(job))
        start, others = time.monotonic(), others_cpu_seconds()
        subprocess.run(
            [python, "-m", f"{__package__}.worker", path],
            env=environment,
            preexec_fn=confine,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        if (load := (others_cpu_seconds() - others) / (time.monotonic() - start)) > 0.2:
            print(f"    other work took {load:.1f} CPUs while this ran on {job['threads']}", file=sys.stderr)
        return json.loads(path.read_text())


def run_engine(name: str, problem: Problem, options: argparse.Namespace) -> Record:
    python = options.diskann_python if name == "diskann" else sys.executable
    job = {"engine": name, "data": problem.data, "rows": problem.rows}
    if issubclass(ENGINES[name], Vamana):
        program()
    folder, note = problem.folder / name, problem.folder / f"{name}.json"
    if options.cache == "none" or (options.cache == "peers" and name in OURS) or not note.exists():
        note.unlink(missing_ok=True)
        builds = []
        for threads in options.threads if name == "vamana" else options.threads[-1:]:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            builds.append(run_worker(python, {**job, "threads": threads}))
        note.write_text(json.dumps(builds))

    points: list[Record] = []
    # One query a call has one caller, and the library may use every CPU for it.
    counts = options.threads[-1:] if ENGINES[name].role == "call" else options.threads
    for threads in [] if options.build_only else counts:
        known = [point for point in points if point["threads"] == counts[0]]
        points += run_worker(python, {**job, "threads": threads, "ks": options.k, "known": known})
    return {**job, "builds": json.loads(note.read_text()), "points": points}


def main() -> int:
    options = parse()
    results: list[Record] = []
    if options.results and options.results.exists():
        results = json.loads(options.results.read_text())
    failed = []
    for problem in (Problem(data, options.rows) for data in options.data if options.engines):
        print(f"{problem.data}: {problem.rows:,} rows, {len(problem.truth[0]):,} queries", file=sys.stderr)
        for name in (name for name in options.engines if ENGINES[name].suits(problem)):
            print(f"  {name}", file=sys.stderr)
            try:
                result = run_engine(name, problem, options)
            except subprocess.CalledProcessError:
                failed.append(f"{name} on {problem.data}")
                continue
            results = [old for old in results if any(old[key] != result[key] for key in ("engine", "data", "rows"))]
            results.append(result)
            if options.results:
                options.results.write_text(json.dumps(results))
    print(report.tables(results))
    if options.plot:
        report.plot(results, options.plot)
    if failed:
        print("These failed, for the reasons above:", ", ".join(failed), file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
