"""Batches for the devices. A set that fits goes there once; a larger one streams, in the same order."""

from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding

from jaxgan.data.order import stream_rows

MAX_RESIDENT_ON_CPU = 2**29  # bytes; there, the device's copy is one more in the same memory
_AHEAD = 4


class Feed:
    """Draws batches of `arrays`, which are the examples and their labels. `resident` is their copy on the devices."""

    def __init__(self, arrays: Any, batch_size: int, seed: int, replicated: NamedSharding) -> None:
        self._arrays, self._batch_size, self._seed, self._devices = arrays, batch_size, seed, replicated.num_devices
        fits = sum(array.nbytes for array in jax.tree.leaves(arrays) if array.ndim > 1) <= _max_resident_bytes()
        self.resident = jax.device_put(arrays, replicated) if fits else None
        self._drawn: Counter[int] = Counter()  # batches, by stream
        self._readers = ThreadPoolExecutor(2)
        self._ahead: dict[tuple[int, int], Future[Any]] = {}

    def seek(self, streams: Iterable[int]) -> None:
        """Goes to where the streams stand once these have been drawn from."""
        self._drawn, self._ahead = Counter(streams), {}

    @property
    def images_seen(self) -> int:
        """The reals that the discriminator has been given."""
        return self._drawn[0] * self._batch_size

    def draw(self, streams: Sequence[int], repeats: int, max_repeats: int) -> Any:
        """Returns the next batch of each of these streams, `repeats` times over.

        The axes are (device, repeat, stream, example). The entries are row numbers in the resident set, padded to
        `max_repeats`. Without a resident set, they are the examples and labels themselves.
        """
        if self.resident is None:
            batches = [self._streamed(stream) for stream in streams]
            return jax.tree.map(lambda *arrays: np.stack(arrays, axis=1)[:, None], *batches)
        rows = self.like(len(streams), max_repeats)
        for stream in set(streams):
            places = [place for place, other in enumerate(streams) if other == stream]
            found = self._rows(stream, self._drawn[stream], repeats * len(places))
            rows[:, :repeats, places] = np.moveaxis(found.reshape(repeats, len(places), self._devices, -1), 2, 0)
            self._drawn[stream] += repeats * len(places)
        return rows

    def like(self, streams: int, max_repeats: int) -> Any:
        """Returns something shaped as what `draw` gives."""
        rows = np.zeros((self._devices, max_repeats, streams, self._batch_size // jax.device_count()), np.int32)
        return rows if self.resident is not None else take(self._arrays, rows)

    def _rows(self, stream: int, first: int, batches: int) -> np.ndarray:
        """Returns this process's share of each batch."""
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


def _max_resident_bytes() -> int:
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return memory // 4 if memory else MAX_RESIDENT_ON_CPU


def take(arrays: Any, rows: Any) -> Any:
    return jax.tree.map(lambda array: array[rows], arrays)
