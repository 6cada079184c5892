"""Batches for the devices. A set that fits goes there once; a larger one streams, in the same order."""

from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding

from jaxgan.data.dataset import Dataset
from jaxgan.data.order import stream_rows

MOST_RESIDENT_ON_CPU = 2**29  # bytes; there, the device's copy is one more in the same memory
_AHEAD = 4


class Feed:
    def __init__(self, dataset: Dataset, batch_size: int, seed: int, everywhere: NamedSharding) -> None:
        self._arrays = dataset.examples, dataset.labels
        self._batch_size, self._seed, self._devices = batch_size, seed, everywhere.num_devices
        self.resident = jax.device_put(self._arrays, everywhere) if dataset.examples.nbytes <= _room() else None
        self._drawn: Counter[int] = Counter()  # batches, by stream
        self._readers = ThreadPoolExecutor(2)
        self._ahead: dict[tuple[int, int], Future[Any]] = {}

    def wind(self, streams: Iterable[int]) -> None:
        """Goes to where the streams stand once these have been drawn from."""
        self._drawn = Counter(streams)

    @property
    def images_seen(self) -> int:
        """The reals that the discriminator has been given."""
        return self._drawn[0] * self._batch_size

    def draw(self, streams: Sequence[int], repeats: int, room: int) -> Any:
        """The next batch of each of these streams, `repeats` times over, with axes (device, repeat, stream, example).

        They are rows of the resident set, padded to `room` repeats. Without one, they are the examples themselves.
        """
        if self.resident is None:
            batches = [self._streamed(stream) for stream in streams]
            return jax.tree.map(lambda *arrays: np.stack(arrays, axis=1)[:, None], *batches)
        rows = self.like(len(streams), room)
        for stream in set(streams):
            places = [place for place, other in enumerate(streams) if other == stream]
            found = self._rows(stream, self._drawn[stream], repeats * len(places))
            rows[:, :repeats, places] = np.moveaxis(found.reshape(repeats, len(places), self._devices, -1), 2, 0)
            self._drawn[stream] += repeats * len(places)
        return rows

    def like(self, streams: int, room: int) -> Any:
        """Something shaped as what `draw` gives."""
        rows = np.zeros((self._devices, room, streams, self._batch_size // jax.device_count()), np.int32)
        return rows if self.resident is not None else take(self._arrays, rows)

    def _rows(self, stream: int, first: int, batches: int) -> np.ndarray:
        """This process's share of each batch."""
        size = self._batch_size
        rows = stream_rows(len(self._arrays[0]), range(first * size, (first + batches) * size), self._seed, stream)
        return rows.reshape(batches, jax.process_count(), -1)[:, jax.process_index()]

    def _streamed(self, stream: int) -> Any:
        number = self._drawn[stream]
        self._drawn[stream] += 1
        for later in range(number, number + _AHEAD):
            if (stream, later) not in self._ahead:
                rows = self._rows(stream, later, 1).reshape(self._devices, -1)
                self._ahead[stream, later] = self._readers.submit(take, self._arrays, rows)
        return self._ahead.pop((stream, number)).result()


def _room() -> int:
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return memory // 4 if memory else MOST_RESIDENT_ON_CPU


def take(arrays: Any, rows: Any) -> Any:
    return jax.tree.map(lambda array: array[rows], arrays)
