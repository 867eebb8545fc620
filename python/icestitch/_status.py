"""A table at a glance."""

from __future__ import annotations

import json
from dataclasses import dataclass

from . import _display
from ._results import record


@dataclass(frozen=True)
class Finding:
    """Something that wants attention."""

    message: str
    columns: list[str]
    run: str | None
    """The method that deals with it, such as `sync`, `refresh` or `publish`."""


@dataclass(frozen=True)
class Artifact:
    """An index, the statistics of a column, a Bloom filter or a blob."""

    kind: str
    """`index`, `statistics`, `Bloom filter`, `blob`, `offset index`, or the blob type of another program's kind."""
    name: str
    """The column of an index or a Bloom filter, and the name of a blob."""
    columns: list[str]
    bytes: int
    fresh: bool


@dataclass(frozen=True, repr=False)
class Status:
    """What is private, stale or unindexed, and what to run about it."""

    version: int
    rows: int
    columns: int
    files: int
    unpublished: list[str]
    """The columns that `publish` would show to other engines."""
    private: list[str]
    """The columns that other engines cannot name, those of exclusive families included."""
    shared: bool
    """Whether other engines use the table, so that a change of a published column is written through."""
    artifacts: list[Artifact]
    findings: list[Finding]
    """What wants attention, the most pressing first."""

    def _summary(self) -> str:
        rows, columns, files = map(_display.counted, (self.rows, self.columns, self.files), ("row", "column", "file"))
        private = _display.printable(f"; private: {_display.some(self.private)}") if self.private else ""
        return f"version {self.version}: {rows} and {columns} in {files}{private}"

    def _artifacts(self) -> list[tuple[str, ...]]:
        return [
            (artifact.kind, artifact.name, _display.size(artifact.bytes), "fresh" if artifact.fresh else "stale")
            for artifact in self.artifacts
        ]

    def _advice(self) -> list[str]:
        advice = [found.message + (f": run .{found.run}()" if found.run else "") for found in self.findings]
        return advice or ["nothing to do"]

    def __repr__(self) -> str:
        advice = [f"- {_display.printable(line)}" for line in self._advice()]
        return "\n".join([self._summary(), *_display.text_grid(self._artifacts(), "  "), *advice])

    def _repr_html_(self) -> str:
        artifacts = _display.html_grid(("kind", "name", "size", "state"), self._artifacts()) if self.artifacts else ""
        return _display.html_line(self._summary()) + artifacts + "".join(map(_display.html_line, self._advice()))


def status_of(report: str) -> Status:
    status = json.loads(report)
    status["artifacts"] = [record(Artifact, artifact) for artifact in status["artifacts"]]
    status["findings"] = [record(Finding, finding) for finding in status["findings"]]
    return record(Status, status)
