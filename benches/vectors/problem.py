"""A data set with its held-out queries and their exact answers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from benches import datasets

Metric = Literal["l2", "cosine"]

METRICS: dict[str, Metric] = {"fashion": "l2", "minilm": "cosine", "mpnet": "cosine", "sift": "l2", "tokens": "cosine"}
QUERIES = 2000
#: The nearest rows that are kept for each query: the largest k, and room for ties.
DEPTH = 128

Floats = NDArray[np.float32]
Ids = NDArray[np.int64]


@dataclass
class Problem:
    """The first rows of a data set. Cosine data is given unit length, so every metric ranks it alike."""

    data: str
    most_rows: int

    @cached_property
    def stored(self) -> NDArray[Any]:
        """The rows in their own type, which is bytes for fashion and sift."""
        return self._placed(datasets.load(self.data)["train"][: self.most_rows])

    @cached_property
    def vectors(self) -> Floats:
        return np.array(self.stored, np.float32)

    @cached_property
    def queries(self) -> Floats:
        return np.array(self._placed(datasets.load(self.data)["test"][:QUERIES]), np.float32)

    def _placed(self, rows: NDArray[Any]) -> NDArray[Any]:
        return rows / np.linalg.norm(rows, axis=1, keepdims=True) if self.metric == "cosine" else rows

    @property
    def metric(self) -> Metric:
        return METRICS[self.data]

    @cached_property
    def rows(self) -> int:
        return min(self.most_rows, len(datasets.load(self.data)["train"]))

    @property
    def dimension(self) -> int:
        return int(self.queries.shape[1])

    @property
    def folder(self) -> Path:
        """Holds the answers, and a folder for each engine."""
        return datasets.cache_folder() / "vector-indexes" / f"{self.data}-{self.rows}"

    @cached_property
    def truth(self) -> tuple[Ids, NDArray[np.float64]]:
        """Each query's nearest rows and their squared distances, by NumPy alone."""
        path = self.folder / "truth.npz"
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            halved_norms = np.einsum("ij,ij->i", self.vectors, self.vectors) / 2
            ids, distances = [], []
            for batch in np.array_split(self.queries, 40):
                for query, products in zip(batch, batch @ self.vectors.T, strict=True):
                    near = np.argpartition(halved_norms - products, 2 * DEPTH)[: 2 * DEPTH]
                    exact = np.square(self.vectors[near].astype(np.float64) - query).sum(axis=1)
                    order = np.argsort(exact)[:DEPTH]
                    ids.append(near[order])
                    distances.append(exact[order])
            np.savez(path, ids=ids, distances=distances)
        with np.load(path) as saved:
            return saved["ids"], saved["distances"]

    def recall(self, found: NDArray[Any], k: int) -> float:
        """Scores the answers to the first queries. A row that ties with the k-th is right, and a repeat counts once."""
        ids, distances = (part[: len(found)] for part in self.truth)
        assert found.shape == (len(ids), k)
        offsets = np.arange(len(ids))[:, None] * (self.rows + 1)
        right = (ids + offsets)[distances <= distances[:, k - 1 : k] * (1 + 1e-6)]
        marked = np.sort(np.clip(found.astype(np.int64), -1, self.rows) + offsets, axis=None)
        places = np.minimum(np.searchsorted(marked, right), marked.size - 1)
        return float(np.count_nonzero(marked[places] == right) / found.size)
