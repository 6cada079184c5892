"""Batches for the devices. A set that fits goes there once; a larger one streams, in the same order."""

from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
from jax.sharding import NamedSharding

from jaxgan.data.dataset import Dataset
from jaxgan.data.order import batch_rows

MOST_RESIDENT_ON_CPU = 2**29  # bytes; there, the device's copy is one more in the same memory
_AHEAD = 4


class Feed:
    def __init__(self, dataset: Dataset, batch_size: int, seed: int, everywhere: NamedSharding) -> None:
        self._arrays = dataset.examples, dataset.labels
        self._batch_size, self._seed, self._devices = batch_size, seed, everywhere.num_devices
        memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
        fits = dataset.examples.nbytes <= (memory // 4 if memory else MOST_RESIDENT_ON_CPU)
        self.resident = jax.device_put(self._arrays, everywhere) if fits else None
        self._drawn: Counter[int] = Counter()  # batches, by stream
        self._readers = ThreadPoolExecutor(2)
        self._ahead: dict[tuple[int, int], Future[Any]] = {}

    def wind(self, streams: Iterable[int]) -> None:
        """Goes to where the streams stand once these have been drawn from."""
        self._drawn = Counter(streams)

    def draw(self, stream: int) -> Any:
        """A stream's next batch, with a device axis: as rows of the resident set, or else as itself."""
        number = self._drawn[stream]
        self._drawn[stream] += 1
        if self.resident is not None:
            return self.peek(stream, number)
        for later in range(number, number + _AHEAD):
            if (stream, later) not in self._ahead:
                self._ahead[stream, later] = self._readers.submit(self.peek, stream, later)
        return self._ahead.pop((stream, number)).result()

    def peek(self, stream: int = 0, number: int = 0) -> Any:
        rows = batch_rows(len(self._arrays[0]), self._batch_size, number, self._seed, stream)
        rows = rows.reshape(self._devices, -1)
        return rows if self.resident is not None else take(self._arrays, rows)


def take(arrays: Any, rows: Any) -> Any:
    return jax.tree.map(lambda array: array[rows], arrays)
