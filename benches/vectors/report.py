"""Turns results into Markdown tables and a plot."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise, product
from pathlib import Path

from .ours import DEFAULT, OURS
from .worker import ENGINES, TARGETS, Record

#: For each of our engines, the roles of the peers that it must beat.
RIVALS = {
    "vamana": ("graph", "lists"),
    "table-batch": ("graph", "lists"),
    "table-call": ("call",),
    "exact": ("exact",),
}


def speed(point: Record) -> float:
    return float(point["queries"] / point["seconds"])


def nines(recall: float) -> float:
    """Stretches recall so that 0.9 is 1 and 0.99 is 2. The logarithm of speed is nearly straight against this."""
    return -math.log10(max(1 - recall, 1e-4))


def speed_at(result: Record, k: int, threads: int, target: float) -> float | None:
    """Returns the best queries a second at a recall, between neighbouring settings where they straddle it."""
    points = [point for point in result["points"] if (point["k"], point["threads"]) == (k, threads)]
    speeds = [speed(point) for point in points if point["recall"] >= target]
    for low, high in pairwise(points):
        if low["series"] == high["series"] and low["recall"] < target <= high["recall"]:
            share = (nines(target) - nines(low["recall"])) / (nines(high["recall"]) - nines(low["recall"]))
            speeds.append(speed(low) * (speed(high) / speed(low)) ** share)
    return max(speeds, default=None)


def by_problem(results: list[Record]) -> Iterator[tuple[str, dict[str, Record]]]:
    order = list(ENGINES)
    results = sorted(results, key=lambda result: (result["data"], result["rows"], order.index(result["engine"])))
    for (data, rows), group in groupby(results, lambda result: (result["data"], result["rows"])):
        yield f"{data}, {rows:,} rows", {result["engine"]: result for result in group}


def values(results: Iterable[Record], key: str) -> list[int]:
    return sorted({point[key] for result in results for point in result["points"]})


def markdown(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows]) + "\n"


def speed_cell(result: Record, k: int, threads: int, target: float) -> str:
    if best := speed_at(result, k, threads, target):
        return f"{best:,.0f}"
    return "not reached" if k in values([result], "k") else "not run"


def ratio(name: str, group: dict[str, Record], k: int, threads: int, target: float) -> str:
    rivals = [peer for peer in group if peer not in OURS and ENGINES[peer].role in RIVALS[name]]
    theirs, peer = max(((speed_at(group[peer], k, threads, target) or 0, peer) for peer in rivals), default=(0, ""))
    ours = speed_at(group[name], k, threads, target)
    return f"{ours / theirs:.2f}x {peer}" if ours and theirs else ""


def tables(results: list[Record]) -> str:
    """Gives, for each data set, the builds, the speeds at each target, the defaults and the ratios to the best peer."""
    parts = []
    for title, group in by_problem(results):
        cases = list(product(values(group.values(), "k"), TARGETS))
        head = ["Engine", "Threads", *(f"k={k}, {target}" for k, target in cases)]
        builds, speeds, defaults, ratios = [], [], [], []
        for name, result in group.items():
            for build in result["builds"]:
                times = [f"{build[key]:.2f}" for key in ("seconds", "cpu_seconds")]
                sizes = [f"{build[key] / 1e6:,.0f}" for key in ("bytes", "peak_bytes")]
                builds.append([f"{name} {build['version'] or ''}".strip(), str(build["threads"]), *times, *sizes])
            for threads in values([result], "threads"):
                speeds.append([name, str(threads), *(speed_cell(result, k, threads, at) for k, at in cases)])
                if name in RIVALS:
                    ratios.append([name, str(threads), *(ratio(name, group, k, threads, at) for k, at in cases)])
            for point in (point for point in result["points"] if tuple(point["setting"]) == DEFAULT):
                outcome = [f"{point['recall']:.3f}", f"{speed(point):,.0f}"]
                defaults.append([name, str(point["threads"]), str(point["k"]), *outcome])
        parts += [f"## {title}\n", markdown(["Build", "Threads", "Seconds", "CPU seconds", "MB", "Peak MB"], builds)]
        if speeds:
            parts += ["Queries a second at each recall:\n", markdown(head, speeds)]
            parts += [markdown(["Default effort", "Threads", "k", "Recall", "Queries a second"], defaults)]
            parts += ["Against the best peer:\n", markdown(head, ratios)]
    return "\n".join(parts)


def frontier(points: list[Record]) -> list[Record]:
    """Keeps the points that no other beats in both recall and speed."""
    kept: list[Record] = []
    for point in sorted(points, key=speed, reverse=True):
        if not kept or point["recall"] > kept[-1]["recall"]:
            kept.append(point)
    return kept


def plot(results: list[Record], path: Path) -> None:
    """Draws recall against speed, for each data set and k, from each engine's full sweep."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    groups, ks = list(by_problem(results)), values(results, "k")
    figure = Figure(figsize=(5 * len(ks), 2.9 * len(groups) + 0.8), layout="constrained")
    lines = {}
    for (title, group), row in zip(groups, figure.subplots(len(groups), len(ks), squeeze=False), strict=True):
        for k, axes in zip(ks, row, strict=True):
            for name, result in group.items():
                points = [p for p in result["points"] if (p["k"], p["threads"]) == (k, result["points"][0]["threads"])]
                if points and ENGINES[name].role != "exact":
                    kept = frontier(points)
                    (lines[name],) = axes.plot(
                        [nines(point["recall"]) for point in kept],
                        [speed(point) for point in kept],
                        color=matplotlib.colormaps["tab20"](list(ENGINES).index(name) * 2 % 19),
                        linestyle="-" if name in OURS else "--",
                        linewidth=2.2 if name in OURS else 1.2,
                        marker="." if len(kept) == 1 else "",
                    )
            axes.set(title=f"{title}, k = {k}", yscale="log", xlim=(1, 2.4), xlabel="recall", ylabel="queries a second")
            axes.set_xticks([nines(recall) for recall in (0.9, *TARGETS, 0.995)], map(str, (0.9, *TARGETS, 0.995)))
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter("{x:,.0f}")
            axes.minorticks_off()
            axes.grid(alpha=0.3)
    figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=5, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None})
