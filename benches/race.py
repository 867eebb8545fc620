"""Times one piece of work beside its peers."""

import statistics
import time
from collections.abc import Callable
from typing import Any

Side = Callable[[], Any]


def race(work: str, ours: Side, peers: dict[str, Side], check: Callable[[Any], object], rounds: int = 5) -> None:
    """The sides take turns. `check` gives what must be equal in their answers."""
    sides, times = {"icestitch": ours, **peers}, dict[str, list[float]]()
    for round_number in range(rounds):
        answers = []
        for name, side in sides.items():
            start = time.perf_counter()
            answer = side()
            times.setdefault(name, []).append(time.perf_counter() - start)
            answers += [check(answer)] if round_number == 0 else []
        if any(answer != answers[0] for answer in answers):
            raise AssertionError(f"{work}: the answers differ: {answers}")
    seconds = {name: statistics.median(taken) for name, taken in times.items()}
    theirs = (f"{name} {1000 * seconds[name]:.1f} ms ({seconds[name] / seconds['icestitch']:.2f}x)" for name in peers)
    print(f"{work}: {1000 * seconds['icestitch']:.1f} ms; {', '.join(theirs)}", flush=True)
