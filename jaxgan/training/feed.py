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
_STREAMS = 2  # that phases read. Those of unpaired labels are numbered after them.


class Feed:
    """Draws batches of `arrays`, which are the examples and their labels. `resident` is their copy on the devices.

    Labels that are not `paired` are shuffled apart, so each meets other examples in every epoch.
    """

    def __init__(self, arrays: Any, batch_size: int, seed: int, replicated: NamedSharding, paired: bool = True) -> None:
        self._counts = [len(array) for array in arrays[: 1 if paired else 2]]  # of what has an order of its own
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

        The axes are (device, repeat, stream, example). The entries are rows for `gather` from the resident set, padded
        to `max_repeats`. Without a resident set, they are the examples and labels themselves.
        """
        if self.resident is None:
            batches = [self._streamed(stream) for stream in streams]
            return jax.tree.map(lambda *arrays: np.stack(arrays, axis=1)[:, None], *batches)
        rows = self.like(len(streams), max_repeats)
        for stream in set(streams):
            places = [place for place, other in enumerate(streams) if other == stream]
            found = self._rows(stream, self._drawn[stream], repeats * len(places))
            rows[:, :repeats, places] = np.moveaxis(found.reshape(repeats, len(places), *found.shape[1:]), 2, 0)
            self._drawn[stream] += repeats * len(places)
        return rows

    def like(self, streams: int, max_repeats: int) -> Any:
        """Returns something shaped as what `draw` gives."""
        shard = self._batch_size // jax.device_count()
        rows = np.zeros((self._devices, max_repeats, streams, shard, len(self._counts)), np.int32)
        return rows if self.resident is not None else gather(self._arrays, rows)

    def _rows(self, stream: int, first: int, batches: int) -> np.ndarray:
        """Returns this process's share of each batch, with the axes (batch, device, example, order)."""
        places = range(first * self._batch_size, (first + batches) * self._batch_size)
        orders = [stream_rows(count, places, self._seed, stream + i * _STREAMS) for i, count in enumerate(self._counts)]
        rows = np.stack(orders, axis=-1).reshape(batches, jax.process_count(), self._devices, -1, len(orders))
        return rows[:, jax.process_index()]

    def _streamed(self, stream: int) -> Any:
        number = self._drawn[stream]
        self._drawn[stream] += 1
        for later in range(number, number + _AHEAD):
            if (stream, later) not in self._ahead:
                self._ahead[stream, later] = self._readers.submit(gather, self._arrays, self._rows(stream, later, 1)[0])
        return self._ahead.pop((stream, number)).result()


def _max_resident_bytes() -> int:
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return memory // 4 if memory else MAX_RESIDENT_ON_CPU


def gather(arrays: Any, rows: Any) -> tuple[Any, Any]:
    """Returns examples and labels. The last axis of `rows` holds one number for both, or one for each."""
    examples, labels = arrays
    return examples[rows[..., 0]], None if labels is None else labels[rows[..., -1]]
