"""What the benchmark asks of a search library."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from numpy.typing import NDArray

from .problem import QUERIES, Problem

Setting = tuple[int, ...]
Role = Literal["graph", "lists", "exact", "batch", "call"]
T = TypeVar("T")


def ladder(start: int, stop: int, *rest: int) -> Iterator[Setting]:
    """Yields settings whose first number grows by about a quarter at each step."""
    while start <= stop:
        yield (start, *rest)
        start = max(start + 1, start * 5 // 4)


def timed(work: Callable[[], T]) -> tuple[T, float]:
    """Returns the result of some work, and its seconds."""
    start = time.perf_counter()
    return work(), time.perf_counter() - start


class Engine(ABC):
    """One kind of index. It is built in one process and searched in another."""

    #: The Python distribution whose version goes with the results, or None for our own code.
    package: ClassVar[str | None] = None
    role: ClassVar[Role] = "graph"
    #: Slow engines get only the first queries, which keeps a run short.
    most_queries: ClassVar[int] = QUERIES

    def __init__(self, problem: Problem, folder: Path) -> None:
        self.problem = problem
        self.folder = folder
        self.queries: NDArray[Any] = problem.queries[: self.most_queries]
        self.path = str(folder / "index")

    @classmethod
    def suits(cls, problem: Problem) -> bool:
        """Tells whether the engine is worth running on this data."""
        return True

    @abstractmethod
    def build(self, threads: int) -> float:
        """Saves an index in the folder, and returns the seconds that building it took."""

    @abstractmethod
    def load(self) -> None:
        """Opens the saved index."""

    def sweeps(self, k: int) -> list[Iterator[Setting]]:
        """Returns series of settings, each in rising order of recall."""
        return [ladder(k, 100 * k)]

    @abstractmethod
    def search(self, k: int, setting: Setting, threads: int) -> tuple[NDArray[Any], float]:
        """Returns k rows for each query, and the seconds that finding them took."""


def variant(engine: type[Engine], **settings: object) -> type[Engine]:
    """Returns the engine with other settings."""
    return type(engine.__name__, (engine,), settings)
