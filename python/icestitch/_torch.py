"""A scan as a PyTorch dataset."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import torch
import torch.distributed
import torch.utils.data

from . import _arguments, _data
from ._outputs import to_arrays

if TYPE_CHECKING:
    from ._scan import Scan

# An odd step, so that the epochs of one seed all differ, and do not repeat those of the next seed.
_EPOCH_STEP = 0xD1B54A32D192ED03


class Batches(torch.utils.data.IterableDataset):
    """What `Scan.to_torch` returns."""

    def __init__(
        self, scan: Scan, size: int, seed: int | None, shard: tuple[int, int] | None, buffer_rows: int | None
    ) -> None:
        self._scan, self._size, self._seed, self._shard, self._buffer_rows = scan, size, seed, shard, buffer_rows
        # Workers that a loader keeps between epochs see changes only in shared memory.
        self._position = torch.zeros(2, dtype=torch.int64).share_memory_()

    def set_epoch(self, epoch: int, start: int = 0) -> None:
        """Gives the next pass the order of another epoch, and leaves out the first `start` batches of this rank."""
        self._position[:] = torch.tensor([_arguments.whole("epoch", epoch), _arguments.whole("start", start)])

    def __iter__(self) -> Iterator[dict[str, Any]]:
        (epoch, start), (rank, ranks) = self._position.tolist(), self._rank() or (0, 1)
        worker = torch.utils.data.get_worker_info()
        number, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        # A loader asks its workers in turn, and always begins with the first.
        skipped, part = divmod(start + number, workers)
        batches = self._scan.batches(
            self._size,
            seed=None if self._seed is None else (self._seed + epoch * _EPOCH_STEP) % 2**64,
            shard=(rank * workers + part, ranks * workers),
            buffer_rows=self._buffer_rows,
            start=skipped,
        )
        return (dict(zip(batch.schema.names, map(_convert, batch.columns), strict=True)) for batch in batches)

    def __getstate__(self) -> dict[str, Any]:
        # A worker that is spawned belongs to no process group.
        return self.__dict__ | {"_shard": self._rank()}

    def _rank(self) -> tuple[int, int] | None:
        if self._shard is None and torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank(), torch.distributed.get_world_size()
        return self._shard


def _convert(column: pa.Array) -> Any:
    """A tensor for numbers and vectors, a list of tensors for lists of many lengths, and otherwise a list."""
    element = column.type
    while pa.types.is_list(element) or pa.types.is_fixed_size_list(element):
        element = element.value_type
    if not (pa.types.is_integer(element) or pa.types.is_floating(element) or pa.types.is_boolean(element)):
        return column.to_pylist()
    (values,) = to_arrays(pa.record_batch({"values": column})).values()
    is_bfloat16 = pa.types.is_list(column.type) and column.type.value_field.metadata == _data.BFLOAT16
    return _tensors(values, torch.bfloat16 if is_bfloat16 else None)


def _tensors(values: Any, dtype: torch.dtype | None) -> Any:
    if not isinstance(values, np.ndarray):
        return values
    if values.dtype == object:
        return [_tensors(value, dtype) for value in values]
    return torch.from_numpy(values if values.flags.writeable else values.copy()).to(dtype)
